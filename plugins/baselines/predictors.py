"""The default predictors. SciPy and scikit-learn are imported only when one is made."""

import hashlib
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

import harness

from .features import Features


class SurvivalModel(harness.Predictor):
    """Turns cases into a matrix, fits a survival model to it, and answers with the restricted mean."""

    deterministic = True
    batch_size = 4096
    encoder: Any
    model: Any

    def fit(self, cases: harness.Cases, labels: pl.DataFrame) -> None:
        if not labels["event"].any():
            raise harness.Failure("fit_error", "the development split has no event to learn from")
        days, event = labels["days"].to_numpy().astype(np.float64), labels["event"].to_numpy()
        self.model.fit(self.encoder.fit_transform(cases), days, event, self.task.horizon_days)

    def predict_many(self, cases: harness.Cases) -> NDArray[np.float64]:
        times, survival = self.model.curves(self.encoder.transform(cases))
        return harness.restricted_mean(times, survival, self.task.horizon_days or times[-1])


class Cox(SurvivalModel):
    """Ridge Cox regression on each code's latest value."""

    class Options(harness.Predictor.Options):
        alpha: float | None = Field(default=None, gt=0, allow_inf_nan=False)
        """The ridge penalty. Default: chosen by cross-validation inside the development split."""

    def __init__(self) -> None:
        from .heads import RidgeCox

        self.encoder, self.model = Features(), RidgeCox(self.options.alpha, self.seed)


class TextProbe(SurvivalModel):
    """TF-IDF of the case text under a ridge Cox head."""

    class Options(Cox.Options):
        max_terms: int = Field(default=20_000, ge=1)

    def __init__(self) -> None:
        from .heads import RidgeCox
        from .terms import Terms

        self.encoder, self.model = Terms(self.options.max_terms), RidgeCox(self.options.alpha, self.seed)


class Forest(SurvivalModel):
    """A random survival forest on each code's latest value."""

    class Options(harness.Predictor.Options):
        trees: int = Field(default=100, ge=1, le=10_000)
        min_leaf: int = Field(default=10, ge=1)
        time_bins: int = Field(default=24, ge=2, le=1000)
        max_samples: int = Field(default=2000, ge=10)
        """The most subjects that one tree draws."""

    def __init__(self) -> None:
        from .forest import BinnedForest

        self.encoder, self.model = Features(), BinnedForest(seed=self.seed, **self.options.model_dump())


class Random(harness.Predictor):
    """Guesses. Any model worth using beats it."""

    batch_size = 4096

    def predict_many(self, cases: harness.Cases) -> list[float]:
        # Drawn from the evidence's hash, not the case id, so that no result depends on the salt.
        horizon, prefix = self.task.horizon_days or 1000, f"{self.seed}:{self.repetition}:"
        draws = (hashlib.sha256((prefix + case.digest).encode()).digest()[:6] for case in cases)
        return [horizon * (int.from_bytes(draw) + 1) / 2**48 for draw in draws]
