"""The network's losses. With p the probabilities and d a class's distance from the true one, a subject costs:

cross_entropy    −log p[true]
scaled           −log p[true] × 2^d of the top class
wrong_classes    −sum((2^d − 1) × log(1 − p))
expected_cost    −log p[true] + sum((2^d − 1) × p)
"""

import math
from typing import Any

import numpy as np
from numba import njit

LOSSES = ("cross_entropy", "scaled", "wrong_classes", "expected_cost")
_SCALED = 1
_WRONG_CLASSES = 2
_EXPECTED_COST = 3
_LOWEST_LOGIT = -40.0
"""Below the top one. It keeps 1 − p above zero, and gradients clear of the slow subnormal numbers."""


@njit(cache=True, nogil=True, error_model="numpy")
def to_slopes(logits: Any, truth: Any, weights: Any, loss: int) -> None:
    """Replace each row of `logits` by the gradient of the rows' weighted mean loss."""
    rows, classes = logits.shape
    p = np.empty(classes)
    cost = np.empty(classes)
    slope = np.empty(classes)
    for row in range(rows):
        true = truth[row]
        top = 0
        total = 0.0
        mean_cost = 0.0
        for k in range(classes):
            if logits[row, k] > logits[row, top]:
                top = k
        for k in range(classes):
            p[k] = math.exp(max(logits[row, k] - logits[row, top], _LOWEST_LOGIT))
            total += p[k]
        for k in range(classes):
            p[k] /= total
            cost[k] = (1 << abs(k - true)) - 1
            mean_cost += cost[k] * p[k]
            slope[k] = cost[k] * p[k] if loss == _WRONG_CLASSES else p[k] - (k == true)

        if loss == _WRONG_CLASSES:
            _spread_to_the_rest(p, cost, slope)
        for k in range(classes):
            if loss == _SCALED:
                slope[k] *= cost[top] + 1
            elif loss == _EXPECTED_COST:
                slope[k] += p[k] * (cost[k] - mean_cost)
            logits[row, k] = slope[k] * weights[row] / rows


@njit(cache=True, nogil=True, error_model="numpy")
def _spread_to_the_rest(p: Any, cost: Any, slope: Any) -> None:
    """What −log(1 − p[j]) adds to the slope of j, it takes from the other classes in proportion to their p."""
    for j in range(len(p)):
        rest = 0.0  # summed, because 1 − p[j] rounds to zero for a sure call
        for k in range(len(p)):
            rest += p[k] * (k != j)
        share = cost[j] * p[j] / rest
        for k in range(len(p)):
            slope[k] -= share * p[k] * (k != j)
