"""A support vector machine whose scores can be pooled over folds."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.svm import SVC

from .fitting import Scoring

MAX_ITERATIONS = 1_000_000
"""libsvm has no limit of its own, and some kernels of the search space would run for hours."""


def pair_coefficients(kernel: NDArray[np.float64], y: NDArray[np.intp], C: float) -> NDArray[np.float64]:
    """Each row's dual coefficient in the machine of each pair of classes, up to that machine's sign."""
    svc = SVC(kernel="precomputed", C=C, max_iter=MAX_ITERATIONS, random_state=0).fit(kernel, y)
    support = svc.support_
    packed = svc.dual_coef_
    owner = y[support]
    pairs = list(combinations(range(len(svc.classes_)), 2))
    coefficients = np.zeros((len(pairs), len(y)))
    for pair, (a, b) in enumerate(pairs):
        coefficients[pair, support] = packed[b - 1] * (owner == a) + packed[a] * (owner == b)
    return coefficients


class Svm(Scoring):
    """`predict_proba` squashes the margin, in units of its training spread, into [0, 1]. It is not calibrated."""

    def __init__(
        self, kernel: str = "linear", C: float = 1.0, gamma: str = "scale", coef0: float = 0.0, shrinking: bool = True
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking

    def _fit(self, X: NDArray[np.float64], y: NDArray[np.intp]) -> None:
        self.svc_ = SVC(max_iter=MAX_ITERATIONS, random_state=0, **self.get_params()).fit(X, y)
        self.spread_ = max(float(self.svc_.decision_function(X[:: 1 + len(X) // 1000]).std()), 1e-12)

    def _scores(self, X: NDArray[np.float64]) -> Any:
        margins = self.svc_.decision_function(X) / self.spread_
        return softmax(np.c_[-margins, margins] / 2 if margins.ndim == 1 else margins, axis=1)
