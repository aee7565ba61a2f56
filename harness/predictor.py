"""The base class of predictor plugins."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import polars as pl

from .case import Case, Cases
from .inputs import settings
from .turn import TURN, Turn


@dataclass(frozen=True)
class Brief:
    """What a predictor is told about its task."""

    name: str = ""
    question: str = ""
    kind: str = "time_to_event"
    horizon_days: float | None = None
    """The task's horizon, else the last day with 10% of the development subjects at risk."""


class Predictor:
    """Answers a task's question for one case. The engine does the retrying, timing, caching and scoring.

    Define `predict`, `predict_many` or both, and `fit` if the model learns. Each may be `async`. A plain
    `predict` is called from several threads at once, up to the study's `concurrency`.
    """

    class Options(settings.Options):
        """Replace this class to take options. Mark one that changes no answer with `Field(exclude=True)`."""

    kinds: ClassVar[tuple[str, ...]] = ("time_to_event",)
    """The outcome kinds that it serves."""
    deterministic: ClassVar[bool] = False
    """Whether it always gives a case the same answer. If so it runs once, whatever `repetitions` says."""
    uses_seed: ClassVar[bool] = True
    """Whether `self.seed` can change an answer. If not, answers are reused when the seed changes."""
    batch_size: ClassVar[int] = 256
    """The most cases in one call of `predict_many`."""

    options: Any = None
    task: Brief = Brief()
    seed: int = 0
    use: str = ""
    """The name by which the study asked for it."""

    @classmethod
    def create(cls, options: Mapping[str, Any] | None = None, *, task: Brief = task, seed: int = 0) -> Self:
        """Make an instance as the engine does: `options`, `task` and `seed` are set before `__init__` runs."""
        return cls._build(settings.validate_options(cls.Options, options or {}, Path(), cls.__name__), task, seed)

    @classmethod
    def _build(cls, options: object, task: Brief, seed: int, use: str = "") -> Self:
        predictor = cls.__new__(cls)
        predictor.options, predictor.task, predictor.seed, predictor.use = options, task, seed, use
        cls.__init__(predictor)
        return predictor

    @classmethod
    def defines(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(Predictor, method)

    @property
    def repetition(self) -> int:
        """Which repetition the current call belongs to, from 1."""
        return TURN.get(Turn()).repetition

    def _open(self) -> None:
        """Called before the first prediction of a job."""

    async def _close(self) -> None:
        """Called after the last."""

    def fit(self, cases: Cases, labels: pl.DataFrame) -> Any:
        """Learn from the development split. `labels` has a row per case, in order: `days` and `event`."""

    def predict(self, case: Case) -> Any:
        """Answer for one case. For time to event: the days until the event, a positive finite number."""
        raise NotImplementedError

    def predict_many(self, cases: Cases) -> Any:
        """Answer for several cases, in order. If the call fails, each case is tried alone."""
        raise NotImplementedError
