"""Combines repetitions, and gives each view of failure its sample."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..scorer import VIEWS, Sample
from .contest import Contest, Entry


@dataclass(frozen=True, eq=False)
class View:
    """A sample per repeat of the split, with folds pooled. Or none, and the reason."""

    samples: list[Sample]
    rows: list[NDArray[np.uint32] | None]
    """Where each sample's subjects stand among the contest's. `None` if it has them all."""
    eligible: pl.Series
    """The ids of the subjects that it covers, once for each repeat."""
    evaluated: pl.Series
    reason: str | None = None


def made_once(rows: pl.DataFrame) -> pl.DataFrame:
    """A model that is not fitted answers once, however many repeats of the split share that answer."""
    return rows.filter(~pl.col("shared")) if "shared" in rows.columns else rows


class Answered:
    """One entry's combined answers on some of its splits, beside the labels that they are scored against."""

    def __init__(self, contest: Contest, entry: Entry, rows: pl.DataFrame, permutation: int = 0) -> None:
        self._contest, self._entry = contest, entry
        tested, labels = rows.filter(role="test"), contest.labels.with_row_index("_row")
        if permutation:
            labels = labels.select("_row", "subject_id").join(contest.held[permutation], on="subject_id")
        self._cases = self._combine(tested, labels).sort("repeat", "_row")
        self._made = made_once(tested)
        self._calibration: dict[int, Sample] = {}
        if tested.height < rows.height and 0 in contest.held:
            cases = self._combine(rows.filter(role="calibration"), contest.held[0]).sort("repeat", "fold", "subject_id")
            self._calibration = {part["repeat"][0]: self._sample(part, []) for part in cases.partition_by("repeat")}

    def views(self, subjects: pl.Series | None = None) -> dict[str, View]:
        """The three views, of these subjects or all. If no case failed they are one object, which is scored once."""
        cases = self._cases
        if subjects is not None and len(subjects) < self._contest.labels.height:
            cases = cases.filter(pl.col("subject_id").is_in(subjects.implode()))
        eligible = cases["subject_id"]
        if cases.is_empty():
            return dict.fromkeys(VIEWS, View([], [], eligible, eligible, "no test subject is in this group"))
        penalised = self._view(cases, eligible)
        if not cases["value"].has_nulls():
            return dict.fromkeys(VIEWS, penalised)
        filled = cases.with_columns(pl.coalesce("value", "fallback"))
        advice = "" if self._contest.kind.classes else "; set scoring.fallback_days"
        no_fallback = View([], [], eligible, eligible.clear(), f"a case failed, and there is no fallback{advice}")
        return {
            "accepted": self._view(cases.drop_nulls("value"), eligible),
            "penalised": penalised,
            "fallback": no_fallback if filled["value"].has_nulls() else self._view(filled, eligible),
        }

    def _combine(self, rows: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
        key = ["repeat", "fold", "subject_id"]
        if rows["repetition"].n_unique() > 1:
            rows = rows.group_by(key).agg(self._contest.kind.combine(pl.col("value")), pl.col("fallback").first())
        return labels.join(rows.select(*key, "value", "fallback"), on="subject_id")

    def _view(self, cases: pl.DataFrame, eligible: pl.Series) -> View:
        samples: list[Sample] = []
        repeats, everyone = cases.partition_by("repeat"), self._contest.labels.height
        samples += [self._sample(part, samples, self._calibration.get(part["repeat"][0])) for part in repeats]
        places = [None if part.height == everyone else part["_row"].to_numpy() for part in repeats]
        return View(samples, places, eligible, cases["subject_id"], None if samples else "every case failed")

    def _sample(self, cases: pl.DataFrame, repeats: list[Sample], calibration: Sample | None = None) -> Sample:
        contest, entry, ids = self._contest, self._entry, cases["subject_id"]
        return Sample(
            labels=cases[contest.labels.columns],
            reference=contest.reference,
            horizon_days=contest.horizon_days,
            repetitions=self._made,
            fit_seconds=entry.fit_seconds,
            hourly_rate_usd=entry.hourly_rate_usd,
            apart=ids.is_in(contest.facts.filter(pl.col("_group") != "all")["subject_id"].implode()).to_numpy(),
            facts=contest.facts_of(ids),
            subgroups=contest.cohort.get("subgroups", ()),
            split_by=contest.about.get("split_by"),
            folds=cases["fold"].fill_null(0).cast(pl.Int64).to_numpy(),
            calibration=calibration,
            repeats=repeats,
            fits=entry.fits,
            scoring=contest.scoring,
            seed=contest.seed,
            cases=partial(entry.cases, ids),
            **contest.kind.arrays(cases),
        )
