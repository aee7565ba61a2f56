"""scikit-survival's random survival forest, with its work bounded."""

import numpy as np
from numpy.typing import NDArray
from sksurv.ensemble import RandomSurvivalForest
from sksurv.util import Surv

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
        self._middles = (np.append(0, ends[:-1]) + ends) / 2
        bins = np.where(event, np.searchsorted(ends, days) + 1, np.searchsorted(self._middles, days, side="right"))
        self.forest.set_params(max_samples=min(self._max_samples, len(days)))
        self.forest.fit(features, Surv.from_arrays(event, bins))

    def curves(self, features: Floats) -> tuple[Floats, Floats]:
        """Survival steps down in the middle of each bin."""
        survival = self.forest.predict_survival_function(features, return_array=True)
        return self._middles, survival[:, self.forest.unique_times_ > 0]
