"""The base class of predictor plugins."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .case import Case, Cases
from .inputs import settings
from .outcomes.classes import indicators
from .turn import TURN, Turn


@dataclass(frozen=True)
class Brief:
    """What a predictor is told about its task."""

    name: str = ""
    question: str = ""
    kind: str = "time_to_event"
    horizon_days: float | None = None
    """The task's horizon, else the last day with 10% of the development subjects at risk."""
    classes: tuple[str, ...] = ()
    """For the kinds `class` and `ordinal`. Ordinal ones are lowest first; of two, the last is the positive one."""

    def indicators(self, labels: pl.DataFrame) -> NDArray[np.bool_]:
        """The labels that `fit` is given, as a row per case that is true for each of its classes."""
        return indicators(labels["label"], self.classes)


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
    cache: Path | None = None
    """A folder, which it must make itself, that this model keeps across tasks and runs. `None` outside a run."""
    attached: pl.DataFrame | None = None
    """What `attachment` gave, with `case_id` in place of `subject_id`."""
    _charged: dict[str, float]
    _code: ClassVar[str | None] = None
    """The hash of its source, if that was not imported here."""

    @classmethod
    def create(cls, options: Mapping[str, Any] | None = None, *, task: Brief = task, seed: int = 0) -> Self:
        """Make an instance as the engine does: `options`, `task` and `seed` are set before `__init__` runs."""
        return cls._build(settings.validate_options(cls.Options, options or {}, Path(), cls.__name__), task, seed)

    @classmethod
    def _build(cls, options: object, task: Brief, seed: int, use: str = "", **given: object) -> Self:
        predictor = cls.__new__(cls)
        predictor.options, predictor.task, predictor.seed, predictor.use = options, task, seed, use
        vars(predictor).update(given, _charged={})
        cls.__init__(predictor)
        return predictor

    @classmethod
    def defines(cls, method: str) -> bool:
        return inspect.getattr_static(cls, method) is not inspect.getattr_static(Predictor, method)

    @classmethod
    def configured(cls, options: Any) -> type["Predictor"]:
        """The class to use under these options. Return a subclass if they decide, say, `deterministic`."""
        return cls

    @classmethod
    def attachment(cls, options: Any) -> pl.DataFrame | None:
        """A table by the source's `subject_id`, such as precomputed embeddings. `prepare` keeps it as evidence."""
        return None

    @classmethod
    def identify(cls, use: str, options: Any) -> Any:
        """What else decides its answers, as JSON values, such as the revision of a model that `use` names."""
        return None

    @classmethod
    def reads(cls, use: str, options: Any) -> list[Path]:
        """What an installed or trusted plugin opens besides its `Path` options. Isolation lets it see them."""
        return []

    @classmethod
    def measured(cls, options: Any) -> bool:
        """False if the real work was done elsewhere. Its cost and time are then shown as unknown."""
        return True

    def charge(self, case: Case, seconds: float) -> None:
        """Add time that a cache saved, so that the case costs what it would alone."""
        self._charged[case.id] = self._charged.get(case.id, 0.0) + seconds

    @property
    def _outage_faults(self) -> int:
        """How many faults of its server in a row stop the run. With 0, none does."""
        return 0

    @property
    def repetition(self) -> int:
        """Which repetition the current call belongs to, from 1."""
        return TURN.get(Turn()).repetition

    def _open(self) -> None:
        """Called before the first prediction of a job."""

    async def _close(self) -> None:
        """Called after the last."""

    def check(self, cases: Cases) -> Any:
        """Look at the cases to be predicted, before `fit`. A `harness.InputError` stops the run."""

    def fit(self, cases: Cases, labels: pl.DataFrame) -> Any:
        """Learn from the development split. `labels` has a row per case, in order.

        Its columns are `days` and `event`; or `label`, with several classes joined by commas, and if ordinal `weight`.
        """

    def learnt(self) -> dict[str, Any]:
        """Facts about the fit for scorers, as JSON values, such as a threshold or the selected genes."""
        return {}

    def predict(self, case: Case) -> Any:
        """Answer for one case: the days until the event; or a score from 0 to 1 for each class, or `Scores`."""
        raise NotImplementedError

    def predict_many(self, cases: Cases) -> Any:
        """Answer for several cases, in order. If the call fails, each case is tried alone."""
        raise NotImplementedError
