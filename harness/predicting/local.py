"""The executor that runs predictors in this process."""

import asyncio
import json
import random
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import groupby
from typing import Any

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, stop_after_attempt

from ..case import Case, Cases
from ..errors import Failure, Stopped
from ..evidence import TaskEvidence
from ..journal import Attempt
from ..outcomes import KINDS
from ..predictor import REPETITION, Predictor
from ..privacy import describe
from ..registry import Registry
from .calls import Caller, MachineClock
from .executor import Job, Pending, Recorder
from .models import resolve_model

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 60.0


class LocalExecutor:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._cases = lru_cache(maxsize=1)(_read_cases)

    async def run(self, job: Job, record: Recorder) -> None:
        with closing(Caller()) as caller:
            await _Run(job, self._cases(job.evidence, job.condition), caller, record).all(self._registry)


def _read_cases(evidence: TaskEvidence, condition: str) -> dict[str, Case]:
    return {case.id: case for case in evidence.cases(condition)}


class _Retry(Exception):
    """An attempt failed, and has been recorded."""

    def __init__(self, cause: Exception) -> None:
        self.cause = cause


class _Run:
    """One job under way."""

    predictor: Predictor

    def __init__(self, job: Job, cases: dict[str, Case], caller: Caller, record: Recorder) -> None:
        self.job, self.cases, self.caller, self.record = job, cases, caller, record
        self.kind = KINDS[job.brief.kind]
        self.clock = MachineClock()

    async def all(self, registry: Registry) -> None:
        if not await self._fit(registry):
            return
        pending = self.job.pending
        if self.predictor.defines("predict_many"):
            pending = await self._in_batches(pending)
        # A case's first repetition is queued well ahead of its others.
        queue = iter(sorted(pending, key=lambda item: item.repetition))
        workers = [asyncio.create_task(self._work(queue)) for _ in range(min(self.job.concurrency, len(pending)))]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()

    async def _fit(self, registry: Registry) -> bool:
        job = self.job
        model = resolve_model(job.model, job.brief.kind, registry)
        development = [self.cases[id] for id in job.development["case_id"].to_list()]
        try:
            build = model.predictor._build
            self.predictor = await self.caller.call(build, model.options, job.brief, job.seed, timeout=None)
            started = time.perf_counter()
            if self.predictor.defines("fit"):
                labels = job.development.drop("case_id")
                await self.caller.call(self.predictor.fit, Cases(development), labels, timeout=None)
                self.record.fit(time.perf_counter() - started)
        except Stopped:
            raise
        except Exception as error:
            message = describe(error, development)
            self.record.attempts([self._attempt(item, 0, "fit_error", error=message) for item in job.pending])
            return False
        return True

    async def _in_batches(self, pending: Sequence[Pending]) -> list[Pending]:
        """Give every untried case its first attempt in a batch, and return those that need more."""
        left = [item for item in pending if item.attempts]
        fresh = sorted((item for item in pending if not item.attempts), key=lambda item: item.repetition)
        for repetition, group in groupby(fresh, key=lambda item: item.repetition):
            REPETITION.set(repetition)
            items, size = list(group), self.predictor.batch_size
            for start in range(0, len(items), size):
                batch = items[start : start + size]
                attempts = await self._batch(batch)
                self.record.attempts(attempts)
                left += [
                    item._replace(attempts=attempt.attempt)
                    for item, attempt in zip(batch, attempts, strict=True)
                    if attempt.status != "accepted" and attempt.attempt <= self.job.retries
                ]
        return left

    async def _batch(self, batch: list[Pending]) -> list[Attempt]:
        cases = [self.cases[item.case_id] for item in batch]
        started = time.perf_counter()
        try:
            answers = await self._predict_many(cases)
        except Stopped:
            raise
        except Exception as error:
            each = (time.perf_counter() - started) / len(batch)
            status, message = _status(error), describe(error, cases)
            return [self._attempt(item, 0, status, None, message, each, each) for item in batch]
        each = (time.perf_counter() - started) / len(batch)
        attempts = []
        for item, answer in zip(batch, answers, strict=True):
            try:
                attempts.append(self._attempt(item, 1, "accepted", self._accept(answer), None, each, each))
            except Failure as failure:
                attempts.append(self._attempt(item, 1, failure.kind, None, describe(failure, []), each, each))
        return attempts

    async def _predict_many(self, cases: list[Case]) -> list[Any]:
        answers = await self.caller.call(self.predictor.predict_many, Cases(cases), timeout=self.job.timeout)
        if isinstance(answers, str | bytes | dict | set) or not isinstance(answers, Iterable):
            raise Failure("invalid", f"predict_many must return a sequence, but gave {type(answers).__name__}")
        if isinstance(answers, Iterator):  # a generator does its work now
            answers = await self.caller.call(list, answers, timeout=self.job.timeout)
        if len(answers := list(answers)) != len(cases):
            raise Failure("invalid", "predict_many must return one answer for each case")
        return answers

    async def _work(self, queue: Iterable[Pending]) -> None:
        for item in queue:
            REPETITION.set(item.repetition)
            retrying = AsyncRetrying(
                stop=stop_after_attempt(self.job.retries + 1 - item.attempts),
                retry=retry_if_exception_type(_Retry),
                wait=_pause,
                sleep=asyncio.sleep,
                retry_error_callback=lambda state: None,
            )
            since = time.perf_counter()
            async for attempt in retrying:
                with attempt:
                    number = item.attempts + attempt.retry_state.attempt_number
                    try:
                        await self._one(item, number, since)
                    finally:
                        since = time.perf_counter()

    async def _one(self, item: Pending, number: int, since: float) -> None:
        case = self.cases[item.case_id]
        value, failure = None, None
        share = self.clock.tick(1)
        try:
            if self.predictor.defines("predict"):
                answer = await self.caller.call(self.predictor.predict, case, timeout=self.job.timeout)
            else:
                (answer,) = await self._predict_many([case])
            value = self._accept(answer)
        except Stopped:
            raise
        except Exception as error:
            failure = error
        finally:
            times = time.perf_counter() - since, self.clock.tick(-1) - share
        if failure is None:
            self.record.attempts([self._attempt(item, number, "accepted", value, None, *times)])
            return
        self.record.attempts([self._attempt(item, number, _status(failure), None, describe(failure, [case]), *times)])
        raise _Retry(failure)

    def _accept(self, answer: object) -> str:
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
        return Attempt(item.case_id, digest, item.repetition, number, status, value, error, seconds, machine_seconds)


def _status(error: Exception) -> str:
    if isinstance(error, Failure):
        return error.kind
    return "timeout" if isinstance(error, TimeoutError) else "error"


def _pause(state: RetryCallState) -> float:
    """Waiting cures a busy server, but not a bug or a bad answer: those are retried at once."""
    retry = state.outcome.exception() if state.outcome else None
    cause = retry.cause if isinstance(retry, _Retry) else None
    if isinstance(cause, Failure) and cause.wait is not None:
        return cause.wait
    if isinstance(cause, ConnectionError) or (isinstance(cause, Failure) and cause.transient):
        longest = min(FIRST_PAUSE_SECONDS * 2.0 ** (state.attempt_number - 1), LONGEST_PAUSE_SECONDS)
        return random.uniform(longest / 2, longest)
    return 0.0
