"""What a study can detect: from its paired differences once it is scored, and from its labels alone before that."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from harness.outcomes.kaplan_meier import kaplan_meier
from harness.outcomes.label_type import LabelType
from harness.outcomes.sampled_weighting import SAMPLING_WEIGHT, is_sampled
from harness.stages.score.intervals import TAIL
from harness.store.leaderboards import FEWEST_EVENTS, Leaderboard
from harness.store.records.decisions import Detectable, Power

Weights = NDArray[Any]

POWER = 0.8
TARGET_DIFFERENCE = 0.02


def detectable(board: Leaderboard) -> Iterator[Detectable]:
    """For the first model and the best one that it was compared with, unless their difference does not vary."""
    if not board.contenders:
        return
    first = board.contenders[0].model
    contenders = {row.model for row in board.contenders}
    rivals = {}
    for pair in board.comparisons:
        models = {pair["model"], pair["baseline"]}
        if first in models and models <= contenders:
            rivals[(models - {first}).pop()] = pair
    for rival in sorted(rivals, key=board.places.__getitem__):
        pair = rivals[rival]
        events = pair["events"] or 0
        low = pair["adjusted_low"]
        high = pair["adjusted_high"]
        if low is None or high is None or low == high or events < FEWEST_EVENTS:
            continue
        # Taken from the interval, so that whatever widened it counts here too.
        standard_error = (high - low) / 2 / _critical_value(events, pair["family"])
        yield {**board.tags, "model": first, "baseline": rival, **power_of(standard_error, events, pair["family"])}
        return


def power_of(standard_error: float, events: int, comparisons: int) -> Power:
    """For a difference with this standard error, which shrinks with the root of the number of events."""

    def smallest_difference(with_events: int) -> float:
        scaled = standard_error * math.sqrt(events / with_events)
        return (_critical_value(with_events, comparisons) + float(ndtri(POWER))) * scaled

    too_few = FEWEST_EVENTS - 1
    enough = FEWEST_EVENTS
    while smallest_difference(enough) > TARGET_DIFFERENCE:
        too_few, enough = enough, 2 * enough
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        if smallest_difference(middle) > TARGET_DIFFERENCE:
            too_few = middle
        else:
            enough = middle
    return {
        "events": events,
        "comparisons": comparisons,
        "power": POWER,
        "smallest_difference": smallest_difference(events),
        "target_difference": TARGET_DIFFERENCE,
        "events_needed": enough,
    }


def expected_power(
    label_type: LabelType, labels: pl.DataFrame, horizon_days: float | None, comparisons: int, correlation: float
) -> Power | None:
    """For a concordance or an AUC of two models whose orders of the patients have this rank correlation.

    Either score is a weighted share of pairs. For a model that knows nothing, each patient's rank is uniform, and so
    has the variance 1/12. It moves the score by the weight of the pairs in which that patient should come first, less
    that of the pairs in which they should come second. Better models vary less, so this errs on the safe side.
    """
    if label_type.is_censored:
        events, first, second = _pairs_in_time(labels, horizon_days or math.inf)
    else:
        events, first, second = _pairs_of_classes(label_type, labels)
    if events < FEWEST_EVENTS or not first.sum():
        return None
    sampling = labels[SAMPLING_WEIGHT].to_numpy() if is_sampled(labels) else 1
    variance = float(((sampling * (first - second)) ** 2).sum() / first.sum() ** 2 / 12)
    return power_of(math.sqrt(2 * (1 - correlation) * variance), events, comparisons)


def _pairs_in_time(labels: pl.DataFrame, horizon_days: float) -> tuple[int, Weights, Weights]:
    """With Uno's weights. Delayed entry is ignored, and a competing event counts as censoring."""
    days = labels["days"].to_numpy()
    event = labels["event"].to_numpy()
    times, _, followed = kaplan_meier(days, event)
    position = np.searchsorted(times, days)
    counts = event & (days < horizon_days) & (followed[position] > 0)
    weights = np.divide(1, followed[position] ** 2, out=np.zeros(len(days)), where=counts)
    later = len(days) - np.cumsum(np.bincount(position))
    by_time = np.bincount(position, weights)
    earlier = np.cumsum(by_time) - by_time
    return int(counts.sum()), weights * later[position], earlier[position]


def _pairs_of_classes(label_type: LabelType, labels: pl.DataFrame) -> tuple[int, Weights, Weights]:
    """Of the commonest class against the rest."""
    known = labels["label"].count()
    rest = label_type.count_events(labels) if known else 0
    is_rest = np.arange(known) < rest
    return rest, is_rest * float(known - rest), ~is_rest * float(rest)


def _critical_value(events: int, comparisons: int) -> float:
    return float(stdtrit(events - 1, 1 - TAIL / comparisons))
