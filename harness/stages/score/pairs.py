"""Which entries are compared: two models on the same evidence, and one model with and without a modality."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, permutations

import polars as pl

from harness.errors import InputError, unknown_name
from harness.stages.score.task_predictions import Entry, TaskPredictions


@dataclass(frozen=True)
class Pair:
    model: Entry
    baseline: Entry
    subjects: pl.Series | None = None
    """For two conditions, the subjects whom both take."""

    @property
    def tags(self) -> dict[str, str]:
        return {"baseline": self.baseline.model, "baseline_evidence": self.baseline.evidence}

    @property
    def among(self) -> str:
        """A name for `subjects`."""
        return "" if self.subjects is None else f"{self.model.evidence} and {self.baseline.evidence}"


def check_baseline(baseline: str | None, models: Sequence[str], task: str) -> None:
    if baseline is not None and baseline not in models:
        raise InputError(f"baseline: {task}: {unknown_name('model', baseline, set(models))}")


def pairs_of(task: TaskPredictions, baseline: str | None) -> list[Pair]:
    entries = {(entry.model, entry.evidence): entry for entry in task.entries}
    check_baseline(baseline, [model for model, _ in entries], task.name)
    if baseline is not None:
        others = [e for e in task.entries if e.model != baseline and (baseline, e.evidence) in entries]
        return [Pair(entry, entries[baseline, entry.evidence]) for entry in others]
    pairs = [Pair(a, b) for a, b in combinations(task.entries, 2) if a.evidence == b.evidence]
    for more, less in nested_conditions(list(dict.fromkeys(entry.evidence for entry in task.entries))):
        subjects = _subjects_under(task, more).join(_subjects_under(task, less), on="subject_id")["subject_id"]
        models = [model for model, evidence in entries if evidence == more and (model, less) in entries]
        pairs += [Pair(entries[model, more], entries[model, less], subjects) for model in models if len(subjects)]
    return pairs


def nested_conditions(conditions: Sequence[str]) -> list[tuple[str, str]]:
    """Each two evidence conditions of which the first adds to the second."""
    return [
        (more, less)
        for more, less in permutations(conditions, 2)
        if (more, less) == ("all", "ehr") or set(more.split("+")) > set(less.split("+"))
    ]


def _subjects_under(task: TaskPredictions, condition: str) -> pl.DataFrame:
    """In predictions made elsewhere, a subject whom no model has under a condition lacks that evidence."""
    rows = pl.concat(e.repetitions.select("subject_id", "status") for e in task.entries if e.evidence == condition)
    return rows.filter(pl.col("status") != "missing").select("subject_id").unique()
