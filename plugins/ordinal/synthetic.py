"""Simulated subjects whose class is a hidden score, cut into equal parts."""

from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field, model_validator

import harness

from ..sources.samples import sample_events

GRADES = ("G1", "G2", "G3", "G4")
MAX_VALUES = 20_000_000


class SyntheticOrdinal(harness.Source):
    """Simulated numbers, and a grade from G1 to G4 that depends on them."""

    class Options(harness.Source.Options):
        subjects: int = Field(default=10_000, ge=len(GRADES), le=1_000_000)
        """How many are simulated."""
        features: int = Field(default=20, ge=1, le=500)
        """How many numbers each has."""
        sparsity: float = Field(default=0, ge=0, lt=1)
        """The share of the features that the score ignores."""
        rank: int | None = Field(default=None, ge=1)
        """The features mostly follow this many hidden factors. Default: they are independent."""
        nonlinearity: float = Field(default=0, ge=0, le=1)
        """The share of the signal's variance that comes from waves and products of the features."""
        noise: float = Field(default=0.1, ge=0, le=1)
        """The share of the score's variance that no feature explains."""
        seed: int = Field(default=0, ge=0)
        """Another seed gives other patients."""

        @model_validator(mode="after")
        def _fits(self) -> Self:
            if self.subjects * self.features > MAX_VALUES:
                raise ValueError(f"subjects × features may be at most {MAX_VALUES:,}")
            if self.rank and self.rank > self.features:
                raise ValueError("rank may not exceed features")
            return self

    def load(self) -> harness.Dataset:
        options = self.options
        random = np.random.default_rng(self.options.seed)
        values = random.normal(size=(options.subjects, options.features))
        if options.rank:
            factors = random.normal(size=(options.subjects, options.rank))
            values = _mix(factors @ random.normal(size=(options.rank, options.features)), values, 0.1)

        used = values[:, : max(1, round(options.features * (1 - options.sparsity)))]
        bent = np.hstack([np.sin(2 * used), used * np.roll(used, 1, axis=1)])
        straight, curved = (terms @ random.normal(size=terms.shape[1]) for terms in (used, bent))
        score = _mix(_mix(straight, curved, options.nonlinearity), random.normal(size=len(values)), options.noise)

        grades = pl.Series(GRADES).gather(score.argsort().argsort() * len(GRADES) // len(score))
        codes = [f"X{number + 1}" for number in range(options.features)]
        ids = pl.int_range(options.subjects, eager=True)
        events = sample_events(ids, "DIAGNOSIS//synthetic", codes, values, {"GRADE": grades}, modality="ehr")
        return harness.Dataset(events, simulated=True, calendar=False)


def _mix(first: NDArray[np.float64], second: NDArray[np.float64], share: float) -> NDArray[np.float64]:
    """Unit variance in each column if the two are uncorrelated, with `share` of it from `second`."""
    return np.asarray(np.sqrt(1 - share) * first / first.std(axis=0) + np.sqrt(share) * second / second.std(axis=0))
