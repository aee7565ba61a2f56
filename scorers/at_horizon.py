"""The base class of the scores of what had happened by the horizon."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

import harness

Floats = NDArray[np.float64]
Counts = NDArray[np.int32]


class AtHorizon(harness.Scorer):
    answer_types: ClassVar[tuple[str, ...]] = ("risk",)
    views = ("accepted", "penalised", "fallback")
    takes_sampling_weights = True

    def __init__(self, sample: harness.Sample) -> None:
        super().__init__(sample)
        self.weighting = sample.weighting
        self.horizon = sample.horizon_days

    def details(self) -> dict[str, float]:
        return {"events": int(self.happened.sum()), "horizon_days": self.horizon}

    @cached_property
    def happened(self) -> Floats:
        """1 for a subject who had the event by the horizon, else 0."""
        return self.weighting.cases(self.horizon).astype(np.float64)

    def require_events(self) -> None:
        if not self.happened.any():
            raise harness.Inestimable("there is no event by the horizon")


def worst_for_failures(risks: Floats, happened: Floats) -> Floats:
    """A failure counts as the worst answer: no risk for a subject who had the event, and certainty for any other."""
    return np.where(np.isnan(risks), 1 - happened, risks)
