"""A task: who is studied, from when, what is predicted, and from which evidence."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from harness.config.plugin_specs import DataSpec, ModelSpec
from harness.config.study import Scoring, Share, SplitSpec, Study, Subgroup
from harness.inputs.events import MODALITIES, Modality
from harness.inputs.settings import Many, OwnOptions, Positive, validate
from harness.inputs.yaml_files import read_yaml, with_lower_keys
from harness.outcomes.class_names import MAX_CLASSES
from harness.outcomes.labels import DEFAULT_KIND, Kind, label_type_of

Code = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
"""A code of the event table, in any letter case. `*` stands for any run of characters."""

ClassName = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^,\p{Cc}]{1,100}$")]


class Rule(OwnOptions):
    """Holds for a subject whose latest row of `code` at the landmark meets every bound given."""

    code: Code
    """The rule reads this code's latest row at the landmark."""
    min: float | None = None
    """The least value that meets it."""
    max: float | None = None
    """The greatest."""
    among: Many[str] = []
    """Text or numbers, one of which the value must equal."""

    def __str__(self) -> str:
        bounds = [f"{sign} {bound:g}" for sign, bound in (("≥", self.min), ("≤", self.max)) if bound is not None]
        if self.among:
            bounds.append("is " + " or ".join(self.among))
        return f"{self.code} {' and '.join(bounds) or 'on record'}"


class Population(OwnOptions):
    diagnosis: Many[Code] = Field(min_length=1)
    """The diagnosis that a patient needs by the landmark."""
    entry: Many[Code] = ["COHORT_ENTRY"]
    """When a patient joined the cohort. One whose landmark came earlier could not have died in between."""
    late_entry: Literal["auto", "keep", "exclude"] = "auto"
    """Whether such patients are kept, and at risk from their entry. `auto` keeps them if 10 are at risk early on."""
    require: Many[Rule] = []
    """Rules that must all hold."""
    exclude: Many[Rule] = []
    """Rules of which none may hold."""


class Landmark(OwnOptions):
    """The earliest row of this line that is not before the diagnosis."""

    code: Code = "LINE_OF_THERAPY"
    """The row that starts the clock."""
    line: int | None = 1
    """The row's `numeric_value`. With null, any row of the code will do."""
    therapy: Many[Code] = ["SYSTEMIC_THERAPY", "SYSTEMIC_THERAPY//*"]
    """The starts of anticancer drugs, from which lines are derived if the data record none."""


class OutcomeSettings(OwnOptions):
    kind: Kind = DEFAULT_KIND
    """What is predicted."""
    name: str = Field(default="death", pattern=r"^[^\p{Cc}]{1,200}$")
    """The event or the class in words. It stands for `{outcome}` in the title and the question."""
    label: Many[Code] = []
    """For classes: the rows whose value is a true class. They are never evidence."""
    classes: Many[ClassName] = Field(default=[], max_length=MAX_CLASSES)
    """Their names: lowest first if ordinal, and of two the positive one last. Default: those in the data."""
    unknown: Literal["exclude", "keep"] = "exclude"
    """With `keep`, a patient who has no label is predicted, but not scored."""
    quantiles: int | None = Field(default=None, ge=2, le=20)
    """For ordinal classes without a `label`: cut survival into this many, equally likely in development."""
    death: Many[Code] = Field(default=["MEDS_DEATH"], min_length=1)
    """Rows that end the interval."""
    competing: Many[Code] = ["COMPETING_EVENT"]
    """Rows after which the outcome can no longer happen, such as a death from another cause."""
    next_line: int | None = None
    """The line whose start also ends the interval. With null, only death does."""
    alive: Many[Code] = ["LAST_CONTACT"]
    """Rows that prove a patient alive, as any row of the landmark's code does."""
    review: Many[Code] = ["LAST_TREATMENT_REVIEW"]
    """Rows that confirm that no next line has started."""
    progression: Many[Code] = ["PROGRESSION"]
    """Progression or recurrence, after which a drug starts a new derived line."""
    cutoff: date | None = None
    """The administrative cutoff: anything later is censored on this day."""

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        label_type_of(self.kind).check_settings(
            has_label=bool(self.label), has_classes=bool(self.classes), has_quantiles=bool(self.quantiles)
        )
        if len(self.classes) == 1 or len({name.casefold() for name in self.classes}) < len(self.classes):
            raise ValueError("classes must be two or more different names")
        return self


class EvidenceSettings(OwnOptions):
    """What predictors may see, among the rows that pass the gate."""

    modalities: Many[Modality] = list(MODALITIES)
    """Only rows of these."""
    include: Many[Code] = ["*"]
    """Only these codes."""
    exclude: Many[Code] = []
    """Never these codes."""
    undated: Many[Code] = []
    """Codes that are evidence even without a time, because they never change."""
    birth: Many[Code] = ["MEDS_BIRTH"]
    """Gives `AGE`, in years at the landmark, to patients who have no such row."""


class Task(OwnOptions):
    name: str = Field(pattern=r"^\w[\w .+()-]{0,99}$")
    """Default: the name under which it is registered, or the file's name."""
    title: str = ""
    """Its heading in the report."""
    question: str = Field(min_length=1)
    """What predictors are asked."""
    population: Population
    landmark: Landmark = Field(default_factory=Landmark)
    outcome: OutcomeSettings = Field(default_factory=OutcomeSettings)
    evidence: EvidenceSettings = Field(default_factory=EvidenceSettings)
    horizon_days: Positive | None = None
    """Only events before this day count. Default: the last day with 10% at risk."""
    fallback_days: Positive | None = None
    """The answer that stands in for a failure. Default: the development split's restricted mean."""
    ranking: str
    """The metric that orders the leaderboard."""
    metrics: Many[str] = []
    """The other metrics, when the study names none. Default: all that serve the outcome kind."""
    alpha: Many[Share] = Field(default=[], max_length=20)
    """For classes: the miss rates of prediction sets, when the study names none."""
    headline: str | None = Field(default=None, pattern=r"^\w{1,40}$")
    """Tasks that give one name here are also scored together, by their mean, as `headline_<name>`."""
    endpoint: str | None = Field(default=None, pattern=r"^\w{1,40}$")
    """Tasks that give one name here, on the same data, are also scored on all their patients, as `<name>_all`."""
    subgroups: Many[Subgroup] = Field(default=[], max_length=20)
    """Columns or codes by which to score apart, when the study names none. One that the data lack is skipped."""
    split: SplitSpec = Field(default_factory=SplitSpec)
    """The design to use when the study gives none."""
    data: DataSpec = Field(default_factory=DataSpec)
    """The cohort to use when the study names none."""
    models: Many[ModelSpec] = []
    """The predictors to run when the study names none."""

    @field_validator("data", "landmark", "outcome", "evidence", "split", mode="before")
    @classmethod
    def _empty_is_default(cls, value: Any) -> Any:
        return {} if value is None else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.name.casefold() == "images":
            raise ValueError("the name 'images' is taken by a folder of the evidence")
        line = self.landmark.line
        next_line = self.outcome.next_line
        if next_line is not None and (line is None or next_line <= line):
            raise ValueError("outcome.next_line must be above landmark.line")
        if len({model.label for model in self.models}) < len(self.models):
            raise ValueError("two models have the same name; give one its own name")
        return self

    @staticmethod
    def with_paths_from(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        """A task's keys before validation, with its data and models read relative to `folder`."""

        def placed(spec: Any) -> Any:
            if isinstance(spec, list | tuple):
                return list(map(placed, spec))
            return {"relative_to": folder, **(spec if isinstance(spec, Mapping) else {"use": spec})}

        return {**values, **{key: placed(values[key]) for key in ("data", "models") if values.get(key) is not None}}

    def data_in(self, study: Study) -> DataSpec:
        """The study's data; or if it gives only options, this task's own cohort under them."""
        if study.data.use is not None or self.data.use is None:
            return study.data
        if not study.data.options or (self.data.relative_to / self.data.use).exists():
            return self.data.model_copy(update=study.data.options)
        return self.data.model_copy(update=study.data.options | {"relative_to": study.data.relative_to})

    def scoring_in(self, study: Study) -> Scoring:
        """The study's scoring settings, with this task's `alpha` and `metrics` where it gives none."""
        alpha = []
        if (
            label_type_of(self.outcome.kind).has_prediction_sets
            and study.split.merged_over(self.split).calibration != 0
        ):
            alpha = list(dict.fromkeys(study.scoring.alpha or self.alpha))
        return study.scoring.model_copy(update={"alpha": alpha, "metrics": study.scoring.metrics or self.metrics})

    def split_in(self, study: Study) -> SplitSpec:
        """The study's split laid over this task's, with the share for calibration settled."""
        split = study.split.merged_over(self.split)
        calibration = None
        if label_type_of(self.outcome.kind).has_prediction_sets:
            calibration = split.calibration or (0.5 if self.scoring_in(study).alpha else None)
        return split.model_copy(update={"calibration": calibration})


def task_values(path: Path, name: str | None = None) -> dict[str, Any]:
    """The keys of a task file, with its paths read relative to it."""
    return Task.with_paths_from({"name": name or path.stem, **with_lower_keys(read_yaml(path))}, path.parent.absolute())


def read_task(path: Path, name: str | None = None) -> Task:
    return validate(Task, task_values(path, name), str(path))
