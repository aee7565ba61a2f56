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


class Information:
    """Equals scikit-learn's `mutual_info_classif` where no values are tied. As there, a little noise breaks ties."""

    def __init__(self, X: NDArray[np.float64], y: NDArray[np.intp], random: np.random.RandomState) -> None:
        shared = np.bincount(y)[y] > 1  # a class of one has no neighbour
        values, y = X[shared].T, np.unique(y[shared], return_inverse=True)[1]
        sizes = np.bincount(y)
        self._random, self._y, self._ends = random, y, np.cumsum(sizes)
        if not len(y):
            self._sorted, self.observed = values, np.zeros(len(values))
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
        passes = _passes(self._sorted[features], self._crowding[features], shuffled, self._ends, self._digamma, allowed)
        return np.asarray(features[passes])


def _positions(labellings: NDArray[np.intp]) -> NDArray[np.uint32]:
    return np.argsort(labellings, axis=1, kind="stable").astype(np.uint32, order="C")


@njit(cache=True, nogil=True)
def _crowding(x: Any, positions: Any, ends: Any, table: Any) -> Any:
    """The sum over points of digamma(how many points of any class are nearer than its kth neighbour)."""
    total, start = 0.0, 0
    for end in ends:
        k = min(NEIGHBOURS, end - start - 1)
        window = start
        for i in range(start, end):
            here = x[positions[i]]
            while window + k + 1 < end and x[positions[window + k + 1]] - here < here - x[positions[window]]:
                window += 1
            low, high = np.int64(positions[window]), np.int64(positions[window + k])
            left, right = here - x[low], x[high] - here
            if left > right:
                while high + 1 < len(x) and x[high + 1] - here < left:
                    high += 1
            else:
                while low > 0 and here - x[low - 1] < right:
                    low -= 1
            total += table[high - low]
        start = end
    return total


@njit(cache=True, nogil=True)
def _observed(values: Any, positions: Any, ends: Any, table: Any) -> Any:
    return np.array([_crowding(values[j], positions[j], ends, table) for j in range(len(values))])


@njit(cache=True, nogil=True)
def _passes(values: Any, observed: Any, shuffled: Any, ends: Any, table: Any, allowed: Any) -> Any:
    """A feature's test ends as soon as the remaining permutations cannot change the decision."""
    passes = np.zeros(len(values), dtype=np.bool_)
    for j in range(len(values)):
        reached, left = 0, len(shuffled)
        while reached <= allowed < reached + left:
            left -= 1
            reached += _crowding(values[j], shuffled[left], ends, table) <= observed[j] + 1e-9
        passes[j] = reached <= allowed
    return passes
