"""The likelihoods of the heads. Scores are subjects × fits × outputs, and weights are subjects × fits."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

import harness

from .ridge import Floats

Bools = NDArray[np.bool_]


class Breslow:
    """Cox's partial likelihood, with Breslow's ties."""

    outputs = 1
    start = np.zeros(0)

    def __init__(self, days: Floats, event: Bools, entry: Floats | None = None) -> None:
        self._event = event[:, None]
        self.strata = event.astype(np.intp)
        self.curvature = max(event.mean(), 1e-3)
        self._sets = harness.RiskSets(days, event, entry)
        self.informative = int(event.sum())

    def _at_risk(self, risk: Floats) -> Floats:
        """A sum that takes late entrants out again cannot resolve less than a rounding error of the whole."""
        sums = self._sets.sum_at_risk(risk)
        return np.asarray(np.maximum(sums, 1e-300 + self._sets.has_entry * 1e-14 * risk.sum(axis=0)))

    def loss(self, scores: Floats, unpenalised: Floats, weights: Floats) -> tuple[float, Floats, Floats]:
        log_risk = scores[:, :, 0] - scores.max()
        risk = weights * np.exp(log_risk)
        events = weights * self._event
        at_risk = self._at_risk(risk)
        deaths = self._sets.sum_of_events(weights)
        expected = risk * self._sets.sum_while_at_risk(deaths / at_risk)
        return float(np.vdot(deaths, np.log(at_risk)) - np.vdot(events, log_risk)), expected - events, unpenalised

    def baseline(self, log_risk: Floats) -> tuple[Floats, Floats]:
        """The event times, and the cumulative hazard at each for a log risk of zero."""
        deaths = self._sets.sum_of_events(np.ones(len(log_risk)))
        return self._sets.days, np.cumsum(deaths / self._at_risk(np.exp(log_risk)))


class Binomial:
    """Each class against the rest. `unpenalised` are the intercepts."""

    def __init__(self, truth: Bools) -> None:
        share = (truth.sum(axis=0) + 0.5) / (len(truth) + 1)
        self._truth = truth[:, None].astype(np.float64)
        self.outputs = truth.shape[1]
        self.start = logit(share)
        self.curvature = float(np.mean(share * (1 - share)))
        self.strata = np.where(truth.any(axis=1), 1 + np.argmax(truth / share, axis=1), 0)  # by the rarest label
        self.informative = len(truth) - int(np.bincount(self.strata).max())

    def loss(self, scores: Floats, unpenalised: Floats, weights: Floats) -> tuple[float, Floats, Floats]:
        logits = scores + unpenalised.T
        weights = weights[:, :, None]
        softplus = _softplus(logits)
        gradient = weights * (np.exp(logits - softplus) - self._truth)
        return float(np.sum(weights * (softplus - logits * self._truth))), gradient, gradient.sum(axis=0).T


class Multinomial(Binomial):
    """One of several classes."""

    def __init__(self, truth: Bools) -> None:
        super().__init__(truth)
        self.start = np.log(truth.sum(axis=0) + 0.5)

    def loss(self, scores: Floats, unpenalised: Floats, weights: Floats) -> tuple[float, Floats, Floats]:
        logits = scores + unpenalised.T
        weights = weights[:, :, None]
        logits -= logits.max(axis=2, keepdims=True)
        odds = np.exp(logits)
        total = odds.sum(axis=2, keepdims=True)
        gradient = weights * (odds / total - self._truth)
        return float(np.sum(weights * self._truth * (np.log(total) - logits))), gradient, gradient.sum(axis=0).T


class ProportionalOdds:
    """P(class ≤ k) = expit(threshold k − score).

    `unpenalised` are the first threshold and the logs of the later steps.
    """

    outputs = 1
    curvature = 0.3

    def __init__(self, truth: Bools) -> None:
        self.strata = truth.argmax(axis=1)
        self._truth = truth.astype(np.float64)
        counts = truth.sum(axis=0) + 0.5
        self.informative = len(truth) - int(counts.max())
        thresholds = logit(np.cumsum(counts)[:-1] / counts.sum())
        self.start = np.concatenate([thresholds[:1], np.log(np.diff(thresholds))])

    @staticmethod
    def thresholds(unpenalised: Floats) -> Floats:
        return np.cumsum(np.concatenate([unpenalised[:1], np.exp(unpenalised[1:])]), axis=0)

    def loss(self, scores: Floats, unpenalised: Floats, weights: Floats) -> tuple[float, Floats, Floats]:
        # A class's probability is expit(upper − score) × expit(score − lower) × (1 − exp(lower − upper)).
        steps = np.exp(unpenalised[1:])
        far = np.full_like(unpenalised[:1], 1e30)
        bounds = np.concatenate([-far, self.thresholds(unpenalised), far])
        over = scores[:, :, 0] - bounds[self.strata + 1]
        under = bounds[self.strata] - scores[:, :, 0]
        soft_over = _softplus(over)
        soft_under = _softplus(under)
        widths = -np.expm1(-steps)
        inner = self._truth[:, 1:-1].T @ weights
        loss = np.vdot(weights, soft_over + soft_under) - np.vdot(inner, np.log(widths))
        by_over = weights * np.exp(over - soft_over)
        by_under = weights * np.exp(under - soft_under)
        by_threshold = self._truth[:, 1:].T @ by_under - self._truth[:, :-1].T @ by_over
        by_own = np.cumsum(by_threshold[::-1], axis=0)[::-1]
        by_own[1:] = steps * (by_own[1:] - inner * np.exp(-steps) / widths)
        return float(loss), by_over - by_under, by_own


def _softplus(values: Floats) -> Floats:
    return np.asarray(np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values))))
