"""The executor that runs predictors in this process."""

import asyncio
import json
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

from harness.errors import Failure, SafeStop, Stopped
from harness.machine_clock import MachineClock
from harness.outcomes.labels import label_type_of
from harness.plugin.attempt_context import CURRENT_ATTEMPT, AttemptContext
from harness.plugin.case import Case, Cases
from harness.plugin.deadlines import call_plugin, call_predict_many
from harness.plugin.error_messages import as_failure, as_safe_stop, describe_error
from harness.plugin.models import Model, resolve_model
from harness.plugin.predictor import Predictor
from harness.plugin.registry import Registry
from harness.stages.predict.fitting import ready_predictor
from harness.stages.predict.job import Job, Pending, Recorder
from harness.stages.predict.outage import OutageWatch
from harness.stages.predict.retries import RetryPolicy
from harness.store.budget import CURRENT_ACCOUNT
from harness.store.evidence import TaskEvidence
from harness.store.journal import Attempt
from harness.store.ledger import JournalFault


class LocalExecutor:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._cases = lru_cache(maxsize=1)(_read_cases)

    async def run(self, job: Job, record: Recorder) -> None:
        cases = self._cases(job.evidence, job.condition)
        model = resolve_model(job.model, job.brief.kind, self._registry)
        CURRENT_ACCOUNT.set(record.account)
        async with ready_predictor(job, model, self._registry, cases, record) as predictor:
            if predictor is not None:
                await _RunningJob(job, model, predictor, cases, record).predict_pending()


def _read_cases(evidence: Path, condition: str) -> dict[str, Case]:
    return TaskEvidence(evidence).cases_by_id(condition)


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
        self.stopping = asyncio.Event()
        self.outage = OutageWatch(record.account, model.api.outage_faults)
        self.accepted = 0

    async def predict_pending(self) -> None:
        workers = []
        try:
            pending = self.job.pending
            if self.predictor.defines("predict_many"):
                pending = await self._in_batches(pending)
            # One worker makes all of a case's repetitions in a row, so that a provider's prompt cache is hit.
            queue = (list(items) for _, items in groupby(pending, key=lambda item: item.case_id))
            workers = [asyncio.create_task(self._work(queue)) for _ in range(min(self.job.concurrency, len(pending)))]
            await asyncio.gather(*workers)
            refusal = self.outage.access_refused()
            if refusal and not self.record.account.stopped:
                self.record.account.stopped = self._outage_stop(refusal)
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
            items = list(group)
            size = self.predictor.batch_size
            for start in range(0, len(items), size):
                batch = items[start : start + size]
                attempts = await self._batch(batch, AttemptContext(repetition))
                self.record.attempts(attempts)
                left += [
                    item._replace(used=attempt.attempt)
                    for item, attempt in zip(batch, attempts, strict=True)
                    if attempt.status != "accepted"
                    and attempt.attempt <= self.job.retries
                    and attempt.final_under is None
                ]
        return left

    async def _batch(self, batch: list[Pending], context: AttemptContext) -> list[Attempt]:
        CURRENT_ATTEMPT.set(context)
        cases = [self.cases[item.case_id] for item in batch]
        started = time.perf_counter()
        try:
            answers = await self._predict_many(cases)
        except Stopped as stop:
            raise as_safe_stop(stop, cases) from None
        except Exception as error:
            seconds_each = (time.perf_counter() - started - context.queued_seconds) / len(batch)
            failure = as_failure(error, cases)
            return [
                self._attempt(item, 0, failure.kind, None, str(failure), seconds_each, seconds_each) for item in batch
            ]
        seconds_each = (time.perf_counter() - started - context.queued_seconds) / len(batch)
        attempts = []
        for item, case, answer in zip(batch, cases, answers, strict=True):
            try:
                attempts.append(
                    self._attempt(item, 1, "accepted", self._accept(answer), None, seconds_each, seconds_each)
                )
            except Failure as failure:
                message = describe_error(failure, [case]) if failure is answer else str(failure)
                failed = self._attempt(
                    item, 0 if failure.patience else 1, failure.kind, None, message, seconds_each, seconds_each
                )
                attempts.append(failed._replace(final_under=self.job.retries) if failure.final else failed)
        return attempts

    async def _predict_many(self, cases: list[Case]) -> list[Any]:
        return await call_predict_many(self.predictor.predict_many, Cases(cases), timeout=self.job.timeout)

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
        tries = RetryPolicy(item.used, self.job.retries)
        account = self.record.account
        since = time.perf_counter()
        replies_at_start = account.replies
        async for attempt in tries.retrying(self._sleep):
            account.check()
            context = AttemptContext(item.repetition, repeated)
            CURRENT_ATTEMPT.set(context)
            clock_at_start = self.clock.tick(1)
            try:
                value, failure = await self._predict(self.cases[item.case_id])
            finally:
                seconds = time.perf_counter() - since - context.queued_seconds
                machine_seconds = self.clock.tick(-1) - clock_at_start
                since = time.perf_counter()
            self.accepted += failure is None
            number = tries.record_attempt(failure, self.accepted + account.replies)
            status, error = ("accepted", None) if failure is None else (failure.kind, str(failure))
            ended = self._attempt(item, number, status, value, error, seconds, machine_seconds)
            self.record.attempts([ended._replace(final_under=self.job.retries) if failure and failure.final else ended])
            if failure and tries.out_of_patience(failure):
                raise Stopped(f"{self.job.model.label}: {failure}")
            if failure and self.outage.is_outage(ended, failure, replies_at_start, last=tries.exhausted):
                raise self._outage_stop(failure)
            with attempt:
                if failure:
                    raise failure

    def _outage_stop(self, failure: Failure) -> Stopped:
        return SafeStop(
            f"{self.job.model.label}: the server has stopped answering: {failure}. "
            "If only these cases are at fault, give the model outage_faults: 0 to score them as failures."
        )

    async def _predict(self, case: Case) -> tuple[str | None, Failure | None]:
        try:
            if self.predicts_singly:
                answer = await call_plugin(self.predictor.predict, case, timeout=self.job.timeout)
            else:
                (answer,) = await self._predict_many([case])
            return self._accept(answer), None
        except Stopped as stop:
            raise as_safe_stop(stop, [case]) from None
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
