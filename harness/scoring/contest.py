"""What is scored, whether it came from a run folder or from files made elsewhere."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from ..case import Cases
from ..evidence import MAIN
from ..folder import unguarded
from ..inputs import cells
from ..inputs.tables import Table, read_table
from ..outcomes import OutcomeKind
from ..study import Scoring


@dataclass(frozen=True, eq=False)
class Entry:
    """One model under one evidence condition."""

    model: str
    evidence: str
    rows: pl.DataFrame
    """A row per repetition of every split: the split's tags, `role`, `subject_id`, `repetition`, `status`, `value`,
    `error`, `fallback`, and what `Sample.repetitions` lists."""
    fit_seconds: float | None
    hourly_rate_usd: float
    fits: Sequence[Mapping[str, Any]] = ()
    cases: Callable[[pl.Series], Cases] = lambda subject_ids: Cases()

    @cached_property
    def repetitions(self) -> pl.DataFrame:
        """The rows that give the leaderboard."""
        return self.rows.filter(MAIN, role="test")


@dataclass(frozen=True, eq=False)
class Contest:
    """One task, its labels and its entries."""

    task: str
    kind: OutcomeKind
    ranking: str
    scoring: Scoring
    seed: int
    labels: pl.DataFrame
    """The test subjects, sorted by id so that no file's order reaches the resamples."""
    reference: pl.DataFrame
    horizon_days: float
    entries: list[Entry]
    about: dict[str, Any]
    cohort: dict[str, Any]
    facts: pl.DataFrame
    """By `subject_id`: the `_group` in which each is scored, and their subgroups."""
    held: Mapping[int, pl.DataFrame] = field(default_factory=dict)
    """Under 0 the labels for calibration, and under each permutation's number its test labels."""
    spend: dict[str, Any] | None = None
    """The whole run folder's API spend."""

    def tags(self, entry: Entry) -> dict[str, Any]:
        return {"task": self.task, "model": entry.model, "evidence": entry.evidence}

    def record(self) -> dict[str, Any]:
        """Its line in `tasks`."""
        horizon = None if self.kind.classes else self.horizon_days
        return {
            "task": self.task,
            "kind": self.kind.name,
            "ranking": self.ranking,
            "horizon_days": horizon,
        } | self.about

    def facts_of(self, subject_ids: pl.Series) -> pl.DataFrame:
        facts, rows = self.facts.drop("_group"), subject_ids.to_frame()
        return rows.join(facts, on="subject_id", how="left", maintain_order="left") if facts.width > 1 else rows

    @cached_property
    def groups(self) -> dict[str, pl.Series]:
        """The test subjects of `all`, of the groups that are kept out of it, and of its subgroups."""
        facts = self.facts.join(self.labels, on="subject_id", how="semi")
        usual = facts.filter(_group="all")
        groups = {"all": usual["subject_id"]}
        groups |= {
            name: rows["subject_id"] for (name,), rows in sorted(facts.partition_by("_group", as_dict=True).items())
        }
        for column in self.cohort.get("subgroups", ()):
            for (value,), rows in usual.sort(column, nulls_last=True).group_by(column, maintain_order=True):
                groups[f"{column}: {value or 'not recorded'}"] = rows["subject_id"]
        return groups


def read_labels(source: Any, kind: OutcomeKind, what: str = "labels") -> pl.DataFrame:
    return labels_of(read_table(source, ["subject_id", *kind.label_columns], ["task"], what=what), kind)


def labels_of(table: Table, kind: OutcomeKind) -> pl.DataFrame:
    """`task` (null if the table has none), `subject_id` and the kind's label columns."""
    task = cells.filled_text(table, "task") if "task" in table else table.column("task")
    labels = pl.DataFrame([task, unguarded(cells.identifiers(table, "subject_id")), *kind.read_labels(table)])
    again = labels.select(~pl.struct("task", "subject_id").is_first_distinct()).to_series()
    table.refuse(again, "subject_id", "is a duplicate subject", quote=True)
    return labels


def of_task(frame: pl.DataFrame, task: str) -> pl.DataFrame:
    """The rows of one task. A table that names no task serves them all."""
    return frame.filter((pl.col("task") == task).fill_null(True)).drop("task")
