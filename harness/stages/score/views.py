"""Combines repetitions, and gives each view of failure its sample."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.outcomes.class_scores import CLASS_CALLS
from harness.outcomes.weighting import Weighting
from harness.plugin.scorer import VIEWS, Sample
from harness.stages.score.task_predictions import Entry, TaskPredictions


@dataclass(frozen=True, eq=False)
class View:
    """One view of failure: a sample for each repeat of the split, with folds pooled. Or no sample, and the reason."""

    samples: list[Sample]
    rows: list[NDArray[np.uint32] | None]
    """Where each sample's subjects stand among the task's. `None` if it has them all."""
    eligible: pl.Series
    """The ids of the subjects that it covers, once for each repeat."""
    evaluated: pl.Series
    reason: str | None = None
    reasons_by_type: Mapping[str, str] = field(default_factory=dict)
    """Why some answer types cannot be scored in this view, although others can."""
    repeats: int = 0
    """How many repeats of the split `eligible` covers, if that is known."""


def made_once(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows without copies. A model that is not fitted answers once, however many splits share that answer."""
    return rows.filter(~pl.col("shared")) if "shared" in rows.columns else rows


class CombinedAnswers:
    """One entry's combined answers on some of its splits, beside the labels that they are scored against."""

    def __init__(self, task: TaskPredictions, entry: Entry, rows: pl.DataFrame, permutation: int = 0) -> None:
        self._task = task
        self._entry = entry
        self._permutation = permutation
        self._format = task.label_type.answers
        tested = rows if entry.is_aligned else rows.filter(role="test")
        labels = task.labels.with_row_index("_row")
        if permutation:
            labels = labels.select("_row", "subject_id").join(task.permuted_labels[permutation], on="subject_id")
        if entry.is_aligned:
            self._cases = labels.hstack(tested["repeat", "fold", "value", "fallback"])
        else:
            self._cases = self._combine(tested, labels).sort("repeat", "_row")
        self._repeats = self._cases["repeat"].n_unique()
        self._made = made_once(tested)
        self._calibration: dict[int, Sample] = {}
        if tested.height < rows.height and task.calibration_labels is not None:
            cases = self._combine(rows.filter(role="calibration"), task.calibration_labels)
            cases = cases.sort("repeat", "fold", "subject_id")
            self._calibration = {part["repeat"][0]: self._sample(part, []) for part in cases.partition_by("repeat")}

    def views(self, subjects: pl.Series | None = None) -> dict[str, View]:
        """The three views, of these subjects or all. If no case failed they are one object, which is scored once."""
        cases = self._cases
        if subjects is not None and len(subjects) < self._task.labels.height:
            cases = cases.filter(pl.col("subject_id").is_in(subjects.implode()))
        eligible = cases["subject_id"]
        if cases.is_empty():
            return dict.fromkeys(VIEWS, View([], [], eligible, eligible, "no test patient is in this group"))
        penalised = self._view(cases, eligible)
        if not cases["value"].has_nulls():
            return dict.fromkeys(VIEWS, penalised)
        filled, reasons = self._format.filled(cases["value"], cases["fallback"])
        if len(reasons) == len(filled.struct.fields):
            fallback = View([], [], eligible, eligible.clear(), next(iter(reasons.values())))
        else:
            fallback = replace(self._view(cases.with_columns(filled), eligible), reasons_by_type=reasons)
        return {
            "accepted": self._view(cases.drop_nulls("value"), eligible),
            "penalised": penalised,
            "fallback": fallback,
        }

    def _combine(self, rows: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
        key = ["repeat", "fold", "subject_id"]
        if rows["repetition"].n_unique() > 1:
            rows = rows.group_by(key).agg(self._format.combine(rows["value"]), pl.col("fallback").first())
        return labels.join(rows.select(*key, "value", "fallback"), on="subject_id")

    def _view(self, cases: pl.DataFrame, eligible: pl.Series) -> View:
        samples: list[Sample] = []
        repeats = [cases] if self._repeats == 1 and cases.height else cases.partition_by("repeat")
        everyone = self._task.labels.height
        samples += [self._sample(part, samples, self._calibration.get(part["repeat"][0])) for part in repeats]
        places = [None if part.height == everyone else part["_row"].to_numpy() for part in repeats]
        reason = None if samples else "every case failed"
        return View(samples, places, eligible, cases["subject_id"], reason, repeats=self._repeats)

    def _sample(self, cases: pl.DataFrame, repeats: list[Sample], calibration: Sample | None = None) -> Sample:
        task = self._task
        entry = self._entry
        ids = cases["subject_id"]
        answers = self._format.arrays(cases["value"])
        return Sample(
            labels=cases[task.labels.columns],
            predictions=next(iter(answers.values())),
            answer_type=next(iter(answers)),
            answers=answers,
            calls=answers.get(CLASS_CALLS, np.empty(0, bool)),
            reference=task.reference,
            horizon_days=task.horizon_days,
            repetitions=self._made,
            fit_seconds=entry.fit_seconds,
            hourly_rate_usd=entry.hourly_rate_usd,
            apart=ids.is_in(task.apart.implode()).to_numpy() if len(task.apart) else np.zeros(len(ids), bool),
            facts=task.facts_of(ids),
            subgroups=task.cohort.get("subgroups", ()),
            split_by=task.details.get("split_by"),
            folds=cases["fold"].fill_null(0).cast(pl.Int64).to_numpy(),
            calibration=calibration,
            repeats=repeats,
            fits=entry.fits,
            scoring=task.scoring,
            seed=task.seed,
            cases=partial(entry.cases, ids),
            baseline=task.baseline,
            find_weighting=partial(self._weighting, cases),
            **task.label_type.arrays(cases),
        )

    def _weighting(self, cases: pl.DataFrame) -> Weighting:
        task = self._task
        is_everyone = cases.height == task.labels.height
        key = self._permutation, b"" if is_everyone else cases["_row"].to_numpy().tobytes()
        if key not in task.weightings:
            task.weightings[key] = task.weighting_of(cases[task.labels.columns])
        return task.weightings[key]
