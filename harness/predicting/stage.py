"""Has an executor make what predictions are pending, within the budget, and journals every attempt."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..folder import CACHE, JOURNAL, PROTOCOL, RunFolder
from ..journal import Attempt, Journal
from ..language.spending import reprice
from ..ledger import Account, Budget, committed
from ..progress import Progress
from ..protocol import fingerprint, public_study, save_settings, spec_fingerprint
from ..registry import Registry
from ..study import Study
from ..task import Task
from .calls import run_to_end
from .executor import Executor, Job, Recorder
from .local import LocalExecutor
from .work import Work, forecast, survey

if TYPE_CHECKING:
    from ..outside.isolation import Isolation

log = logging.getLogger("harness")


def predict_all(study: Study, tasks: list[Task], registry: Registry, folder: RunFolder, progress: Progress) -> None:
    works = survey(study, tasks, registry, folder)
    protocol = folder.read(PROTOCOL)
    protocol["study"] = public_study(study, tasks)
    protocol["models"] = [work.model.record(work.task.name) for work in works if work.condition == study.evidence[0]]
    protocol["entries"] = [work.tags | {"jobs": [part.key for part in work.parts]} for work in works]

    def begin() -> None:
        save_settings(folder, study, tasks)
        folder.write(PROTOCOL, protocol)

    predict_works(works, registry, folder, progress, begin)


def predict_works(
    works: list[Work],
    registry: Registry,
    folder: RunFolder,
    progress: Progress,
    begin: Callable[[], None],
    isolation: "Isolation | None" = None,
) -> None:
    """`begin` is called once the keys and the budget are in order, and the folder's results have been discarded."""
    prepared = folder.read(PROTOCOL)["prepared"]
    with closing(Journal(folder / JOURNAL)) as journal:
        cap = _clear_to_send(works[0].study, [work for work in works if work.model.language], journal, progress)
        journal.set_manifest(None)
        folder.discard_results()
        begin()
        budget = Budget(cap, journal.ledger)
        stage = _Stage(journal, LocalExecutor(registry), budget, progress, folder / CACHE, isolation)
        journal.set_manifest({"prepared": prepared, "entries": run_to_end(stage.finish(works))})


def _clear_to_send(study: Study, works: list[Work], journal: Journal, progress: Progress) -> float:
    """Before any model spends: settle the cap, and see that every model with work to do has its key."""
    reprice([work.model.describe() for work in works], journal.ledger)
    waiting = [work for work in works if work.pending(journal)]
    cap = study.budget
    if cap is None and any(work.model.paid for work in waiting):
        lines = [line for line in forecast(waiting, journal) if line["paid"]]
        low, high = (sum(line[end] for line in lines) for end in ("low_usd", "high_usd"))
        if not progress.confirm(lines, high):
            raise InputError(f"this run may cost ${low:,.2f} to ${high:,.2f}; give a cap in USD, as in budget=10")
        cap = committed(journal.ledger.spend()) + high + 1e-9
    for model in {work.model.spec.label: work.model.describe(work.parts[0].brief) for work in waiting}.values():
        model._open()
        run_to_end(model._close())
    return cap or 0.0


@dataclass(frozen=True)
class _Stage:
    journal: Journal
    executor: Executor
    budget: Budget
    progress: Progress
    cache: Path
    isolation: "Isolation | None"

    async def finish(self, works: list[Work]) -> list[dict[str, Any]]:
        """One model at a time, so that none slows another's clock. Returns the lines of the manifest."""
        return [await self._entry(work) for work in works]

    async def _entry(self, work: Work) -> dict[str, Any]:
        study, spec = work.study, work.model.spec
        title = f"{work.task.name}, {spec.label}" + ("" if work.condition == "all" else f", {work.condition}")
        jobs, pending = self.journal.jobs([part.key for part in work.parts]), work.pending(self.journal)
        predicted = dict(work.cases.group_by("split").agg("case_id").iter_rows()) if pending else {}
        cache = self.cache / fingerprint(work.model.identity)
        with self.progress.step(title, total := work.repetitions * work.cases.height) as advance:
            advance(total - sum(map(len, pending.values())))
            for split, items in pending.items():
                part = work.parts[split]
                given = spec, part.brief, study.seed, work.evidence.path, work.condition, part.split.development
                limits = study.retries, study.timeout, study.concurrency
                job = Job(*given, predicted[split], items, *limits, work.attached, cache, self.isolation)
                await self.executor.run(job, self._recorder(jobs[split], study, advance))
        if not ((outcomes := work.state(self.journal))["status"] == "accepted").any():
            log.warning("%s: EVERY CASE FAILED. The first error: %s", title, outcomes["error"][0])
        line = work.tags | {"repetitions": work.repetitions, "jobs": jobs, "spec": spec_fingerprint(spec)}
        line |= {"of_study": study.repetitions, "fitted": work.model.predictor.defines("fit")}
        line["measured"] = work.model.predictor.measured(work.model.options)
        if work.model.language:
            line |= {"paid": work.model.paid, "asked": work.model.describe().model}
        return line

    def _recorder(self, job: int, study: Study, advance: Callable[[int], None]) -> Recorder:
        def is_last(attempt: Attempt) -> bool:
            spent = attempt.attempt > study.retries or attempt.final_under is not None
            return spent or attempt.status in ("accepted", "fit_error")

        def record(attempts: Sequence[Attempt]) -> None:
            self.journal.record(job, attempts)
            advance(sum(map(is_last, attempts)))

        account = Account(job, self.journal.ledger, self.budget, study.concurrency)
        return Recorder(record, partial(self.journal.excuse, job), partial(self.journal.record_fit, job), account)
