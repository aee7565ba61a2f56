"""Combines repetitions, and gives each view of failure its sample."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..scorer import Sample
from .contest import Contest, Entry


@dataclass(frozen=True, eq=False)
class View:
    """A sample per repeat of the split, with folds pooled. Or none, and the reason."""

    samples: list[Sample]
    rows: list[NDArray[np.uint32] | None]
    """Where each sample's subjects stand among the contest's. `None` if it has them all."""
    eligible: int
    evaluated: int
    reason: str | None = None


def views_of(contest: Contest, entry: Entry, subjects: pl.Series | None = None) -> dict[str, View]:
    """The three views, of these subjects or all. If no case failed they are one object, which is scored once."""
    combined = entry.repetitions.group_by("repeat", "subject_id").agg(
        contest.kind.combine(pl.col("value")), pl.col("fallback").first()
    )
    cases = contest.labels.with_row_index("row").join(combined, on="subject_id").sort("repeat", "row")
    if subjects is not None:
        cases = cases.filter(pl.col("subject_id").is_in(subjects.implode()))
    eligible = cases["row"].n_unique()

    # A model that is not fitted answers once, however many repeats of the split share that answer.
    made = entry.repetitions.filter(~pl.col("shared")) if "shared" in entry.repetitions.columns else entry.repetitions

    def view(rows: pl.DataFrame) -> View:
        repeats = rows.partition_by("repeat")
        samples = [
            Sample(
                labels=part.select(contest.labels.columns),
                predictions=part["value"].to_numpy(),
                reference=contest.reference,
                horizon_days=contest.horizon_days,
                repetitions=made,
                fit_seconds=entry.fit_seconds,
                hourly_rate_usd=entry.hourly_rate_usd,
            )
            for part in repeats
        ]
        places = [None if part.height == contest.labels.height else part["row"].to_numpy() for part in repeats]
        return View(samples, places, eligible, rows["row"].n_unique(), None if samples else "every case failed")

    penalised = view(cases)
    if not cases["value"].has_nulls():
        return {"accepted": penalised, "penalised": penalised, "fallback": penalised}
    filled = cases.with_columns(pl.col("value").fill_null(pl.col("fallback")))
    no_fallback = View([], [], eligible, 0, "a case failed, and there is no fallback; set scoring.fallback_days")
    return {
        "accepted": view(cases.drop_nulls("value")),
        "penalised": penalised,
        "fallback": no_fallback if filled["value"].has_nulls() else view(filled),
    }
