"""The executor that runs predictors in this process."""

import asyncio
import json
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

from ..calls import Caller
from ..case import Case, Cases
from ..clock import MachineClock
from ..errors import Failure, Halt, Stopped
from ..evidence import TaskEvidence
from ..journal import Attempt
from ..ledger import JournalFault
from ..outcomes import kind_of
from ..predictor import Predictor
from ..privacy import describe
from ..registry import Registry
from ..turn import TURN, Turn
from .executor import Job, Pending, Recorder
from .fitting import fitted
from .outage import OutageWatch
from .retries import Tries, as_failure, as_halt


class LocalExecutor:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._cases = lru_cache(maxsize=1)(_read_cases)

    async def run(self, job: Job, record: Recorder) -> None:
        cases = self._cases(job.evidence, job.condition)
        with closing(Caller()) as caller:
            async with fitted(job, self._registry, cases, caller, record) as predictor:
                if predictor is not None:
                    await _Run(job, predictor, cases, caller, record).all()


def _read_cases(evidence: Path, condition: str) -> dict[str, Case]:
    return TaskEvidence(evidence).cases_by_id(condition)


class _Run:
    """One job under way."""

    def __init__(
        self, job: Job, predictor: Predictor, cases: dict[str, Case], caller: Caller, record: Recorder
    ) -> None:
        self.job, self.predictor, self.cases, self.caller, self.record = job, predictor, cases, caller, record
        self.kind = kind_of(job.brief.kind, job.brief.classes)
        self.clock = MachineClock()
        self.stopping = asyncio.Event()
        self.outage = OutageWatch(record.account, predictor._outage_faults)
        self.accepted = 0

    async def all(self) -> None:
        workers = []
        try:
            pending = self.job.pending
            if self.predictor.defines("predict_many"):
                pending = await self._in_batches(pending)
            # One worker makes all of a case's repetitions in a row, so that a provider's prompt cache is hit.
            queue = (list(items) for _, items in groupby(pending, key=lambda item: item.case_id))
            workers = [asyncio.create_task(self._work(queue)) for _ in range(min(self.job.concurrency, len(pending)))]
            await asyncio.gather(*workers)
            if not self.record.account.stopped and (refusal := self.outage.barred()):
                self.record.account.stopped = self._outage(refusal)
            if self.record.account.stopped:
                self.record.excuse(self.outage.excused())
            self.record.account.check()
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    async def _in_batches(self, pending: Sequence[Pending]) -> list[Pending]:
        """Give every untried case its first attempt in a batch, and return those that need more."""
        left = [item for item in pending if item.used]
        fresh = sorted((item for item in pending if not item.used), key=lambda item: item.repetition)
        for repetition, group in groupby(fresh, key=lambda item: item.repetition):
            items, size = list(group), self.predictor.batch_size
            for start in range(0, len(items), size):
                batch = items[start : start + size]
                attempts = await self._batch(batch, Turn(repetition))
                self.record.attempts(attempts)
                left += [
                    item._replace(used=attempt.attempt)
                    for item, attempt in zip(batch, attempts, strict=True)
                    if attempt.status != "accepted"
                    and attempt.attempt <= self.job.retries
                    and attempt.final_under is None
                ]
        return left

    async def _batch(self, batch: list[Pending], turn: Turn) -> list[Attempt]:
        TURN.set(turn)
        cases = [self.cases[item.case_id] for item in batch]
        started = time.perf_counter()
        try:
            answers = await self._predict_many(cases)
        except Stopped as stop:
            raise as_halt(stop, cases) from None
        except Exception as error:
            each = (time.perf_counter() - started - turn.queued) / len(batch)
            failure = as_failure(error, cases)
            return [self._attempt(item, 0, failure.kind, None, str(failure), each, each) for item in batch]
        each = (time.perf_counter() - started - turn.queued) / len(batch)
        attempts = []
        for item, case, answer in zip(batch, cases, answers, strict=True):
            try:
                attempts.append(self._attempt(item, 1, "accepted", self._accept(answer), None, each, each))
            except Failure as failure:
                message = describe(failure, [case]) if failure is answer else str(failure)
                failed = self._attempt(item, 0 if failure.patience else 1, failure.kind, None, message, each, each)
                attempts.append(failed._replace(final_under=self.job.retries) if failure.final else failed)
        return attempts

    async def _predict_many(self, cases: list[Case]) -> list[Any]:
        return await self.caller.call_many(self.predictor.predict_many, Cases(cases), timeout=self.job.timeout)

    async def _work(self, queue: Iterable[list[Pending]]) -> None:
        """After a stop, a worker finishes the attempt that it has in flight and starts no other."""
        try:
            for items in queue:
                for item in items:
                    await self._repetition(item, repeated=len(items) > 1)
        except Stopped as stop:
            self.record.account.stopped = self.record.account.stopped or stop
            self.stopping.set()

    async def _repetition(self, item: Pending, *, repeated: bool) -> None:
        tries = Tries(item.used, self.job.retries)
        account, since = self.record.account, time.perf_counter()
        replies_at_start = account.replies
        async for attempt in tries.retrying(self._sleep):
            account.check()
            TURN.set(turn := Turn(item.repetition, repeated, account))
            share = self.clock.tick(1)
            try:
                value, failure = await self._predict(self.cases[item.case_id])
            finally:
                seconds, machine_seconds = time.perf_counter() - since - turn.queued, self.clock.tick(-1) - share
                since = time.perf_counter()
            self.accepted += failure is None
            number = tries.count(failure, self.accepted + account.replies)
            status, error = ("accepted", None) if failure is None else (failure.kind, str(failure))
            ended = self._attempt(item, number, status, value, error, seconds, machine_seconds)
            self.record.attempts([ended._replace(final_under=self.job.retries) if failure and failure.final else ended])
            if failure and tries.out_of_patience(failure):
                raise Stopped(f"{self.job.model.label}: {failure}")
            if failure and self.outage.is_outage(ended, failure, replies_at_start, last=tries.spent):
                raise self._outage(failure)
            with attempt:
                if failure:
                    raise failure

    def _outage(self, failure: Failure) -> Stopped:
        return Halt(
            f"{self.job.model.label}: the server has stopped answering: {failure}. "
            "If only these cases are at fault, give the model outage_faults: 0 to score them as failures."
        )

    async def _predict(self, case: Case) -> tuple[str | None, Failure | None]:
        try:
            if self.predictor.defines("predict"):
                answer = await self.caller.call(self.predictor.predict, case, timeout=self.job.timeout)
            else:
                (answer,) = await self._predict_many([case])
            return self._accept(answer), None
        except Stopped as stop:
            raise as_halt(stop, [case]) from None
        except JournalFault as fault:
            raise fault.error from None
        except Exception as error:
            return None, as_failure(error, [case])

    async def _sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), seconds)

    def _accept(self, answer: object) -> str:
        if isinstance(answer, Failure):  # one case of a batch
            raise answer
        return json.dumps(self.kind.accept(answer))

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
        saved = self.predictor._charged.pop(item.case_id, 0.0) if number else 0.0
        times = seconds + saved, machine_seconds + saved
        return Attempt(item.case_id, digest, item.repetition, number, status, value, error, *times)
