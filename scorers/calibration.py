"""Whether the risks are right in size: observed over expected, the calibration slope, and the mean calibration error.

No one answer is the worst for these, since a wrong one can offset another error. In the penalised view, observed over
expected gives the failures a risk of 0 or of 1, whichever takes it further from 1. A fitted line or curve has no such
bound, so a model with failures has no penalised slope or error.

McLernon DJ and others. Annals of Internal Medicine 176 (2023), 105–114.
van Geloven N and others. BMJ 377 (2022), e069249.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

import numpy as np

import harness

from .at_horizon import AtHorizon, Counts, Floats
from .calibration_curve import CalibrationCurve, GroupCurve, calibration_curve
from .over_time_figures import Records
from .quantiles import quantiles_of
from .regression import CoxFit, cloglog, pseudo_value_slope
from .risk_figures import calibration_figure

FEWEST_EVENTS = 5
FEWEST_IN_GROUP = 10
"""A smaller group of equal answers is not drawn."""
CURVE_POINTS = 25
SPREAD_BINS = 25
_SUMMARY_POINTS = 64


class Fitted(AtHorizon):
    def require_fit(self) -> None:
        self.weighting.weights(self.horizon)
        if np.isnan(self.sample.predictions).any():
            raise harness.Inestimable("a case failed, and failing could help in this score; see the accepted view")
        if self.happened.sum() < FEWEST_EVENTS:
            raise harness.Inestimable(f"there are fewer than {FEWEST_EVENTS} events by the horizon")


class ObservedOverExpected(AtHorizon):
    """The observed risk by the horizon, over the mean predicted risk."""

    label = "Observed over expected"
    meaning = "Observed over expected is 1 if the risks are right on average, and below 1 if they are too high."
    calibrates = "level"
    bounds = (0, np.inf)

    def score(self, counts: Counts) -> Floats:
        self.require_events()
        observed = self.weighting.mean(self.happened, self.horizon, counts)
        return observed / self.weighting.average(self._risks, self.horizon, counts)

    def influence(self) -> Floats:
        observed, expected = self._observed_and_expected(self._risks)
        on_observed = self.weighting.influence_on_mean(self.happened, self.horizon)
        on_expected = self.weighting.influence_on_average(self._risks, self.horizon)
        return (on_observed - observed / expected * on_expected) / expected

    def details(self) -> dict[str, float]:
        observed, expected = self._observed_and_expected(self._risks)
        return super().details() | {"observed": observed, "expected": expected}

    def _observed_and_expected(self, risks: Floats) -> tuple[float, float]:
        observed = self.weighting.mean(self.happened, self.horizon)[0]
        return observed, self.weighting.average(risks, self.horizon)[0]

    @cached_property
    def _risks(self) -> Floats:
        def distance(risks: Floats) -> float:
            return float(abs(np.diff(np.log(np.maximum(self._observed_and_expected(risks), 1e-300)))[0]))

        risks = self.sample.predictions
        if not np.isnan(risks).any():
            return risks
        return max((np.nan_to_num(risks, nan=answer) for answer in (0, 1)), key=distance)


class CalibrationSlope(Fitted):
    """The coefficient of the risks' complementary log-log, in a regression of the outcome by the horizon."""

    label = "Calibration slope"
    meaning = (
        "The calibration slope is 1 if the risks differ between patients by the right amount, "
        "and below 1 if they are too extreme."
    )
    calibrates = "spread"

    def score(self, counts: Counts) -> Floats:
        slope, influence = self._fit
        return np.asarray(slope + (counts - 1) @ influence)

    def influence(self) -> Floats:
        return self._fit[1]

    @cached_property
    def _fit(self) -> tuple[float, Floats]:
        self.require_fit()
        x = cloglog(self.sample.predictions)
        if np.ptp(x) < 1e-9:
            raise harness.Inestimable("the model gives every patient the same risk")
        if self.weighting.competing.any():
            return pseudo_value_slope(x, self.weighting, self.horizon)
        fit = CoxFit(x[:, None], self.weighting, self.horizon)
        return float(fit.coefficients[0]), fit.influence[:, 1]


class Ici(Fitted):
    """The integrated calibration index: the mean distance of the risks from the calibration curve.

    Noise in the curve only adds to a distance, so a plain resample could never reach 0, and would miss a well
    calibrated model. Instead, a resample's noise is taken off the index if it points the way of the curve's gaps, and
    all of the index goes if that noise alone could explain it. Noise that points the other way is added.
    """

    label = "Calibration error (ICI)"
    meaning = "The calibration error is the mean gap between a patient's predicted risk and that seen in like patients."
    higher_is_better = False
    calibrates = "error"
    bounds = (0, 1)

    def score(self, counts: Counts) -> Floats:
        if (counts == 1).all():
            return np.full(len(counts), self._value)
        return self.score_shifted((counts - 1) @ self._influence)

    def influence(self) -> Floats:
        return self._influence

    def score_shifted(self, shifts: Floats) -> Floats:
        gaps, gradients = self._summary
        change = _change_in_mean_gap(gaps, gradients @ shifts[:, 1:].T)
        return np.where(change > -np.abs(gaps).mean(), np.maximum(self._value + change - shifts[:, 0], 0), 0)

    def details(self) -> dict[str, float]:
        median, high = quantiles_of(self._errors, [0.5, 0.9], self._shares)
        return super().details() | {"e50": median, "e90": high}

    def tables(self) -> dict[str, Records]:
        """Of the accepted cases."""
        answered = ~np.isnan(self.sample.predictions)
        risks = self.sample.predictions[answered]
        weighting = self.weighting if answered.all() else self.weighting.of(answered)
        with suppress(harness.Inestimable):
            if weighting.cases(self.horizon).sum() >= FEWEST_EVENTS and weighting.reached(self.horizon).any():
                curve = calibration_curve(risks, weighting, self.horizon)
                sampling = weighting.sampling
                return {"calibration_curve": _points(curve, risks, sampling), "risk_spread": _spread(risks, sampling)}
        return {}

    @classmethod
    def figures(cls, records: Mapping[str, Records]) -> list[harness.Figure]:
        return [calibration_figure(records)] if records["calibration_curve"] else []

    @cached_property
    def _shares(self) -> Floats:
        return self.weighting.shares(self.horizon)

    @cached_property
    def _value(self) -> float:
        return float(self._shares @ self._errors)

    @cached_property
    def _curve(self) -> CalibrationCurve:
        self.require_fit()
        return calibration_curve(self.sample.predictions, self.weighting, self.horizon)

    @cached_property
    def _errors(self) -> Floats:
        risks = self.sample.predictions
        return np.asarray(np.abs(self._curve.at(risks)[0] - risks))

    @cached_property
    def _influence(self) -> Floats:
        """On the mean error with the curve held fixed, and then on the curve's parameters."""
        return np.column_stack([self.weighting.influence_on_average(self._errors, self.horizon), self._curve.influence])

    @cached_property
    def _summary(self) -> tuple[Floats, Floats]:
        """At evenly spaced quantiles of the risks: the curve's gap from them, and its gradient."""
        quantiles = (np.arange(_SUMMARY_POINTS) + 0.5) / _SUMMARY_POINTS
        risks = np.quantile(self.sample.predictions, quantiles, weights=self._shares, method="inverted_cdf")
        observed, gradients = self._curve.at(risks)
        return observed - risks, gradients


def _change_in_mean_gap(gaps: Floats, noise: Floats) -> Floats:
    """For each column of noise: how far the true mean gap may lie from the one observed."""
    observed = np.abs(gaps).mean()
    adds_to_gaps = np.sign(gaps) @ noise > 0
    widened = np.abs(gaps[:, None] + np.where(adds_to_gaps, noise, -noise)).mean(axis=0) - observed
    explains_all = np.abs(noise).mean(axis=0) >= observed
    return np.asarray(np.where(adds_to_gaps, -np.where(explains_all, observed, np.minimum(widened, observed)), widened))


def _points(curve: CalibrationCurve, risks: Floats, sampling: Floats) -> Records:
    if isinstance(curve, GroupCurve):
        predicted = curve.predicted[curve.sizes >= FEWEST_IN_GROUP]
    else:
        lowest, highest = quantiles_of(risks, [0.01, 0.99], sampling)
        predicted = np.linspace(lowest, highest, CURVE_POINTS)
    observed, gradients = curve.at(predicted)
    margins = 1.96 * np.sqrt(((gradients @ (curve.influence.T @ curve.influence)) * gradients).sum(axis=1).clip(0))
    about = {"smooth": not isinstance(curve, GroupCurve), "patients": len(risks)}
    return [
        {"predicted": risk, "observed": seen, "low": max(seen - margin, 0), "high": min(seen + margin, 1), **about}
        for risk, seen, margin in zip(predicted, observed, margins, strict=True)
    ]


def _spread(risks: Floats, sampling: Floats) -> Records:
    highest = min(1, np.ceil(20 * float(quantiles_of(risks, 0.99, sampling)) + 1e-9) / 20)
    counts, edges = np.histogram(np.minimum(risks, highest), SPREAD_BINS, (0, highest), weights=sampling)
    return [
        {"from": low, "to": high, "share": count / sampling.sum()}
        for low, high, count in zip(edges, edges[1:], counts, strict=False)
        if count
    ]
