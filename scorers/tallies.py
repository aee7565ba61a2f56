"""The kernels of the class scorers. Each passes over the subjects once, for a whole block of resamples."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray


class Tally:
    """The weight in each cell of a table, in each resample."""

    def __init__(
        self, indices: tuple[NDArray[np.intp], ...], shape: tuple[int, ...], weights: NDArray[np.float64]
    ) -> None:
        """`indices` has the subjects, and then each one's index on every axis of the table."""
        who, *places = indices
        self._shape = shape
        self._who = np.ascontiguousarray(who)
        self._cells = np.ravel_multi_index(places, self._shape)
        self._weights = np.asarray(weights[who], dtype=np.float64)

    def run(self, counts: NDArray[np.int32]) -> NDArray[np.float64]:
        """The table's axes, then the resamples."""
        sums = np.zeros((*self._shape, len(counts)))
        _tally(self._who, self._cells, self._weights, by_subject(counts), sums.reshape(-1, len(counts)))
        return sums


class Ranking:
    """The area under one ROC curve, in each resample. NaN where it drew no positive or no negative."""

    def __init__(self, scores: NDArray[np.float64], positive: NDArray[np.bool_], weights: NDArray[np.float64]) -> None:
        self._who = np.argsort(scores)
        self._positive = positive[self._who]
        self._weights = weights[self._who]
        # Neighbouring ties that hold only positives, or only negatives, earn the same as one tie, in fewer steps.
        starts = np.flatnonzero(np.diff(scores[self._who], prepend=-np.inf) > 0)
        some, every = (each.reduceat(self._positive, starts) for each in (np.logical_or, np.logical_and))
        alike = (every[1:] & every[:-1]) | ~(some[1:] | some[:-1])
        self._ends_tie = np.zeros(len(scores), bool)
        self._ends_tie[np.append(starts[1:][~alike], len(scores)) - 1] = True

    def run(self, counts: NDArray[np.int32]) -> NDArray[np.float64]:
        sums = np.zeros((5, len(counts)))
        _rank(self._who, self._ends_tie, self._positive, self._weights, by_subject(counts), *sums)
        return np.asarray(sums[0] / (sums[1] * sums[2]))


def by_subject(counts: NDArray[np.int32]) -> NDArray[np.int32]:
    rows = np.ascontiguousarray(counts.T, dtype=np.int32).view()
    rows.flags.writeable = False  # one signature, so that a kernel is compiled once
    return rows


@njit(cache=True, nogil=True)
def _tally(who: Any, cells: Any, weights: Any, counts: Any, sums: Any) -> None:
    for entry in range(len(who)):
        drawn = counts[who[entry]]
        total = sums[cells[entry]]
        weight = weights[entry]
        for r in range(len(total)):
            total[r] += weight * drawn[r]


@njit(cache=True, nogil=True)
def _rank(
    who: Any,
    ends_tie: Any,
    positive: Any,
    weights: Any,
    counts: Any,
    credit: Any,
    positives: Any,
    negatives: Any,
    tied_positives: Any,
    tied_negatives: Any,
) -> None:
    """From the lowest score up. A positive earns the negatives below it, and half of those tied with it."""
    for entry in range(len(who)):
        drawn = counts[who[entry]]
        weight = weights[entry]
        tied = tied_positives if positive[entry] else tied_negatives
        for r in range(len(tied)):
            tied[r] += weight * drawn[r]
        if ends_tie[entry]:
            for r in range(len(tied)):
                credit[r] += tied_positives[r] * (negatives[r] + 0.5 * tied_negatives[r])
                positives[r] += tied_positives[r]
                negatives[r] += tied_negatives[r]
                tied_positives[r] = tied_negatives[r] = 0
