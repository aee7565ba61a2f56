"""Inverse probability of censoring weights, from scikit-survival."""

import weakref
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

import harness

_fitted: dict[int, Any] = {}


def censoring_weights(reference: pl.DataFrame, days: NDArray[np.float64]) -> NDArray[np.float64]:
    """1 / G(day), where G is the reference's reverse Kaplan-Meier curve. It is fitted once per reference."""
    if not reference["event"].any():
        raise harness.Inestimable("the censoring reference has no events")
    if id(reference) not in _fitted:
        from sksurv.nonparametric import CensoringDistributionEstimator

        outcomes = reference.select("event", "days").to_numpy(structured=True)
        _fitted[id(reference)] = CensoringDistributionEstimator().fit(outcomes)
        weakref.finalize(reference, _fitted.pop, id(reference))
    curve = _fitted[id(reference)]
    if days.max() > curve.unique_time_[-1]:
        raise harness.Inestimable("an event before the horizon lies beyond the censoring reference's follow-up")
    uncensored: NDArray[np.float64] = curve.predict_proba(days)
    if not uncensored.all():
        day = days[uncensored == 0].min()
        raise harness.Inestimable(f"the censoring curve is zero at an event; set a horizon of at most {day:g} days")
    return 1 / uncensored
