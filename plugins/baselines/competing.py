"""A survival model under competing events: one fit for each cause's hazard, combined into the cumulative incidence."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

import harness

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

STEPS = 80
"""To the horizon. As many follow it."""


class FollowUp(NamedTuple):
    days: Floats
    event: Bools
    competing: Bools | None
    entry: Floats | None

    @classmethod
    def of(cls, labels: pl.DataFrame) -> Self:
        competing = labels["competing"].to_numpy() if "competing" in labels.columns else None
        entry = labels["entry"].to_numpy().astype(np.float64) if "entry" in labels.columns else None
        return cls(
            labels["days"].to_numpy().astype(np.float64),
            labels["event"].to_numpy(),
            competing if competing is not None and competing.any() else None,
            entry if entry is not None and entry.any() else None,
        )


class HazardModel(Protocol):
    def fit(self, features: Any, days: Floats, event: Bools, horizon_days: float | None, entry: Floats | None) -> None:
        """Any other event counts as censoring."""

    def survival_on(self, features: Any, days: Floats) -> Floats:
        """By row and day."""


def fit_survival(
    make: Callable[[], HazardModel], features: Any, follow_up: FollowUp, horizon_days: float | None
) -> Any:
    """The fitted model, or with competing events a `CauseSpecific` pair of them."""

    def fitted(event: Bools) -> HazardModel:
        model = make()
        model.fit(features, follow_up.days, event, horizon_days, follow_up.entry)
        return model

    if follow_up.competing is None:
        return fitted(follow_up.event)
    last_day = follow_up.days.max()
    days = np.arange(1, 2 * STEPS + 1) / STEPS * (horizon_days or last_day)
    return CauseSpecific(fitted(follow_up.event), fitted(follow_up.competing), days[: days.searchsorted(last_day) + 1])


class CauseSpecific:
    def __init__(self, event: Any, competing: Any, days: Floats) -> None:
        self._event = event
        self._competing = competing
        self._days = days

    @property
    def alpha(self) -> float:
        return float(self._event.alpha)

    @property
    def coefficients(self) -> Floats:
        return np.asarray(self._event.coefficients)

    @property
    def held_out_loss(self) -> float:
        return float(self._event.held_out_loss)

    def answers(self, features: Any) -> harness.Curve:
        """Within a step, each cause takes its share of the hazard."""
        own, other = (self._hazards(model, features) for model in (self._event, self._competing))
        survival = np.exp(-np.cumsum(own + other, axis=1))
        ended = -np.diff(survival, axis=1, prepend=1)
        return harness.Curve(self._days, 1 - np.cumsum(ended * own / np.maximum(own + other, 1e-300), axis=1))

    def _hazards(self, model: HazardModel, features: Any) -> Floats:
        cumulative = -np.log(np.maximum(model.survival_on(features, self._days), 1e-12))
        return np.asarray(np.diff(cumulative, axis=1, prepend=0).clip(0))
