"""Ridge heads for dense or sparse features. They scale nothing, so give them columns in comparable units.

Each minimises its negative log likelihood plus `alpha` / 2 × the squared coefficients. An `alpha` of `None` is chosen
by five-fold cross-validation on the rows given to `fit`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, softmax

import harness

from .likelihoods import Binomial, Bools, Breslow, Multinomial, ProportionalOdds
from .ridge import Floats, Likelihood, Rows, fit_ridge

MAX_CURVE_STEPS = 256
"""Before the horizon. A quarter as many follow it."""


class _Ridge:
    def __init__(self, alpha: float | None, seed: int) -> None:
        self.alpha = self._given = alpha
        self._seed = seed

    def _fit(
        self, features: Any, likelihood: Callable[[Rows], Likelihood], weights: Floats | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """The coefficients; the unpenalised parameters; and the score of the mean row, to which those are relative."""
        weights = np.ones(features.shape[0]) if weights is None else np.asarray(weights, dtype=np.float64)
        fit = fit_ridge(features, likelihood, weights, self._given, self._seed)
        self.alpha = fit.alpha
        self.held_out_loss = fit.held_out_loss
        return fit.coefficients, fit.unpenalised, fit.mean @ fit.coefficients


class RidgeCox(_Ridge):
    """Cox regression with Breslow's ties."""

    def fit(
        self, features: Any, days: Floats, event: Bools, horizon_days: float | None, entry: Floats | None = None
    ) -> None:
        def likelihood(rows: Rows | slice) -> Breslow:
            return Breslow(days[rows], event[rows], None if entry is None else entry[rows])

        self.coefficients = self._fit(features, likelihood)[0][:, 0]
        log_risk = features @ self.coefficients
        self._offset = log_risk.max()
        times, hazard = likelihood(slice(None)).baseline(log_risk - self._offset)
        steps = max(1, int(np.searchsorted(times, horizon_days or np.inf)))
        before = np.linspace(0, steps - 1, MAX_CURVE_STEPS)
        after = np.linspace(min(steps, len(times) - 1), len(times) - 1, MAX_CURVE_STEPS // 4)
        keep = np.unique(np.append(before, after).round().astype(int))
        # The last step holds for as long as anyone was followed.
        self._times = np.append(times[keep], days.max())
        self._hazard = np.append(hazard[keep], hazard[-1])

    def answers(self, features: Any) -> harness.Curve:
        return harness.Curve(*self.curves(features))

    def survival_on(self, features: Any, days: Floats) -> Floats:
        times, survival = self.curves(features)
        steps = np.searchsorted(times, days * (1 + 1e-12), side="right") - 1
        return np.where(steps < 0, 1, survival[:, steps])

    def curves(self, features: Any) -> tuple[Floats, Floats]:
        """The times, and each row's survival from each of them on."""
        risk = np.exp(np.minimum(features @ self.coefficients - self._offset, 50))
        survival = np.outer(-risk, self._hazard)
        return self._times, np.exp(survival, out=survival)


class RidgeLogistic(_Ridge):
    """Binary for two classes and multinomial for more. If any row has several labels, each class against the rest.

    `coefficients` has a column per class that occurs, or for two classes only the last one's.
    """

    def fit(self, features: Any, truth: Bools, weights: Floats | None = None) -> None:
        """`truth` is rows × classes."""
        self._seen = _seen(truth, weights)
        truth = truth[:, self._seen]
        exclusive = bool(np.all(truth.sum(axis=1) == 1))
        self._binary = exclusive and truth.shape[1] == 2
        self._multinomial = exclusive and truth.shape[1] > 2
        truth = truth[:, 1:] if self._binary else truth
        likelihood = Multinomial if self._multinomial else Binomial
        self.coefficients, intercepts, centre = self._fit(features, lambda rows: likelihood(truth[rows]), weights)
        self.intercepts = intercepts - centre

    def probabilities(self, features: Any) -> Floats:
        """Rows × classes. A class that `fit` did not see gets 0."""
        logits = features @ self.coefficients + self.intercepts
        logits = np.hstack([-logits, logits]) if self._binary else logits
        return _spread(softmax(logits, axis=1) if self._multinomial else expit(logits), self._seen)


class RidgeOrdinal(_Ridge):
    """Proportional odds: P(class ≤ k) = expit(`thresholds[k]` − features @ `coefficients`)."""

    def fit(self, features: Any, truth: Bools, weights: Floats | None = None) -> None:
        """`truth` is rows × classes, from the lowest."""
        if np.any(truth.sum(axis=1) != 1):
            raise harness.Failure("fit_error", "each development patient needs exactly one of the ordered classes")
        self._seen = _seen(truth, weights)
        truth = truth[:, self._seen]  # a row that this leaves without a class has no weight
        coefficients, unpenalised, centre = self._fit(features, lambda rows: ProportionalOdds(truth[rows]), weights)
        self.coefficients = coefficients[:, 0]
        self.thresholds = ProportionalOdds.thresholds(unpenalised) + centre

    def probabilities(self, features: Any) -> Floats:
        """Rows × classes. A class that `fit` did not see gets 0."""
        cumulative = expit(self.thresholds - (features @ self.coefficients)[:, None])
        return _spread(np.diff(cumulative, prepend=0, append=1), self._seen)


def _seen(truth: Bools, weights: Floats | None) -> Bools:
    seen = np.asarray((truth if weights is None else truth[weights > 0]).any(axis=0))
    if seen.sum() < 2:
        raise harness.Failure("fit_error", "the development split has fewer than two classes to learn from")
    return seen


def _spread(probabilities: Floats, seen: Bools) -> Floats:
    spread = np.zeros((len(probabilities), len(seen)))
    spread[:, seen] = probabilities
    return spread
