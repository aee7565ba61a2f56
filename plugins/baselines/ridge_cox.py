"""Ridge Cox regression with Breslow's ties, for dense or sparse features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

Floats = NDArray[np.float64]

PENALTIES = np.logspace(3.5, -0.5, 9)
"""Tried from the strongest down, in units of the features' mean variance."""
FOLDS = 5
MAX_TUNING_SUBJECTS = 5000
MAX_CURVE_STEPS = 256


class RidgeCox:
    """Minimises the negative log partial likelihood plus `alpha` / 2 × the squared coefficients."""

    def __init__(self, alpha: float | None, seed: int) -> None:
        self.alpha, self._seed = alpha, seed

    def fit(self, features: Any, days: Floats, event: NDArray[np.bool_], horizon_days: float | None) -> None:
        data = _Likelihood(features, days, event)
        with threadpool_limits(1, "blas"):  # NumPy's and SciPy's thread pools starve each other on vectors
            self.alpha = self.alpha or _tune(features, days, event, self._seed)
            self.coefficients = data.maximise(self.alpha, np.zeros(features.shape[1]), tolerance=1e-12)
        times, hazard, self._offset = data.baseline(self.coefficients)
        steps = max(1, int(np.searchsorted(times, horizon_days or np.inf)))
        keep = np.unique(np.linspace(0, steps - 1, MAX_CURVE_STEPS).round().astype(int))
        self._times, self._hazard = times[keep], hazard[keep]

    def curves(self, features: Any) -> tuple[Floats, Floats]:
        """The times, and each row's survival from each of them on."""
        risk = np.exp(np.minimum(features @ self.coefficients - self._offset, 50))
        return self._times, np.exp(-np.outer(risk, self._hazard))


class _Likelihood:
    def __init__(self, features: Any, days: Floats, event: NDArray[np.bool_]) -> None:
        self._features, self._transposed, self._event = features, features.T, event.astype(np.float64)
        self._times, self._position = np.unique(days, return_inverse=True)
        self._deaths = np.bincount(self._position, self._event)

    def _risks(self, coefficients: Floats) -> tuple[Floats, Floats, Floats, float]:
        """The shifted log risks and risks, the sum of the risks of those at risk at each time, and the shift."""
        log_risk = self._features @ coefficients
        offset = log_risk.max()
        risk = np.exp(log_risk - offset)
        at_risk = np.cumsum(np.bincount(self._position, risk)[::-1])[::-1]
        return log_risk - offset, risk, np.maximum(at_risk, 1e-300), offset

    def loss(self, coefficients: Floats, alpha: float = 0) -> tuple[float, Floats]:
        """The penalised negative log likelihood, and its gradient."""
        log_risk, risk, at_risk, _ = self._risks(coefficients)
        expected = risk * np.cumsum(self._deaths / at_risk)[self._position]
        loss = self._deaths @ np.log(at_risk) - self._event @ log_risk + alpha / 2 * coefficients @ coefficients
        return float(loss), self._transposed @ (expected - self._event) + alpha * coefficients

    def maximise(self, alpha: float, start: Floats, tolerance: float) -> Floats:
        return np.asarray(minimize(self.loss, start, (alpha,), "L-BFGS-B", jac=True, options={"ftol": tolerance}).x)

    def baseline(self, coefficients: Floats) -> tuple[Floats, Floats, float]:
        """The event times, Breslow's cumulative hazard at each, and the log risk that it is for."""
        _, _, at_risk, offset = self._risks(coefficients)
        happened = self._deaths > 0
        return self._times[happened], np.cumsum(self._deaths / at_risk)[happened], offset


def _tune(features: Any, days: Floats, event: NDArray[np.bool_], seed: int) -> float:
    """The penalty with the best cross-validated partial likelihood: that of all, less that of the training fold."""
    chosen = np.random.default_rng(seed).permutation(len(days))[:MAX_TUNING_SUBJECTS]
    chosen = chosen[np.argsort(event[chosen], kind="stable")]  # dealt out in turn, events spread evenly
    features, days, event = features[chosen], days[chosen], event[chosen]
    variance = float(np.mean((features * features).mean(axis=0) - features.mean(axis=0) ** 2))
    penalties = PENALTIES * max(variance, 1e-12)
    if event.sum() < FOLDS:
        return float(penalties[len(penalties) // 2])
    whole = _Likelihood(features, days, event)
    kept = [np.flatnonzero(np.arange(len(days)) % FOLDS != fold) for fold in range(FOLDS)]
    folds = [_Likelihood(features[rows], days[rows], event[rows]) for rows in kept]
    fits = [np.zeros(features.shape[1])] * FOLDS
    losses: list[float] = []
    for alpha in penalties:
        fits = [fold.maximise(alpha, start, tolerance=1e-7) for fold, start in zip(folds, fits, strict=True)]
        losses.append(sum(whole.loss(fit)[0] - fold.loss(fit)[0] for fold, fit in zip(folds, fits, strict=True)))
        if len(losses) - np.argmin(losses) > 2:
            break
    return float(penalties[np.argmin(losses)])
