"""Where each prediction stands among a model's others."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

import harness

ORDERING = ("days", "risk_score", "risk")
"""The answer types that put patients in order."""
TIE = 1e-8
DECIMALS = 13
"""Sums of weights are rounded to these, so that a constant answer scores exactly 0.5, and is never above chance."""


class Ranks(NamedTuple):
    """Of the subjects who have an answer, from the latest predicted event to the earliest."""

    subjects: NDArray[np.intp]
    later: NDArray[np.intp]
    """For each of those in turn: how many were predicted later."""
    later_or_tied: NDArray[np.intp]


_known: WeakKeyDictionary[harness.Sample, Ranks] = WeakKeyDictionary()


def ranks_of(sample: harness.Sample) -> Ranks:
    """Several scorers ask for one sample's ranks, so they are kept while it lives."""
    if sample not in _known:
        answered = np.flatnonzero(~np.isnan(sample.order))
        earliness = -sample.order[answered]
        order = np.argsort(earliness)
        _known[sample] = Ranks(answered[order], *_tie_bounds(earliness[order]))
    return _known[sample]


def _tie_bounds(ordered: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each value, the index of the first within `TIE` of it, and the index after the last."""
    first = np.arange(len(ordered))
    close = 1 + np.flatnonzero(np.diff(ordered) <= TIE)
    values = ordered[close]
    found = np.searchsorted(ordered, values - TIE)
    # The subtraction above rounds, so settle the boundary with the comparison that defines a tie.
    while (values - ordered[found] > TIE).any():
        too_low = values - ordered[found] > TIE
        found[too_low] = np.searchsorted(ordered, ordered[found[too_low]], side="right")
    while ((found > 0) & (values - ordered[found - 1] <= TIE)).any():
        too_high = (found > 0) & (values - ordered[found - 1] <= TIE)
        found[too_high] = np.searchsorted(ordered, ordered[found[too_high] - 1])
    first[close] = found
    return first, np.cumsum(np.bincount(first, minlength=len(ordered)))
