"""Uno's and Harrell's concordance, as scikit-survival defines them.

An event at time t is compared with every subject observed for longer, and with those censored at t. The pair
earns 1 if the event had the shorter prediction, a half if the two predictions are within 1e-8, and 0 otherwise,
or if either prediction is missing. C is the weighted mean of that credit.

Uno H, Cai T, Pencina MJ, D'Agostino RB, Wei LJ. Statistics in Medicine 30 (2011), 1105–1117.
"""

from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

import harness

from .censoring import censoring_weights

if TYPE_CHECKING:
    from .sweep import Sweep

ORDERING = ("days", "risk_score", "risk")
"""The answer types that put patients in order."""


class Concordance(harness.Scorer):
    answer_types: ClassVar[tuple[str, ...]] = ORDERING
    views = ("accepted", "penalised", "fallback")
    chance: ClassVar[float | None] = 0.5

    def counted(self) -> NDArray[np.bool_]:
        """The subjects whose event starts pairs."""
        return self.sample.labels["event"].to_numpy()

    def weigh(self, days: NDArray[np.float64]) -> NDArray[np.float64]:
        """The weight of the pairs that start from an event on each of these days."""
        return np.ones(len(days))

    def score(self, counts: NDArray[np.int32]) -> NDArray[np.float64]:
        if not self._pairs:
            raise harness.Inestimable("there are no comparable pairs")
        credit, total = self._sweep.run(self._weights, counts)
        return np.asarray(credit / total)

    def details(self) -> dict[str, float]:
        return {"pairs": self._pairs, "events": int(self.counted().sum())}

    @cached_property
    def _sweep(self) -> "Sweep":
        from .sweep import Sweep

        labels = self.sample.labels
        return Sweep(labels["days"].to_numpy(), labels["event"].to_numpy(), self.counted(), self.sample.order)

    @cached_property
    def _weights(self) -> NDArray[np.float64]:
        weights = np.zeros(self.sample.labels.height)
        counted = self.counted()
        weights[counted] = self.weigh(self.sample.labels["days"].to_numpy()[counted])
        return weights

    @cached_property
    def _pairs(self) -> int:
        subjects = self.sample.labels.height
        return int(self._sweep.run(np.ones(subjects), np.ones((1, subjects), dtype=np.int32))[1][0])


class UnoC(Concordance):
    """Uno's C: events before the horizon, weighted for censoring."""

    label = "Uno's C"
    meaning = (
        "Uno's C is how often, of two patients, the one whose event came first was given the shorter time. "
        "It allows for patients who left follow-up early. Guessing scores 0.5 and a perfect order 1."
    )
    ranks_by_default = True

    def counted(self) -> NDArray[np.bool_]:
        return super().counted() & (self.sample.labels["days"].to_numpy() < self.sample.horizon_days)

    def weigh(self, days: NDArray[np.float64]) -> NDArray[np.float64]:
        return censoring_weights(self.sample.reference, days) ** 2

    def details(self) -> dict[str, float]:
        return super().details() | {"horizon_days": self.sample.horizon_days}


class HarrellC(Concordance):
    """Harrell's C: all follow-up, unweighted."""

    label = "Harrell's C"
    meaning = "Harrell's C counts the same kind of pairs over all follow-up, with no allowance for censoring."
