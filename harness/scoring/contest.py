"""What is scored, whether it came from a run folder or from files made elsewhere."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from ..inputs import cells
from ..inputs.tables import read_table
from ..outcomes import OutcomeKind


@dataclass(frozen=True)
class Entry:
    """One model under one evidence condition."""

    model: str
    evidence: str
    repetitions: pl.DataFrame
    """`subject_id`, `repeat`, `repetition`, `status`, `value`, `error`, `fallback`, and what `Sample` lists."""
    fit_seconds: float | None
    hourly_rate_usd: float


@dataclass(frozen=True)
class Contest:
    """One task, its labels and its entries."""

    task: str
    kind: OutcomeKind
    ranking: str
    labels: pl.DataFrame
    """The test subjects, sorted by id so that no file's order reaches the resamples."""
    reference: pl.DataFrame
    horizon_days: float
    entries: list[Entry]
    about: dict[str, Any]
    """The record for `tasks` in the results."""
    cohort: dict[str, Any]
    spend: dict[str, Any] | None = None
    """The whole run folder's API spend."""


def read_labels(source: Any, kind: OutcomeKind, what: str = "labels") -> pl.DataFrame:
    """`task` (null if the table has none), `subject_id` and the kind's label columns."""
    table = read_table(source, ["subject_id", *kind.label_columns], ["task"], what=what)
    task = cells.filled_text(table, "task") if "task" in table else table.column("task")
    labels = pl.DataFrame([task, cells.identifiers(table, "subject_id"), *kind.read_labels(table)])
    again = labels.select(~pl.struct("task", "subject_id").is_first_distinct()).to_series()
    table.refuse(again, "subject_id", "is a duplicate subject", quote=True)
    return labels


def of_task(frame: pl.DataFrame, task: str) -> pl.DataFrame:
    """The rows of one task. A table that names no task serves them all."""
    return frame.filter((pl.col("task") == task).fill_null(True)).drop("task")
