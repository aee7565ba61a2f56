"""Turns pending work into jobs, hands them to an executor, and journals what comes back."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from harness.errors import SafeStop, Stopped
from harness.hashing import fingerprint
from harness.plugin.models import Model
from harness.process.isolation import Isolation
from harness.progress import Progress, Tally
from harness.stages.predict.job import Executor, Job, Pending, Recorder, is_last
from harness.stages.predict.turns import Schedule
from harness.stages.predict.workload import Workload
from harness.store.budget import Account, Budget
from harness.store.calls_in_flight import CallsInFlight
from harness.store.folder import CACHE, RunFolder
from harness.store.journal import Attempt, Journal
from harness.store.upgrades import earlier_identities

log = logging.getLogger("harness")

JOBS_AT_ONCE = 256


class _OwnJob(NamedTuple):
    number: int
    job: Job
    prefixes: dict[str, tuple[str, str]]
    """By case id, what decides the prompt up to the end of the record."""


@dataclass(frozen=True)
class Dispatcher:
    journal: Journal
    budget: Budget
    progress: Progress
    folder: RunFolder
    isolation: Isolation | None
    study_jobs: frozenset[int]
    paid_before: str | None = None
    """A case id. Paid models leave it, and all that sort after it, for later."""
    _warned: set[str] = field(default_factory=set)
    _throttles: dict[str, Any] = field(default_factory=dict)
    _calls_in_flight: CallsInFlight = field(default_factory=CallsInFlight)

    async def run_here(self, workloads: list[Workload], executor: Executor) -> None:
        """Local models go one job at a time, so that none slows another's clock. Paid ones then go side by side."""
        paid = [workload for workload in workloads if _takes_turns(workload.model)]
        if len(paid) < 2:
            paid = []
        for workload in workloads:
            if not (paid and _takes_turns(workload.model)):
                await self._run([workload], workload.title, executor, 1)
        if paid:
            await self._run_side_by_side(paid, executor)

    async def run_together(self, workloads: list[Workload], executor: Executor) -> None:
        """All at once, but a condition at a time: two conditions can share a prediction."""
        for condition in dict.fromkeys(workload.condition for workload in workloads):
            title = "Local models" + ("" if condition == "all" else f", {condition}")
            await self._run(
                [workload for workload in workloads if workload.condition == condition], title, executor, JOBS_AT_ONCE
            )

    async def _run(self, workloads: list[Workload], title: str, executor: Executor, at_once: int) -> None:
        jobs = {
            number: job for workload in workloads for number, job in self._jobs(workload)
        }  # equal models share jobs
        queue = iter(jobs.items())

        async def take_jobs(advance: Callable[[int], None]) -> None:
            for number, job in queue:
                await executor.run(job, self._recorder(number, job, advance, tally))

        total, tally = self._tally(workloads, list(jobs.values()))
        with self.progress.step(title, total, tally) as advance:
            takers = [asyncio.create_task(take_jobs(advance)) for _ in range(min(at_once, len(jobs)))]
            try:
                await asyncio.gather(*takers)
            finally:
                for taker in takers:
                    taker.cancel()
                await asyncio.gather(*takers, return_exceptions=True)

    async def _run_side_by_side(self, workloads: list[Workload], executor: Executor) -> None:
        """In rounds, each with one split of every workload."""
        taken: set[tuple[int, str, str, int]] = set()
        by_workload = [list(self._own_jobs(workload, taken)) for workload in workloads]
        total, tally = self._tally(workloads, [each.job for jobs in by_workload for each in jobs])
        title = "Batched models" if all(workload.model.api.is_batched for workload in workloads) else "Paid models"
        with self.progress.step(title, total, tally) as advance:
            for round in zip_longest(*by_workload):
                schedule = Schedule(workloads[0].study.concurrency)
                recorded = []
                for number, job, prefixes in filter(None, round):
                    recorder = self._recorder(number, job, advance, tally)
                    turns = schedule.turns(job.model.label, prefixes, recorder.account)
                    recorded.append((job, replace(recorder, turns=turns)))
                schedule.start()
                await _run_all(recorded, executor, schedule)

    def _own_jobs(self, workload: Workload, taken: set[tuple[int, str, str, int]]) -> Iterator[_OwnJob]:
        """Without the predictions that are `taken` by an equal model, or by another evidence condition."""
        digests = dict(workload.cases["case_id", "digest"].iter_rows())
        for number, job in self._jobs(workload):
            by_key = {(number, item.case_id, digests[item.case_id], item.repetition): item for item in job.pending}
            pending = sorted(item for key, item in by_key.items() if key not in taken)
            taken.update(by_key)
            before_record = fingerprint([job.brief.kind, job.brief.classes, list(job.examples.items())])
            prefixes = {item.case_id: (before_record, digests[item.case_id]) for item in pending}
            if pending:
                yield _OwnJob(number, replace(job, pending=pending), prefixes)

    def _tally(self, workloads: list[Workload], jobs: list[Job]) -> tuple[int, Tally]:
        """How many predictions are done or due, and how they stand. One that is due for several models counts once."""
        due = sum(len(job.pending) for job in jobs)
        pending = due
        if self.paid_before or len(workloads) > 1:
            pending = sum(len(items) for workload in workloads for items in workload.pending(self.journal).values())
        done = sum(workload.repetitions * workload.cases.height for workload in workloads) - pending
        tally = Tally(done)
        if jobs and tally.done_before:
            tally.failed = sum(map(self._failed_before, workloads))
        if any(workload.model.api.paid for workload in workloads):
            tally.spend = lambda: (self.budget.spent, self.budget.cap)
        return done + due, tally

    def _failed_before(self, workload: Workload) -> int:
        return int(workload.finished(self.journal)["status"].ne_missing("accepted").sum())

    def _pending(self, workload: Workload) -> dict[int, list[Pending]]:
        pending = workload.pending(self.journal)
        if self.paid_before is None or not workload.model.api.paid:
            return pending
        due = {split: [item for item in items if item.case_id < self.paid_before] for split, items in pending.items()}
        return {split: items for split, items in due.items() if items}

    def _jobs(self, workload: Workload) -> Iterator[tuple[int, Job]]:
        study = workload.study
        model = workload.model
        numbers = workload.job_numbers(self.journal)
        pending = self._pending(workload)
        predicted = dict(workload.cases.group_by("split").agg("case_id").iter_rows()) if pending else {}
        cache = self._cache_folder(model)
        for split, items in pending.items():
            split_job = workload.split_jobs[split]
            job = Job(
                model=model.spec,
                source_hash=model.source_hash,
                brief=split_job.brief,
                seed=study.seed,
                evidence=workload.evidence.path,
                condition=workload.condition,
                development=split_job.split.development,
                predicted=predicted[split],
                pending=items,
                retries=study.retries,
                timeout=study.timeout,
                fit_timeout=study.fit_timeout,
                concurrency=study.concurrency,
                attached=workload.attached,
                cache=cache,
                isolation=self.isolation,
                history=workload.history(self.journal, split),
                stop_after_failures=study.stop_after_failures,
                examples=split_job.examples,
            )
            yield numbers[split], job

    def _cache_folder(self, model: Model) -> Path:
        """The one that an earlier release made for this model, if there is one."""
        identities = [model.identity, *earlier_identities(model)]
        folders = [(self.folder / CACHE / fingerprint(identity)).absolute() for identity in identities]
        return next(filter(Path.is_dir, folders), folders[0])

    def _recorder(self, number: int, job: Job, advance: Callable[[int], None], tally: Tally) -> Recorder:
        journal = self.journal

        def record(attempts: Sequence[Attempt]) -> None:
            journal.record(number, attempts)
            if any(attempt.status == "timeout" and attempt.attempt for attempt in attempts):
                self.warn(f"{job.model.label} gave no answer within the timeout. Each such attempt fails.")
            ended = [attempt for attempt in attempts if is_last(attempt, job.retries)]
            tally.failed += sum(attempt.status != "accepted" for attempt in ended)
            advance(len(ended))

        def blame(attempt: Attempt) -> None:
            journal.replace_last_attempt(number, attempt)
            tally.failed += 1
            advance(1)

        account = Account(
            number,
            journal.ledger,
            self.budget,
            job.concurrency,
            self.warn,
            throttles=self._throttles,
            calls_in_flight=self._calls_in_flight,
            study_jobs=self.study_jobs,
        )
        fit = partial(journal.record_fit, number)
        return Recorder(record, blame, fit, self.warn, account)

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)


def _takes_turns(model: Model) -> bool:
    """A predictor that answers many cases at once cannot go patient by patient."""
    return model.api.paid and not model.predictor.defines("predict_many")


async def _run_all(recorded: list[tuple[Job, Recorder]], executor: Executor, schedule: Schedule) -> None:
    """After an error in one job, the others' calls in flight still end, since they are paid for."""
    errors: list[Exception] = []

    async def run(job: Job, record: Recorder) -> None:
        assert record.turns
        try:
            await executor.run(job, record)
        except Exception as error:
            errors.append(error)
            schedule.stop(error if isinstance(error, Stopped) else SafeStop(f"{job.model.label} could not go on"))
        finally:
            record.turns.end(record.turns.prefixes)

    await asyncio.gather(*(run(job, record) for job, record in recorded))
    if errors:
        raise errors[0]
