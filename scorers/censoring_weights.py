"""Weights for censoring that depends on covariates, from a Cox model of the time to censoring.

Each subject weighs 1 / G(t− | x), and a pair of Uno's C weighs the product of its two subjects' weights on the day of
the event. Subjects are put in groups of like hazard, each with its mean, so that a sweep can serve a whole group.

Gerds TA, Kattan MW, Schumacher M, Yu C. Statistics in Medicine 32 (2013), 2173–2184.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

import harness

from .at_horizon import Counts, Floats

Bools = NDArray[np.bool_]

GROUPS = 20
MOST_TIMES_USUAL = 10
"""No subject weighs more than this many times their usual weight, since a few such subjects would decide the score."""


def censoring_as_outcome(outcomes: harness.Weighting, horizon: float) -> pl.DataFrame:
    """Labels in which the event is censoring before the horizon. On one day, the real events come first."""
    is_censored = ~(outcomes.event | outcomes.competing)
    moment = 2 * np.unique(outcomes.days, return_inverse=True)[1] + is_censored
    return pl.DataFrame({"days": moment, "event": is_censored & (outcomes.days < horizon)})


class CovariateWeighting(harness.Weighting):
    """The weights are held fixed, so they give scores but no intervals. There must be no delayed entry."""

    def __init__(self, labels: pl.DataFrame, relative_hazard: Floats, horizon: float) -> None:
        super().__init__(labels)
        self.is_plain = False
        cuts = np.quantile(relative_hazard, np.linspace(0, 1, GROUPS + 1)[1:-1])
        _, self._group = np.unique(np.searchsorted(cuts, relative_hazard), return_inverse=True)
        of_groups = np.bincount(self._group, relative_hazard) / np.bincount(self._group)

        censoring = censoring_as_outcome(self, horizon)
        sets = harness.RiskSets(censoring["days"], censoring["event"])
        self._censoring_days = np.unique(self.days[sets.event])
        censored = sets.sum_of_events(self.sampling)
        baseline = censored / sets.sum_at_risk(of_groups[self._group])
        usual = _product_limit((censored / sets.sum_at_risk(self.sampling))[:, None])
        uncensored = np.maximum(_product_limit(baseline[:, None] * of_groups), usual / MOST_TIMES_USUAL)
        self._inverse = 1 / np.maximum(uncensored, 1e-12)
        """By the number of censoring days that have passed, and by group."""
        self._passed = np.searchsorted(self._censoring_days, self.days)

    def drawn_weights(self, counts: Counts | None, day: float) -> Floats:
        if not (self.days >= day).any():
            raise harness.Inestimable("no patient is followed to the horizon")
        passed = np.minimum(self._passed, np.searchsorted(self._censoring_days, day))
        is_known = self.ended(day) | self.reached(day)
        weights = (self._inverse[passed, self._group] * is_known)[:, None] * self.drawn(counts)
        return np.asarray(weights / weights.sum(axis=0))

    def mean(self, values: Floats, day: float, counts: Counts | None = None) -> Floats:
        return values @ self.drawn_weights(counts, day)

    def event_weights(self, counts: Counts | None) -> Floats:
        weights = self._inverse[self._passed, self._group] * (self.event | self.competing)
        return np.repeat(weights[:, None], 1 if counts is None else len(counts), axis=1)

    def censoring_groups(self) -> list[tuple[Bools, Floats]]:
        return [(self._group == group, inverse[self._passed]) for group, inverse in enumerate(self._inverse.T)]


def _product_limit(hazards: Floats) -> Floats:
    """A row of ones, and then the chance of being uncensored after each censoring day."""
    return np.cumprod(np.vstack([np.ones(hazards.shape[1]), 1 - np.minimum(hazards, 1)]), axis=0)
