"""The weights by which the patients whose outcome is known stand for all. Every survival score takes them from here.

Let S be the Kaplan-Meier curve of all kinds of event, and Y(s) the number at risk. By day t, a patient with any event
on day T ≤ t weighs S(T−)/Y(T). One who reaches t without it, even if censored on t, weighs S(t−)/Y(t). Anyone else
weighs nothing. The weights add up to 1, and those of the events to the Kaplan-Meier or Aalen-Johansen risk.

Without delayed entry, S(s−)/Y(s) is 1/(n G(s−)), where G is the reverse Kaplan-Meier curve.

Geskus RB. Biometrics 67 (2011), 39–49.
"""

import weakref
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.errors import Inestimable
from harness.outcomes.kaplan_meier import kaplan_meier
from harness.outcomes.risk_sets import Floats, RiskSets

Bools = NDArray[np.bool_]
Counts = NDArray[np.int32]

_censoring_curves: dict[int, tuple[Floats, Floats]] = {}
"""By the `id` of a reference that is still alive: its distinct times, and its censoring curve just after each."""


class Fitted(NamedTuple):
    """The curves of a block of resamples. Each array has a column for each resample."""

    drawn: Floats
    """By subject: their count, times their sampling weight."""
    at_risk: Floats
    survival: Floats
    """1, and then just after each event day."""
    of_events: Floats
    """By subject: `drawn` times the weight of their event's day, or 0."""


class Weighting:
    """The outcomes of some subjects, and their weights. All the models that cover the same subjects share one.

    The weights are fitted on these subjects, and again in each resample, unless `from_reference` holds them fixed.
    `counts` has a row for each resample. An influence is the derivative of a score by each subject's count.
    """

    def __init__(
        self,
        labels: pl.DataFrame,
        reference: pl.DataFrame | None = None,
        *,
        from_reference: bool = False,
        sampling: Floats | None = None,
    ) -> None:
        """`sampling` says for how many patients each subject stands."""
        nobody = np.zeros(labels.height, bool)
        self.days: Floats = labels["days"].cast(pl.Float64).to_numpy()
        self.event: Bools = labels["event"].cast(pl.Boolean).to_numpy()
        self.competing: Bools = labels["competing"].to_numpy() if "competing" in labels.columns else nobody
        self.entry: Floats = labels["entry"].cast(pl.Float64).to_numpy() if "entry" in labels.columns else 0.0 * nobody
        self.sampling = np.ones(labels.height) if sampling is None else sampling
        self.has_entry = bool(self.entry.any())
        self.is_plain = not (self.has_entry or self.competing.any() or sampling is not None)
        """Whether censoring is all that the weights allow for."""
        self._labels = labels
        self._reference = labels if reference is None else reference
        self._fixed = Weighting(self._reference) if from_reference else None
        self._latest: tuple[Counts, Fitted] | None = None

    def of(self, subjects: Bools) -> "Weighting":
        """Fitted on only these subjects."""
        sampling = None if self.is_plain else self.sampling[subjects]
        return Weighting(self._labels.filter(subjects), sampling=sampling)

    def cases(self, day: float) -> Bools:
        """Who had the event by this day."""
        return self.event & (self.days <= day)

    def ended(self, day: float) -> Bools:
        """Who had any kind of event by this day."""
        return (self.event | self.competing) & (self.days <= day)

    def reached(self, day: float) -> Bools:
        """Who was under observation on this day, and had had no event by its end."""
        return self._is_at_risk(day) & ~self.ended(day)

    def weights(self, day: float) -> Floats:
        """Each subject's weight by this day."""
        return self.drawn_weights(None, day)[:, 0]

    def drawn_weights(self, counts: Counts | None, day: float) -> Floats:
        """By subject and resample: their weight by this day, over all the times that they were drawn."""
        fitted = self._fit(counts)
        of_reached = self._weight_on(fitted, day) * fitted.drawn
        weights = fitted.of_events * self.ended(day)[:, None] + of_reached * self.reached(day)[:, None]
        return np.asarray(weights / weights.sum(axis=0))

    def mean(self, values: Floats, day: float, counts: Counts | None = None) -> Floats:
        """In each resample, the weighted mean of values that depend on the outcome by this day."""
        fitted = self._fit(counts)
        rows = np.array([values, np.ones(len(values))])
        of_reached = self._weight_on(fitted, day) * ((rows * self.reached(day)) @ fitted.drawn)
        total, weight = (rows * self.ended(day)) @ fitted.of_events + of_reached
        return np.asarray(total / weight)

    def influence_on_mean(self, values: Floats, day: float) -> Floats:
        weights = self.weights(day)
        direct = weights * (values - weights @ values)
        return direct + self.influence_through_weights(direct, day)

    def shares(self, day: float) -> Floats:
        """Each subject's share of the population at the landmark. Under delayed entry, survivors are too many."""
        return self.weights(day) if self.has_entry else self.sampling / self.sampling.sum()

    def average(self, values: Floats, day: float, counts: Counts | None = None) -> Floats:
        """In each resample, the population's mean of values that were known at the landmark."""
        if self.has_entry:
            return self.mean(values, day, counts)
        drawn = self.drawn(counts)
        return np.asarray(values @ drawn / drawn.sum(axis=0))

    def influence_on_average(self, values: Floats, day: float) -> Floats:
        if self.has_entry:
            return self.influence_on_mean(values, day)
        shares = self.shares(day)
        return np.asarray(shares * (values - shares @ values))

    def drawn(self, counts: Counts | None) -> Floats:
        """By subject and resample: their count, times their sampling weight."""
        return self._fit(counts).drawn

    def event_weights(self, counts: Counts | None) -> Floats:
        """By subject and resample: the weight of the day of their event, of any kind. It is 0 if they had none."""
        fitted = self._fit(counts)
        return _ratio(fitted.of_events, fitted.drawn)

    def censoring_groups(self) -> list[tuple[Bools, Floats]]:
        """If censoring differs between groups: each one's members, and their weight on every subject's last day.

        Empty if all who are at risk on a day weigh the same, as they do here.
        """
        return []

    def influence_through_weights(self, sensitivity: Floats, day: float) -> Floats:
        """How each subject moves a score by moving the weights by this day.

        `sensitivity` is the derivative of the score by the logarithm of each subject's weight.
        """
        if self._fixed:
            return np.zeros(len(self.days))
        sets = self._risk_sets
        at_risk = self._point.at_risk[:, 0]
        surviving = at_risk - sets.sum_of_events(self.sampling)
        of_events = sets.sum_of_events(sensitivity * self.ended(day))
        of_reached = sensitivity @ self.reached(day)
        # A day's factor of S is in the weight of every later day.
        later = of_events.sum() - np.cumsum(of_events) + of_reached * (sets.days < day)
        per_survivor = _ratio(later, surviving)
        influence = sets.sum_while_at_risk(per_survivor - (later + of_events) / at_risk)
        influence -= sets.on_event_day(per_survivor)
        if of_reached:
            is_at_risk = self._is_at_risk(day)
            influence -= is_at_risk * (of_reached / (self.sampling @ is_at_risk))
        return np.asarray(influence * self.sampling)

    def event_free(self, subjects: Bools, days: Floats) -> tuple[Floats, NDArray[np.intp]]:
        """Among these subjects, on each of the days: 1 minus the risk of the event, and how many are at risk."""
        sets = self._risk_sets
        chosen = self.sampling * subjects
        hazards = _ratio(sets.sum_of_events(chosen), sets.sum_at_risk(chosen))
        survival = np.cumprod(np.append(1, 1 - hazards))
        if self.competing.any():
            hazards = _ratio(sets.sum_of_events(chosen * self.event), sets.sum_at_risk(chosen))
        free = (1 - np.cumsum(np.append(0, survival[:-1] * hazards)))[np.searchsorted(sets.days, days, side="right")]
        rows = np.flatnonzero(subjects)
        at_risk = np.zeros(len(days))
        for weight in np.unique(self.sampling[rows]):
            alike = rows[self.sampling[rows] == weight]
            at_risk += weight * count_at_risk(self.days[alike], self.entry[alike], days)
        return np.where(free > 1e-12, free, 0), at_risk.round().astype(np.intp)

    def censoring_weights(self, days: Floats) -> Floats:
        """1 / G(day) as in scikit-survival: G is the reference's reverse Kaplan-Meier curve, after that day."""
        times, curve = self._censoring_curve()
        if days.max(initial=0) > times[-1]:
            raise Inestimable("an event before the horizon lies beyond the censoring reference's follow-up")
        uncensored = np.append(1, curve)[np.searchsorted(times, days, side="right")]
        if not uncensored.all():
            day = days[uncensored == 0].min()
            raise Inestimable(f"the censoring curve is zero at an event; set a horizon of at most {day:g} days")
        return np.asarray(1 / uncensored)

    def _censoring_curve(self) -> tuple[Floats, Floats]:
        reference = self._reference
        if not reference["event"].any():
            raise Inestimable("the censoring reference has no events")
        if id(reference) not in _censoring_curves:
            times, _, uncensored = kaplan_meier(reference["days"], reference["event"])
            _censoring_curves[id(reference)] = times, uncensored
            weakref.finalize(reference, _censoring_curves.pop, id(reference))
        return _censoring_curves[id(reference)]

    @cached_property
    def _risk_sets(self) -> RiskSets:
        return RiskSets(self.days, self.event | self.competing, self.entry)

    @cached_property
    def _point(self) -> Fitted:
        return self._fit_to(self.sampling[:, None])

    def _is_at_risk(self, day: float) -> Bools:
        is_followed = self.days >= day
        return is_followed & (self.entry < day) if self.has_entry else is_followed

    def _fit(self, counts: Counts | None) -> Fitted:
        """Every model and metric is given the same block of counts in turn, so the latest fit is kept."""
        if counts is None or (len(counts) == 1 and (counts == 1).all()):
            return self._point
        if self._latest is None or self._latest[0] is not counts:
            self._latest = counts, self._fit_to(np.ascontiguousarray(counts.T) * self.sampling[:, None])
        return self._latest[1]

    def _fit_to(self, drawn: Floats) -> Fitted:
        sets = self._risk_sets
        at_risk = sets.sum_at_risk(drawn)
        per_subject = _ratio(1, at_risk)
        factors = 1 - sets.sum_of_events(drawn) * per_subject
        survival = np.cumprod(np.concatenate([np.ones((1, drawn.shape[1])), factors]), axis=0)
        by_day = self._fixed._weights_of_days(sets.days)[:, None] if self._fixed else survival[:-1] * per_subject
        return Fitted(drawn, at_risk, survival, sets.on_event_day(by_day) * drawn)

    def _weight_on(self, fitted: Fitted, day: float) -> Floats:
        """In each resample, the weight of a subject who reaches this day. NaN if the resample has none at risk."""
        is_at_risk = self._is_at_risk(day)
        if not is_at_risk.any():
            raise Inestimable("no patient is followed to the horizon")
        if self._fixed:
            weight = self._fixed._weights_of_days(np.array([day]))
            if not weight.all():
                raise Inestimable("the horizon lies beyond the censoring reference's follow-up")
            return weight
        at_risk = is_at_risk @ fitted.drawn
        survival = fitted.survival[np.searchsorted(self._risk_sets.days, day)]
        return _ratio(survival, at_risk, otherwise=np.nan)

    def _weights_of_days(self, days: Floats) -> Floats:
        """For a reference. It is 0 on a day with none of its subjects at risk."""
        at_risk = count_at_risk(self.days, self.entry, days)
        survival = self._point.survival[np.searchsorted(self._risk_sets.days, days), 0]
        return _ratio(survival, at_risk)


class HeldWeighting(Weighting):
    """scikit-survival's weights: the reference's 1/G(T), held fixed, and none for a subject censored on the day."""

    def reached(self, day: float) -> Bools:
        return self.days > day

    def drawn_weights(self, counts: Counts | None, day: float) -> Floats:
        if not self.is_plain:
            raise Inestimable("scoring.conventions=1 has no weights for delayed entry or competing events")
        if not self.reached(day).any():
            raise Inestimable("no patient is followed beyond the horizon")
        weights = np.zeros(len(self.days))
        weights[self.ended(day)] = self.censoring_weights(self.days[self.ended(day)])
        times, curve = self._censoring_curve()
        weights[self.reached(day)] = 1 / (np.append(1, curve)[np.searchsorted(times, day, side="right")] or 1)
        drawn = weights[:, None] * self.drawn(counts)
        return np.asarray(drawn / drawn.sum(axis=0))

    def mean(self, values: Floats, day: float, counts: Counts | None = None) -> Floats:
        return values @ self.drawn_weights(counts, day)

    def influence_through_weights(self, sensitivity: Floats, day: float) -> Floats:
        return np.zeros(len(self.days))


def event_free_curve(labels: pl.DataFrame) -> tuple[Floats, Floats]:
    """The distinct times of these labels, and from each on, 1 minus the risk of the event."""
    weighting = Weighting(labels)
    if weighting.is_plain:
        return kaplan_meier(weighting.days, weighting.event)[:2]
    times = np.unique(weighting.days)
    return times, weighting.event_free(np.ones(labels.height, bool), times)[0]


def _ratio(numerator: Floats | float, count: NDArray[Any], otherwise: float = 0) -> Floats:
    """`otherwise` where the count is 0 but for rounding."""
    return np.asarray(np.divide(numerator, count, out=np.full(count.shape, otherwise, float), where=count > 1e-9))


def count_at_risk(followed_to: Floats, entry: Floats, days: Floats) -> NDArray[np.intp]:
    late = np.sort(entry[entry > 0])
    not_yet_entered = len(late) - np.searchsorted(late, days)
    return len(followed_to) - np.searchsorted(np.sort(followed_to), days) - not_yet_entered
