"""The study's work: a job for each task, evidence condition, model and split, and what of it is pending."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from ..code_hash import file_hash
from ..errors import InputError
from ..evidence import Split, TaskEvidence
from ..folder import EVIDENCE, RunFolder
from ..journal import Journal
from ..language.spending import estimate
from ..predictor import Brief
from ..protocol import attachment_name, fingerprint
from ..registry import Registry
from ..study import Study
from ..task import Task
from .executor import Pending
from .models import Model, resolve_models


@dataclass(frozen=True)
class Part:
    """One split of an entry."""

    split: Split
    brief: Brief
    key: str
    """With a case's id, its digest and the repetition, this identifies a prediction."""


@dataclass(frozen=True)
class Work:
    """One row of a leaderboard."""

    study: Study
    task: Task
    model: Model
    evidence: TaskEvidence
    condition: str

    @property
    def repetitions(self) -> int:
        return self.model.repetitions(self.study)

    @property
    def tags(self) -> dict[str, Any]:
        return {"task": self.task.name, "model": self.model.spec.label, "evidence": self.condition}

    @property
    def title(self) -> str:
        return f"{self.task.name}, {self.model.spec.label}" + ("" if self.condition == "all" else f", {self.condition}")

    @cached_property
    def attached(self) -> Path | None:
        model, path = self.model, self.evidence.attached(attachment_name(self.model.spec))
        if not path.exists() and model.predictor.attachment(model.options) is not None:
            raise InputError(f"{model.spec.label} reads a file by subject id; run 'harness prepare' with this model")
        return path if path.exists() else None

    @cached_property
    def parts(self) -> list[Part]:
        task, predictor, parts = self.task, self.model.predictor, []
        shared: dict[str, object] = {"model": self.model.identity}
        if predictor.uses_seed:
            shared["seed"] = self.study.seed
        if self.attached:
            shared["attached"] = file_hash(self.attached).hex()
        index = self.evidence.index(self.condition)
        places = {id: place for place, id in enumerate(index["case_id"].to_list())}
        for split in self.evidence.splits(self.condition):
            horizon = split.horizon_days(task.horizon_days)
            brief = Brief(task.name, task.question, task.outcome.kind, horizon, self.evidence.classes)
            key = shared | {"brief": {name: value for name, value in vars(brief).items() if value != ()}}
            if predictor.defines("fit"):
                seen = index[[places[id] for id in split.development["case_id"].to_list()]].get_columns()[1:]
                key["development"] = hashlib.sha256(split.development.hstack(seen).write_csv().encode()).hexdigest()
            parts.append(Part(split, brief, fingerprint(key)))
        return parts

    @cached_property
    def cases(self) -> pl.DataFrame:
        """The cases to predict, each under the first `split` that has its key."""
        first: dict[str, int] = {}
        splits = pl.Series("split", [first.setdefault(part.key, number) for number, part in enumerate(self.parts)])
        rows = self.evidence.predicted(self.condition, fitted=self.model.predictor.defines("fit"))
        return rows.select(splits.gather(rows["split"]), "case_id", "digest").unique(maintain_order=True)

    def state(self, journal: Journal) -> pl.DataFrame:
        jobs = pl.Series("job", [journal.find(part.key) for part in self.parts])
        return journal.repetitions(self.cases.with_columns(jobs.gather(self.cases["split"])), self.repetitions)

    def pending(self, journal: Journal) -> dict[int, list[Pending]]:
        """What is left to do, by position in `parts`."""
        retries, pending = self.study.retries, defaultdict(list)
        has_more = (pl.col("used") <= retries) & (pl.col("final_under") < retries).fill_null(True)
        unfinished = self.state(journal).filter(pl.col("status").ne_missing("accepted") & has_more)
        for split, *row in unfinished.select("split", *Pending._fields).iter_rows():
            pending[split].append(Pending(*row))
        return dict(pending)


def survey(study: Study, tasks: list[Task], registry: Registry, folder: RunFolder) -> list[Work]:
    return [
        Work(study, task, model, evidence, condition)
        for task in tasks
        for models, evidence in [
            (resolve_models(study, task, registry), TaskEvidence((folder / EVIDENCE / task.name).absolute()))
        ]
        for condition in study.evidence
        for model in models
    ]


def protocol_lines(works: list[Work]) -> dict[str, Any]:
    """The `models` and `entries` of `protocol.json`."""
    models = [work.model.record(work.task.name) for work in works if work.condition == work.study.evidence[0]]
    return {"models": models, "entries": [work.tags | {"jobs": [part.key for part in work.parts]} for work in works]}


def forecast(works: list[Work], journal: Journal) -> Iterator[dict[str, Any]]:
    """A record for each entry: its size, what is pending, and for a language model what that may cost."""
    counted: set[tuple[str, str, str]] = set()
    for work in works:
        cases, pending = work.cases, work.pending(journal)
        record = work.tags | {"patients": cases["case_id"].n_unique(), "predictions": cases.height}
        record |= {"repetitions": work.repetitions}
        if work.model.language is None:
            yield record | {"pending": sum(map(len, pending.values()))}
            continue
        by_id, needs = work.evidence.cases_by_id(work.condition), []
        for split, items in pending.items():
            for id, repetitions in Counter(item.case_id for item in items).items():
                key = work.parts[split].key, id, by_id[id].digest
                if key not in counted:  # conditions can share a prediction
                    counted.add(key)
                    needs.append((by_id[id], repetitions))
        model = work.model.describe(work.parts[0].brief)
        yield record | {"pending": sum(count for _, count in needs), "paid": model.paid} | estimate(model, needs)
