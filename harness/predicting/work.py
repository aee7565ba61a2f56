"""The study's work: a job for each task, evidence condition, model and split, and what of it is pending."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import polars as pl

from ..evidence import Split, TaskEvidence
from ..folder import EVIDENCE, RunFolder
from ..journal import Journal
from ..language.spending import estimate
from ..predictor import Brief
from ..protocol import fingerprint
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
    cases: pl.DataFrame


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

    @cached_property
    def parts(self) -> list[Part]:
        task, index, parts = self.task, self.evidence.index(self.condition), []
        for split in self.evidence.splits(self.condition):
            brief = Brief(task.name, task.question, task.outcome.kind, split.horizon_days(task.horizon_days))
            key: dict[str, object] = {"model": self.model.identity, "brief": asdict(brief)}
            if self.model.predictor.uses_seed:
                key["seed"] = self.study.seed
            if self.model.predictor.defines("fit"):
                seen = split.development.join(index, on="case_id", maintain_order="left")
                key["development"] = hashlib.sha256(seen.write_csv().encode()).hexdigest()
            cases = index.filter(pl.col("case_id").is_in(split.predicted.implode()))
            parts.append(Part(split, brief, fingerprint(key), cases))
        return parts

    def pending(self, part: Part, journal: Journal) -> list[Pending]:
        state, retries = journal.repetitions(journal.find(part.key), part.cases, self.repetitions), self.study.retries
        has_more = (pl.col("used") <= retries) & (pl.col("final_under") < retries).fill_null(True)
        unfinished = state.filter(pl.col("status").ne_missing("accepted") & has_more)
        return [Pending(*row) for row in unfinished.select(Pending._fields).iter_rows()]


def survey(study: Study, tasks: list[Task], registry: Registry, folder: RunFolder) -> list[Work]:
    return [
        Work(study, task, model, TaskEvidence(folder / EVIDENCE / task.name), condition)
        for task in tasks
        for models in [resolve_models(study, task, registry)]
        for condition in study.evidence
        for model in models
    ]


def forecast(works: list[Work], journal: Journal) -> Iterator[dict[str, Any]]:
    """A record for each entry: its size, what is pending, and for a language model what that may cost."""
    counted: set[tuple[str, str, str]] = set()
    for work in works:
        cases = pl.concat(part.cases for part in work.parts)
        record = work.tags | {"patients": cases["case_id"].n_unique(), "predictions": cases.height}
        record |= {"repetitions": work.repetitions}
        if work.model.language is None:
            yield record | {"pending": sum(len(work.pending(part, journal)) for part in work.parts)}
            continue
        by_id, needs = {case.id: case for case in work.evidence.cases(work.condition)}, []
        for part in work.parts:
            for id, repetitions in Counter(item.case_id for item in work.pending(part, journal)).items():
                if (key := (part.key, id, by_id[id].digest)) not in counted:  # conditions can share a prediction
                    counted.add(key)
                    needs.append((by_id[id], repetitions))
        model = work.model.describe(work.parts[0].brief)
        yield record | {"pending": sum(count for _, count in needs), "paid": model.paid} | estimate(model, needs)
