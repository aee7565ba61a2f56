"""Inverse probability of censoring weights."""

import weakref

import numpy as np
import polars as pl
from numpy.typing import NDArray

import harness

_curves: dict[int, tuple[NDArray[np.float64], NDArray[np.float64]]] = {}
"""By the `id` of a reference that is still alive: its distinct times, and its censoring curve just after each."""


def censoring_weights(reference: pl.DataFrame, days: NDArray[np.float64]) -> NDArray[np.float64]:
    """1 / G(day), where G is the reference's reverse Kaplan-Meier curve. It is fitted once per reference."""
    if not reference["event"].any():
        raise harness.Inestimable("the censoring reference has no events")
    if id(reference) not in _curves:
        times, _, uncensored = harness.kaplan_meier(reference["days"], reference["event"])
        _curves[id(reference)] = times, uncensored
        weakref.finalize(reference, _curves.pop, id(reference))
    times, curve = _curves[id(reference)]
    if days.max() > times[-1]:
        raise harness.Inestimable("an event before the horizon lies beyond the censoring reference's follow-up")
    uncensored = np.append(1, curve)[np.searchsorted(times, days, side="right")]
    if not uncensored.all():
        day = days[uncensored == 0].min()
        raise harness.Inestimable(f"the censoring curve is zero at an event; set a horizon of at most {day:g} days")
    return 1 / uncensored
