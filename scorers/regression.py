"""The regressions of the outcome by the horizon on a model's own answers, with each subject's influence on them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

import harness

from .at_horizon import Floats

MAX_STEPS = 50
CLIP = 1e-5
"""How far from 0 and 1 a risk is kept on the complementary log-log scale."""
_NO_FIT = "the calibration model has no finite fit on these patients"


def cloglog(risks: Floats) -> Floats:
    return np.asarray(np.log(-np.log1p(-risks.clip(CLIP, 1 - CLIP))))


def risk_of(linear: Floats) -> Floats:
    """The inverse of `cloglog`."""
    return -np.expm1(-np.exp(np.minimum(linear, 30)))


def slope_of_risk(linear: Floats) -> Floats:
    """The derivative of `risk_of`."""
    bounded = np.minimum(linear, 30)
    return np.asarray(np.exp(bounded - np.exp(bounded)))


def natural_spline(x: Floats, knots: Floats) -> Floats:
    """Harrell's restricted cubic spline: a column for each knot but one."""
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    from_last = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.column_stack([x, (from_last[:, :-1] - from_last[:, -1:]) / (knots[-1] - knots[0])])


class _Sums(NamedTuple):
    log_likelihood: float
    gradient: Floats
    information: Floats
    relative: Floats
    """By subject: the sampling weight times the relative hazard."""
    hazard: Floats
    """By event day: the baseline hazard."""


class CoxFit:
    """Cox regression with Efron's ties, on follow-up that is cut at the horizon.

    With competing events it is Fine and Gray's: those subjects stay at risk, at the weight of their own day over that
    of the later one.
    """

    def __init__(self, columns: Floats, weighting: harness.Weighting, horizon: float) -> None:
        cases = weighting.cases(horizon)
        self._sets = harness.RiskSets(weighting.days, cases, weighting.entry)
        self._sampling = weighting.sampling
        self._cases = np.flatnonzero(cases)[np.argsort(self._sets.ends[cases], kind="stable")]
        self._day = self._sets.ends[self._cases] - 1
        tied = np.bincount(self._day)
        self._tie_share = (np.arange(len(self._day)) - (np.cumsum(tied) - tied)[self._day]) / tied[self._day]
        self._case_weight = (self._sets.sum_of_events(self._sampling) / tied)[self._day]
        self._competing = weighting.competing & (weighting.days < horizon)
        if self._competing.any():
            of_day = weighting.event_weights(None)[:, 0]
            self._competing_weight = of_day[self._competing, None]
            self._day_weight = np.maximum(self._sets.sum_of_events(of_day) / tied, 1e-300)[:, None]
        self.centre = columns.mean(axis=0)
        self._x = columns - self.centre
        self.coefficients, self._sums = self._maximise()

    @property
    def log_likelihood(self) -> float:
        return self._sums.log_likelihood

    @property
    def intercept(self) -> float:
        """The complementary log-log of the risk by the horizon, at `centre`."""
        return float(np.log(self._sums.hazard.sum()))

    @property
    def design_effects(self) -> Floats:
        """For each coefficient: its sandwich variance, over the variance that the likelihood implies."""
        implied = np.diag(np.linalg.pinv(self._sums.information, hermitian=True))
        return np.asarray((self.influence[:, 1:] ** 2).sum(axis=0) / np.maximum(implied, 1e-300))

    @cached_property
    def influence(self) -> Floats:
        """By subject: on the intercept, and then on each coefficient. It treats ties as Breslow does."""
        relative = self._sums.relative[:, None]
        hazard = self._sums.hazard[:, None]
        at_risk = self._at_risk(relative)
        means = self._at_risk(relative * self._x) / at_risk
        observed = self._sampling[:, None] * (self._sets.event[:, None] * self._x - self._sets.on_event_day(means))
        expected = relative * (self._x * self._while_at_risk(hazard) - self._while_at_risk(hazard * means))
        on_coefficients = (observed - expected) @ np.linalg.pinv(self._sums.information, hermitian=True)
        on_hazard = self._sampling[:, None] * self._sets.on_event_day(1 / at_risk)
        on_hazard -= relative * self._while_at_risk(hazard / at_risk) + on_coefficients @ (means.T @ hazard)
        return np.column_stack([on_hazard / hazard.sum(), on_coefficients])

    def _maximise(self) -> tuple[Floats, _Sums]:
        coefficients = np.zeros(self._x.shape[1])
        sums = self._sums_at(coefficients)
        for _ in range(MAX_STEPS):
            step = np.linalg.lstsq(sums.information, sums.gradient, rcond=1e-12)[0]
            if step @ sums.gradient < 1e-10:
                return coefficients, sums
            for _ in range(MAX_STEPS):
                tried = self._sums_at(coefficients + step)
                if tried.log_likelihood >= sums.log_likelihood - 1e-7:
                    break
                step /= 2
            coefficients = coefficients + step
            sums = tried
        raise harness.Inestimable(_NO_FIT)

    def _sums_at(self, coefficients: Floats) -> _Sums:
        linear = (self._x @ coefficients).clip(-200, 200)
        relative = self._sampling * np.exp(linear)
        moments = np.column_stack([relative, relative[:, None] * self._x])
        of_tied = self._sets.sum_of_events(moments)[self._day]
        by_case = self._at_risk(moments)[self._day] - self._tie_share[:, None] * of_tied
        at_risk = np.maximum(by_case[:, 0], 1e-300)
        means = by_case[:, 1:] / at_risk[:, None]
        hazard = np.bincount(self._day, self._case_weight / at_risk).astype(np.float64)
        not_at_risk = np.bincount(self._day, self._case_weight * self._tie_share / at_risk).astype(np.float64)
        expected = relative * (self._while_at_risk(hazard[:, None])[:, 0] - self._sets.on_event_day(not_at_risk))
        observed = self._sampling * self._sets.event
        return _Sums(
            log_likelihood=float(observed @ linear - self._case_weight @ np.log(at_risk)),
            gradient=(observed - expected) @ self._x,
            information=(self._x.T * expected) @ self._x - (means.T * self._case_weight) @ means,
            relative=relative,
            hazard=hazard,
        )

    def _at_risk(self, values: Floats) -> Floats:
        sums = self._sets.sum_at_risk(values)
        if self._competing.any():
            joining = np.zeros((len(sums) + 1, values.shape[1]))
            np.add.at(joining, self._sets.ends[self._competing], values[self._competing] * self._competing_weight)
            sums = sums + np.cumsum(joining[:-1], axis=0) / self._day_weight
        return sums

    def _while_at_risk(self, by_day: Floats) -> Floats:
        sums = self._sets.sum_while_at_risk(by_day)
        if self._competing.any():
            from_day_on = np.cumsum((by_day / self._day_weight)[::-1], axis=0)[::-1]
            from_day_on = np.vstack([from_day_on, np.zeros(by_day.shape[1])])
            sums[self._competing] += self._competing_weight * from_day_on[self._sets.ends[self._competing]]
        return sums


def pseudo_value_slope(x: Floats, weighting: harness.Weighting, horizon: float) -> tuple[float, Floats]:
    """The slope, and each subject's influence on it, by least squares with a complementary log-log link.

    The outcomes are the pseudo-values of the Aalen-Johansen risk, by the infinitesimal jackknife. Those are biased
    under delayed entry, so there the known outcomes are used, with their weights.
    """
    weighting = weighting.of(np.ones(len(x), bool))  # pseudo-values need these subjects' own censoring
    outcomes = weighting.cases(horizon).astype(np.float64)
    weights = weighting.shares(horizon)
    overall = weighting.mean(outcomes, horizon)
    if not weighting.has_entry:
        outcomes = overall + weighting.influence_on_mean(outcomes, horizon) / weights
    design = np.column_stack([np.ones(len(x)), x - x.mean()])

    def error(coefficients: Floats) -> float:
        return float(weights @ (outcomes - risk_of(design @ coefficients)) ** 2)

    coefficients = np.append(cloglog(overall), 0)
    for _ in range(10 * MAX_STEPS):
        linear = design @ coefficients
        gradients = design * slope_of_risk(linear)[:, None]
        terms = gradients * (weights * (outcomes - risk_of(linear)))[:, None]
        inverse = np.linalg.pinv((gradients.T * weights) @ gradients, hermitian=True)
        step = inverse @ terms.sum(axis=0)
        while error(coefficients + step) > error(coefficients) and np.abs(step).max() > 1e-7:
            step /= 2
        if np.abs(step).max() <= 1e-7:
            direct = terms @ inverse[1]
            through_weights = weighting.influence_through_weights(direct, horizon) if weighting.has_entry else 0
            return float(coefficients[1]), direct + through_weights
        coefficients = coefficients + step
    raise harness.Inestimable(_NO_FIT)
