"""The study: every setting of a run."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, field_validator, model_validator

from .blind.settings import Blind
from .errors import InputError, unknown
from .extras import require_extra
from .image import ImageSettings
from .inputs.settings import Many, NonNegative, Options, Positive, validate
from .inputs.yaml_files import merge, read_mapping

CONDITIONS = ("all", "ehr", "ehr+pathology", "ehr+radiology", "ehr+pathology+radiology")
REFERENCES = ("test", "development", "all")
MAX_MODELS = 100
Share = Annotated[float, Field(gt=0, lt=1)]
_DESIGN = {"development", "by", "folds"}
_SECRET_NAME = re.compile(
    r"(^|(api|access|auth|bearer|hf|private|secret|session)[-_]?)(key|token)$|(password|secret|authorization)$",
    re.IGNORECASE,
)


def _condition(name: str) -> str:
    if name.lower() not in CONDITIONS:
        raise ValueError(unknown("evidence condition", name, CONDITIONS))
    return name.lower()


def _executor(name: str) -> str:
    if name.lower() != "local":
        if name.lower() != "dask" and not re.fullmatch(r"(tcp|tls)://[^/@\s]+:\d+", name, re.IGNORECASE):
            raise ValueError("it must be local, dask, or a scheduler's address such as tcp://HOST:8786")
        require_extra("cluster", "distributed", what="executor=" + name)
    return name.lower()


def _label(name: str) -> str:
    if not name.isprintable() or not 0 < len(name) <= 200:
        raise ValueError("a name must be one line of at most 200 characters")
    return name


def _secret_in(value: Any, name: str = "") -> str | None:
    """The name of the first option that is named like a secret, or is an address with a password."""
    if _SECRET_NAME.search(name) or (isinstance(value, str) and re.search(r"://[^/\s:]*:[^/\s]*@", value)):
        return name
    inner = (
        value.items() if isinstance(value, Mapping) else [(name, v) for v in value] if isinstance(value, list) else []
    )
    return next(filter(None, (_secret_in(item, str(key)) for key, item in inner)), None)


class PluginSpec(Options):
    """A plugin by name. Further keys are its options."""

    model_config = ConfigDict(extra="allow")

    relative_to: Path = Field(default_factory=Path.cwd)
    """The folder against which paths are read: that of the YAML file, else the working folder."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"use": str(value)} if isinstance(value, str | Path) else value

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @model_validator(mode="after")
    def _no_secret(self) -> Self:
        if name := _secret_in(self.options | {"use": getattr(self, "use", None)}):
            raise ValueError(f"{name!r} would be saved in the run folder; keys come from the environment")
        return self


class ModelSpec(PluginSpec):
    use: str
    """The predictor, as `harness list` names it."""
    name: Annotated[str, AfterValidator(_label)] | None = None
    """The label in the results. Default: the value of `use`."""
    hourly_rate_usd: NonNegative | None = None
    """What this model's machine costs, if it differs from `scoring.hourly_rate_usd`."""

    @property
    def label(self) -> str:
        return self.name or self.use


class DataSpec(PluginSpec):
    use: str | None = None
    """A source's name or a path. Default: each task's own cohort."""
    frame: Any = Field(default=None, exclude=True, repr=False)
    """An event table in memory, from the Python API."""

    @model_validator(mode="before")
    @classmethod
    def _from_frame(cls, value: Any) -> Any:
        return {"use": "data frame", "frame": value} if hasattr(value, "columns") else value


class SplitSpec(Options):
    development: Many[str] = []
    """The share of subjects for development (default 0.33), or with `by` the values that go there."""
    by: str | None = None
    """A further column of the data, which decides each subject's side."""
    folds: int | None = Field(default=None, ge=2, le=100)
    """Cross-validate in this many folds, in place of one holdout."""
    repeats: int | None = Field(default=None, ge=1, le=100)
    """Repeat the cross-validation with other folds, and each of the `shares` with other subjects. Default: 1."""
    shares: Many[Share] = Field(default=[], max_length=30)
    """For a learning curve: also fit on these shares of the development subjects."""
    calibration: float | None = Field(default=None, ge=0, lt=1)
    """The share of development that a fitted model leaves for calibration. Default with an alpha: 0.5. 0: no sets."""
    calibrate_on: Literal["single", "all"] | None = None
    """With `single`, the default, subjects who have several true classes are always tested, in their own group."""

    def over(self, default: "SplitSpec") -> "SplitSpec":
        """A study's settings laid over a task's. A design of the study's own replaces the task's."""
        given = self.model_dump(exclude_defaults=True)
        kept = default.model_dump(exclude=_DESIGN | {"repeats"} if _DESIGN & set(given) else set())
        merged = validate(SplitSpec, kept | given, "split")
        if merged.rounds > 1 and not (merged.folds or merged.shares):
            raise InputError("split: repeats needs folds or shares")
        return merged

    @property
    def rounds(self) -> int:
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


class Subgroup(Options):
    by: str
    """A further column of the data, or a code whose latest value at the landmark counts."""
    cuts: Many[Annotated[float, Field(allow_inf_nan=False)]] = Field(default=[], max_length=20)
    """For numbers: where each band but the first begins."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"by": value} if isinstance(value, str) else value


class Audit(Options):
    """What to do about fields that look like a copy of the outcome. Codes match as they do in a task."""

    remove: Many[str] = []
    """Codes to leave out of the evidence."""
    allow: Many[str] = []
    """Codes that were known at the landmark, whatever they look like. The report names them."""


class Scoring(Options):
    horizon_days: Positive | None = None
    """Only events before this day count. Default: the task's, else the last day with 10% at risk."""
    fallback_days: Positive | None = None
    """The answer that stands in for a failure. Default: the task's, else from the development split."""
    bootstrap: int = Field(default=1000, ge=0, le=100_000)
    """Patient resamples. 0 gives no intervals."""
    reference: str = "test"
    """Whose censoring sets the weights: `test`, `development`, `all`, or the path of a labels file."""
    metrics: Many[str] = []
    """The scorers to run besides the ranking metric. Default: the task's, else all that serve the outcome kind."""
    alpha: Many[Share] = Field(default=[], max_length=20)
    """For classes: the shares of true labels that prediction sets may miss. Default: the task's."""
    hourly_rate_usd: NonNegative = 1.0
    """What an hour of the machine costs. Local models are charged their measured time at this rate."""

    @field_validator("reference", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, Path) else value


class Study(Options):
    task: Many[str | Path] = Field(default=[], max_length=100)
    """Names, or paths of task files."""
    data: DataSpec = Field(default_factory=DataSpec)
    """Where the patients come from."""
    plugin: Many[Path] = []
    """Plugin files to load without installing them."""
    model: Many[ModelSpec] = Field(default=[], max_length=MAX_MODELS)
    """The predictors to compare. Default: each task's own list."""
    evidence: Many[Annotated[str, AfterValidator(_condition)]] = Field(default=["all"], min_length=1)
    """Any of `all`, `ehr`, `ehr+pathology`, `ehr+radiology` and `ehr+pathology+radiology`."""
    images: ImageSettings = Field(default_factory=ImageSettings)
    split: SplitSpec = Field(default_factory=SplitSpec)
    lines: Literal["auto", "recorded", "progression", "new_agent"] = "auto"
    """How lines of therapy are found. `auto` takes the first of the others that the data allow."""
    audit: Audit = Field(default_factory=Audit)
    subgroups: Many[Subgroup] = Field(default=[], max_length=20)
    """Also score the test subjects by these columns or codes. Default: the task's."""
    permutations: int = Field(default=0, ge=0, le=10_000)
    """Also run on this many shuffles of the labels, to show what chance scores."""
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
    executor: Annotated[str, AfterValidator(_executor)] = Field(default="local", exclude=True)
    """Where images and local models run: `local`, `dask`, or a scheduler's `tcp://HOST:PORT`. Not saved."""
    workers: int | None = Field(default=None, ge=1, le=1024, exclude=True)
    """How many processes `executor=dask` starts. Default: one per core. Not saved."""
    budget: NonNegative | None = None
    """The cap on API spend in USD, for the whole run folder."""
    limit: int | None = Field(default=None, ge=1)
    """Only this many test patients, to try things out."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Sets the split, the order of cases, the models' seeds and the resamples."""
    scoring: Scoring = Field(default_factory=Scoring)
    blind: Blind = Field(default_factory=Blind)
    out: Path | None = None
    """The run folder. Default: `runs/<task names>`, joined by `+`."""

    @field_validator("data", "images", "split", "audit", "scoring", "blind", mode="before")
    @classmethod
    def _empty_is_default(cls, value: Any) -> Any:
        return {} if value is None else value

    @model_validator(mode="after")
    def _no_repeats(self) -> Self:
        labels = [model.label for model in self.model]
        for label in labels:
            if labels.count(label) > 1:
                raise ValueError(f"two models are labelled {label!r}; give one its own name")
        if len(set(self.evidence)) < len(self.evidence):
            raise ValueError("an evidence condition is listed twice")
        return self


def is_task_file(task: str | Path) -> bool:
    return isinstance(task, Path) or task.lower().endswith((".yaml", ".yml"))


def gather(file: str | Path | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that the user gave: a study file, with overrides laid over it."""
    if file is None:
        return dict(overrides)
    values = read_mapping(Path(file))
    if isinstance(split := overrides.get("split"), Mapping) and {"by", "folds"} & set(split):
        values.pop("split", None)  # another design replaces the file's
    return merge(_anchored(validate(Study, values, str(file)), Path(file).parent.absolute()), overrides)


def _anchored(study: Study, folder: Path) -> dict[str, Any]:
    """A study file's own settings, with its paths read relative to `folder`."""
    values = study.model_dump(exclude_unset=True)
    values |= {name: getattr(study, name) for name in study.model_fields_set - set(values)}
    if study.task:
        values["task"] = [folder / Path(t).expanduser() if is_task_file(t) else t for t in study.task]
    if study.plugin:
        values["plugin"] = [folder / path.expanduser() for path in study.plugin]
    if readable := values.get("blind", {}).get("readable"):
        values["blind"]["readable"] = [folder / Path(path).expanduser() for path in readable]
    if study.out:
        values["out"] = folder / study.out.expanduser()
    if study.scoring.reference not in REFERENCES:
        values["scoring"]["reference"] = str(folder / study.scoring.reference)
    for spec in [*values.get("model", []), values.get("data", {})]:
        spec["relative_to"] = folder
    return values
