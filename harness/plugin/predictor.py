"""The base class of predictor plugins."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.inputs import settings
from harness.outcomes.class_names import indicators
from harness.outcomes.labels import DEFAULT_KIND
from harness.plugin.api_use import ApiUse, Example
from harness.plugin.attempt_context import CURRENT_ATTEMPT, AttemptContext
from harness.plugin.called_models import Turn, current_broker
from harness.plugin.case import Case, Cases
from harness.plugin.source_hash import code_hash
from harness.plugin.table_layout import TableLayout


@dataclass(frozen=True)
class Brief:
    """What a predictor is told about its task."""

    name: str = ""
    question: str = ""
    kind: str = DEFAULT_KIND
    horizon_days: float | None = None
    """The task's horizon, else the last day with 10% of the development subjects at risk."""
    classes: tuple[str, ...] = ()
    """For the kinds `class` and `ordinal`. Ordinal ones are lowest first; of two, the last is the positive one."""

    def indicators(self, labels: pl.DataFrame) -> NDArray[np.bool_]:
        """The labels that `fit` is given, as a row per case that is true for each of its classes."""
        return indicators(labels["label"], self.classes)


@dataclass(frozen=True)
class JobContext:
    """What the engine gives a predictor for one job, which is one model on one split of one task."""

    use: str = ""
    task: Brief = Brief()
    seed: int = 0
    cache: Path | None = None
    attached: pl.DataFrame | None = None
    layout: TableLayout | None = None
    """These six become the predictor's attributes of the same names."""
    timeout: float | None = None
    fit_timeout: float | None = None
    run_folder: Path | None = None
    """Temporary files go inside it, so that even a killed process leaves no patient data elsewhere."""
    images_folder: Path | None = None
    """Where the cases' images are, if they have any."""
    examples: tuple[Example, ...] = ()
    """For a language model that shows some, in the order in which they were chosen."""


class Predictor:
    """Answers a task's question for one case. The engine does the retrying, timing, caching and scoring.

    Define `predict`, `predict_many` or both, and `fit` if the model learns. Each may be `async`. A plain
    `predict` is called from several threads at once, up to the study's `concurrency`.
    """

    class Options(settings.Options):
        """Replace this class to take options. Mark one that changes no answer with `Field(exclude=True)`."""

    kinds: ClassVar[tuple[str, ...]] = (DEFAULT_KIND,)
    """The outcome kinds that it serves."""
    deterministic: ClassVar[bool] = False
    """Whether it always gives a case the same answer. If so it runs once, whatever `repetitions` says."""
    uses_seed: ClassVar[bool] = True
    """Whether `self.seed` can change an answer. If not, answers are reused when the seed changes."""
    uses_layout: ClassVar[bool] = False
    """Whether it needs `self.layout`."""
    is_quick: ClassVar[bool] = False
    """Whether it fits in moments on any choice of codes. If so, a run may fit it again without a suspect field."""
    batch_size: ClassVar[int] = 256
    """The most cases in one call of `predict_many`."""
    max_usd_per_case: ClassVar[float] = 0.0
    """The most that it reports through `spend` in one attempt at one case. The budget reserves this."""

    answers_version: ClassVar[int | None] = None
    """Identifies the code in place of a hash of its source. Raise it with every change that can alter an answer.

    A subclass does not inherit it: unless it has its own, it is identified by its source and by this number.
    """
    kind_versions: ClassVar[Mapping[str, int]] = {}
    """By outcome kind: raise it with a change to that kind's answers alone. Other kinds' predictions, saved
    calibrations and the `cache` then stay valid."""

    options: Any = None
    task: Brief = Brief()
    seed: int = 0
    use: str = ""
    """The name by which the study asked for it."""
    cache: Path | None = None
    """A folder, which it must make itself, that this model keeps across tasks and runs. `None` outside a run."""
    attached: pl.DataFrame | None = None
    """What `attachment` gave, with `case_id` in place of `subject_id`."""
    layout: TableLayout | None = None
    """With `uses_layout`, on a table with one row per patient: its columns and the order of its development rows."""

    _charged_seconds: dict[str, float]

    @classmethod
    def create(cls, options: Mapping[str, Any] | None = None, *, task: Brief = task, seed: int = 0) -> Self:
        """Make an instance as the engine does: `options`, `task` and `seed` are set before `__init__` runs."""
        validated = settings.validate_options(cls.Options, options or {}, Path(), cls.__name__)
        return cls.for_job(validated, JobContext(task=task, seed=seed))

    @classmethod
    def for_job(cls, options: object, job: JobContext) -> Self:
        """The engine's constructor, which takes validated options."""
        predictor = cls.__new__(cls)
        predictor._set_job(options, job)
        cls.__init__(predictor)
        return predictor

    def _set_job(self, options: object, job: JobContext) -> None:
        self.options = options
        self.task = job.task
        self.seed = job.seed
        self.use = job.use
        vars(self).update(cache=job.cache, attached=job.attached)  # a subclass may have properties of these names
        if self.uses_layout:
            self.layout = job.layout
        self._charged_seconds = {}

    @classmethod
    def defines(cls, method: str) -> bool:
        """Whether the class has its own `method`, such as `fit`."""
        return inspect.getattr_static(cls, method) is not inspect.getattr_static(Predictor, method)

    @classmethod
    def configured(cls, options: Any) -> type["Predictor"]:
        """The class to use under these options. Return a subclass if they decide, say, `deterministic`."""
        return cls

    @classmethod
    def wrapping(cls, model: Any) -> type["Predictor"]:
        """Asked of the predictor that is registered as `python/*`: the class that runs this function or estimator."""
        raise NotImplementedError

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

    @classmethod
    def needs_horizon(cls, options: Any) -> bool:
        """True if its risks are by a fixed day. The task must then state its `horizon_days`."""
        return False

    @classmethod
    def hash_source(cls, registered_by: str) -> str:
        """A hash of all of its code, to tell that two machines, or a frozen study and its host, have the same."""
        return code_hash(cls, registered_by)

    @classmethod
    def api_use(cls, use: str, options: Any, task: Brief = task) -> ApiUse:
        """Describes the API calls that it makes through the harness, without connecting."""
        return ApiUse()

    @classmethod
    def portable_options(cls, given: Mapping[str, Any], options: Any) -> dict[str, Any]:
        """The options as `given` in the study, in the form in which a blind study's host should get them."""
        return dict(given)

    def charge(self, case: Case, seconds: float) -> None:
        """Add time that a cache saved, so that the case costs what it would alone."""
        self._charged_seconds[case.id] = self._charged_seconds.get(case.id, 0.0) + seconds

    def ask(
        self, case: Case, model: Any, *turns: Turn, system: str | None = None, schema: Mapping[str, Any] | None = None
    ) -> Any:
        """The reply of `model`, an option of type `ModelChoice`, to a conversation. Await it in an async method.

        The turns alternate, from the user's to the user's. With a JSON `schema`, its required fields are returned.
        """
        return current_broker().ask(case, model, turns, system, schema)

    def consult(self, case: Case, model: Any) -> Any:
        """The answer that `model` gives the task by itself. Await it in an async method."""
        return current_broker().ask(case, model)

    def spend(self, case: Case, usd: float) -> None:
        """Report money that it has spent on this case outside the harness."""
        current_broker().spend(case, usd)

    def take_charged_seconds(self, case_id: str) -> float:
        """The time that `charge` has added to this case since this was last called."""
        return self._charged_seconds.pop(case_id, 0.0)

    def open_job(self) -> Any:
        """Called before anything else in a job. It may be async."""

    async def close_job(self) -> None:
        """Called at the end of a job, even if it failed."""

    @property
    def repetition(self) -> int:
        """Which repetition the current call belongs to, from 1."""
        return CURRENT_ATTEMPT.get(AttemptContext()).repetition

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
        """Answer for one case.

        For a time to an event: the days until it, a `RiskScore`, a `Risk`, a `Curve`, or a tuple of several. For
        classes: a score from 0 to 1 for each, or `Scores`.
        """
        raise NotImplementedError

    def predict_many(self, cases: Cases) -> Any:
        """Answer for several cases, in order. If the call fails, each case is tried alone."""
        raise NotImplementedError
