"""Who is at risk on each day with an event. Cox models, Kaplan-Meier curves and censoring weights all sum over this."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


class RiskSets:
    """A subject who enters on day L and is followed to day T is at risk on day s if L < s ≤ T.

    Without `entry`, or with an entry of 0, they are at risk from the start. Arrays have the subjects, or the event
    days, on their first axis.
    """

    def __init__(self, days: ArrayLike, event: ArrayLike, entry: ArrayLike | None = None) -> None:
        from scipy import sparse

        observed = np.asarray(days, dtype=np.float64)
        self.event = np.asarray(event, dtype=bool)
        self.days: Floats = np.unique(observed[self.event])
        """The distinct days with an event."""
        self.ends = np.searchsorted(self.days, observed, side="right")
        """For each subject, how many of those days are not after their last."""
        self.has_entry = entry is not None and bool(np.any(entry))
        self._starts = None
        if self.has_entry:
            entered = np.asarray(entry, dtype=np.float64)
            self._starts = np.where(entered > 0, np.searchsorted(self.days, entered, side="right"), 0)

        def by_day(positions: NDArray[np.intp], marks: NDArray[Any]) -> Any:
            shape = len(self.days) + 1, len(observed)
            return sparse.csc_array((marks.astype(np.float64), positions, np.arange(len(observed) + 1)), shape)

        self._events = by_day(self.ends, self.event)
        self._changes = by_day(self.ends, np.ones(len(observed)))
        if self._starts is not None:
            self._changes = self._changes - by_day(self._starts, np.ones(len(observed)))

    def sum_at_risk(self, values: NDArray[Any]) -> Floats:
        """For each event day, the sum of the values of those at risk."""
        return np.cumsum((self._changes @ values)[:0:-1], axis=0)[::-1]

    def sum_of_events(self, values: NDArray[Any]) -> Floats:
        """For each event day, the sum of the values of those who had the event on it."""
        return np.asarray(self._events @ values)[1:]

    def sum_while_at_risk(self, by_day: Floats) -> Floats:
        """For each subject, the sum of the values of the event days on which they are at risk."""
        totals = np.concatenate([np.zeros((1, *by_day.shape[1:])), np.cumsum(by_day, axis=0)])
        sums = totals.take(self.ends, axis=0)
        return sums if self._starts is None else sums - totals.take(self._starts, axis=0)

    def on_event_day(self, by_day: Floats) -> Floats:
        """For each subject, the value of the day of their event, or 0."""
        padded = np.concatenate([np.zeros((1, *by_day.shape[1:])), by_day])
        return np.asarray(padded.take(self.ends * self.event, axis=0))
