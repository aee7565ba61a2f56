"""Scores of ordered classes. A subject with no single call counts as a failure, and gets the worst class.

Cohen J. Psychological Bulletin 70 (1968), 213–220, as scikit-learn's `cohen_kappa_score` computes it.
"""

import numpy as np
from numpy.typing import NDArray

import harness

from .calls import Counting, Members, failed


class Distance(Counting):
    kinds = ("ordinal",)

    def members(self) -> Members:
        """The confusion matrix, with a last column for failures."""
        calls = self.sample.calls
        classes = len(self.sample.classes)
        called = np.where(failed(self.sample) | (calls.sum(axis=1) != 1), classes, calls.argmax(axis=1))
        return (np.arange(len(calls)), self.sample.truth.argmax(axis=1), called), (classes, classes + 1)

    @property
    def distances(self) -> NDArray[np.float64]:
        places = np.arange(len(self.sample.classes), dtype=np.float64)
        return np.abs(places[:, None] - places)


class ClassMae(Distance):
    """The mean number of classes between the call and the truth."""

    label = "Class error"
    meaning = "Class error is how many classes away from the truth the call was, on average. A perfect model scores 0."
    higher_is_better = False

    def __init__(self, sample: harness.Sample) -> None:
        super().__init__(sample)
        self.bounds = (0, len(sample.classes) - 1)

    def trials(self) -> float:
        return len(self.sample.truth)

    def score(self, counts: NDArray[np.int32]) -> NDArray[np.float64]:
        table = self.tally.run(counts)
        distances = self.distances
        costs = np.column_stack([distances, distances.max(axis=1)])
        return np.asarray(np.tensordot(costs, table) / table.sum(axis=(0, 1)))


class QuadraticKappa(Distance):
    """Cohen's kappa with quadratic weights."""

    label = "Quadratic kappa"
    meaning = (
        "Quadratic kappa is the agreement between call and truth beyond chance, where a miss by two classes costs "
        "four times a miss by one. Guessing, or always giving one class, scores 0, and a perfect model 1."
    )
    chance = 0.0
    perfect = 1.0
    bounds = (-1, 1)
    ranks_by_default = True

    def trials(self) -> float:
        return len(self.sample.truth)

    def score(self, counts: NDArray[np.int32]) -> NDArray[np.float64]:
        if self.sample.truth.any(axis=0).sum() < 2:
            raise harness.Inestimable("every patient has the same class")
        table = self.tally.run(counts)
        costs = self.distances**2
        calls = table[:, :-1]
        failures = table[:, -1]
        truths = table.sum(axis=1)
        by_chance = costs @ (truths / truths.sum(axis=0))
        observed = np.tensordot(costs, calls)
        expected = (by_chance * calls.sum(axis=0)).sum(axis=0)
        if not failures.any():
            return np.asarray(1 - (observed / expected).round(12))  # so that a constant call scores exactly 0

        # A call moves the expected cost too, so the farthest class is not always the worst. Dinkelbach's
        # iteration finds the calls that make the ratio largest; each round raises it until it is.
        ratio = np.zeros(len(counts))
        while True:
            worst = (costs[:, :, None] - ratio * by_chance).argmax(axis=1)
            cost = np.take_along_axis(costs, worst, 1)
            chance = np.take_along_axis(by_chance, worst, 0)
            reached = (observed + (failures * cost).sum(axis=0)) / (expected + (failures * chance).sum(axis=0))
            if not (reached > ratio + 1e-12).any():
                return np.asarray(1 - np.maximum(ratio, reached))
            ratio = np.maximum(ratio, reached)


SCORERS: dict[str, type[harness.Scorer]] = {"quadratic_kappa": QuadraticKappa, "class_mae": ClassMae}
