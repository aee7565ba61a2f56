"""The concordance kernel: one sweep over the subjects scores a whole block of resamples.

Subjects enter from the longest observed time to the shortest, so that when an event is reached, those who have
entered are exactly the ones it is comparable with. A Fenwick tree over the predictions, longest first, counts
how many of them were given more time. With fixed weights a resample is only a count per subject, so each node
of the tree holds one number per resample.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from .tallies import by_subject

TIE = 1e-8


class Sweep:
    def __init__(
        self,
        days: NDArray[np.float64],
        event: NDArray[np.bool_],
        counted: NDArray[np.bool_],
        predictions: NDArray[np.float64],
    ) -> None:
        """`counted` marks the events that start pairs. A NaN prediction is a failure."""
        # On one day: the censored enter, then the events are compared, then the events enter.
        subjects = np.flatnonzero(counted)
        who = np.concatenate([np.arange(len(days)), subjects])
        phase = np.concatenate([2 * event, np.ones(len(subjects), dtype=np.int64)])
        order = np.lexsort((phase, -days[who]))
        self._who = who[order]
        self._compares = phase[order] == 1

        # Each event cuts the predictions in three: longer, tied and shorter. Only those cuts need a slot.
        answered = ~np.isnan(predictions)
        distinct, rank = np.unique(-predictions[answered], return_inverse=True)
        longer, through_ties = (bounds[rank] for bounds in _tie_bounds(distinct))
        asks = counted[answered]
        cuts = np.unique(np.concatenate([[0], longer[asks], through_ties[asks]]))
        self._size = len(cuts)
        self._slots = np.zeros((len(days), 3), dtype=np.int64)
        self._slots[:, 0] = self._size  # past the tree: a failure enters no slot, and earns nothing
        self._slots[answered, 0] = np.searchsorted(cuts, rank, side="right")
        self._slots[answered & counted, 1] = np.searchsorted(cuts, longer[asks])
        self._slots[answered & counted, 2] = np.searchsorted(cuts, through_ties[asks])

    def run(self, weights: NDArray[np.float64], counts: NDArray[np.int32]) -> NDArray[np.float64]:
        """The credit earned, and the credit possible, in each resample."""
        drawn = by_subject(counts)
        tree = np.zeros((self._size + 2, len(counts)), dtype=np.int32)
        sums = np.zeros((2, len(counts)))
        _sweep(self._who, self._compares, self._slots, weights, drawn, tree[:-2], tree[-2], tree[-1], sums)
        return sums


def _tie_bounds(ordered: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each value, the index of the first within `TIE` of it, and the index after the last."""
    first = np.searchsorted(ordered, ordered - TIE)
    # The subtraction above rounds, so settle the boundary with the comparison that defines a tie.
    while (outside := ordered - ordered[first] > TIE).any():
        first += outside
    while (inside := (first > 0) & (ordered - ordered[first - 1] <= TIE)).any():
        first -= inside
    return first, np.searchsorted(first, np.arange(len(ordered)), side="right")


@njit(cache=True, nogil=True)
def _sweep(
    who: Any, compares: Any, slots: Any, weights: Any, counts: Any, tree: Any, entered: Any, halves: Any, sums: Any
) -> None:
    size, width = tree.shape
    for step in range(len(who)):
        subject = who[step]
        if not compares[step]:
            for k in range(width):
                entered[k] += counts[subject, k]
            node = slots[subject, 0]
            while node < size:
                for k in range(width):
                    tree[node, k] += counts[subject, k]
                node += node & -node
            continue

        # Twice the credit is (those given more time) + (those given more time or the same).
        longer = slots[subject, 1]
        through_ties = slots[subject, 2]
        for k in range(width):
            halves[k] = 0
        while through_ties > 0 or longer > 0:
            node = max(longer, through_ties)
            times = np.int32((longer == node) + (through_ties == node))
            for k in range(width):
                halves[k] += times * tree[node, k]
            if longer == node:
                longer &= longer - 1
            if through_ties == node:
                through_ties &= through_ties - 1
        weight = weights[subject]
        for k in range(width):
            drawn = weight * counts[subject, k]
            sums[0, k] += drawn * 0.5 * halves[k]
            sums[1, k] += drawn * entered[k]
