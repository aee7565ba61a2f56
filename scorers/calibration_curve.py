"""The calibration curve: the observed risk by the horizon, as a function of the predicted one.

Austin PC, Harrell FE, van Klaveren D. Statistics in Medicine 39 (2020), 2714–2742.
"""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

import harness

from .at_horizon import Floats
from .quantiles import quantiles_of
from .regression import CoxFit, cloglog, natural_spline, risk_of, slope_of_risk

KNOTS = np.array([0.1, 0.5, 0.9])
"""As quantiles of the predictions."""
KNOTS_WITH_COMPETING = np.linspace(0, 1, 7)
EVENTS_FOR_MORE_KNOTS = 60
MOST_GROUPS = 20


class CalibrationCurve(Protocol):
    @property
    def influence(self) -> Floats:
        """By subject and parameter."""

    def at(self, risks: Floats) -> tuple[Floats, Floats]:
        """The observed risk at each of these, and its gradient by the parameters."""


def calibration_curve(risks: Floats, weighting: harness.Weighting, horizon: float) -> CalibrationCurve:
    """A spline; or if too many answers are equal for its knots, Kaplan-Meier for each answer."""
    x = cloglog(risks)
    has_more_knots = weighting.competing.any() and weighting.cases(horizon).sum() >= EVENTS_FOR_MORE_KNOTS
    for quantiles in [KNOTS_WITH_COMPETING, KNOTS] if has_more_knots else [KNOTS]:
        knots = quantiles_of(x, quantiles, weighting.sampling)
        has_answers_between = np.diff(np.searchsorted(np.sort(x), knots, side="right")).all()
        if (np.diff(knots) > 1e-9).all() and has_answers_between:
            return SplineCurve(x, knots, weighting, horizon)
    return GroupCurve(risks, weighting, horizon)


class SplineCurve:
    def __init__(self, x: Floats, knots: Floats, weighting: harness.Weighting, horizon: float) -> None:
        self._knots = knots
        self._fit = CoxFit(natural_spline(x, knots), weighting, horizon)

    @property
    def influence(self) -> Floats:
        return self._fit.influence

    def at(self, risks: Floats) -> tuple[Floats, Floats]:
        columns = natural_spline(cloglog(risks), self._knots) - self._fit.centre
        linear = self._fit.intercept + columns @ self._fit.coefficients
        return risk_of(linear), slope_of_risk(linear)[:, None] * np.column_stack([np.ones(len(risks)), columns])


class GroupCurve:
    """With more than `MOST_GROUPS` distinct answers, neighbouring ones share a group."""

    def __init__(self, risks: Floats, weighting: harness.Weighting, horizon: float) -> None:
        sampling = weighting.sampling
        answers, which = np.unique(risks, return_inverse=True)
        counts = np.bincount(which, sampling)
        if len(answers) > MOST_GROUPS:
            tenth = (10 * (np.cumsum(counts) - counts / 2) // counts.sum()).astype(int)
            answers = answers[np.unique(tenth, return_index=True)[1]]
        self._lowest = answers
        groups = self._groups_of(risks)
        self.sizes = np.bincount(groups)
        self.predicted = np.bincount(groups, risks * sampling) / np.bincount(groups, sampling)
        self._observed = np.zeros(len(answers))
        self.influence = np.zeros((len(risks), len(answers)))
        for group in range(len(answers)):
            members = groups == group
            own = weighting.of(members)
            followed = own.days[own.entry < horizon]
            if len(followed):
                day = min(horizon, followed.max())  # after its last subject, a Kaplan-Meier curve stays level
                happened = own.cases(day).astype(np.float64)
                self._observed[group] = own.mean(happened, day)[0]
                self.influence[members, group] = own.influence_on_mean(happened, day)

    def at(self, risks: Floats) -> tuple[Floats, Floats]:
        groups = self._groups_of(risks)
        return self._observed[groups], np.eye(len(self._lowest))[groups]

    def _groups_of(self, risks: Floats) -> NDArray[np.intp]:
        return (np.searchsorted(self._lowest, risks + 1e-12, side="right") - 1).clip(0)
