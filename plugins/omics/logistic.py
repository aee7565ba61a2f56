"""The baselines' ridge logistic head as a scikit-learn classifier, so that it can follow the same steps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..baselines import heads
from .fitting import Scoring


class RidgeLogistic(Scoring):
    def __init__(self, alpha: float | None = None, random_state: int = 0) -> None:
        self.alpha = alpha
        self.random_state = random_state

    def _fit(self, X: NDArray[np.float64], y: NDArray[np.intp]) -> None:
        self.head_ = heads.RidgeLogistic(self.alpha, self.random_state)
        self.head_.fit(X, y[:, None] == np.arange(len(self.classes_)))

    def _scores(self, X: NDArray[np.float64]) -> Any:
        return self.head_.probabilities(X)
