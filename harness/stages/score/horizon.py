"""The day to which a task is scored: the one that was asked for, unless follow-up ends before it."""

import math
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from harness.outcomes.kaplan_meier import default_horizon, kaplan_meier
from harness.outcomes.label_type import LabelType
from harness.outcomes.sampled_weighting import has_undrawn_events
from harness.outcomes.weighting import Weighting
from harness.store.upgrades import Conventions

FEWEST_REACHING = 10
MIN_FOLLOWED = 0.1
"""If fewer patients reach a day, and censoring has left a smaller share, each would stand for too many others."""
_UNIT_IN_DOUBT = 2
"""If follow-up is this many times shorter than the horizon, its unit may be wrong."""
_UNDRAWN_EVENTS = (
    "The sample leaves out some patients with an event by the horizon, as one that was drawn for an earlier horizon "
    "does. Those who were drawn stand for them, and if they are few, the intervals are too narrow."
)


class Horizon(NamedTuple):
    days: float
    """Infinite if the labels are not censored."""
    asked_days: float
    """Later than `days` if the data do not support it."""

    @property
    def is_between_kept_risks(self) -> bool:
        """A run keeps a curve at each tenth of the day asked for, which is too coarse to be read this early."""
        return self.days < 0.3 * self.asked_days

    def noted_in(self, cohort: dict[str, Any], labels: pl.DataFrame) -> dict[str, Any]:
        """The cohort's record, with an alarm if the day was moved, or is later than its sample was drawn for."""
        alarms = []
        if self.days != self.asked_days:
            alarms.append({"kind": "horizon", "alarm": self._why_moved()})
        if has_undrawn_events(labels, self.days):
            alarms.append({"kind": "undrawn_events", "alarm": _UNDRAWN_EVENTS})
        return cohort | {"alarms": [*cohort.get("alarms", ()), *alarms]} if alarms else cohort

    def _why_moved(self) -> str:
        asked, scored = (f"{round(days, 1):,.10g}" for days in (self.asked_days, self.days))
        alarm = f"Too few patients are followed to the horizon, day {asked}, so the scores are to day {scored}."
        if self.asked_days > _UNIT_IN_DOUBT * self.days:
            alarm += " Check that the times are in days, and not in weeks, months or years."
        return alarm


def asked_horizon(label_type: LabelType, labels: pl.DataFrame, chosen: float | None) -> float:
    """The chosen one, else the default for these labels."""
    horizon = label_type.horizon_days(labels, chosen) if label_type.is_censored else None
    return math.inf if horizon is None else horizon


def supported_horizon(asked_days: float, conventions: Conventions, *cohorts: pl.DataFrame) -> Horizon:
    """Where the labels of a cohort do not support the day, it moves back to their last day with 10% at risk."""
    days = asked_days
    if math.isfinite(days) and conventions.checks_horizon:
        for labels in cohorts:
            is_trial = labels.height < FEWEST_REACHING  # so few say nothing about the follow-up of their cohort
            if not is_trial and not _supports(labels, days):
                days = min(days, default_horizon(labels["days"]) or days)
    return Horizon(days, asked_days)


def _supports(labels: pl.DataFrame, day: float) -> bool:
    outcomes = Weighting(labels)
    reaching = outcomes.reached(day).sum()
    if reaching >= FEWEST_REACHING:
        return True
    ended = outcomes.event | outcomes.competing
    times, survival, uncensored = kaplan_meier(outcomes.days, ended)
    is_followed = np.append(1, uncensored)[np.searchsorted(times, day)] >= MIN_FOLLOWED
    # If the last patients have all had an event, no further follow-up could have added a pair.
    is_complete = survival[-1] == 0 and day <= _UNIT_IN_DOUBT * times[-1]
    return bool(is_followed and (reaching or is_complete))
