"""The predictors of ordered classes. Numba and SciPy are imported only when one is made."""

from typing import Annotated, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

import harness
from harness import tables

from ..baselines.features import Features
from ..baselines.probe import LinearProbe
from ..baselines.screening import targets_of


class Mlp(harness.Predictor):
    """A small neural network, under cross-entropy or a loss that grows with the distance between classes."""

    answers_version = 2

    class Options(harness.Predictor.Options):
        loss: Literal["cross_entropy", "scaled", "wrong_classes", "expected_cost"] = "cross_entropy"
        """What training minimises. All but `cross_entropy` cost more for a class further from the truth."""
        hidden: tables.Many[Annotated[int, Field(ge=1, le=1024)]] = Field(default=[32, 32], max_length=8)
        """The width of each hidden layer."""
        epochs: int = Field(default=50, ge=1, le=10_000)
        """Passes over the development patients."""
        batch: int = Field(default=32, ge=1, le=1_000_000)
        """Patients in one step."""
        learning_rate: float = Field(default=0.001, gt=0, le=1)
        """Adam's step size."""

    kinds = ("ordinal",)
    deterministic = True
    batch_size = 4096

    def __init__(self) -> None:
        from .network import Network

        self.model = Network(seed=self.seed, **self.options.model_dump())

    def fit(self, cases: harness.Cases, labels: pl.DataFrame) -> None:
        self.encoder = Features(targets_of(self.task, labels))
        self.model.fit(self.encoder.fit_transform(cases), self.task.indicators(labels), labels["weight"].to_numpy())

    def predict_many(self, cases: harness.Cases) -> NDArray[np.float64]:
        return self.model.probabilities(self.encoder.transform(cases))


class ProportionalOdds(LinearProbe):
    """Ridge proportional-odds regression on each code's latest value."""

    answers_version = 2
    kinds = ("ordinal",)

    def fit(self, cases: harness.Cases, labels: pl.DataFrame) -> None:
        self.encoder = Features(targets_of(self.task, labels))
        super().fit(cases, labels)


class Middle(harness.Predictor):
    """Always the middle class, or the lower of the two. Its class error is hard to beat."""

    answers_version = 1
    kinds = ("ordinal",)
    deterministic = True
    uses_seed = False
    batch_size = 4096

    def predict_many(self, cases: harness.Cases) -> list[str]:
        return [self.task.classes[(len(self.task.classes) - 1) // 2]] * len(cases)
