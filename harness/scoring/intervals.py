"""Intervals and paired differences, for any metric."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from .estimates import Estimate

TAIL = 0.025


def interval(resampled: NDArray[np.float64]) -> dict[str, Any]:
    """The 95% percentile interval of the estimable resamples, and how many were not."""
    usable = resampled[~np.isnan(resampled)]
    low, high = np.quantile(usable, [TAIL, 1 - TAIL]).tolist() if len(usable) > 1 else (None, None)
    return {"low": low, "high": high, "inestimable": len(resampled) - len(usable)}


def difference(model: Estimate, baseline: Estimate, family: int) -> dict[str, Any]:
    """`model` minus `baseline` on the same resamples, plain and adjusted for `family` comparisons.

    The adjusted interval is the difference ± t(1 − 0.025 / family, events − 1) × the bootstrap SD.
    """
    events = min(model.events, baseline.events)
    record: dict[str, Any] = dict.fromkeys(["difference", "low", "high", "adjusted_low", "adjusted_high", "sd"])
    record |= {"inestimable": 0, "events": events, "family": family, "reason": model.reason or baseline.reason}
    record |= {"value": model.value, "baseline_value": baseline.value, "eligible": model.eligible}
    if model.value is None or baseline.value is None:
        return record
    gap, gaps = model.value - baseline.value, model.resampled - baseline.resampled
    record |= {"difference": gap} | interval(gaps)
    if record["low"] is not None:
        record["sd"] = sd = float(np.nanstd(gaps, ddof=1))
        if events > 1:
            margin = float(stdtrit(events - 1, 1 - TAIL / family)) * sd
            record |= {"adjusted_low": gap - margin, "adjusted_high": gap + margin}
    return record
