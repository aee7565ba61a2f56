"""The two feature selectors, as scikit-learn transformers."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.svm import LinearSVC
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .fitting import Supervised, stratified_sample, without_checks
from .information import Information
from .svm import pair_coefficients

BLOCK_CELLS = 2_000_000
HALVE_ABOVE = 1000
MAX_PERMUTED_ROWS = 200
MAX_KERNEL_ROWS = 250


class _Selector(Supervised, SelectorMixin, BaseEstimator):  # type: ignore[misc]
    support_: NDArray[np.bool_]

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return self.support_


class PermutationFilter(_Selector):
    """Keeps a feature if the Wilcoxon rank-sum test or a permutation test of mutual information gives at most `p`.

    `alternative="less"` asks only whether values are lower in the last class. With more than two classes the rank test
    is Kruskal-Wallis. If no feature passes, the one with the best rank test is kept. The rank test uses every row, and
    the permutation test a stratified draw of about 200 at most.
    """

    def __init__(
        self, p: float = 0.1, permutations: int = 500, alternative: str = "two-sided", random_state: Any = None
    ) -> None:
        self.p = p
        self.permutations = permutations
        self.alternative = alternative
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y, _ = self._training(X, y)
        random = check_random_state(self.random_state)
        self.pvalues_ = np.ones(X.shape[1])
        self.information_ = np.zeros(X.shape[1])
        self.support_ = np.zeros(X.shape[1], dtype=bool)
        varying = np.flatnonzero(np.ptp(X, axis=0) > 0)
        width = 1 + BLOCK_CELLS // len(X)
        permuted = stratified_sample(y, MAX_PERMUTED_ROWS, random)
        for start in range(0, len(varying), width):
            block = varying[start : start + width]
            self.pvalues_[block] = self._rank_test([X[np.ix_(y == label, block)] for label in range(y.max() + 1)])
            information = Information(X[np.ix_(permuted, block)], y[permuted], random)
            self.information_[block] = information.observed
            passes = self.pvalues_[block] <= self.p
            passes[information.significant(np.flatnonzero(~passes), self.permutations, self.p)] = True
            self.support_[block] = passes
        self.support_[self.pvalues_.argmin()] |= not self.support_.any()
        return self

    def _rank_test(self, groups: list[NDArray[np.float64]]) -> Any:
        if len(groups) > 2:
            return stats.kruskal(*groups).pvalue
        return stats.mannwhitneyu(groups[1], groups[0], alternative=self.alternative, method="asymptotic").pvalue


class SvmRfe(_Selector):
    """Drops the feature with the smallest weight in a linear SVM, and refits, until `features` are left (Guyon 2002).

    Features are not rescaled. Above 1,000 features, half are dropped at a time. Above 250 rows, where an exact machine
    takes seconds, it has the squared hinge loss, and half of the surplus features are dropped at a time.
    """

    def __init__(self, features: int = 14, C: float = 1.0) -> None:
        self.features = features
        self.C = C

    def fit(self, X: Any, y: Any) -> Self:
        X, y, _ = self._training(X, y)
        kept = np.arange(X.shape[1])
        X = X - X.mean(axis=0)  # changes no weight, and keeps the problem well conditioned
        kernel = X @ X.T if len(X) <= MAX_KERNEL_ROWS else None
        with without_checks():
            while len(kept) > self.features:
                if kernel is None:
                    weights = LinearSVC(C=self.C, dual=False, tol=1e-3).fit(X, y).coef_
                    left = (len(kept) + self.features) // 2
                else:
                    weights = pair_coefficients(kernel, y, self.C) @ X
                    left = max(len(kept) // 2, min(len(kept) - 1, HALVE_ABOVE), self.features)
                dropped = np.argsort(np.square(weights).sum(axis=0), kind="stable")[: len(kept) - left]
                if kernel is not None:
                    kernel -= X[:, dropped] @ X[:, dropped].T
                X = np.delete(X, dropped, axis=1)
                kept = np.delete(kept, dropped)
        self.support_ = np.isin(np.arange(self.n_features_in_), kept)
        return self
