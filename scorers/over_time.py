"""Survival predictions over the course of follow-up: time-dependent AUC, and Kaplan-Meier curves by risk third.

The AUC on day t is cumulative/dynamic. Each subject with the event by t is paired with each one known not to have had
it, at the product of their weights. Pairs earn credit as in concordance.py.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

import harness

from .at_horizon import AtHorizon, Counts, Floats
from .over_time_figures import FEWEST, THIRDS, Records, auc_figure, thirds_figure
from .ranks import DECIMALS, ORDERING, Ranks, ranks_of

AUC_DAYS = 20
SURVIVAL_DAYS = 40
"""A curve is read on this many evenly spaced days, so that it stays small and shows no patient's own day."""


class TimeAuc(AtHorizon):
    """Time-dependent AUC at the horizon, and its curve up to there."""

    answer_types = ("risk", "risk_score", "days")
    label = "AUC at the horizon"
    meaning = (
        "The AUC at the horizon is how often a patient who had the event by then was given a worse outlook "
        "than one who had not. It allows for patients who left follow-up early."
    )
    chance = 0.5
    bounds = (0, 1)

    def score(self, counts: Counts) -> Floats:
        weights = self.weighting.drawn_weights(counts, self.horizon)
        if not self._pairs:
            raise harness.Inestimable("there are no comparable pairs")
        return _auc(ranks_of(self.sample), self.weighting.cases(self.horizon), weights)

    def influence(self) -> Floats:
        ranks = ranks_of(self.sample)
        weights = self.weighting.weights(self.horizon)
        cases = weights * self.happened
        controls = weights - cases
        credit = np.zeros(len(weights))
        credit[ranks.subjects] = np.where(
            self.happened[ranks.subjects],
            _later(ranks, controls[ranks.subjects]) / controls.sum(),
            (cases[ranks.subjects].sum() - _later(ranks, cases[ranks.subjects])) / cases.sum(),
        )
        shares = cases / cases.sum() + controls / controls.sum()
        direct = shares * (credit - cases @ credit / cases.sum())
        return np.asarray(direct + self.weighting.influence_through_weights(direct, self.horizon))

    def trials(self) -> float:
        return int(min(self.happened.sum(), _controls(self.weighting, self.horizon).sum()))

    def details(self) -> dict[str, float]:
        return {"pairs": self._pairs} | super().details()

    def tables(self) -> dict[str, Records]:
        if self.weighting not in _curve_days:
            _curve_days[self.weighting] = _CurveDays(self.weighting, _grid(self.sample, AUC_DAYS)[1:])
        points = _curve_days[self.weighting].aucs(ranks_of(self.sample))
        return {"auc_curve": [{"day": day, "auc": auc} for day, auc in points]}

    @classmethod
    def figures(cls, records: Mapping[str, Records]) -> list[harness.Figure]:
        return [auc_figure(records)] if records["auc_curve"] else []

    @cached_property
    def _pairs(self) -> int:
        return int(self.happened.sum()) * int(np.count_nonzero(_controls(self.weighting, self.horizon)))


def _controls(weighting: harness.Weighting, day: float) -> NDArray[np.bool_]:
    return weighting.reached(day) | (weighting.ended(day) & weighting.competing)


def _auc(ranks: Ranks, cases: NDArray[np.bool_], weights: Floats) -> Floats:
    """`weights` is by subject and resample."""
    is_case = cases[ranks.subjects]
    controls = weights[ranks.subjects]
    of_cases = controls[is_case]
    controls[is_case] = 0
    credit = (of_cases * _later(ranks, controls, is_case)).sum(axis=0)
    return np.asarray(credit / ((cases @ weights) * (~cases @ weights))).round(DECIMALS)


def _later(ranks: Ranks, weights: NDArray[Any], chosen: NDArray[np.bool_] | slice = slice(None)) -> Floats:
    """For each chosen rank: the weight of those predicted later, and half that of those tied."""
    totals = np.zeros((len(weights) + 1, *weights.shape[1:]), np.int32 if weights.dtype == bool else np.float64)
    np.cumsum(weights, axis=0, dtype=totals.dtype, out=totals[1:])
    later = totals.take(ranks.later[chosen], axis=0)
    return np.asarray((later + totals.take(ranks.later_or_tied[chosen], axis=0)) / 2)


class _CurveDays:
    """The days of the AUC curve that have enough subjects on each side, and their weights. Models share them."""

    def __init__(self, weighting: harness.Weighting, grid: Floats) -> None:
        self._subjects = len(weighting.days)
        events = np.flatnonzero(weighting.event)
        self._events = events[np.argsort(weighting.days[events])]
        self._shares: dict[float, tuple[Floats, NDArray[Any]]] = {}
        """By day: the weights of the first of `_events`, over the weight of all pairs; and those of the controls."""
        for day in grid.tolist():
            cases = int(np.count_nonzero(weighting.cases(day)))
            is_control = _controls(weighting, day)
            if min(cases, int(np.count_nonzero(is_control))) < FEWEST:
                continue
            try:
                weights = weighting.weights(day)
            except harness.Inestimable:
                break
            of_cases = weights[self._events[:cases]]
            # With censoring alone, a day's controls weigh the same, and counting them is quicker.
            of_controls = is_control if weighting.is_plain else weights * is_control
            self._shares[day] = of_cases / (of_cases.sum() * of_controls.sum()), of_controls

    def aucs(self, ranks: Ranks) -> Iterator[tuple[float, float]]:
        bounds = np.zeros((2, self._subjects), np.intp)  # a failure has nobody later, and earns nothing
        bounds[0, ranks.subjects] = ranks.later
        bounds[1, ranks.subjects] = ranks.later_or_tied
        of_events = Ranks(self._events, *bounds.take(self._events, axis=1))
        for day, (of_cases, of_controls) in self._shares.items():
            yield day, float(of_cases @ _later(of_events, of_controls.take(ranks.subjects), slice(len(of_cases))))


_curve_days: WeakKeyDictionary[harness.Weighting, _CurveDays] = WeakKeyDictionary()


class RiskThirds(harness.Scorer):
    """The share without the event over time, in the thirds with the highest, middle and lowest predicted risk."""

    answer_types = ORDERING
    views = ()
    takes_sampling_weights = True

    def tables(self) -> dict[str, Records]:
        ranks = ranks_of(self.sample)
        # Equal predictions stay together, in the third of their middle rank.
        ahead = np.append(0, np.cumsum(self.sample.weighting.sampling[ranks.subjects]))
        answered = ahead[-1]
        middle = answered - (ahead[ranks.later] + ahead[ranks.later_or_tied]) / 2
        thirds = np.full(self.sample.labels.height, -1)
        thirds[ranks.subjects] = 3 * middle // max(answered, 1)
        grid = _grid(self.sample, SURVIVAL_DAYS)
        records: list[dict[str, Any]] = []
        for number, name in enumerate(THIRDS):
            members = thirds == number
            if members.any():
                free, at_risk = self.sample.weighting.event_free(members, grid)
                records += [
                    {"third": name, "day": day, "survival": share, "at_risk": count}
                    for day, share, count in zip(grid.tolist(), free.tolist(), at_risk.tolist(), strict=True)
                    if count or not share  # with no subject at risk the curve is unknown, unless it has reached zero
                ]
        return {"risk_thirds": records}

    @classmethod
    def figures(cls, records: Mapping[str, Records]) -> list[harness.Figure]:
        return [thirds_figure(records)] if records["risk_thirds"] else []


def _grid(sample: harness.Sample, steps: int) -> Floats:
    """From day 0 to the horizon, or to the end of follow-up if that comes first."""
    return np.linspace(0, min(sample.horizon_days, np.ceil(sample.weighting.days.max())), steps + 1)
