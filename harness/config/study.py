"""The study: every setting of a run."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from harness.config.blind import Blind
from harness.config.images import ImageSettings
from harness.config.plugin_specs import DataSpec, ModelSpec
from harness.errors import InputError, unknown_name
from harness.extras import require_extra
from harness.inputs.settings import Many, NonNegative, OwnOptions, Positive, validate

CONDITIONS = ("all", "ehr", "ehr+pathology", "ehr+radiology", "ehr+pathology+radiology")
REFERENCES = ("test", "development", "all")
MAX_MODELS = 100
Share = Annotated[float, Field(gt=0, lt=1)]
_DESIGN_KEYS = {"development", "by", "folds"}


def _check_condition(name: str) -> str:
    if name.lower() not in CONDITIONS:
        raise ValueError(unknown_name("evidence condition", name, CONDITIONS))
    return name.lower()


def _check_executor(name: str) -> str:
    if name.lower() != "local":
        if name.lower() != "dask" and not re.fullmatch(r"(tcp|tls)://[^/@\s]+:\d+", name, re.IGNORECASE):
            raise ValueError("it must be local, dask, or a scheduler's address such as tcp://HOST:8786")
        require_extra("cluster", "distributed", what="executor=" + name)
    return name.lower()


class SplitSpec(OwnOptions):
    development: Many[str] = []
    """The share of patients for development (default 0.33), or with `by` the values that go there."""
    by: str | None = None
    """A further column of the data, which decides each patient's side."""
    folds: int | None = Field(default=None, ge=2, le=100)
    """Cross-validate in this many folds, in place of one holdout."""
    repeats: int | None = Field(default=None, ge=1, le=100)
    """Repeat the cross-validation with other folds, and each of the `shares` with other patients. Default: 1."""
    shares: Many[Share] = Field(default=[], max_length=30)
    """For a learning curve: also fit on these shares of the development patients."""
    calibration: float | None = Field(default=None, ge=0, lt=1)
    """The share of development that a fitted model leaves for calibration. Default with an alpha: 0.5. 0: no sets."""
    calibrate_on: Literal["single", "all"] | None = None
    """With `single`, the default, patients who have several true classes are always tested, in their own group."""

    def merged_over(self, default: "SplitSpec") -> "SplitSpec":
        """These settings of a study, laid over a task's. If they give a design, it replaces the task's."""
        given = self.model_dump(exclude_defaults=True)
        kept = default.model_dump(exclude=_DESIGN_KEYS | {"repeats"} if _DESIGN_KEYS & set(given) else set())
        merged = validate(SplitSpec, kept | given, "split")
        if merged.repeat_count > 1 and not (merged.folds or merged.shares):
            raise InputError("split: repeats needs folds or shares")
        return merged

    @property
    def repeat_count(self) -> int:
        return self.repeats or 1

    @property
    def share(self) -> float:
        return float(self.development[0]) if self.development else 0.33

    @model_validator(mode="after")
    def _one_design(self) -> Self:
        if self.folds and (self.by or self.development):
            raise ValueError("give either folds, or development (with or without by)")
        if len(set(self.shares)) < len(self.shares):
            raise ValueError("a share is listed twice")
        if self.by and not self.development:
            raise ValueError(f"list the values of {self.by} that go to development")
        if not self.by and self.development:
            one_number = len(self.development) == 1 and re.fullmatch(r"\d*\.?\d+", self.development[0])
            if not one_number or self.share >= 1:
                raise ValueError("development must be a share of at least 0 and below 1, such as 0.33")
        return self


class Subgroup(OwnOptions):
    by: str
    """A further column of the data, or a code whose latest value at the landmark counts."""
    cuts: Many[Annotated[float, Field(allow_inf_nan=False)]] = Field(default=[], max_length=20)
    """For numbers: where each band but the first begins."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"by": value} if isinstance(value, str) else value


class Audit(OwnOptions):
    """What to do about fields that copy the outcome, or are coded otherwise in the test set. Codes may hold `*`."""

    remove: Many[str] = []
    """Codes to leave out of the evidence."""
    allow: Many[str] = []
    """Codes that were known at the landmark, whatever they look like. They raise no alarm."""
    recode: dict[str, dict[str, str]] = {}
    """By code: the test set's values, each with the one that development has for it."""
    rescale: dict[str, Positive] = {}
    """By code: the factor that turns the test set's numbers into the unit of development."""
    allow_unseen: Many[str] = []
    """Codes whose test values may rightly be new to development. They raise an alarm, and do not stop the run."""


class SampleSpec(OwnOptions):
    controls: int | None = Field(default=None, ge=1, le=1000)
    """Ask only about the test patients with an event by the horizon, and this many random others for each."""


class Scoring(OwnOptions):
    horizon_days: Positive | None = None
    """Only events before this day count. Default: the task's, else the last day with 10% at risk."""
    fallback_days: Positive | None = None
    """The answer that stands in for a failure. Default: the task's, else from the development split."""
    fallback_risk: float | None = Field(default=None, ge=0, le=1)
    """The same for a risk by the horizon. Default: the development split's."""
    bootstrap: int = Field(default=1000, ge=0, le=100_000)
    """Patient resamples. 0 gives no intervals."""
    reference: str = "test"
    """Whose censoring sets the weights: `test`, `development`, `all`, or the path of a labels file."""
    metrics: Many[str] = []
    """The scorers to run besides the ranking metric. Default: the task's, else all that serve the outcome kind."""
    ranking: str | None = None
    """The metric that orders the leaderboard. Default: the task's."""
    thresholds: Many[Share] = Field(default=[], max_length=20)
    """The risks above which one would treat, for net benefit. Default: 0.1, 0.2 and 0.5."""
    conventions: int = Field(default=4, ge=1, le=4)
    """The version of the scoring rules. 1 is release 0.2's and 3 is 0.3's; 2 keeps narrow intervals and horizons."""
    alpha: Many[Share] = Field(default=[], max_length=20)
    """For classes: the shares of true labels that prediction sets may miss. Default: the task's."""
    hourly_rate_usd: NonNegative = 1.0
    """What an hour of the machine costs. Local models are charged their measured time at this rate."""

    @field_validator("reference", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, Path) else value


class Study(OwnOptions):
    task: Many[str | Path | dict[str, Any]] = Field(default=[], max_length=100)
    """Names, or paths of task files; or a task's keys, with `use` naming the task that they change.

    `task.KEY=VALUE` changes every task. Default, for a table of patients: `survival` or `classification`.
    """
    data: DataSpec = Field(default_factory=DataSpec)
    """Where the patients come from."""
    plugin: Many[Path] = []
    """Plugin files to load without installing them."""
    model: Many[ModelSpec] = Field(default=[], max_length=MAX_MODELS)
    """The predictors to compare. Default: each task's own list."""
    add_model: Many[ModelSpec] = Field(default=[], max_length=MAX_MODELS, exclude=True)
    """Further predictors for the run folder. The models that it has finished are kept, and are not loaded."""
    evidence: Many[Annotated[str, AfterValidator(_check_condition)]] = Field(default=["all"], min_length=1)
    """Any of `all`, `ehr`, `ehr+pathology`, `ehr+radiology` and `ehr+pathology+radiology`."""
    images: ImageSettings = Field(default_factory=ImageSettings)
    split: SplitSpec = Field(default_factory=SplitSpec)
    evaluate: Literal["test", "development"] = "test"
    """Whose outcomes are predicted and scored. `development` leaves out the test patients, for tuning."""
    lines: Literal["auto", "recorded", "progression", "new_agent"] = "auto"
    """How lines of therapy are found. `auto` takes the first of the others that the data allow."""
    audit: Audit = Field(default_factory=Audit)
    mask: bool | None = None
    """Whether dates and identifiers in text are masked. Default: yes, unless the folder's calls would be made again."""
    deidentified: bool = False
    """The free text of your data holds no names, and may go to a hosted or priced model."""
    subgroups: Many[Subgroup] = Field(default=[], max_length=20)
    """Also score the test patients by these columns or codes. Default: the task's."""
    permutations: int = Field(default=0, ge=0, le=10_000)
    """Also run on this many shuffles of the labels, to show what chance scores."""
    memorisation: bool = False
    """Also predict on records with slightly nudged numbers, to find a model that knows these patients by heart."""
    baseline: str | None = None
    """Compare each model with this one only. Default: every pair."""
    repetitions: int = Field(default=1, ge=1, le=1000)
    """Separate predictions per case, combined before scoring."""
    retries: int = Field(default=4, ge=0, le=100)
    """Further attempts after the first, per repetition."""
    timeout: Positive = 600
    """Seconds per attempt, or per call of a language model."""
    fit_timeout: Positive | None = None
    """Seconds for one fit. Default: no limit, but a warning once it has taken longer than `timeout`."""
    concurrency: int = Field(default=16, ge=1, le=1024)
    """Attempts in flight at once."""
    executor: Annotated[str, AfterValidator(_check_executor)] = Field(default="local", exclude=True)
    """Where images and local models run: `local`, `dask`, or a scheduler's `tcp://HOST:PORT`. Not saved."""
    workers: int | None = Field(default=None, ge=1, le=1024, exclude=True)
    """How many processes `executor=dask` starts. Default: one per core. Not saved."""
    budget: NonNegative | None = None
    """The cap on API spend in USD, for the whole run folder."""
    wait: bool = Field(default=True, exclude=True)
    """Whether to wait for the batches of models with `batch`. If not, the same command collects them. Not saved."""
    stop_after_failures: int = Field(default=10, ge=0)
    """Stop if a paid model fails this many cases of a task before it has answered one. With 0 it goes on."""
    limit: int | None = Field(default=None, ge=1)
    """Only this many test patients, to try things out."""
    sample: SampleSpec = Field(default_factory=SampleSpec)
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Sets the split, the sample, the order of cases, the models' seeds and the resamples."""
    scoring: Scoring = Field(default_factory=Scoring)
    blind: Blind = Field(default_factory=Blind)
    out: Path | None = None
    """The run folder. Default: `runs/<task names>`, joined by `+`."""

    @field_validator("data", "images", "split", "audit", "sample", "scoring", "blind", mode="before")
    @classmethod
    def _empty_is_default(cls, value: Any) -> Any:
        return {} if value is None else value

    @model_validator(mode="after")
    def _no_repeats(self) -> Self:
        for models in (self.model, self.add_model):
            labels = [model.label for model in models]
            for label in labels:
                if labels.count(label) > 1:
                    raise ValueError(f"two models are named {label!r}; give one its own name")
        if len(set(self.evidence)) < len(self.evidence):
            raise ValueError("an evidence condition is listed twice")
        return self


def is_task_file(task: object) -> bool:
    return isinstance(task, Path) or (isinstance(task, str) and task.lower().endswith((".yaml", ".yml")))


def default_folder(task_names: Iterable[str]) -> Path:
    return Path("runs", "+".join(task_names)[:200])


def plugin_files(study: Study) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(path.expanduser().resolve() for path in study.plugin))


COHORT_KEYS = (
    "task",
    "data",
    "evidence",
    "images",
    "split",
    "evaluate",
    "lines",
    "audit",
    "mask",
    "subgroups",
    "permutations",
    "memorisation",
    "limit",
    "sample",
    "seed",
)
"""The settings that `prepare` fixes. A later stage cannot change them."""
