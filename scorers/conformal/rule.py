"""The threshold rule of conformal risk control, for the false-negative rate.

A set holds every class that scores at or above the threshold, and a subject's loss is the share of their true
classes that it lacks. The threshold is the largest at which (the n calibration losses + 1) / (n + 1) <= alpha.
If there is none it is 0, which includes every class. A failed case loses everything at any threshold.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

FAILED = -1.0
"""Stands for a failed case's scores: no threshold reaches it."""


def as_fraction(alpha: float) -> Fraction:
    """Alpha as an exact fraction of its written digits. In floating point, 0.29 × 100 is just under 29."""
    return Fraction(str(float(alpha)))


def rank(alpha: float, subjects: int) -> int:
    """With single labels the threshold is the k-th smallest true-class score. This is k."""
    return math.floor(as_fraction(alpha) * (subjects + 1))


def fewest_subjects(alpha: float) -> int:
    """How many calibration subjects it takes to have a threshold at all."""
    return math.ceil(1 / as_fraction(alpha)) - 1


def thresholds(scores: Floats, truth: Bools, alphas: Sequence[float]) -> Floats:
    """A threshold per alpha. Both matrices are subjects × classes, and every subject has a true class."""
    labels = truth.sum(axis=1)
    # Losses are counted in whole units, so that no rounding decides a comparison.
    unit = math.lcm(*np.unique(labels).tolist())
    whole = labels.astype(np.int64 if unit * (len(labels) + 1) < 2**63 else object)
    true_scores = np.nan_to_num(scores[truth], nan=FAILED)
    order = np.argsort(true_scores)
    lost = np.cumsum(np.repeat(unit // whole, labels)[order])
    allowed = np.array([math.floor((as_fraction(a) * (len(labels) + 1) - 1) * unit) for a in alphas], dtype=whole.dtype)
    found = np.zeros(len(alphas))
    feasible = np.asarray(allowed >= 0, dtype=bool)
    found[feasible] = true_scores[order[np.searchsorted(lost, allowed[feasible], side="right")]]
    return np.maximum(found, 0)


def class_thresholds(scores: Floats, truth: Bools, alphas: Sequence[float]) -> Floats:
    """Alphas × classes: the same rule for each class, on the subjects who have it."""
    columns = [(scores[has, at, None], truth[has, at, None]) for at, has in enumerate(truth.T)]
    return np.column_stack([thresholds(*column, alphas) for column in columns])
