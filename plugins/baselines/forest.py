"""scikit-survival's random survival forest, with its work bounded."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from sksurv.ensemble import RandomSurvivalForest
from sksurv.util import Surv

import harness

Floats = NDArray[np.float64]


class BinnedForest:
    """A tree's work and memory grow with its sample times its distinct times, so both are capped."""

    def __init__(self, trees: int, min_leaf: int, time_bins: int, max_samples: int, seed: int) -> None:
        self._bins = time_bins
        self._max_samples = max_samples
        self.forest = RandomSurvivalForest(trees, min_samples_leaf=min_leaf, random_state=seed)

    def fit(self, features: Floats, days: Floats, event: NDArray[np.bool_], horizon_days: float | None) -> None:
        # An event moves to the end of its bin. A censored subject stays at risk to the nearest end.
        ends = np.unique(np.quantile(days[event], np.linspace(0, 1, self._bins + 1)[1:], method="inverted_cdf"))
        self._ends = np.append(ends, days.max())
        self._horizon_days = horizon_days or ends[-1]
        self._middles = (np.append(0, ends[:-1]) + ends) / 2
        bins = np.where(event, np.searchsorted(ends, days) + 1, np.searchsorted(self._middles, days, side="right"))
        self.forest.set_params(max_samples=min(self._max_samples, len(days)))
        self.forest.fit(features, Surv.from_arrays(event, bins))

    def curves(self, features: Floats) -> tuple[Floats, Floats]:
        """Survival steps down in the middle of each bin."""
        survival = self.forest.predict_survival_function(features, return_array=True)
        return self._middles, survival[:, self.forest.unique_times_ > 0]

    def answers(self, features: Floats) -> Iterable[tuple[float, harness.Curve]]:
        """The restricted mean of those steps, and a curve that falls evenly through each bin."""
        middles, survival = self.curves(features)
        means = harness.restricted_mean(middles, survival, self._horizon_days)
        ends = np.append(0, self._ends)
        at_ends = np.column_stack([np.ones(len(survival)), survival, survival[:, -1]])
        days = np.linspace(0, 2, 41)[1:] * self._horizon_days
        days = days[: np.searchsorted(days, ends[-1]) + 1]
        shares = np.array([np.interp(days, ends, one_end) for one_end in np.eye(len(ends))])
        return zip(means.tolist(), harness.Curve(days, at_ends @ shares), strict=True)
