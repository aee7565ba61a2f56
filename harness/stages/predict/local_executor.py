"""The executor that runs predictors in this process."""

import asyncio
import json
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

from harness.config.code_selection import CodeSelection
from harness.errors import Deferred, Failure, ServerFault, Stopped
from harness.llm.broker import JobBroker
from harness.machine_clock import MachineClock
from harness.outcomes.labels import label_type_of
from harness.plugin.attempt_context import CURRENT_ATTEMPT, AttemptContext
from harness.plugin.called_models import CURRENT_BROKER
from harness.plugin.case import Case, Cases
from harness.plugin.deadlines import call_plugin, call_predict_many
from harness.plugin.error_messages import as_failure, as_safe_stop, describe_error
from harness.plugin.models import Model, resolve_model
from harness.plugin.predictor import Predictor
from harness.plugin.registry import Registry
from harness.stages.predict.first_cases import FirstCases
from harness.stages.predict.fitting import ready_predictor
from harness.stages.predict.job import Job, Pending, Recorder, is_last, load_examples
from harness.stages.predict.retries import RetryPolicy
from harness.stages.predict.server_faults import Queue, ServerFaults
from harness.store.budget import CURRENT_ACCOUNT
from harness.store.evidence import TaskEvidence
from harness.store.journal import Attempt
from harness.store.ledger import Charge, JournalFault


class LocalExecutor:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._cases = lru_cache(maxsize=1)(_read_cases)

    async def run(self, job: Job, record: Recorder) -> None:
        cases = self._cases(job.evidence, job.condition, job.model.selection)
        model = resolve_model(job.model, job.brief.kind, self._registry)
        broker = JobBroker(model, job.brief, record.account, load_examples(job.examples, cases))
        CURRENT_ACCOUNT.set(record.account)
        CURRENT_BROKER.set(broker)
        async with AsyncExitStack() as stack:
            broker.open(stack)
            predictor = await stack.enter_async_context(ready_predictor(job, model, self._registry, cases, record))
            if predictor is not None:
                await _RunningJob(job, model, predictor, cases, record).predict_pending()


def _read_cases(evidence: Path, condition: str, selection: CodeSelection) -> dict[str, Case]:
    return TaskEvidence(evidence).cases_by_id(condition, selection)


class _RunningJob:
    """Makes one job's pending predictions, with a predictor that is ready."""

    def __init__(self, job: Job, model: Model, predictor: Predictor, cases: dict[str, Case], record: Recorder) -> None:
        self.job = job
        self.predictor = predictor
        self.cases = cases
        self.record = record
        self.answers = label_type_of(job.brief.kind, job.brief.classes).answers
        self.predicts_singly = predictor.defines("predict")
        self.clock = MachineClock()
        self.turns = record.turns
        self.stopping = self.turns.schedule.stopping if self.turns else asyncio.Event()
        self.queue: Queue = deque()
        self.max_usd_per_case = model.max_usd_per_case
        self.server_faults = ServerFaults(job, record, paid=model.api.paid)
        self.first_cases = FirstCases(job, cases, record.account, paid=model.api.paid)
        self.is_batched = model.api.is_batched
        self.accepted = 0

    @property
    def is_on_trial(self) -> bool:
        """Until it has answered, a model gets single cases in ordinary calls. A batch would be too dear a test."""
        return self.is_batched and self.first_cases.limit > 0

    async def predict_pending(self) -> None:
        pending = self.job.pending
        if self.first_cases.limit and self.predictor.defines("predict_many"):  # a whole batch would be too dear a test
            first = set(list(dict.fromkeys(item.case_id for item in pending))[: self.first_cases.limit])
            await self._predict_all([item for item in pending if item.case_id in first])
            pending = [item for item in pending if item.case_id not in first]
        await self._predict_all(pending)

    async def _predict_all(self, pending: Sequence[Pending]) -> None:
        if self.predictor.defines("predict_many"):
            pending = await self._in_batches(pending)
        # A case's repetitions are made in a row, so that a provider's prompt cache is hit.
        self.queue = deque(list(items) for _, items in groupby(pending, key=lambda item: item.case_id))
        await self.server_faults.predict(self.queue, self._work_through)
        self.record.account.check()

    async def _in_batches(self, pending: Sequence[Pending]) -> list[Pending]:
        """Give every untried case its first attempt in a batch, and return those that need more."""
        left = [item for item in pending if item.used]
        fresh = sorted((item for item in pending if not item.used), key=lambda item: item.repetition)
        for repetition, group in groupby(fresh, key=lambda item: item.repetition):
            items = list(group)
            size = self.predictor.batch_size
            for start in range(0, len(items), size):
                self.first_cases.check()
                batch = items[start : start + size]
                context = AttemptContext(repetition)
                attempts = await self._batch(batch, context)
                self._record(attempts, context)
                for interruption in context.interruptions.values():
                    self._raise_if_fatal(interruption.error, [])
                for item, attempt in zip(batch, attempts, strict=True):
                    if attempt.attempt:
                        self.server_faults.note_answer(item)
                    if not is_last(attempt, self.job.retries):
                        left.append(item._replace(used=attempt.attempt))
        return left

    async def _batch(self, batch: list[Pending], context: AttemptContext) -> list[Attempt]:
        cases = [self.cases[item.case_id] for item in batch]
        whole_failure = None
        async with self._attempting(context, len(batch)):
            started = time.perf_counter()
            try:
                answers = await self._predict_many(cases)
            except Exception as error:
                self._raise_if_fatal(error, cases)
                whole_failure = as_failure(error, cases)
            seconds_each = (time.perf_counter() - started - context.queued_seconds) / len(batch)
        times = seconds_each, seconds_each
        if whole_failure:
            return [self._attempt(item, 0, whole_failure.kind, None, str(whole_failure), *times) for item in batch]
        attempts = []
        for item, case, answer in zip(batch, cases, answers, strict=True):
            if case.id in context.interruptions:
                fault = as_failure(context.interruptions[case.id].error, [case])
                attempts.append(self._attempt(item, 0, fault.kind, None, str(fault), *times))
                continue
            if isinstance(answer, Failure):  # not raised: many cases may share it, and its traceback would grow
                attempts.append(self._failed(item, answer, describe_error(answer, [case]), times))
                continue
            try:
                attempts.append(self._attempt(item, 1, "accepted", self._accept(answer), None, *times))
            except Failure as failure:
                attempts.append(self._failed(item, failure, str(failure), times))
        return attempts

    def _failed(self, item: Pending, failure: Failure, message: str, times: tuple[float, float]) -> Attempt:
        failed = self._attempt(item, 0 if failure.patience else 1, failure.kind, None, message, *times)
        return failed._replace(final_under=self.job.retries) if failure.final else failed

    async def _predict_many(self, cases: list[Case]) -> list[Any]:
        return await call_predict_many(self.predictor.predict_many, Cases(cases), timeout=self.job.timeout)

    async def _work_through(self, queue: Queue, at_once: int) -> None:
        """Start cases while nothing speaks against it. After a stop, the attempts in flight still end."""
        if self.turns and queue is not self.queue:  # cases that test the server are taken out of order
            self.turns.end(items[0].case_id for items in queue)
        running: set[asyncio.Task[None]] = set()
        ended: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()
        try:
            while True:
                while queue and len(running) < at_once and self._may_start(len(running)):
                    task = asyncio.create_task(self._case(queue.popleft(), queue))
                    task.add_done_callback(ended.put_nowait)
                    running.add(task)
                if not running:
                    break
                task = await ended.get()
                running.remove(task)
                task.result()
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)
        self.record.account.check()
        if queue:
            self.first_cases.check()

    def _may_start(self, in_flight: int) -> bool:
        is_held = self.record.account.stopped or self.server_faults.should_pause or (self.is_on_trial and in_flight)
        return not is_held and self.first_cases.allow_another(in_flight)

    async def _case(self, items: list[Pending], queue: Queue) -> None:
        case_id = items[0].case_id
        if self.turns:
            await self.turns.wait(case_id)
        try:
            for position, item in enumerate(items):
                if (position or self.turns) and not self._may_start(0):
                    queue.appendleft(items[position:])
                    return
                held_back = await self._repetition(item, repeated=len(items) > 1)
                if held_back:
                    queue.appendleft([held_back, *items[position + 1 :]])
                    return
        except Stopped as stop:
            self.record.account.stopped = self.record.account.stopped or stop
            if self.turns:
                self.turns.schedule.stop(stop)
            self.stopping.set()
        finally:
            if self.turns:
                self.turns.end([case_id])

    async def _repetition(self, item: Pending, *, repeated: bool) -> Pending | None:
        """Try until there is an answer, no retry is left, or a server's fault or a batch sets the case aside.

        Returns what is left of it, if its retries must wait for the outcome of the first cases.
        """
        tries = RetryPolicy(item.used, self.job.retries)
        faults = self.server_faults
        paused_seconds = 0.0
        shares_record = self.turns is not None and self.turns.shares_record(item.case_id)
        while True:
            context = AttemptContext(item.repetition, repeated, tries.used, faults.is_retesting, shares_record)
            context.is_trial = self.is_on_trial
            answers_before = faults.answers
            value, failure, seconds, machine_seconds = await self._timed_attempt(self.cases[item.case_id], context)
            interruption = context.interruptions.get(item.case_id)
            if interruption and isinstance(interruption.error, Deferred):
                faults.forget(item)
                return None
            is_server_fault = interruption is not None and isinstance(interruption.error, ServerFault)
            counts = not (is_server_fault or (failure and failure.patience))
            status, error = ("accepted", None) if failure is None else (failure.kind, str(failure))
            number = tries.count_attempt() if counts else 0
            ended = self._attempt(item, number, status, value, error, paused_seconds + seconds, machine_seconds)
            if counts and failure and failure.final:
                ended = ended._replace(final_under=self.job.retries)
            self._record([ended], context)
            item = item._replace(used=tries.used)
            if counts:
                faults.note_answer(item)
            if failure is None:
                return None
            if is_server_fault:
                faults.note_fault(item, ended, context, answers_before)
                if faults.sets_aside(failure, 0 if context.new_replies else tries.count_fault(0)):
                    return None
            elif not counts and tries.count_fault(self.accepted + self.record.account.replies) >= failure.patience:
                raise Stopped(f"{self.job.model.label}: {failure}")
            if not tries.may_retry(failure):
                return None
            if not self.first_cases.allow_another(0):
                return item
            paused_seconds = await self._sleep(tries.pause(failure))

    async def _timed_attempt(
        self, case: Case, context: AttemptContext
    ) -> tuple[str | None, Failure | None, float, float]:
        """The answer or the failure, the seconds on the clock, and the share of the machine."""
        async with self._attempting(context, 1):
            started = time.perf_counter()
            clock_at_start = self.clock.tick(1)
            try:
                value, failure = await self._predict(case)
            finally:
                machine_seconds = self.clock.tick(-1) - clock_at_start
            seconds = time.perf_counter() - started - context.queued_seconds
        interruption = context.interruptions.get(case.id)
        if interruption:
            self._raise_if_fatal(interruption.error, [case])
            return None, as_failure(interruption.error, [case]), seconds, machine_seconds
        return value, failure, seconds, machine_seconds

    @asynccontextmanager
    async def _attempting(self, context: AttemptContext, cases: int) -> AsyncIterator[None]:
        """Reserve what the predictor may spend by itself, and afterwards wait for calls that it left in flight."""
        account = self.record.account
        async with account.budget.holding(cases * self.max_usd_per_case, account.check):
            token = CURRENT_ATTEMPT.set(context)
            try:
                yield
            finally:
                CURRENT_ATTEMPT.reset(token)
                context.deadline = None
                task = asyncio.current_task()
                for question in context.open_questions if task and task.cancelling() else ():
                    question.cancel()
                if context.open_questions:
                    await asyncio.gather(*context.open_questions, return_exceptions=True)

    def _record(self, attempts: list[Attempt], context: AttemptContext) -> None:
        account = self.record.account
        for attempt in attempts:
            if attempt.attempt and attempt.case_id in context.failed_calls:
                charge = Charge(account.job, attempt.case_id, attempt.digest, attempt.repetition)
                account.ledger.note_failed(charge, context.failed_calls[attempt.case_id])
            self.accepted += attempt.status == "accepted"
            self.first_cases.note(attempt)
        self.record.attempts(attempts)

    async def _predict(self, case: Case) -> tuple[str | None, Failure | None]:
        try:
            if self.predicts_singly:
                answer = await call_plugin(self.predictor.predict, case, timeout=self.job.timeout)
            else:
                (answer,) = await self._predict_many([case])
            if isinstance(answer, Failure):
                return None, as_failure(answer, [case])
            return self._accept(answer), None
        except Exception as error:
            self._raise_if_fatal(error, [case])
            return None, as_failure(error, [case])

    @staticmethod
    def _raise_if_fatal(error: Exception, cases: list[Case]) -> None:
        if isinstance(error, Stopped):
            raise as_safe_stop(error, cases) from None
        if isinstance(error, JournalFault):
            raise error.error from None

    async def _sleep(self, seconds: float) -> float:
        """Returns how long it took. A stop ends it early."""
        started = time.perf_counter()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), seconds)
        return time.perf_counter() - started

    def _accept(self, answer: object) -> str:
        return json.dumps(self.answers.accept(answer, self.job.brief.horizon_days))

    def _attempt(
        self,
        item: Pending,
        number: int,
        status: str,
        value: str | None = None,
        error: str | None = None,
        seconds: float = 0.0,
        machine_seconds: float = 0.0,
    ) -> Attempt:
        digest = self.cases[item.case_id].digest
        saved = self.predictor.take_charged_seconds(item.case_id) if number else 0.0
        times = seconds + saved, machine_seconds + saved
        return Attempt(item.case_id, digest, item.repetition, number, status, value, error, *times)
