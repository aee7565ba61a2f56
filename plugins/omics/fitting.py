"""Mixins and helpers for the scikit-learn estimators of this package."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

FEWEST_DRAWN = 20


class Supervised:
    """A mixin for estimators that need class labels."""

    n_features_in_: int

    def _training(self, X: Any, y: Any) -> tuple[NDArray[np.float64], NDArray[np.intp], NDArray[Any]]:
        """The checked matrix, the labels as 0, 1, 2..., and the classes that those stand for."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        classes, y = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("the training labels hold one class; two are needed")
        return X, y, classes

    def _checked(self, X: Any) -> NDArray[np.float64]:
        return np.asarray(validate_data(self, X, dtype=np.float64, reset=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.target_tags.required = True
        return tags


class Scoring(Supervised, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier that needs only `_fit` and `_scores`, on checked data with labels 0, 1, 2..."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y, self.classes_ = self._training(X, y)
        self._fit(X, y)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        return np.asarray(self._scores(self._checked(X)), dtype=np.float64)

    def predict(self, X: Any) -> Any:
        return self.call(self.predict_proba(X))

    def call(self, scores: NDArray[np.float64]) -> Any:
        """The classes that these scores call for."""
        return self.classes_[scores.argmax(axis=1)]

    def _fit(self, X: NDArray[np.float64], y: NDArray[np.intp]) -> None:
        raise NotImplementedError

    def _scores(self, X: NDArray[np.float64]) -> Any:
        raise NotImplementedError


def stratified_sample(y: NDArray[np.intp], most: int | None, random: np.random.RandomState) -> NDArray[np.intp]:
    """Every row, or a stratified draw of about `most`, in which no class is cut to fewer than 20."""
    if most is None or len(y) <= most:
        return np.arange(len(y))
    classes = (random.permutation(np.flatnonzero(y == label)) for label in np.unique(y))
    return np.sort(np.concatenate([rows[: max(len(rows) * most // len(y), FEWEST_DRAWN)] for rows in classes]))


@contextmanager
def without_checks() -> Iterator[None]:
    """Turns off scikit-learn's input checks and convergence warnings, for many small fits on checked data."""
    with config_context(assume_finite=True, skip_parameter_validation=True), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield
