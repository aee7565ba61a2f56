"""The default predictors. SciPy and scikit-learn are imported only when one is made."""

import hashlib
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

import harness

from .features import Features
from .probe import LinearProbe, SurvivalModel
from .screening import targets_of

KEPT_TERMS = 50
"""How many of a fit's largest coefficients are saved."""


class Cox(LinearProbe):
    """Ridge Cox regression on each code's latest value."""

    answers_version = 2
    kinds = ("time_to_event",)
    is_quick = True

    def fit(self, cases: harness.Cases, labels: pl.DataFrame) -> None:
        self.encoder = Features(targets_of(self.task, labels))
        super().fit(cases, labels)

    def learnt(self) -> dict[str, Any]:
        return super().learnt() | {"coefficients": self.encoder.largest_terms(self.model.coefficients, KEPT_TERMS)}


class TextProbe(LinearProbe):
    """TF-IDF of the case text under a linear head."""

    answers_version = 2

    class Options(LinearProbe.Options):
        max_terms: int = Field(default=20_000, ge=1)
        """How many of the commonest words and word pairs are kept."""

    def __init__(self) -> None:
        from .terms import Terms

        self.encoder = Terms(self.options.max_terms)


class Forest(SurvivalModel):
    """A random survival forest on each code's latest value."""

    answers_version = 2
    is_quick = True

    class Options(harness.Predictor.Options):
        trees: int = Field(default=100, ge=1, le=10_000)
        """How many trees are grown."""
        min_leaf: int = Field(default=10, ge=1)
        """The fewest patients in a leaf."""
        time_bins: int = Field(default=24, ge=2, le=1000)
        """How many steps the survival curves have."""
        max_samples: int = Field(default=2000, ge=10)
        """The most patients that one tree draws."""

    def __init__(self) -> None:
        from .forest import BinnedForest

        self.model = BinnedForest(seed=self.seed, **self.options.model_dump())

    def fit(self, cases: harness.Cases, labels: pl.DataFrame) -> None:
        self.encoder = Features(targets_of(self.task, labels), for_trees=True)
        super().fit(cases, labels)


class Random(harness.Predictor):
    """Guesses. Any model worth using beats it."""

    answers_version = 1
    kinds = LinearProbe.kinds
    batch_size = 4096

    def predict_many(self, cases: harness.Cases) -> Any:
        # Drawn from the evidence's hash, not the case id, so that no result depends on the salt.
        seeds = [f"{self.seed}:{self.repetition}:{case.digest}".encode() for case in cases]
        if self.task.kind == "time_to_event":
            horizon = self.task.horizon_days or 1000
            return [horizon * (int.from_bytes(hashlib.sha256(seed).digest()[:6]) + 1) / 2**48 for seed in seeds]
        drawn = b"".join(hashlib.shake_256(seed).digest(4 * len(self.task.classes)) for seed in seeds)
        scores = -np.log((np.frombuffer(drawn, "<u4").reshape(len(cases), -1) + 0.5) / 2**32)
        return scores / scores.sum(axis=1, keepdims=True)
