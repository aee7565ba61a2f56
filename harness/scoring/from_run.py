"""Joins a run folder's journal to its answers."""

from contextlib import closing
from typing import Any

import polars as pl

from ..answers import Answers
from ..errors import InputError
from ..evidence import Split, TaskEvidence
from ..folder import EVIDENCE, JOURNAL, PROTOCOL, RunFolder
from ..journal import Journal
from ..ledger import USAGE_COLUMNS
from ..outcomes import KINDS
from ..protocol import spec_fingerprint
from ..study import ModelSpec, Study
from ..survival import default_horizon
from ..task import Task
from .contest import Contest, Entry, of_task, read_labels


def contests_of_run(study: Study, tasks: list[Task], folder: RunFolder) -> list[Contest]:
    answers = Answers(folder)
    about, prepared = answers.about(), folder.read(PROTOCOL)["prepared"]
    if about["prepared"] != prepared:
        raise InputError(f"{folder.path}: answers/ is from another preparation than protocol.json")
    with closing(Journal(folder / JOURNAL)) as journal:
        manifest = journal.manifest()
        if not manifest or manifest["prepared"] != prepared:
            raise InputError(f"{folder.path} has predictions pending; finish them with 'harness predict'")
        subjects, spend = answers.subjects(), journal.ledger.spend()
        return [
            _Reader(study, task, folder, journal, of_task(subjects, task.name)).contest(
                manifest["entries"], cohort, spend
            )
            for task, cohort in zip(tasks, about["cohorts"], strict=True)
        ]


class _Reader:
    def __init__(self, study: Study, task: Task, folder: RunFolder, journal: Journal, ids: pl.DataFrame) -> None:
        self.study, self.task, self.folder, self.journal, self.ids = study, task, folder, journal, ids
        self.kind = KINDS[task.outcome.kind]
        self.evidence = TaskEvidence(folder / EVIDENCE / task.name)
        self.splits = self.evidence.splits()
        self.fallbacks = [self._fallback(split) for split in self.splits]

    def contest(self, manifest: list[dict[str, Any]], cohort: dict[str, Any], spend: dict[str, Any]) -> Contest:
        task, scoring = self.task, self.study.scoring
        path = Answers(self.folder).labels_path
        labels = of_task(read_labels(path, self.kind), task.name).sort("subject_id")
        tested = self.ids.filter(pl.col("case_id").is_in(pl.concat(s.predicted for s in self.splits).implode()))
        if not labels["subject_id"].equals(tested["subject_id"].sort()):
            raise InputError(f"{path} no longer lists the test subjects of {task.name}; run 'harness prepare'")
        lines = {(line["model"], line["evidence"]): line for line in manifest if line["task"] == task.name}
        entries = [
            self._entry(spec, condition, lines.get((spec.label, condition)))
            for condition in self.study.evidence
            for spec in self.study.model or task.models
        ]
        horizon = scoring.horizon_days or task.horizon_days or default_horizon(labels["days"])
        about = {
            "title": task.title,
            "question": task.question,
            "fallback_days": self.fallbacks[0] if len(set(self.fallbacks)) == 1 else None,
            "cross_validated": len(self.splits) > 1,
        }
        return Contest(
            task.name, self.kind, task.ranking, labels, self._reference(labels), horizon, entries, about, cohort, spend
        )

    def _entry(self, spec: ModelSpec, condition: str, line: dict[str, Any] | None) -> Entry:
        if line is None or line["spec"] != spec_fingerprint(spec):
            raise InputError(f"{spec.label} has not answered {self.task.name} as given; run 'harness predict'")
        if line["of_study"] != self.study.repetitions:
            raise InputError(f"{self.folder.path} was predicted with other repetitions; run 'harness predict'")
        index, parts = self.evidence.index(condition), []
        keys = ["job", "case_id", "repetition"]
        for split, job, fallback in zip(self.splits, line["jobs"], self.fallbacks, strict=True):
            cases = index.filter(pl.col("case_id").is_in(split.predicted.implode()))
            parts.append(
                self.journal.repetitions(job, cases, line["repetitions"])
                .join(
                    self.journal.ledger.usage(job),
                    on=["case_id", "digest", "repetition"],
                    how="left",
                    maintain_order="left",
                )
                .with_columns(
                    pl.col(USAGE_COLUMNS).fill_null(0),
                    pl.col("value").str.json_decode(self.kind.dtype),
                    # A call that was reused took its time in an earlier run.
                    seconds=pl.max_horizontal("seconds", "call_seconds"),
                    machine_seconds=pl.max_horizontal("machine_seconds", "call_machine_seconds"),
                    job=pl.lit(job),
                    model_asked=pl.lit(line.get("asked"), pl.String),
                    repeat=pl.lit(split.tags["repeat"], pl.Int64),
                    fold=pl.lit(split.tags["fold"], pl.Int64),
                    fallback=pl.lit(fallback, self.kind.dtype),
                )
            )
        repetitions = pl.concat(parts).with_columns(shared=~pl.struct(keys).is_first_distinct())
        repetitions = repetitions.join(self.ids, on="case_id", maintain_order="left").drop("job", "case_id", "digest")
        if repetitions["status"].has_nulls():
            raise InputError(f"{self.folder.path} has predictions pending; finish them with 'harness predict'")
        rate = self.study.scoring.hourly_rate_usd if spec.hourly_rate_usd is None else spec.hourly_rate_usd
        fit_seconds = sum(map(self.journal.fit_seconds, set(line["jobs"])))
        return Entry(spec.label, condition, repetitions, fit_seconds, 0.0 if line.get("paid") else rate)

    def _fallback(self, split: Split) -> Any:
        if fixed := self.study.scoring.fallback_days or self.task.fallback_days:
            return fixed
        horizon = split.horizon_days(self.task.horizon_days)
        return self.kind.fallback(split.development, horizon) if horizon and split.development.height else None

    def _reference(self, labels: pl.DataFrame) -> pl.DataFrame:
        choice = self.study.scoring.reference
        if choice == "test":
            return labels
        if choice not in ("development", "all"):
            return of_task(read_labels(choice, self.kind, "reference"), self.task.name)
        development = pl.concat(split.development for split in self.splits).join(self.ids, on="case_id")
        parts = [development.select(labels.columns).cast(labels.schema), *([labels] if choice == "all" else [])]
        return pl.concat(parts).unique("subject_id").sort("subject_id")
