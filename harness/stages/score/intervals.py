"""Intervals and paired differences, for any metric."""

from typing import cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from harness.stages.score.estimates import Estimate
from harness.store.records.scores import Difference, Estimated, Interval

TAIL = 0.025
_ROUNDING = 1e-9


def interval(resampled: NDArray[np.float64]) -> Interval:
    """The 95% percentile interval of the estimable resamples, and how many were not."""
    usable = resampled[~np.isnan(resampled)]
    low, high = np.quantile(usable, [TAIL, 1 - TAIL]).tolist() if len(usable) > 1 else (None, None)
    return {"low": low, "high": high, "inestimable": len(resampled) - len(usable)}


def _interval_around(value: float, resampled: NDArray[np.float64], *, is_normal: bool) -> Interval:
    if not is_normal:
        return interval(resampled)
    margin = float(ndtri(1 - TAIL) * resampled.std(ddof=1))
    return {"low": value - margin, "high": value + margin, "inestimable": 0}


def _unseen_margins(estimate: Estimate) -> tuple[float, float]:
    """How far below and above its value a score may lie through a kind of patient that the sample happens to lack.

    No resample can show those. With every trial a success, this gives the Clopper-Pearson interval.
    """
    if not estimate.trials or estimate.value is None:
        return 0, 0
    unseen_share = estimate.widening * (1 - TAIL ** (1 / estimate.trials))
    lowest, highest = estimate.bounds
    return unseen_share * (estimate.value - lowest), unseen_share * (highest - estimate.value)


def _margins_at_a_bound(estimate: Estimate) -> tuple[float, float]:
    """A score at one of its bounds is the same in every resample, so it adds no width to a difference by itself."""
    is_at_a_bound = any(abs((estimate.value or 0) - bound) <= _ROUNDING for bound in estimate.bounds)
    return _unseen_margins(estimate) if is_at_a_bound else (0, 0)


def _within_bounds(estimate: Estimate, value: float, low: float, high: float) -> tuple[float, float]:
    """The interval, cut to the possible scores. One that reaches a bound is too short on its other side."""
    lowest, highest = estimate.bounds
    below, above = _unseen_margins(estimate)
    widened_low = min(low, value - below) if below and high >= highest - _ROUNDING else low
    widened_high = max(high, value + above) if above and low <= lowest + _ROUNDING else high
    return max(widened_low, lowest), min(widened_high, highest)


def estimated(estimate: Estimate) -> Estimated:
    """The value with its interval and counts, and the scorer's own details."""
    ends = interval(np.empty(0))
    if estimate.value is not None:
        ends = _interval_around(estimate.value, estimate.resampled, is_normal=estimate.is_normal)
        if ends["low"] is not None and ends["high"] is not None:
            ends["low"], ends["high"] = _within_bounds(estimate, estimate.value, ends["low"], ends["high"])
    record = {
        "value": estimate.value,
        **ends,
        "eligible": estimate.eligible,
        "evaluated": estimate.evaluated,
        "pairs": None,
        "reason": estimate.reason,
        "events": estimate.events,
    }
    if estimate.by_influence:
        record["by_influence"] = True
    return cast(Estimated, {**record, **estimate.details})


def difference(model: Estimate, baseline: Estimate, family: int) -> Difference:
    """`model` minus `baseline` on the same resamples, plain and adjusted for `family` comparisons.

    The adjusted interval is the difference ± t(1 − 0.025 / family, events − 1) × the bootstrap SD.
    """
    events = min(model.events, baseline.events)
    record: Difference = {
        "difference": None,
        "low": None,
        "high": None,
        "adjusted_low": None,
        "adjusted_high": None,
        "sd": None,
        "inestimable": 0,
        "events": events,
        "family": family,
        "reason": model.reason or baseline.reason,
        "value": model.value,
        "baseline_value": baseline.value,
        "eligible": model.eligible,
    }
    if model.value is None or baseline.value is None:
        return record
    gap = model.value - baseline.value
    gaps = model.resampled - baseline.resampled
    record = {
        **record,
        "difference": gap,
        **_interval_around(gap, gaps, is_normal=model.is_normal and baseline.is_normal),
    }
    if record["low"] is None or record["high"] is None:
        return record
    model_below, model_above = _margins_at_a_bound(model)
    baseline_below, baseline_above = _margins_at_a_bound(baseline)
    below = max(model_below, baseline_above)
    above = max(model_above, baseline_below)
    if below or above:
        record["low"] = min(record["low"], gap - below)
        record["high"] = max(record["high"], gap + above)
    sd = float(np.nanstd(gaps, ddof=1))
    record["sd"] = sd
    if events > 1:
        margin = float(stdtrit(events - 1, 1 - TAIL / family)) * sd
        record["adjusted_low"] = gap - max(margin, below)
        record["adjusted_high"] = gap + max(margin, above)
    return record
