"""Works out what is pending, has an executor predict it, and journals every attempt."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from ..evidence import Split, TaskEvidence
from ..folder import EVIDENCE, JOURNAL, PROTOCOL, RunFolder
from ..journal import Attempt, Journal
from ..predictor import Brief
from ..progress import Progress
from ..protocol import fingerprint, public_study, save_settings, spec_fingerprint
from ..registry import Registry
from ..study import Study
from ..task import Task
from .calls import run_to_end
from .executor import Executor, Job, Pending, Recorder
from .local import LocalExecutor
from .models import Model, resolve_models

log = logging.getLogger("harness")


def predict_all(study: Study, tasks: list[Task], registry: Registry, folder: RunFolder, progress: Progress) -> None:
    models = {task.name: resolve_models(study, task, registry) for task in tasks}
    protocol = folder.read(PROTOCOL)
    protocol["study"] = public_study(study, tasks)
    protocol["models"] = [
        {"task": task, "model": model.spec.label, **model.identity} for task in models for model in models[task]
    ]
    with closing(Journal(folder / JOURNAL)) as journal:
        journal.set_manifest(None)
        save_settings(folder, study, tasks)
        folder.write(PROTOCOL, protocol)
        stage = _Stage(study, journal, LocalExecutor(registry), progress)

        async def every_entry() -> list[dict[str, Any]]:
            return [
                await stage.entry(task, model, TaskEvidence(folder / EVIDENCE / task.name), condition)
                for task in tasks
                for condition in study.evidence
                for model in models[task.name]
            ]

        journal.set_manifest({"prepared": protocol["prepared"], "entries": run_to_end(every_entry())})


@dataclass(frozen=True)
class _Stage:
    study: Study
    journal: Journal
    executor: Executor
    progress: Progress

    async def entry(self, task: Task, model: Model, evidence: TaskEvidence, condition: str) -> dict[str, Any]:
        """Finish one row of the leaderboard, and return its line of the manifest."""
        study, repetitions = self.study, model.repetitions(self.study)
        index, splits = evidence.index(condition), evidence.splits(condition)
        title = f"{task.name}, {model.spec.label}" + ("" if condition == "all" else f", {condition}")
        jobs, states = [], []
        with self.progress.step(title, repetitions * sum(len(split.predicted) for split in splits)) as advance:
            for split in splits:
                brief = Brief(task.name, task.question, task.outcome.kind, split.horizon_days(task.horizon_days))
                jobs.append(job := self.journal.job(self._key(model, brief, split, index)))
                cases = index.filter(pl.col("case_id").is_in(split.predicted.implode()))
                state = self.journal.repetitions(job, cases, repetitions)
                unfinished = pl.col("status").ne_missing("accepted") & (pl.col("attempts") <= study.retries)
                pending = [Pending(*row) for row in state.filter(unfinished).select(Pending._fields).iter_rows()]
                advance(state.height - len(pending))
                if pending:
                    limits = study.retries, study.timeout, study.concurrency
                    work = Job(model.spec, brief, study.seed, evidence, condition, split.development, pending, *limits)
                    await self.executor.run(work, self._recorder(job, advance))
                    state = self.journal.repetitions(job, cases, repetitions)
                states.append(state.select("status", "error"))
        if not ((outcomes := pl.concat(states))["status"] == "accepted").any():
            log.warning("%s: EVERY CASE FAILED. The first error: %s", title, outcomes["error"][0])
        entry = {"task": task.name, "model": model.spec.label, "evidence": condition}
        return entry | {"repetitions": repetitions, "jobs": jobs, "spec": spec_fingerprint(model.spec)}

    def _key(self, model: Model, brief: Brief, split: Split, index: pl.DataFrame) -> str:
        """With a case's id, its digest and the repetition, this identifies a prediction."""
        key: dict[str, object] = {"model": model.identity, "brief": asdict(brief)}
        if model.predictor.uses_seed:
            key["seed"] = self.study.seed
        if model.predictor.defines("fit"):
            seen = split.development.join(index, on="case_id", maintain_order="left")
            key["development"] = hashlib.sha256(seen.write_csv().encode()).hexdigest()
        return fingerprint(key)

    def _recorder(self, job: int, advance: Callable[[int], None]) -> Recorder:
        def record(attempts: Sequence[Attempt]) -> None:
            self.journal.record(job, attempts)
            last = self.study.retries + 1
            advance(sum(a.status in ("accepted", "fit_error") or a.attempt == last for a in attempts))

        return Recorder(record, lambda seconds: self.journal.record_fit(job, seconds))
