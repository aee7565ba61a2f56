"""Joins a run folder's journal to its answers."""

import json
import math
from contextlib import closing
from functools import cache, partial
from typing import Any

import polars as pl

from ..answers import Answers
from ..case import Cases
from ..errors import InputError
from ..evidence import TaskEvidence
from ..folder import EVIDENCE, JOURNAL, PROTOCOL, RunFolder
from ..inputs.tables import read_table
from ..journal import Journal
from ..ledger import USAGE_COLUMNS
from ..outcomes import kind_of
from ..protocol import spec_fingerprint
from ..study import ModelSpec, Study
from ..survival import default_horizon
from ..task import Task
from .contest import Contest, Entry, labels_of, of_task, read_labels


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
        self.answers, self.evidence = Answers(folder), TaskEvidence(folder / EVIDENCE / task.name)
        self.kind = kind_of(task.outcome.kind, self.evidence.classes)
        self.splits = self.evidence.splits()
        self.main = [at for at, split in enumerate(self.splits) if split.is_main]
        self.fallback = cache(self._fallback)

    def contest(self, manifest: list[dict[str, Any]], cohort: dict[str, Any], spend: dict[str, Any]) -> Contest:
        task, scoring, labels = self.task, self.task.scoring_in(self.study), self._labels()
        lines = {(line["model"], line["evidence"]): line for line in manifest if line["task"] == task.name}
        entries = [
            self._entry(spec, condition, lines.get((spec.label, condition)))
            for condition in self.study.evidence
            for spec in self.study.model or task.models
        ]
        horizon, fallbacks = math.inf, set()
        if not self.kind.classes:
            horizon = scoring.horizon_days or task.horizon_days or default_horizon(labels["days"])
            fallbacks = set(map(self.fallback, self.main))
        about = {
            "title": task.title,
            "question": task.question,
            "fallback_days": fallbacks.pop() if len(fallbacks) == 1 else None,
            "cross_validated": len(self.main) > 1,
            "fitted": any(line.get("fitted", True) for line in lines.values()),
            "split_by": task.split_in(self.study).by,
            "headline": task.headline,
            "endpoint": task.endpoint,
        }
        facts, held = (self.answers.held(task.name, name) for name in ("facts", "labels"))
        if facts is None or held is None:  # a folder of release 0.1 has neither
            facts, held = labels.select("subject_id", _group=pl.lit("all")), pl.DataFrame(schema=["permutation"])
        by_number = {number: rows for (number,), rows in held.partition_by("permutation", as_dict=True).items()}
        given = task.name, self.kind, task.ranking, scoring, self.study.seed, labels, self._reference(labels), horizon
        return Contest(*given, entries, about, cohort, facts, by_number, spend)

    def _labels(self) -> pl.DataFrame:
        path = self.answers.labels_path
        table = read_table(path, ["task", "subject_id", *self.kind.label_columns], what="labels")
        labels = labels_of(table.filter(table.column("task") == self.task.name), self.kind).drop("task")
        tested = self.ids.join(self.evidence.tested(), on="case_id", how="semi")
        if not (labels := labels.sort("subject_id"))["subject_id"].equals(tested["subject_id"].sort()):
            raise InputError(f"{path} no longer lists the test subjects of {self.task.name}; run 'harness prepare'")
        return labels

    def _entry(self, spec: ModelSpec, condition: str, line: dict[str, Any] | None) -> Entry:
        if line is None or line["spec"] != spec_fingerprint(spec):
            raise InputError(f"{spec.label} has not answered {self.task.name} as given; run 'harness predict'")
        if line["of_study"] != self.study.repetitions:
            raise InputError(f"{self.folder.path} was predicted with other repetitions; run 'harness predict'")
        cases = self.evidence.predicted(condition, fitted=line.get("fitted", True))
        cases = cases.with_columns(pl.Series("job", line["jobs"]).gather(cases["split"]))
        rows = self.journal.repetitions(cases, line["repetitions"])
        if rows["status"].has_nulls():
            raise InputError(f"{self.folder.path} has predictions pending; finish them with 'harness predict'")
        keys = ["job", "case_id", "digest", "repetition"]
        rows = rows.join(self.journal.ledger.usage(line["jobs"]), on=keys, how="left", maintain_order="left")
        failing = rows.filter(pl.col("status") != "accepted")["split"].unique()
        stand_ins = pl.Series("fallback", [_json(self.fallback(split)) for split in failing], pl.String)
        rows = rows.with_columns(
            pl.col(USAGE_COLUMNS).fill_null(0),
            self.kind.decode(rows["value"]),
            # A call that was reused took its time in an earlier run.
            seconds=pl.max_horizontal("seconds", "call_seconds"),
            machine_seconds=pl.max_horizontal("machine_seconds", "call_machine_seconds"),
            model_asked=pl.lit(line.get("asked"), pl.String),
            shared=~pl.struct(*keys, "role").is_first_distinct(),
        )
        rows = rows.join(
            pl.DataFrame([failing, self.kind.decode(stand_ins)]), on="split", how="left", maintain_order="left"
        )
        rows = rows.join(self.ids, on="case_id", maintain_order="left").drop("split", "job", "case_id", "digest")

        jobs = {line["jobs"][split]: self.splits[split].tags for split in self.main}
        fit_seconds: float | None = sum(map(self.journal.fit_seconds, jobs))
        fits = [
            {**learnt, "repeat": tags["repeat"], "fold": tags["fold"]}
            for job, tags in jobs.items()
            if (learnt := self.journal.learnt(job))
        ]
        if not line.get("measured", True):
            unknown = pl.lit(None, pl.Float64)
            rows, fit_seconds = rows.with_columns(seconds=unknown, machine_seconds=unknown), None
        rate = self.study.scoring.hourly_rate_usd if spec.hourly_rate_usd is None else spec.hourly_rate_usd
        load = partial(self._cases, condition)
        return Entry(spec.label, condition, rows, fit_seconds, 0.0 if line.get("paid") else rate, fits, load)

    def _cases(self, condition: str, subject_ids: pl.Series) -> Cases:
        by_id = self.evidence.cases_by_id(condition)
        ids = subject_ids.to_frame().join(self.ids, on="subject_id", maintain_order="left")["case_id"]
        return Cases(by_id[id] for id in ids)

    def _fallback(self, position: int) -> Any:
        if not self.kind.classes and (fixed := self.study.scoring.fallback_days or self.task.fallback_days):
            return fixed
        split = self.splits[position]
        horizon = split.horizon_days(self.task.horizon_days)
        return self.kind.fallback(split.development, horizon) if split.development.height else None

    def _reference(self, labels: pl.DataFrame) -> pl.DataFrame:
        choice = self.study.scoring.reference
        if choice == "test" or self.kind.classes:
            return labels
        if choice not in ("development", "all"):
            return of_task(read_labels(choice, self.kind, "reference"), self.task.name)
        development = pl.concat(self.splits[at].development for at in self.main).join(self.ids, on="case_id")
        parts = [development.select(labels.columns).cast(labels.schema), *([labels] if choice == "all" else [])]
        return pl.concat(parts).unique("subject_id").sort("subject_id")


def _json(value: object) -> str | None:
    return None if value is None else json.dumps(value)
