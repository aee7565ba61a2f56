"""Nearest-neighbour mutual information between one feature and the labels (Ross 2014), for many labellings.

On a line, a point's k nearest neighbours of its own class are a window of that class's sorted values. So a feature is
sorted once, and a labelling is only the list of the sorted positions that each class holds.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import digamma

NEIGHBOURS = 3
ROUND, WIDTH = 25, 128
"""How many permutations, and of how many features, one call of the kernel takes."""


class Information:
    """Equals scikit-learn's `mutual_info_classif` where no values are tied. As there, a little noise breaks ties."""

    def __init__(self, X: NDArray[np.float64], y: NDArray[np.intp], random: np.random.RandomState) -> None:
        shared = np.bincount(y)[y] > 1  # a class of one has no neighbour
        values = X[shared].T
        y = np.unique(y[shared], return_inverse=True)[1]
        sizes = np.bincount(y)
        self._random = random
        self._y = y
        self._ends = np.cumsum(sizes)
        if not len(y):
            self._sorted = values
            self.observed = np.zeros(len(values))
            return
        values = values - values.mean(axis=1, keepdims=True)
        values = values / np.maximum(values.std(axis=1, keepdims=True), 1e-300)
        values += 1e-10 * random.standard_normal(values.shape)
        order = np.argsort(values, axis=1)
        self._sorted = np.ascontiguousarray(np.take_along_axis(values, order, axis=1))
        self._digamma = digamma(np.maximum(np.arange(len(y) + 1), 1))
        self._most = digamma(len(y)) + np.mean(digamma(np.minimum(NEIGHBOURS, sizes - 1)[y]) - digamma(sizes[y]))
        self._crowding = _observed(self._sorted, _positions(y[order]), self._ends, self._digamma)
        self.observed = np.maximum(self._most - self._crowding / len(y), 0)

    def significant(self, features: NDArray[np.intp], permutations: int, p: float) -> NDArray[np.intp]:
        """Those of `features` for which (1 + permutations with as much information) / (1 + permutations) <= p."""
        features = features[self.observed[features] > 0]
        allowed = int(p * (permutations + 1) + 1e-9) - 1
        if not len(features) or allowed < 0:
            return features[:0]
        shuffled = _positions(np.array([self._random.permutation(self._y) for _ in range(permutations)]))
        reached = np.zeros(len(features), dtype=np.int64)
        for done in range(0, permutations, ROUND):
            # A feature's test ends once the remaining permutations cannot change the decision.
            undecided = np.flatnonzero((reached <= allowed) & (allowed < reached + permutations - done))
            for start in range(0, len(undecided), WIDTH):
                places = undecided[start : start + WIDTH]
                block = features[places]
                x = self._sorted[block].T.copy()
                labellings = shuffled[done : done + ROUND]
                reached[places] += _reached(x, self._crowding[block], labellings, self._ends, self._digamma)
        return features[reached <= allowed]


def _positions(labellings: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.argsort(labellings, axis=1, kind="stable").copy(order="C")


@njit(cache=True, nogil=True)
def _crowding(x: Any, positions: Any, ends: Any, table: Any) -> Any:
    """For each column of `x`, the sum over points of digamma(how many points are nearer than its kth neighbour).

    The inner loops run over the columns and have no branch, so that the processor takes several at once.
    """
    width = x.shape[1]
    start = 0
    total = np.zeros(width)
    radius = np.empty(width)
    nearer = np.empty(width, dtype=np.uint64)
    for end in ends:
        k = min(NEIGHBOURS, end - start - 1)
        for i in range(start, end):
            here = x[positions[i]]
            radius[:], nearer[:] = np.inf, 0
            for window in range(max(i - k, start), min(i + 1, end - k)):
                low = x[positions[window]]
                high = x[positions[window + k]]
                for j in range(width):
                    radius[j] = min(radius[j], max(here[j] - low[j], high[j] - here[j]))
            first = positions[i - k] + 1 if i - k >= start else 0
            for other in x[first : positions[i + k] if i + k < end else len(x)]:
                for j in range(width):
                    nearer[j] += np.uint64(abs(other[j] - here[j]) < radius[j])
            for j in range(width):
                total[j] += table[nearer[j]]
        start = end
    return total


@njit(cache=True, nogil=True)
def _observed(values: Any, positions: Any, ends: Any, table: Any) -> Any:
    return np.array([_crowding(values[j].reshape(-1, 1), positions[j], ends, table)[0] for j in range(len(values))])


@njit(cache=True, nogil=True)
def _reached(x: Any, observed: Any, shuffled: Any, ends: Any, table: Any) -> Any:
    reached = np.zeros(len(observed), dtype=np.int64)
    for positions in shuffled:
        reached += _crowding(x, positions, ends, table) <= observed + 1e-9
    return reached
