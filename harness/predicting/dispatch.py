"""Turns pending work into jobs, hands them to an executor, and journals what comes back."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from ..folder import CACHE, RunFolder
from ..journal import Attempt, Journal
from ..ledger import Account, Budget
from ..progress import Progress
from ..protocol import fingerprint
from .executor import Executor, Job, Recorder, is_last
from .work import Work

if TYPE_CHECKING:
    from ..outside.isolation import Isolation

log = logging.getLogger("harness")

JOBS_AT_ONCE = 256


@dataclass(frozen=True)
class Dispatcher:
    journal: Journal
    budget: Budget
    progress: Progress
    folder: RunFolder
    isolation: "Isolation | None"
    _warned: set[str] = field(default_factory=set)

    async def in_turn(self, works: list[Work], executor: Executor) -> None:
        """One job at a time, so that none slows another's clock."""
        for work in works:
            await self._run([work], work.title, executor, 1)

    async def together(self, works: list[Work], executor: Executor) -> None:
        """All at once, but a condition at a time: two conditions can share a prediction."""
        for condition in dict.fromkeys(work.condition for work in works):
            title = "Local models" + ("" if condition == "all" else f", {condition}")
            await self._run([work for work in works if work.condition == condition], title, executor, JOBS_AT_ONCE)

    async def _run(self, works: list[Work], title: str, executor: Executor, at_once: int) -> None:
        jobs = {number: job for work in works for number, job in self._jobs(work)}  # twin models share their jobs
        queue = iter(jobs.items())

        async def serve(advance: Callable[[int], None]) -> None:
            for number, job in queue:
                await executor.run(job, self._recorder(number, job, advance))

        with self.progress.step(title, total := sum(work.repetitions * work.cases.height for work in works)) as advance:
            advance(total - sum(len(job.pending) for job in jobs.values()))
            servers = [asyncio.create_task(serve(advance)) for _ in range(min(at_once, len(jobs)))]
            try:
                await asyncio.gather(*servers)
            finally:
                for server in servers:
                    server.cancel()
                await asyncio.gather(*servers, return_exceptions=True)

    def _jobs(self, work: Work) -> Iterator[tuple[int, Job]]:
        study, model = work.study, work.model
        numbers, pending = self.journal.jobs([part.key for part in work.parts]), work.pending(self.journal)
        predicted = dict(work.cases.group_by("split").agg("case_id").iter_rows()) if pending else {}
        cache = (self.folder / CACHE / fingerprint(model.identity)).absolute()
        for split, items in pending.items():
            part = work.parts[split]
            job = Job(
                model=model.spec,
                code=model.code,
                brief=part.brief,
                seed=study.seed,
                evidence=work.evidence.path,
                condition=work.condition,
                development=part.split.development,
                predicted=predicted[split],
                pending=items,
                retries=study.retries,
                timeout=study.timeout,
                fit_timeout=study.fit_timeout,
                concurrency=study.concurrency,
                attached=work.attached,
                cache=cache,
                isolation=self.isolation,
            )
            yield numbers[split], job

    def _recorder(self, number: int, job: Job, advance: Callable[[int], None]) -> Recorder:
        journal = self.journal

        def record(attempts: Sequence[Attempt]) -> None:
            journal.record(number, attempts)
            if any(attempt.status == "timeout" for attempt in attempts):
                self._warn(f"{job.model.label} gave no answer within the timeout. Each such attempt fails.")
            advance(sum(is_last(attempt, job.retries) for attempt in attempts))

        account = Account(number, journal.ledger, self.budget, job.concurrency)
        excuse, fit = partial(journal.excuse, number), partial(journal.record_fit, number)
        return Recorder(record, excuse, fit, self._warn, account)

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)
