"""scikit-survival's random survival forest, with its work bounded."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse
from sksurv.ensemble import RandomSurvivalForest
from sksurv.util import Surv

import harness

from .competing import Bools, Floats


class BinnedForest:
    """A tree's work and memory grow with its sample times its distinct times, so both are capped."""

    def __init__(self, trees: int, min_leaf: int, time_bins: int, max_samples: int, seed: int) -> None:
        self._bins = time_bins
        self._max_samples = max_samples
        self.forest = RandomSurvivalForest(trees, min_samples_leaf=min_leaf, random_state=seed)

    def fit(
        self, features: Floats, days: Floats, event: Bools, horizon_days: float | None, entry: Floats | None = None
    ) -> None:
        # An event moves to the end of its bin. A censored subject stays at risk to the nearest end.
        ends = np.unique(np.quantile(days[event], np.linspace(0, 1, self._bins + 1)[1:], method="inverted_cdf"))
        self._ends = np.append(0, ends)
        self._last_day = days.max()
        self._horizon_days = horizon_days or ends[-1]
        self._middles = (self._ends[:-1] + ends) / 2
        bins = np.where(event, np.searchsorted(ends, days) + 1, np.searchsorted(self._middles, days, side="right"))
        self.forest.set_params(max_samples=min(self._max_samples, len(days)))
        self.forest.fit(features, Surv.from_arrays(event, bins))
        self._by_leaf = None
        if entry is not None:
            # The trees know nothing of entry, so their leaves' hazards are estimated again from the time at risk.
            in_bin = np.minimum(days[:, None], ends) - np.maximum(entry[:, None], self._ends[:-1])
            events = event[:, None] & (bins[:, None] == np.arange(1, len(ends) + 1))
            leaves = self._leaves(features)
            totals = leaves.T @ np.hstack([events, in_bin.clip(0) / np.maximum(np.diff(self._ends), 1e-9)])
            self._by_leaf = totals / np.maximum(leaves.sum(axis=0), 1)[:, None]

    def curves(self, features: Floats) -> tuple[Floats, Floats]:
        """Survival steps down in the middle of each bin."""
        if self._by_leaf is None:
            survival = self.forest.predict_survival_function(features, return_array=True)
            return self._middles, survival[:, self.forest.unique_times_ > 0]
        events, at_risk = np.hsplit(self._leaves(features) @ self._by_leaf, 2)
        return self._middles, np.exp(-np.cumsum(events / np.maximum(at_risk, 1e-9), axis=1))

    def survival_on(self, features: Floats, days: Floats) -> Floats:
        return self._falling_evenly(self.curves(features)[1], days)

    def answers(self, features: Floats) -> Iterable[tuple[float, harness.Curve]]:
        """The restricted mean of the steps, and a curve that falls evenly through each bin."""
        middles, survival = self.curves(features)
        means = harness.restricted_mean(middles, survival, self._horizon_days)
        days = np.linspace(0, 2, 41)[1:] * self._horizon_days
        days = days[: np.searchsorted(days, self._last_day) + 1]
        return zip(means.tolist(), harness.Curve(days, self._falling_evenly(survival, days)), strict=True)

    def _falling_evenly(self, survival: Floats, days: Floats) -> Floats:
        shares = np.array([np.interp(days, self._ends, one_end) for one_end in np.eye(len(self._ends))])
        return np.asarray(shares[0] + survival @ shares[1:])

    def _leaves(self, features: Floats) -> Any:
        """By row and node of any tree: 1 for the leaves that the row falls in."""
        firsts = np.cumsum([0, *(tree.tree_.node_count for tree in self.forest.estimators_)])
        nodes = self.forest.apply(features) + firsts[:-1]
        rows = np.arange(0, nodes.size + 1, nodes.shape[1])
        return sparse.csr_array((np.ones(nodes.size), nodes.ravel(), rows), (len(nodes), firsts[-1]))
