"""The false-negative rate of a model's own call, and the rate and size of its conformal sets."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import harness

from .rule import Bools, Floats
from .sets import conformal_sets, losses, sizes

if TYPE_CHECKING:
    from ..tallies import Tally


class MeanOverSubjects(harness.Scorer):
    kinds = ("class",)
    views = ("accepted", "penalised")
    higher_is_better = False
    bounds = (0.0, 1.0)

    def trials(self) -> float | None:
        return len(self.sample.truth)

    def per_subject(self) -> Floats:
        raise NotImplementedError

    def score(self, counts: NDArray[np.int32]) -> Floats:
        values, tally = self._levels
        subjects = tally.run(counts)
        return np.asarray(values @ subjects / subjects.sum(axis=0))

    @cached_property
    def _levels(self) -> "tuple[Floats, Tally]":
        """The few values that a loss or a size takes, and who has each."""
        from ..tallies import Tally

        each = self.per_subject()
        who = np.flatnonzero(~np.isnan(each))
        values, level = np.unique(each[who], return_inverse=True)
        return values, Tally((who, level), values.shape, np.ones(len(each)))


class Fnr(MeanOverSubjects):
    """The share of true classes that the model's own call misses."""

    label = "True classes missed"
    meaning = (
        "True classes missed is the share of a patient's true classes that the model's own call lacks. "
        "With one true class each, it is the error rate."
    )

    def per_subject(self) -> Floats:
        return losses(self.sample, self.sample.calls)


class OfConformalSets(MeanOverSubjects):
    """Resamples draw test subjects only, so an interval is that of this calibration."""

    def __init__(self, sample: harness.Sample, alpha: float) -> None:
        super().__init__(sample)
        self.alpha = alpha

    @classmethod
    def variants(cls, scoring: harness.Scoring) -> list[dict[str, Any]]:
        return [{"alpha": alpha} for alpha in scoring.alpha]

    def sets(self) -> Bools:
        return next(conformal_sets(self.sample, [self.alpha]))


class ConformalFnr(OfConformalSets):
    """The share of true classes that the conformal set misses, at each `scoring.alpha`."""

    label = "FNR of the set"
    meaning = (
        "The FNR of the set is the share of true classes that the conformal set misses. It averages at most alpha "
        "if the test and calibration patients are exchangeable."
    )

    def per_subject(self) -> Floats:
        return losses(self.sample, self.sets())


class SetSize(OfConformalSets):
    """The mean number of classes in the conformal set, at each `scoring.alpha`."""

    label = "Set size"
    meaning = "Set size is the mean number of classes in a conformal set. At the same FNR, smaller sets say more."
    needs_labels = False
    bounds = (0.0, np.inf)

    def per_subject(self) -> Floats:
        return sizes(self.sample, self.sets())
