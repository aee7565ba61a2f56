"""Fits any likelihood of a linear score under a ridge penalty, and chooses the penalty by cross-validation.

All folds are fitted at once, as columns of one problem, and along the features' principal axes. A ridge penalty is the
same in any rotation, so the axes change no result: they leave at most one column per subject, and let L-BFGS be scaled.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize
from scipy.sparse.linalg import aslinearoperator
from threadpoolctl import ThreadpoolController

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

FOLDS = 5
MAX_TUNING_SUBJECTS = 5000
MAX_AXES = 2000
"""With more rows and more columns than this, finding the principal axes costs more time than it saves."""
PATIENCE = 3.0
"""The search ends two steps past the best penalty, once the held-out log likelihood has fallen by this much."""

_THREADS = ThreadpoolController()


class Likelihood(Protocol):
    """Arrays have a fit on their second axis. `unpenalised` are the unpenalised parameters, such as intercepts."""

    outputs: int
    """How many scores a subject has."""
    start: Floats
    """The best `unpenalised` when all scores are zero."""
    curvature: float
    """About the second derivative of one subject's loss in a score."""
    strata: Rows
    """Each is spread evenly over the folds."""
    informative: int
    """The events, or the subjects outside the commonest class. With too few, the middle penalty is taken untried."""

    def loss(self, scores: Floats, unpenalised: Floats, weights: Floats) -> tuple[float, Floats, Floats]:
        """The negative log likelihood summed over fits, and its gradients in `scores` and `unpenalised`."""


class Fit(NamedTuple):
    alpha: float
    held_out_loss: float
    """Infinite if no penalty was tried."""
    coefficients: Floats
    """Columns × outputs."""
    unpenalised: Floats
    mean: Floats
    """Of the features. Its scores are zero."""


def fit_ridge(
    features: Any, likelihood: Callable[[Rows], Likelihood], weights: Floats, alpha: float | None, seed: int
) -> Fit:
    """Minimise the weighted loss plus `alpha` / 2 × the squared coefficients. `likelihood` gives that of some rows."""
    whole = likelihood(np.arange(len(weights)))
    design = _Design(features)
    with _THREADS.limit(
        limits=1, user_api="blas"
    ):  # on small arrays, NumPy's and SciPy's thread pools slow each other down
        alpha, loss = (alpha, np.inf) if alpha else _tune(design, likelihood, whole.strata, weights, seed)
        problem = _Problem(design.rows(slice(None)), design.variances, whole, weights[:, None])
        problem.solve(alpha, tolerance=1e-13)
    return Fit(alpha, loss, design.back(problem.coefficients), problem.unpenalised[:, 0], design.mean)


class _Design:
    """The centred features, rotated to their principal axes if they are dense. `back` unrotates coefficients."""

    def __init__(self, features: Any) -> None:
        size, width = features.shape
        self.width = width if sparse.issparse(features) else max(1, int(features.any(axis=0).sum()))
        """Without the columns of zeros, so that adding some changes no penalty."""
        self.mean = np.asarray(features.mean(axis=0, dtype=np.float64))
        self._features = features
        self._axes = sparse.eye_array(width, format="csr")
        self._rotated = None
        if sparse.issparse(features):
            self._features = sparse.csr_array(features)
            self.variances = np.maximum((self._features * self._features).mean(axis=0) - self.mean**2, 0)
        elif min(size, width) > MAX_AXES:
            self.variances = features.var(axis=0, dtype=np.float64)
        elif size >= width:
            sample = features[:: -(-size // MAX_TUNING_SUBJECTS)] - self.mean  # any rotation is exact
            squares, self._axes = np.linalg.eigh(sample.T @ sample)
            self.variances = np.maximum(squares, 0) / len(sample)
        else:
            self._features = features - self.mean
            squares, axes = np.linalg.eigh(self._features @ self._features.T)
            real = squares > squares[-1] * 1e-13
            self._rotated = axes[:, real] * np.sqrt(squares[real])
            self.variances = squares[real] / size

    def rows(self, rows: Rows | slice) -> Any:
        if self._rotated is not None:
            return self._rotated[rows]
        matrix = self._features[rows]
        if not sparse.issparse(matrix) and len(matrix) <= MAX_TUNING_SUBJECTS:
            return (matrix - self.mean) @ self._axes
        mean = aslinearoperator(np.ones((matrix.shape[0], 1))) @ aslinearoperator(self.mean[None])
        return (aslinearoperator(matrix.astype(np.float64, copy=False)) - mean) @ aslinearoperator(self._axes)

    def back(self, coefficients: Floats) -> Floats:
        if self._rotated is None:
            return np.asarray(self._axes @ coefficients)
        return np.asarray(self._features.T @ (self._rotated / (self.variances * len(self._rotated)) @ coefficients))


class _Problem:
    """One fit for each column of `weights`. Each solution is the start of the next."""

    def __init__(self, matrix: Any, variances: Floats, likelihood: Likelihood, weights: Floats) -> None:
        self._matrix = matrix
        self._variances = variances
        self._likelihood = likelihood
        self._weights = weights
        self.coefficients = np.zeros((len(variances), weights.shape[1] * likelihood.outputs))
        self.unpenalised = np.tile(likelihood.start[:, None], weights.shape[1])

    def loss(self, weights: Floats) -> tuple[float, Floats, Floats]:
        scores = (self._matrix @ self.coefficients).reshape(*self._weights.shape, -1)
        return self._likelihood.loss(scores, self.unpenalised, weights)

    def solve(self, alpha: float, tolerance: float) -> None:
        information = self._likelihood.curvature * self._weights.sum(axis=0).mean()
        scale = (information * self._variances[:, None] + alpha) ** -0.5
        own_scale = information**-0.5
        split = self.coefficients.size
        transposed = self._matrix.T

        def move(point: Floats) -> None:
            self.coefficients = point[:split].reshape(self.coefficients.shape) * scale
            self.unpenalised = point[split:].reshape(self.unpenalised.shape) * own_scale

        def penalised(point: Floats) -> tuple[float, Floats]:
            move(point)
            loss, by_score, by_own = self.loss(self._weights)
            gradient = transposed @ by_score.reshape(len(by_score), -1) + alpha * self.coefficients
            penalty = alpha / 2 * np.vdot(self.coefficients, self.coefficients)
            return loss + penalty, np.concatenate([(gradient * scale).ravel(), by_own.ravel() * own_scale])

        start = np.concatenate([(self.coefficients / scale).ravel(), self.unpenalised.ravel() / own_scale])
        if start.size:
            options = {"ftol": tolerance, "gtol": tolerance**0.5, "maxcor": 6}
            move(minimize(penalised, start, method="L-BFGS-B", jac=True, options=options).x)


def _tune(
    design: _Design, likelihood: Callable[[Rows], Likelihood], strata: Rows, weights: Floats, seed: int
) -> tuple[float, float]:
    """The best penalty, and its held-out loss: that of all subjects, less that of the training fold."""
    chosen = np.random.default_rng(seed).permutation(len(weights))[:MAX_TUNING_SUBJECTS]
    chosen = chosen[
        np.argsort(strata[chosen], kind="stable")
    ]  # rows go to the folds in turn, so each stratum is spread evenly
    penalties = _penalties(design, len(chosen)) * weights.mean()
    counts = np.bincount(strata[chosen])
    subset = likelihood(chosen)
    if subset.informative < FOLDS:
        return float(penalties[len(penalties) // 2]), np.inf
    held_out = np.arange(len(chosen))[:, None] % FOLDS == np.arange(FOLDS)
    held_out[counts[strata[chosen]] == 1] = False  # its class is in no training fold
    everyone = np.tile(weights[chosen, None], FOLDS)
    training = everyone * ~held_out
    problem = _Problem(design.rows(chosen), design.variances, subset, training)
    losses: list[float] = []
    for alpha in penalties:
        problem.solve(alpha, tolerance=1e-6)
        losses.append((problem.loss(everyone)[0] - problem.loss(training)[0]) / weights.mean())
        if len(losses) - np.argmin(losses) > 2 and losses[-1] > min(losses) + PATIENCE:
            break
    return float(penalties[np.argmin(losses)]), min(losses)


def _penalties(design: _Design, subjects: int) -> Floats:
    """Half powers of ten times the features' mean variance, from the strongest down. Wider data need stronger ones."""
    strongest = max(7, np.ceil(2 * np.log10(100 * design.width)))
    weakest = max(-1, np.floor(2 * np.log10(design.width / subjects / 10)))
    variance = max(design.variances.sum() / design.width, 1e-12)
    return np.asarray(variance * 10 ** (np.arange(strongest, weakest - 1, -1) / 2))
