"""The predictors that put one linear head on any features, and the base class of embedding plugins."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

import harness

from .competing import FollowUp, fit_survival
from .vectors import Standardised, VectorCache

BLOCK_WEIGHTS = (0, 1 / 3, 3)
"""The weights, other than 1, that are tried for each block of columns."""


class SurvivalModel(harness.Predictor):
    """Turns cases into a matrix, fits a survival model to it, and answers with its curves."""

    kind_versions = {"time_to_event": 2}
    deterministic = True
    batch_size = 4096
    encoder: Any
    model: Any

    def fit(self, cases: harness.Cases, labels: pl.DataFrame) -> None:
        outcomes = self._outcomes(labels)
        unfitted = self.model
        self.model = fit_survival(lambda: deepcopy(unfitted), self.encoder.fit_transform(cases), *outcomes)

    def _outcomes(self, labels: pl.DataFrame) -> tuple[Any, ...]:
        """What the fit takes after the features."""
        if not labels["event"].any():
            raise harness.Failure("fit_error", "the development split has no event to learn from")
        return FollowUp.of(labels), self.task.horizon_days

    def predict_many(self, cases: harness.Cases) -> Any:
        return self.model.answers(self.encoder.transform(cases))


class LinearProbe(SurvivalModel):
    """A ridge Cox, logistic or ordinal head, by the task's kind. A subclass gives the `encoder`."""

    class Options(harness.Predictor.Options):
        alpha: float | None = Field(default=None, gt=0, allow_inf_nan=False)
        """The ridge penalty. Default: chosen by cross-validation inside the development split."""

    kinds: ClassVar[tuple[str, ...]] = ("time_to_event", "class", "ordinal")

    def fit(self, cases: harness.Cases, labels: pl.DataFrame) -> None:
        outcomes = self._outcomes(labels)
        self.model = self._head(self.encoder.fit_transform(cases), outcomes)

    def _outcomes(self, labels: pl.DataFrame) -> tuple[Any, ...]:
        if self.task.kind == "time_to_event":
            return super()._outcomes(labels)
        if labels.is_empty():
            raise harness.Failure("fit_error", "the development split has no patient to learn from")
        return self.task.indicators(labels), labels["weight"].to_numpy() if "weight" in labels.columns else None

    def _head(self, features: Any, outcomes: tuple[Any, ...]) -> Any:
        from .heads import RidgeCox, RidgeLogistic, RidgeOrdinal

        if self.task.kind == "time_to_event":
            return fit_survival(lambda: RidgeCox(self.options.alpha, self.seed), features, *outcomes)
        kinds = {"class": RidgeLogistic, "ordinal": RidgeOrdinal}
        head: Any = kinds[self.task.kind](self.options.alpha, self.seed)
        head.fit(features, *outcomes)
        return head

    def predict_many(self, cases: harness.Cases) -> Any:
        if self.task.kind == "time_to_event":
            return super().predict_many(cases)
        return np.asarray(self.model.probabilities(self.encoder.transform(cases)))

    def learnt(self) -> dict[str, Any]:
        return {"alpha": self.model.alpha}


class Probe(LinearProbe):
    """Frozen embeddings under the linear head. Define `embed`; the caching, scaling and fitting are done here."""

    answers_version = 1
    batch_size = 64
    caches: ClassVar[bool] = True
    """Whether a case's vector is kept for other tasks, splits and runs, under the seed and its evidence's hash."""

    def embed(self, cases: harness.Cases) -> Any:
        """A row of numbers for each case, from that case alone. NaN marks a part that the case lacks."""
        raise NotImplementedError

    def blocks(self) -> dict[str, slice]:
        """Named runs of columns, such as a modality's, that may deserve more or less weight than the rest."""
        return {}

    def _head(self, features: Any, outcomes: tuple[Any, ...]) -> Any:
        """Chooses each block's weight in turn by held-out likelihood, since one noisy block can spoil the fit."""
        best = super()._head(features, outcomes)
        weights = np.ones(features.shape[1])
        blocks = {name: columns for name, columns in self.blocks().items() if features[:, columns].any()}
        for columns in blocks.values() if np.isfinite(best.held_out_loss) else ():
            for weight in BLOCK_WEIGHTS:
                tried = weights.copy()
                tried[columns] = weight
                head = super()._head(features * tried, outcomes)
                if head.held_out_loss < best.held_out_loss:
                    best = head
                    weights = tried
        self.encoder.weights = weights
        self._block_weights = {name: weights[columns][0] for name, columns in blocks.items()}
        return best

    def learnt(self) -> dict[str, Any]:
        return super().learnt() | {"block_weights": self._block_weights}

    @cached_property
    def encoder(self) -> Standardised:
        return Standardised(self._vectors)

    def cached(
        self, owners: Sequence[harness.Case], keys: Sequence[str], compute: Callable[[list[int]], Any]
    ) -> NDArray[np.float32]:
        """A vector for each key, from `compute(positions)` where it is new. Its owner is charged the time saved."""
        vectors, saved = VectorCache(self.cache).get_or_compute(keys, compute)
        for case, seconds in zip(owners, saved, strict=True):
            if seconds:
                self.charge(case, seconds)
        return vectors

    def _vectors(self, cases: harness.Cases) -> NDArray[np.float32]:
        """The cases' embeddings. They are made in batches, so that an interrupted fit keeps those that it has."""
        starts = range(0, len(cases), self.batch_size)
        return np.concatenate([self._batch(harness.Cases(cases[at : at + self.batch_size])) for at in starts])

    def _batch(self, cases: harness.Cases) -> NDArray[np.float32]:
        if not self.caches or self.attached is not None:  # an attachment is not in the key
            return self._checked(cases)
        keys = [f"{self.seed}:{case.digest}" for case in cases]
        return self.cached(cases, keys, lambda new: self._checked(harness.Cases(cases[at] for at in new)))

    def _checked(self, cases: harness.Cases) -> NDArray[np.float32]:
        vectors = np.asarray(self.embed(cases), dtype=np.float32)
        if vectors.ndim != 2 or len(vectors) != len(cases):
            raise harness.Failure("invalid", "embed must return one row of numbers for each case")
        if np.isinf(vectors).any() or np.isnan(vectors).all(axis=1).any():
            raise harness.Failure("invalid", "embed gave a row with an infinite number, or with no number")
        return vectors
