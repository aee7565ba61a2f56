"""Intervals and paired differences, for any metric."""

from typing import cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from harness.stages.score.estimates import Estimate
from harness.store.records import Difference, Estimated, Interval

TAIL = 0.025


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


def estimated(estimate: Estimate) -> Estimated:
    """The value with its interval and counts, and the scorer's own details."""
    ends = interval(np.empty(0))
    if estimate.value is not None:
        ends = _interval_around(estimate.value, estimate.resampled, is_normal=estimate.is_normal)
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
    if record["low"] is None:
        return record
    sd = float(np.nanstd(gaps, ddof=1))
    record["sd"] = sd
    if events > 1:
        margin = float(stdtrit(events - 1, 1 - TAIL / family)) * sd
        record["adjusted_low"] = gap - margin
        record["adjusted_high"] = gap + margin
    return record
