"""Runs the coordinator's jobs in rounds, for as long as they need replies from batches.

A round collects the batches that have ended, takes each batched job as far as its replies allow, submits the requests
that this leaves, and runs the other models. Without batches there is one round, which only runs the other models.
"""

import asyncio
import logging
import time
from collections import Counter
from dataclasses import replace

from harness.errors import BatchesOut, BudgetReached, SafeStop
from harness.llm.adapter import Adapter
from harness.llm.batch_collecting import Collector
from harness.llm.batch_connections import Connections, connecting
from harness.llm.batch_queue import CURRENT_BATCHES, BatchQueue
from harness.llm.batch_submitting import Submitter, in_order, within_budget
from harness.plugin.api_use import BATCH_BILLING
from harness.plugin.predictor import JobContext
from harness.plugin.registry import Registry
from harness.progress import Tally
from harness.stages.predict.dispatch import Dispatcher
from harness.stages.predict.forecast import forecast
from harness.stages.predict.local_executor import LocalExecutor
from harness.stages.predict.retries import longest_pause
from harness.stages.predict.round_forecast import SHARE_BESIDE_ORDINARY_CALLS, describe_rounds
from harness.stages.predict.workload import Workload
from harness.store.batches import QUEUE_FULL, Batch, State

log = logging.getLogger("harness")

FRUITLESS_ROUNDS = 3
"""After so many rounds in a row in which a model's batches took no case further, the run stops."""
PAUSE_SHARE = 0.1
SHORTEST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 60.0
"""The pause between looks at the batches is this share of the wait so far, within these bounds."""


async def run_in_rounds(dispatcher: Dispatcher, workloads: list[Workload], registry: Registry, *, wait: bool) -> None:
    """Without `wait`, it raises `BatchesOut` where it would wait."""
    async with connecting(registry) as connections:
        await _Rounds(dispatcher, workloads, registry, connections, wait).run()


class _Rounds:
    def __init__(
        self,
        dispatcher: Dispatcher,
        workloads: list[Workload],
        registry: Registry,
        connections: Connections,
        wait: bool,
    ) -> None:
        self._dispatcher = dispatcher
        self._journal = dispatcher.journal
        self._budget = dispatcher.budget
        self._executor = LocalExecutor(registry)
        self._connections = connections
        self._waits = wait
        self._batched = [workload for workload in workloads if workload.model.api.is_batched]
        self._others = [workload for workload in workloads if not workload.model.api.is_batched]
        self._store = self._journal.batches
        self._queue = BatchQueue(self._store)
        tariffs = (tariff for workload in workloads for tariff in workload.model.api.tariffs())
        bills = {tariff.model_key: tariff.bill for tariff in tariffs}
        self._say = dispatcher.progress.note
        self._collector = Collector(self._queue, connections, self._budget, bills, self._say)
        self._submitter = Submitter(self._queue, connections, self._budget, self._say)
        self._submitted: list[Batch] = []
        self._fruitless: Counter[str] = Counter()
        self._last_faults: dict[str, Exception] = {}
        self._has_told_rounds = False

    async def run(self) -> None:
        CURRENT_BATCHES.set(self._queue)
        for workload in self._unfinished(self._batched):
            model = workload.model.predictor.for_job(workload.model.options, JobContext(workload.model.spec.use))
            assert isinstance(model, Adapter)
            await self._connections.check(model)
            if model.lacks_price_in(BATCH_BILLING):
                self._dispatcher.warn(f"{model.use} has no listed batch price, so the standard one is booked.")
        try:
            await self._collect_earlier_round()
            while not await self._round():
                await self._wait()
                self._others = self._unfinished([one for one in self._others if one.model.api.needs_coordinator])
        except Exception:
            await self._collector.look(only_to_delete=True)
            raise
        finally:
            self._warn_of_leftovers()

    async def _collect_earlier_round(self) -> None:
        """What an earlier command left out counts as this one's last round, so that `wait=false` stops as others do."""
        earlier = {batch.id for batch in self._store.out()}
        await self._collector.look()
        self._submitted = [batch for batch in self._store.all() if batch.id in earlier and not batch.is_out]
        for asked in {batch.asked for batch in self._submitted}:
            self._fruitless[asked] = max(0, self._store.rounds_without_reply(asked) - 1)  # the last is yet to be judged

    def _unfinished(self, workloads: list[Workload]) -> list[Workload]:
        return [workload for workload in workloads if workload.pending(self._journal)]

    async def _round(self) -> bool:
        """Returns whether the study is finished."""
        queue = self._queue
        queue.begin_round()
        is_held_back = not await self._run(self._dispatcher, self._unfinished(self._batched))
        self._check_progress()
        first_left_out = await self._submit()
        is_held_back |= not await self._run(replace(self._dispatcher, paid_before=first_left_out), self._others)
        if self._dispatcher.isolation:  # nothing can be collected into a journal once it is sealed
            queue.awaited.update(batch.id for batch in self._store.out())
        return not (is_held_back or queue.wanted or queue.awaited)

    async def _run(self, dispatcher: Dispatcher, workloads: list[Workload]) -> bool:
        """Returns `False` if they must wait for the budget that batches hold."""
        try:
            await dispatcher.run_here(workloads, self._executor)
        except BudgetReached:
            if not self._await_all():
                raise
            return False
        return True

    def _await_all(self) -> bool:
        """Await every batch that can be reached, as each frees some budget. Returns whether there is any."""
        reachable = {batch.id for batch in self._store.out()} - self._collector.given_up
        self._queue.awaited |= reachable
        return bool(reachable)

    def _check_progress(self) -> None:
        queue = self._queue
        uses = {one.model.asked: one.model.use for one in queue.wanted.values()}
        refused = {batch.id for batch in self._store.all() if batch.ending == QUEUE_FULL}
        for asked in {batch.asked for batch in self._submitted if batch.id not in refused}:
            self._fruitless[asked] = 0 if queue.taken[asked] else self._fruitless[asked] + 1
        for asked, use in uses.items():
            if asked in queue.stops:
                raise queue.stops[asked]
            faults = queue.faults.pop(asked, [])
            if faults:
                self._last_faults[asked] = faults[-1]
                log.warning(
                    "%s: %s of a batch's calls failed, and stay pending: %s", use, f"{len(faults):,}", faults[-1]
                )
            if self._fruitless[asked] >= FRUITLESS_ROUNDS:
                reason = self._last_faults.get(asked) or "its batches ended without them"
                raise SafeStop(f"{use}: {FRUITLESS_ROUNDS} rounds of batches have brought no replies: {reason}")

    async def _submit(self) -> str | None:
        """Returns the first case id that the budget left out. Other paid models wait there, so all stay in step."""
        queue = self._queue
        wanted = in_order(list(queue.wanted.values()))
        self._submitted = []
        if not wanted:
            return None
        is_shared = any(workload.model.api.paid for workload in self._unfinished(self._others))
        count = within_budget(wanted, self._budget.room, SHARE_BESIDE_ORDINARY_CALLS if is_shared else 1)
        if not count and not self._await_all():
            self._budget.stop(wanted[0].reserved_usd)
        if 0 < count < len(wanted):
            self._say(f"The budget holds {count:,} of {len(wanted):,} calls; the rest wait for a later round.")
            self._tell_rounds()
        self._submitted = await self._submitter.submit(wanted[:count])
        queue.awaited.update(batch.id for batch in self._submitted if batch.is_out)
        self._last_faults |= {asked: faults[-1] for asked, faults in queue.faults.items() if faults}
        for batch in self._submitted:
            if batch.asked in queue.stops:
                raise queue.stops[batch.asked]
        is_waiting = bool(queue.awaited) or self._await_all()  # this folder's other batches may fill the queue
        if not is_waiting and not self._submitted:
            raise SafeStop(f"{wanted[0].model.use}: the provider's queue is full of batches that cannot be collected")
        return wanted[count].item.charge.case_id if count < len(wanted) else None

    def _tell_rounds(self) -> None:
        """Once a command, and before it submits anything."""
        if self._has_told_rounds:
            return
        self._has_told_rounds = True
        paid = [workload for workload in (*self._batched, *self._others) if workload.model.api.paid]
        rounds = describe_rounds(list(forecast(paid, self._journal)), self._journal.ledger.spend(), self._budget.cap)
        if rounds:
            self._dispatcher.warn(rounds)

    def _awaited(self) -> list[Batch]:
        batches = [batch for batch in self._store.out() if batch.id in self._queue.awaited]
        for batch in batches:
            if batch.id in self._collector.given_up:
                raise SafeStop(f"{batch.title} cannot be collected now: {self._collector.errors[batch.id]}")
        return batches

    async def _wait(self) -> None:
        """Until every batch that the study needs has been collected."""
        batches = self._awaited()
        if not batches:  # none could be submitted
            await asyncio.sleep(longest_pause(1 + max(self._fruitless.values(), default=0)))
            await self._collector.look(only_to_delete=True)
            return
        total = sum(batch.requests for batch in batches)
        counted = f"{len(batches):,} batch{'es' * (len(batches) > 1)}"
        if not self._waits:
            calls = f"{total:,} call{'s' * (total > 1)}"
            raise BatchesOut(f"{counted} with {calls} {'are' if len(batches) > 1 else 'is'} out")
        self._say("A batch may take 24 hours. Ctrl-C is safe: it goes on, and the same command collects it.")
        tally = Tally(spend=lambda: (self._budget.spent, self._budget.cap), has_pace=False)
        started = time.monotonic()
        shown = 0
        with self._dispatcher.progress.step(f"Waiting for {counted}", total, tally) as advance:
            while True:
                await self._collector.look()
                out = {batch.id for batch in self._awaited()}
                answered = self._collector.answered
                done = sum(answered.get(batch.id, 0) if batch.id in out else batch.requests for batch in batches)
                advance(done - shown)
                shown = done
                if not out:
                    return
                pause = PAUSE_SHARE * (time.monotonic() - started)
                await asyncio.sleep(min(max(pause, SHORTEST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS))

    def _warn_of_leftovers(self) -> None:
        again = "The next 'harness predict' in this folder tries again."
        for batch in self._store.all():
            error = self._collector.errors.get(batch.id)
            is_awaited = batch.id in self._queue.awaited
            if error and batch.state == State.COLLECTED:
                log.warning("%s could not be deleted at the provider: %s. %s", batch.title, error, again)
            elif error and not (is_awaited and batch.id in self._collector.given_up):
                log.warning("%s could not be looked at: %s. %s", batch.title, error, again)
            elif batch.is_out and not is_awaited:
                log.warning("%s is still out. A later 'harness predict' in this folder collects it.", batch.title)
