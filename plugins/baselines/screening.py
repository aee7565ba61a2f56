"""Ranks and orders features by their values in the development cases, so that their names decide nothing."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

import harness

from .competing import FollowUp

Floats = NDArray[np.float64]
FALSE_DISCOVERY_RATE = 0.1
_GOLDEN_RATIO_FRACTION = 0.6180339887498949


class Cells(NamedTuple):
    """The cells of a matrix that may differ from zero, in the order of the cases."""

    case: NDArray[Any]
    column: NDArray[Any]
    value: Floats
    shape: tuple[int, int]

    def z_scores(self, target: Floats) -> Floats:
        """Each column's correlation with a number per case, times the root of the number of cases."""
        cases, columns = self.shape
        mean = np.bincount(self.column, self.value, columns) / cases
        variance = np.bincount(self.column, self.value**2, columns) / cases - mean**2
        products = np.bincount(self.column, self.value * (target - target.mean())[self.case], columns)
        return np.asarray(products / np.sqrt(np.maximum(cases * variance * target.var(), 1e-300))).round(9)

    def signatures(self) -> Floats:
        return self.z_scores(case_weights(self.shape[0]))


class Screen(NamedTuple):
    strength: Floats
    """Each column's largest z score, without its sign."""
    significant: NDArray[np.bool_]
    """By Benjamini and Hochberg's procedure."""


def screen(cells: Cells, targets: Floats) -> Screen:
    """Test each column alone against each column of `targets`."""
    from scipy.special import ndtr

    strength = np.max([np.abs(cells.z_scores(target)) for target in targets.T], axis=0)
    p_values = 2 * ndtr(-strength) * targets.shape[1]
    ascending = np.sort(p_values)
    passing = ascending[ascending <= FALSE_DISCOVERY_RATE * np.arange(1, len(ascending) + 1) / len(ascending)]
    return Screen(strength, p_values <= passing.max(initial=-1))


def targets_of(task: harness.Brief, labels: pl.DataFrame) -> Floats:
    """The outcome as numbers: events less the cumulative hazard, as in the log-rank test; a rank; or the classes."""
    if task.kind == "time_to_event":
        days, event, competing, entry = FollowUp.of(labels)
        causes = [event] if competing is None else [event, competing]
        return np.column_stack([_residuals(harness.RiskSets(days, cause, entry)) for cause in causes])
    classes = task.indicators(labels).astype(np.float64)
    if task.kind == "ordinal":
        return classes @ np.arange(classes.shape[1])[:, None]
    return classes[:, 1:] if classes.shape[1] == 2 else classes


def _residuals(sets: harness.RiskSets) -> Floats:
    ones = np.ones(len(sets.event))
    return np.asarray(sets.event - sets.sum_while_at_risk(sets.sum_of_events(ones) / sets.sum_at_risk(ones)))


def signature_order(matrix: Floats) -> NDArray[np.intp]:
    """The columns of a dense matrix, none of them constant, in the order of `Cells.signatures`."""
    weights = case_weights(len(matrix))
    return np.argsort(((weights - weights.mean()) @ matrix / matrix.std(axis=0)).round(7), kind="stable")


def case_weights(cases: int) -> Floats:
    """Fixed numbers with no pattern. A column's weighted sum is its signature, which breaks ties and sets its place."""
    return np.arange(1, cases + 1) ** 1.5 * _GOLDEN_RATIO_FRACTION % 1


def best(count: int, *keys: NDArray[Any]) -> NDArray[np.intp]:
    """The positions of the `count` columns with the highest first key. Each further key breaks ties."""
    return np.lexsort([-np.asarray(key, dtype=np.float64) for key in reversed(keys)])[:count]
