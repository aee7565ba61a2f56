"""Turns pending work into jobs, hands them to an executor, and journals what comes back."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness.hashing import fingerprint
from harness.plugin.models import Model
from harness.process.isolation import Isolation
from harness.progress import Progress, Tally
from harness.stages.predict.job import Executor, Job, Recorder, is_last
from harness.stages.predict.workload import Workload
from harness.store.budget import Account, Budget
from harness.store.folder import CACHE, RunFolder
from harness.store.journal import Attempt, Journal
from harness.store.upgrades import earlier_identities

log = logging.getLogger("harness")

JOBS_AT_ONCE = 256


@dataclass(frozen=True)
class Dispatcher:
    journal: Journal
    budget: Budget
    progress: Progress
    folder: RunFolder
    isolation: Isolation | None
    _warned: set[str] = field(default_factory=set)

    async def run_one_by_one(self, workloads: list[Workload], executor: Executor) -> None:
        """One job at a time, so that none slows another's clock."""
        for workload in workloads:
            await self._run([workload], workload.title, executor, 1)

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

        total = sum(workload.repetitions * workload.cases.height for workload in workloads)
        tally = Tally(total - sum(len(job.pending) for job in jobs.values()))
        if jobs and tally.done_before:
            tally.failed = sum(map(self._failed_before, workloads))
        if any(workload.model.api.paid for workload in workloads):
            tally.spend = lambda: (self.budget.spent, self.budget.cap)
        with self.progress.step(title, total, tally) as advance:
            takers = [asyncio.create_task(take_jobs(advance)) for _ in range(min(at_once, len(jobs)))]
            try:
                await asyncio.gather(*takers)
            finally:
                for taker in takers:
                    taker.cancel()
                await asyncio.gather(*takers, return_exceptions=True)

    def _failed_before(self, workload: Workload) -> int:
        unanswered = workload.state(self.journal)["status"].ne_missing("accepted").sum()
        return int(unanswered) - sum(map(len, workload.pending(self.journal).values()))

    def _jobs(self, workload: Workload) -> Iterator[tuple[int, Job]]:
        study = workload.study
        model = workload.model
        numbers = workload.job_numbers(self.journal)
        pending = workload.pending(self.journal)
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
                self._warn(f"{job.model.label} gave no answer within the timeout. Each such attempt fails.")
            ended = [attempt for attempt in attempts if is_last(attempt, job.retries)]
            tally.failed += sum(attempt.status != "accepted" for attempt in ended)
            advance(len(ended))

        def blame(attempt: Attempt) -> None:
            journal.replace_last_attempt(number, attempt)
            tally.failed += 1
            advance(1)

        account = Account(number, journal.ledger, self.budget, job.concurrency, self._warn)
        fit = partial(journal.record_fit, number)
        return Recorder(record, blame, fit, self._warn, account)

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)
