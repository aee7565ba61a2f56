"""Kaplan-Meier curves, the restricted mean survival time, and the default horizon."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def restricted_mean(times: ArrayLike, survival: ArrayLike, horizon_days: float) -> NDArray[np.float64]:
    """The restricted mean survival time: the area under each curve from day 0 to the horizon.

    `survival[..., k]` is the probability of being event-free from `times[k]` on; it is 1 before the first
    time, and the last value holds to the horizon. Unlike the median, it exists however few the events are.
    """
    steps = np.asarray(times, dtype=np.float64)
    if steps.ndim != 1 or (np.diff(steps, prepend=0) < 0).any():
        raise ValueError("times must be one increasing sequence of days from 0")
    if not horizon_days > 0:
        raise ValueError("the horizon must be a positive number of days")
    edges = np.minimum(np.append(steps, horizon_days), horizon_days)
    return np.asarray(edges[0] + (np.asarray(survival, dtype=np.float64) * np.diff(edges)).sum(axis=-1))


def kaplan_meier(
    days: ArrayLike, event: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """The distinct times; and just after each, the Kaplan-Meier estimate of survival and of not being censored.

    The second curve is the reverse Kaplan-Meier estimate. Censoring on the day of an event counts as coming after it.
    """
    times, position, leaving = np.unique(np.asarray(days, dtype=np.float64), return_inverse=True, return_counts=True)
    at_risk = np.cumsum(leaving[::-1])[::-1]
    events = np.bincount(position, np.asarray(event, dtype=np.float64))
    hazards = np.array([events / at_risk, (leaving - events) / np.maximum(at_risk - events, 1)])
    survival, followed = np.cumprod(1 - hazards, axis=1)
    return times, survival, followed


def default_horizon(days: ArrayLike) -> float:
    """The last time at which at least 10% of the subjects are still at risk."""
    ordered = np.sort(np.asarray(days, dtype=np.float64))
    return float(ordered[-((len(ordered) + 9) // 10)])
