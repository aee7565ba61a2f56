"""Oversampling, tuning and the decision threshold, on inner folds of the training data."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import check_random_state

from .fitting import Scoring, stratified_sample, without_checks

ENOUGH_TO_TUNE = 2000
ENOUGH_FOR_A_THRESHOLD = 200

Space = Callable[[Any, int], dict[str, Any]]
"""Draws parameters from an optuna trial. It is also told how many rows the smallest inner fit has."""


class TunedClassifier(Scoring):
    """Fits `estimator` with the parameters and decision threshold that give the best F1 on stratified inner folds.

    `space` turns on TPE tuning, which needs optuna. It ends after `trials`, or after `patience` without a gain.
    `sampler` resamples each inner training fold, once for all trials, and the final fit's data; never held-out rows.
    `threshold` is `"f1"` or a number, and applies to the last of two classes. With more, the top score is the call.
    """

    def __init__(
        self,
        estimator: Any,
        space: Space | None = None,
        sampler: Any = None,
        threshold: float | str = "f1",
        trials: int = 300,
        patience: int = 150,
        folds: int = 5,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.sampler = sampler
        self.threshold = threshold
        self.trials = trials
        self.patience = patience
        self.folds = folds
        self.random_state = random_state

    def _fit(self, X: NDArray[np.float64], y: NDArray[np.intp]) -> None:
        random = check_random_state(self.random_state)
        learns_threshold = self.threshold == "f1" and len(self.classes_) == 2
        enough = ENOUGH_TO_TUNE if self.space else ENOUGH_FOR_A_THRESHOLD
        held = inner_folds(y, self.folds, random, enough) if self.space or learns_threshold else []
        folds = [(self._resampled(np.delete(X, rows, axis=0), np.delete(y, rows)), X[rows], y[rows]) for rows in held]
        self.best_params_: dict[str, Any] = {}
        self.n_trials_ = 0
        self.threshold_ = 0.5 if self.threshold == "f1" else float(self.threshold)
        with without_checks():
            if self.space and folds:
                self._search(self.space, folds, random.randint(2**31))
            if learns_threshold and folds:
                scores = [self._fitted(self.best_params_, data).predict_proba(rows)[:, 1] for data, rows, _ in folds]
                self.threshold_ = best_threshold(np.concatenate(scores), y[np.concatenate(held)] == 1)
            self.estimator_ = self._fitted(self.best_params_, self._resampled(X, y))

    def _scores(self, X: NDArray[np.float64]) -> Any:
        return self.estimator_.predict_proba(X)

    def call(self, scores: NDArray[np.float64]) -> Any:
        if len(self.classes_) > 2:
            return super().call(scores)
        return self.classes_[(scores[:, 1] >= self.threshold_).astype(int)]

    def _resampled(self, X: Any, y: Any) -> Any:
        return (X, y) if self.sampler is None else clone(self.sampler).fit_resample(X, y)

    def _fitted(self, parameters: dict[str, Any], data: Any) -> Any:
        return clone(self.estimator).set_params(**parameters).fit(*data)

    def _search(self, space: Space, folds: list[Any], seed: int) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
        smallest = min(len(data[1]) for data, _, _ in folds)
        tried: dict[str, float] = {}
        best = -1.0
        best_at = 0
        while self.n_trials_ < min(self.trials, best_at + self.patience):
            trial = study.ask()
            parameters = space(trial, smallest)
            key = repr(parameters)
            if key not in tried:
                calls = [(self._fitted(parameters, data).predict(rows), truth) for data, rows, truth in folds]
                tried[key] = float(np.mean([_f1(call, truth, len(self.classes_)) for call, truth in calls]))
            study.tell(trial, tried[key])
            self.n_trials_ += 1
            if tried[key] > best:
                best = tried[key]
                best_at = self.n_trials_
                self.best_params_ = parameters


def inner_folds(y: NDArray[np.intp], folds: int, random: np.random.RandomState, enough: int) -> list[NDArray[np.intp]]:
    """Each fold's held-out rows. A class of one is never held out, so every fit sees every class.

    Of large data, only as many folds are used as hold `enough` rows outside the commonest class.
    """
    sizes = np.bincount(y)
    rows = random.permutation(np.flatnonzero(sizes[y] > 1))
    rows = rows[np.argsort(y[rows], kind="stable")]
    if np.count_nonzero(sizes > 1) < 2:
        return []
    needed = int(np.ceil(folds * enough / (len(y) - sizes.max())))
    return [rows[fold::folds] for fold in range(min(folds, needed, len(rows)))]


def spare_rows(y: NDArray[np.intp], drawn: NDArray[np.intp], random: np.random.RandomState) -> NDArray[np.intp]:
    """Rows outside `drawn` from which to take the threshold of two classes. None if inner folds would give more."""
    rest = np.delete(np.arange(len(y)), drawn)
    classes = np.unique(y)
    rarer, rarer_drawn = (int((y[rows, None] == classes).sum(axis=0).min()) for rows in (rest, drawn))
    if len(classes) > 2 or rarer < min(rarer_drawn, ENOUGH_FOR_A_THRESHOLD):
        return rest[:0]
    return rest[stratified_sample(y[rest], min(len(drawn), len(rest) * ENOUGH_FOR_A_THRESHOLD // rarer), random)]


def best_threshold(scores: NDArray[np.float64], positive: NDArray[np.bool_]) -> float:
    """The cut with the best F1, midway between the last score called positive and the next. Ties go to the highest."""
    levels, level = np.unique(-scores, return_inverse=True)
    f1 = 2 * np.cumsum(np.bincount(level, positive)) / (np.cumsum(np.bincount(level)) + positive.sum())
    best = int(f1.argmax())
    return float(-levels[best : best + 2].mean())


def _f1(calls: NDArray[np.intp], truth: NDArray[np.intp], classes: int) -> float:
    """Of the last of two classes; with more, the mean over the classes that occur."""
    hits = np.bincount(truth[calls == truth], minlength=classes)
    totals = np.bincount(truth, minlength=classes) + np.bincount(calls, minlength=classes)
    f1 = 2 * hits / np.maximum(totals, 1)
    return float(f1[1] if classes == 2 else f1[totals > 0].mean())
