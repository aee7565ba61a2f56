"""The predictors of ordered classes. Numba and SciPy are imported only when one is made."""

from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

import harness
from harness import tables

from ..baselines.features import Features


class OrdinalModel(harness.Predictor):
    """Fits a model to each code's latest value, under the subjects' weights, and answers with its probabilities."""

    kinds = ("ordinal",)
    deterministic = True
    batch_size = 4096
    model: Any

    def fit(self, cases: harness.Cases, labels: pl.DataFrame) -> None:
        self.encoder = Features()
        self.model.fit(self.encoder.fit_transform(cases), self.task.indicators(labels), labels["weight"].to_numpy())

    def predict_many(self, cases: harness.Cases) -> NDArray[np.float64]:
        return np.asarray(self.model.probabilities(self.encoder.transform(cases)))


class Mlp(OrdinalModel):
    """A small neural network, under cross-entropy or a loss that grows with the distance between classes."""

    class Options(harness.Predictor.Options):
        loss: Literal["cross_entropy", "scaled", "wrong_classes", "expected_cost"] = "cross_entropy"
        hidden: tables.Many[Annotated[int, Field(ge=1, le=1024)]] = Field(default=[32, 32], max_length=8)
        """The width of each hidden layer."""
        epochs: int = Field(default=50, ge=1, le=10_000)
        batch: int = Field(default=32, ge=1, le=1_000_000)
        learning_rate: float = Field(default=0.001, gt=0, le=1)

    def __init__(self) -> None:
        from .network import Network

        self.model = Network(seed=self.seed, **self.options.model_dump())


class ProportionalOdds(OrdinalModel):
    """Ridge proportional-odds regression on each code's latest value."""

    class Options(harness.Predictor.Options):
        alpha: float | None = Field(default=None, gt=0, allow_inf_nan=False)
        """The ridge penalty. Default: chosen by cross-validation inside the development split."""

    def __init__(self) -> None:
        from ..baselines.heads import RidgeOrdinal

        self.model = RidgeOrdinal(self.options.alpha, self.seed)


class Middle(harness.Predictor):
    """Always the middle class, or the lower of the two. Its class error is hard to beat."""

    kinds = ("ordinal",)
    deterministic, uses_seed = True, False
    batch_size = 4096

    def predict_many(self, cases: harness.Cases) -> list[str]:
        return [self.task.classes[(len(self.task.classes) - 1) // 2]] * len(cases)
