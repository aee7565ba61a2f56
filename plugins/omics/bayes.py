"""Gaussian naive Bayes whose scores keep their order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.naive_bayes import GaussianNB

from .fitting import Scoring


class NaiveBayes(Scoring):
    """`predict_proba` squashes the log odds per feature. Over hundreds of genes the odds themselves round to 0 or 1."""

    def _fit(self, X: NDArray[np.float64], y: NDArray[np.intp]) -> None:
        self.model_ = GaussianNB().fit(X, y)
        self.model_.var_[self.model_.var_ == 0] = 1  # its smoothing is 0 if no feature varies

    def _scores(self, X: NDArray[np.float64]) -> Any:
        return softmax(self.model_.predict_joint_log_proba(X) / X.shape[1], axis=1)
