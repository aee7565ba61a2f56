"""The weights of a sample that was drawn by outcome from test patients whose outcomes are all known.

A subject weighs their sampling weight times the weight of their day, which is fitted on everyone. Those with the event
by a day are then scaled to add up to everyone's risk by that day, and the others to the rest.

A resample draws the sampled subjects only. One who stands for s patients and is drawn c times moves everyone's curves
by √s (c − 1) patients: that has the variance of the sum of s counts, as if each of those patients had been resampled.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.errors import Inestimable
from harness.outcomes.risk_sets import Floats
from harness.outcomes.weighting import Bools, Counts, Weighting

SAMPLING_WEIGHT = "sampling_weight"
"""The column of the labels that says for how many patients each stands. It is 0 for one who was not asked about."""


def is_sampled(labels: pl.DataFrame) -> bool:
    return SAMPLING_WEIGHT in labels.columns


def asked(labels: pl.DataFrame) -> pl.DataFrame:
    """The patients whom the models were asked about."""
    return labels.filter(pl.col(SAMPLING_WEIGHT) > 0) if is_sampled(labels) else labels


def with_sampling_weights(rows: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """Of rows by `subject_id`, those of the sample, with their weights. Without a sample, the rows as they are."""
    if not is_sampled(labels):
        return rows
    return rows.join(asked(labels).select("subject_id", SAMPLING_WEIGHT), on="subject_id", maintain_order="left")


def has_undrawn_events(labels: pl.DataFrame, day: float) -> bool:
    """Whether some patient with the event by this day was not asked about."""
    if not is_sampled(labels):
        return False
    return bool(((labels[SAMPLING_WEIGHT] == 0) & (labels["days"] <= day) & labels["event"].cast(pl.Boolean)).any())


def sample_counts(labels: pl.DataFrame) -> dict[str, int]:
    """Fields of the cohort's record."""
    if not is_sampled(labels):
        return {}
    weights = labels[SAMPLING_WEIGHT]
    return {"asked": int((weights > 0).sum()), "drawn_at_random": int((weights > 1).sum())}


class SampledWeighting(Weighting):
    """Its subjects are those of `everyone` who were asked about."""

    def __init__(self, everyone: pl.DataFrame, reference: pl.DataFrame, *, from_reference: bool) -> None:
        labels = asked(everyone)
        super().__init__(labels, reference, sampling=labels[SAMPLING_WEIGHT].to_numpy())
        self._everyone = Weighting(everyone, reference, from_reference=from_reference)
        self._rows = np.flatnonzero(everyone[SAMPLING_WEIGHT].to_numpy())
        self._root_of_sampling = np.sqrt(self.sampling)
        self._spread: tuple[Counts, NDArray[np.float64]] | None = None
        self._by_day: dict[float, Floats] = {}
        """The weights in the resamples of `_spread`."""

    def drawn(self, counts: Counts | None) -> Floats:
        return self.sampling[:, None] if counts is None else np.ascontiguousarray(counts.T) * self.sampling[:, None]

    def drawn_weights(self, counts: Counts | None, day: float) -> Floats:
        if counts is None:
            return self._scaled_weights(None, day)
        self._counts_of_everyone(counts)
        if day not in self._by_day:
            self._by_day[day] = self._scaled_weights(counts, day)
        return self._by_day[day]

    def mean(self, values: Floats, day: float, counts: Counts | None = None) -> Floats:
        return values @ self.drawn_weights(counts, day)

    def event_weights(self, counts: Counts | None) -> Floats:
        return self._everyone.event_weights(self._counts_of_everyone(counts))[self._rows]

    def influence_through_weights(self, sensitivity: Floats, day: float) -> Floats:
        everyone = self._everyone
        of_scaling = np.zeros(len(sensitivity))
        of_everyone = np.zeros(len(everyone.days))
        if np.isfinite(day):  # a concordance's weights have no last day, and are not scaled
            weights = self.weights(day)
            on_risk = everyone.influence_on_mean(everyone.cases(day).astype(np.float64), day)
            for side, sign in ((self.cases(day), 1), (~self.cases(day), -1)):
                if weights @ side:
                    by_total = float(sensitivity @ side / (weights @ side))
                    of_scaling -= by_total * weights * side
                    of_everyone += sign * by_total * on_risk
        placed = np.zeros(len(everyone.days))
        placed[self._rows] = sensitivity + of_scaling
        of_everyone += everyone.influence_through_weights(placed, day)
        return np.asarray(of_scaling + self._root_of_sampling * of_everyone[self._rows])

    def _scaled_weights(self, counts: Counts | None, day: float) -> Floats:
        if not self.reached(day).any():
            raise Inestimable("no sampled patient is followed to the horizon")
        spread = self._counts_of_everyone(counts)
        of_everyone = self._everyone.drawn_weights(spread, day)
        risk = self._everyone.cases(day) @ of_everyone
        # A subject who was drawn has a count above 0 among everyone, and any other weighs nothing.
        own_counts = 1 if spread is None else np.maximum(spread.T[self._rows], 1e-9)
        weights = of_everyone[self._rows] / own_counts * self.drawn(counts)
        is_case = self.cases(day)
        _scale(weights, is_case, risk)
        _scale(weights, ~is_case, 1 - risk)
        return np.asarray(weights / weights.sum(axis=0))

    def _counts_of_everyone(self, counts: Counts | None) -> Counts | None:
        """Every model and metric is given the same block of counts in turn, so the latest is kept."""
        if counts is None:
            return None
        if self._spread is None or self._spread[0] is not counts:
            spread = np.ones((len(self._everyone.days), len(counts)))
            spread[self._rows] += self._root_of_sampling[:, None] * (counts.T - 1)
            self._spread = counts, spread.T
            self._by_day = {}
        return self._spread[1]  # type: ignore[return-value]  # they are fractions, which `Weighting` takes too


def _scale(weights: Floats, subjects: Bools, totals: Floats) -> None:
    """In each resample, make these subjects' weights add up to the total. NaN if it drew none of them."""
    if subjects.any():
        sums = subjects @ weights
        weights[subjects] *= np.divide(totals, sums, out=np.where(totals > 0, np.nan, 0), where=sums > 0)
