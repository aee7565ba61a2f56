"""Survival predictions over the course of follow-up: time-dependent AUC, and Kaplan-Meier curves by risk third.

The AUC on day t is cumulative/dynamic, as in scikit-survival's `cumulative_dynamic_auc`. Each subject with an event
by t, weighted for censoring, is paired with each subject observed beyond t. Pairs earn credit as in concordance.py.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import harness

from .censoring import censoring_weights
from .concordance import ORDERING, Concordance
from .over_time_figures import FEWEST, THIRDS, Records, auc_figure, thirds_figure

if TYPE_CHECKING:
    from .sweep import Sweep

AUC_DAYS, SURVIVAL_DAYS = 20, 40
"""A curve is read on this many evenly spaced days, so that it stays small and shows no patient's own day."""


class TimeAuc(Concordance):
    """Time-dependent AUC at the horizon, and its curve up to there."""

    label = "AUC at the horizon"
    meaning = (
        "The AUC at the horizon is how often a patient who had the event by then was given a shorter time "
        "than one who had not. It allows for patients who left follow-up early."
    )

    def counted(self) -> NDArray[np.bool_]:
        return super().counted() & (self._days <= self.sample.horizon_days)

    def weigh(self, days: NDArray[np.float64]) -> NDArray[np.float64]:
        return censoring_weights(self.sample.reference, days)

    def score(self, counts: NDArray[np.int32]) -> NDArray[np.float64]:
        if self._days.max() <= self.sample.horizon_days:
            raise harness.Inestimable("no subject is followed beyond the horizon")
        return super().score(counts)

    def details(self) -> dict[str, float]:
        return super().details() | {"horizon_days": self.sample.horizon_days}

    def tables(self) -> dict[str, Records]:
        from .sweep import TIE

        # In order of prediction, where a run of ties is one rank. Failures come last, and earn nothing.
        order = np.argsort(self.sample.order)
        predictions = self.sample.order[order]
        days = self._days[order]
        event = super().counted()[order]
        rank = np.cumsum(np.diff(predictions, prepend=-np.inf) > TIE)
        answered = ~np.isnan(predictions)
        records = []
        for day in _grid(self.sample, AUC_DAYS)[1:]:
            cases = np.flatnonzero(event & (days <= day))
            controls = days > day
            if min(len(cases), controls.sum()) < FEWEST:
                continue
            try:
                weights = self.weigh(days[cases])
            except harness.Inestimable:
                break
            tied = np.bincount(rank, controls & answered)
            credit = (tied.sum() - np.cumsum(tied) + tied / 2)[rank[cases]] * answered[cases]
            records.append({"day": day, "auc": weights @ credit / (weights.sum() * controls.sum())})
        return {"auc_curve": records}

    @classmethod
    def figures(cls, records: Mapping[str, Records]) -> list[harness.Figure]:
        return [auc_figure(records)] if records["auc_curve"] else []

    @cached_property
    def _days(self) -> NDArray[np.float64]:
        return self.sample.labels["days"].to_numpy()

    @cached_property
    def _sweep(self) -> "Sweep":
        from .sweep import Sweep

        # Three made-up days leave just those pairs comparable: the censored leave first, then the events.
        cases = self.counted()
        return Sweep(cases + 2.0 * (self._days > self.sample.horizon_days), cases, cases, self.sample.order)


class RiskThirds(harness.Scorer):
    """Kaplan-Meier curves of the thirds with the shortest, middle and longest predicted times."""

    answer_types = ORDERING
    views = ()

    def tables(self) -> dict[str, Records]:
        answered = ~np.isnan(self.sample.order)
        days, event = (self.sample.labels[name].to_numpy()[answered] for name in ("days", "event"))
        # Equal predictions stay together, in the third of their middle rank.
        _, which, counts = np.unique(self.sample.order[answered], return_inverse=True, return_counts=True)
        third = (3 * (2 * np.cumsum(counts) - counts) // (2 * max(len(days), 1)))[which]
        grid = _grid(self.sample, SURVIVAL_DAYS)
        records: list[dict[str, Any]] = []
        for number in np.unique(third):
            own = third == number
            times, survival, _ = harness.kaplan_meier(days[own], event[own])
            free = np.append(1, survival)[np.searchsorted(times, grid, side="right")]
            at_risk = own.sum() - np.searchsorted(np.sort(days[own]), grid)
            records += [
                {"third": THIRDS[number], "day": day, "survival": share, "at_risk": count}
                for day, share, count in zip(grid.tolist(), free.tolist(), at_risk.tolist(), strict=True)
                if count or not share  # past the last subject the curve is unknown, unless it has reached zero
            ]
        return {"risk_thirds": records}

    @classmethod
    def figures(cls, records: Mapping[str, Records]) -> list[harness.Figure]:
        return [thirds_figure(records)] if records["risk_thirds"] else []


def _grid(sample: harness.Sample, steps: int) -> NDArray[np.float64]:
    """From day 0 to the horizon, or to the end of follow-up if that comes first."""
    return np.linspace(0, min(sample.horizon_days, np.ceil(sample.labels["days"].to_numpy().max())), steps + 1)


SCORERS: dict[str, type[harness.Scorer]] = {"time_auc": TimeAuc, "risk_thirds": RiskThirds}
