"""Scores of a classifier's calls and ranking, as scikit-learn defines them.

Of two classes, the last is the positive one. With more, each class that has a true subject is set against the
rest, and the classes count equally (the macro average). A failure is the worst answer that could have been given.
"""

from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

import harness

from .calls import (
    ClassScorer,
    Counting,
    Members,
    Record,
    Records,
    classes_with_both_sides,
    scored_classes,
    worst_calls,
    worst_scores,
)
from .class_curves import curve_figures, curve_tables
from .class_errors import Confusion, Errors

if TYPE_CHECKING:
    from .tallies import Ranking

Values = NDArray[np.float64]
_MACRO = " With more than two classes, it is the mean over the classes."


def _mean_over_classes(values: Values, counted: NDArray[np.bool_]) -> Values:
    return np.asarray(np.where(counted, values, 0).sum(axis=0) / counted.sum(axis=0))


def _trials_of_mean(by_class: NDArray[np.number]) -> float:
    """Errors that the sample lacks could all lie in the smallest class, which is one term of the mean."""
    counted = by_class[by_class > 0]
    return float(len(counted) * counted.min()) if len(counted) else 0


class Accuracy(Counting):
    """The share of patients whose call is exactly their true labels."""

    kinds = ("class", "ordinal")
    label = "Accuracy"
    meaning = "Accuracy is the share of patients who were given exactly the right class."
    bounds = (0, 1)

    def members(self) -> Members:
        right = (worst_calls(self.sample) == self.sample.truth).all(axis=1)
        return np.column_stack([right, ~right]).nonzero(), (2,)

    def score(self, counts: NDArray[np.int32]) -> Values:
        right, wrong = self.tally.run(counts)
        return np.asarray(right / (right + wrong))

    def trials(self) -> float:
        weights = self.sample.weights
        return float(weights.sum() ** 2 / (weights**2).sum())

    def guessing(self) -> float:
        """The share of the commonest label."""
        _, label = np.unique(np.packbits(self.sample.truth, axis=1), axis=0, return_inverse=True)
        return float(np.bincount(label.ravel(), self.sample.weights).max() / self.sample.weights.sum())


class Auc(ClassScorer):
    """The area under the ROC curve, with ROC and precision-recall curves."""

    label = "AUC"
    meaning = (
        "AUC is how often a patient of a class was given a higher score for it than a patient of another. "
        "Guessing scores 0.5 and a perfect order 1." + _MACRO
    )
    chance = 0.5
    perfect = 1.0
    bounds = (0, 1)
    ranks_by_default = True

    def score(self, counts: NDArray[np.int32]) -> Values:
        if not self._rankings:
            raise harness.Inestimable("every patient has the same class")
        areas = np.array([ranking.run(counts) for ranking in self._rankings])
        return _mean_over_classes(areas, ~np.isnan(areas))

    def trials(self) -> float:
        positives = self.sample.truth[:, classes_with_both_sides(self.sample)].sum(axis=0)
        return _trials_of_mean(np.minimum(positives, len(self.sample.truth) - positives))

    def tables(self) -> dict[str, list[Record]]:
        return curve_tables(self.sample.repeats)

    @classmethod
    def figures(cls, records: Records) -> list[harness.Figure]:
        return curve_figures(records)

    @cached_property
    def _rankings(self) -> "list[Ranking]":
        from .tallies import Ranking

        truth = self.sample.truth
        scores = worst_scores(self.sample)
        weights = np.asarray(self.sample.weights, dtype=np.float64)
        return [
            Ranking(scores[:, column], truth[:, column], weights) for column in classes_with_both_sides(self.sample)
        ]


class Rate(Counting):
    """A ratio of true and false positives and negatives."""

    undefined: ClassVar[str]
    """Why the ratio's denominator is zero."""
    bounds = (0, 1)

    def ratio(self, tp: Values, fp: Values, fn: Values, tn: Values) -> tuple[Values, Values]:
        raise NotImplementedError

    def members(self) -> Members:
        columns = scored_classes(self.sample)
        truth = self.sample.truth[:, columns]
        calls = worst_calls(self.sample)[:, columns]
        # True negatives are most of a table with many classes, so they are found by subtraction.
        everyone = np.zeros_like(truth)
        everyone[:, 0] = True
        return np.stack([truth & calls, ~truth & calls, truth & ~calls, everyone], axis=1).nonzero(), (4, len(columns))

    def score(self, counts: NDArray[np.int32]) -> Values:
        tp, fp, fn, (total, *_) = self.tally.run(counts)
        tn = total - tp - fp - fn
        part, whole = self.ratio(tp, fp, fn, np.where(tn > 1e-9 * total, tn, 0))
        if len(self.sample.classes) == 2:
            values = part[0] / whole[0]
        else:
            values = _mean_over_classes(np.where(whole > 0, part / whole, 0), self.counted(tp + fn, whole))
        if np.isnan(values).all():
            raise harness.Inestimable(self.undefined)
        return np.asarray(values)

    def trials(self) -> float:
        tp, fp, fn, (total, *_) = self.tally.run(np.ones((1, len(self.sample.truth)), dtype=np.int32))
        _, whole = self.ratio(tp, fp, fn, total - tp - fp - fn)
        return _trials_of_mean(np.minimum(whole, total).ravel())

    def counted(self, positives: Values, whole: Values) -> NDArray[np.bool_]:
        """The classes in the macro average."""
        return (positives > 0) & (whole > 0)


class Precision(Rate):
    """Of the patients called positive, the share who are."""

    label = "Precision"
    meaning = "Precision is the share of the patients called positive who are positive." + _MACRO
    undefined = "no patient was called positive"

    def ratio(self, tp: Values, fp: Values, fn: Values, tn: Values) -> tuple[Values, Values]:
        return tp, tp + fp

    def counted(self, positives: Values, whole: Values) -> NDArray[np.bool_]:
        """A class that is never called counts as 0: to leave it out would reward a model for ignoring it."""
        return positives > 0


class Recall(Rate):
    """Of the positive patients, the share who are called so."""

    label = "Recall"
    meaning = "Recall, or sensitivity, is the share of the positive patients who were called positive." + _MACRO
    undefined = "no patient is positive"

    def ratio(self, tp: Values, fp: Values, fn: Values, tn: Values) -> tuple[Values, Values]:
        return tp, tp + fn


class Specificity(Rate):
    """Of the negative patients, the share who are not called positive."""

    label = "Specificity"
    meaning = "Specificity is the share of the negative patients who were not called positive." + _MACRO
    undefined = "no patient is negative"

    def ratio(self, tp: Values, fp: Values, fn: Values, tn: Values) -> tuple[Values, Values]:
        return tn, tn + fp


class F1(Rate):
    """The harmonic mean of precision and recall."""

    label = "F1"
    meaning = "F1 is high only when both precision and recall are: it is their harmonic mean." + _MACRO
    undefined = "no patient is positive, or was called so"

    def ratio(self, tp: Values, fp: Values, fn: Values, tn: Values) -> tuple[Values, Values]:
        return 2 * tp, 2 * tp + fp + fn


SCORERS: dict[str, type[harness.Scorer]] = {
    "auc": Auc,
    "accuracy": Accuracy,
    "precision": Precision,
    "recall": Recall,
    "specificity": Specificity,
    "f1": F1,
    "confusion": Confusion,
    "errors": Errors,
}
