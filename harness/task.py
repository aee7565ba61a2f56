"""A task: who is studied, from when, what is predicted, and from which evidence."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from .inputs.settings import Many, Options, Positive, validate
from .inputs.yaml_files import read_mapping
from .outcomes.classes import MAX_CLASSES
from .study import DataSpec, ModelSpec, Scoring, Share, SplitSpec, Study, Subgroup

Code = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
"""A code of the event table, in any letter case. `*` stands for any run of characters."""

ClassName = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^,\p{Cc}]{1,100}$")]

Modality = Literal["ehr", "pathology", "radiology", "expression"]


class Rule(Options):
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


class Population(Options):
    diagnosis: Many[Code] = Field(min_length=1)
    """The diagnosis that a subject needs by the landmark."""
    entry: Many[Code] = ["COHORT_ENTRY"]
    """When a subject joined the cohort. One whose landmark came earlier could not have died in between."""
    require: Many[Rule] = []
    """Rules that must all hold."""
    exclude: Many[Rule] = []
    """Rules of which none may hold."""


class Landmark(Options):
    """The earliest row of this line that is not before the diagnosis."""

    code: Code = "LINE_OF_THERAPY"
    """The row that starts the clock."""
    line: int | None = 1
    """The row's `numeric_value`. With null, any row of the code will do."""
    therapy: Many[Code] = ["SYSTEMIC_THERAPY", "SYSTEMIC_THERAPY//*"]
    """The starts of anticancer drugs, from which lines are derived if the data record none."""


class Outcome(Options):
    kind: Literal["time_to_event", "class", "ordinal"] = "time_to_event"
    """What is predicted."""
    label: Many[Code] = []
    """For classes: the rows whose value is a true class. They are never evidence."""
    classes: Many[ClassName] = Field(default=[], max_length=MAX_CLASSES)
    """Their names: lowest first if ordinal, and of two the positive one last. Default: those in the data."""
    unknown: Literal["exclude", "keep"] = "exclude"
    """With `keep`, a subject who has no label is predicted, but not scored."""
    quantiles: int | None = Field(default=None, ge=2, le=20)
    """For ordinal classes without a `label`: cut survival into this many, equally likely in development."""
    death: Many[Code] = Field(default=["MEDS_DEATH"], min_length=1)
    """Rows that end the interval."""
    next_line: int | None = None
    """The line whose start also ends the interval. With null, only death does."""
    alive: Many[Code] = ["LAST_CONTACT"]
    """Rows that prove a subject alive, as any row of the landmark's code does."""
    review: Many[Code] = ["LAST_TREATMENT_REVIEW"]
    """Rows that confirm that no next line has started."""
    progression: Many[Code] = ["PROGRESSION"]
    """Progression or recurrence, after which a drug starts a new derived line."""
    cutoff: date | None = None
    """The administrative cutoff: anything later is censored on this day."""

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        if self.kind == "time_to_event" and (self.label or self.classes or self.quantiles):
            raise ValueError("label, classes and quantiles need the kind class or ordinal")
        if self.kind == "class" and (self.quantiles or not self.label):
            raise ValueError("the kind class needs a label, and takes no quantiles")
        if self.kind == "ordinal" and not bool(self.label) == bool(self.classes) != bool(self.quantiles):
            raise ValueError("the kind ordinal needs either label and classes, or quantiles")
        if len(self.classes) == 1 or len({name.casefold() for name in self.classes}) < len(self.classes):
            raise ValueError("classes must be two or more different names")
        return self


class Evidence(Options):
    """What predictors may see, among the rows that pass the gate."""

    modalities: Many[Modality] = ["ehr", "pathology", "radiology", "expression"]
    """Only rows of these."""
    include: Many[Code] = ["*"]
    """Only these codes."""
    exclude: Many[Code] = []
    """Never these codes."""
    undated: Many[Code] = []
    """Codes that are evidence even without a time, because they never change."""
    birth: Many[Code] = ["MEDS_BIRTH"]
    """Gives `AGE`, in years at the landmark, to subjects who have no such row."""


class Task(Options):
    name: str = Field(pattern=r"^\w[\w .+()-]{0,99}$")
    """Default: the name under which it is registered, or the file's name."""
    title: str = ""
    """Its heading in the report."""
    question: str = Field(min_length=1)
    """What predictors are asked."""
    population: Population
    landmark: Landmark = Field(default_factory=Landmark)
    outcome: Outcome = Field(default_factory=Outcome)
    evidence: Evidence = Field(default_factory=Evidence)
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
        line, next_line = self.landmark.line, self.outcome.next_line
        if next_line is not None and (line is None or next_line <= line):
            raise ValueError("outcome.next_line must be above landmark.line")
        if len({model.label for model in self.models}) < len(self.models):
            raise ValueError("two models have the same label; give one its own name")
        return self

    def scoring_in(self, study: Study) -> Scoring:
        given = study.scoring
        alpha = (
            list(dict.fromkeys(given.alpha or self.alpha))
            if self.outcome.kind == "class" and study.split.over(self.split).calibration != 0
            else []
        )
        return given.model_copy(update={"alpha": alpha, "metrics": given.metrics or self.metrics})

    def split_in(self, study: Study) -> SplitSpec:
        spec = study.split.over(self.split)
        calibration = spec.calibration or (0.5 if self.scoring_in(study).alpha else None)
        return spec.model_copy(update={"calibration": calibration if self.outcome.kind == "class" else None})


def read_task(path: Path, name: str | None = None) -> Task:
    values = {str(key).lower(): value for key, value in read_mapping(path).items()}
    task = validate(Task, {"name": name or path.stem, **values}, str(path))
    here = {"relative_to": path.parent.absolute()}
    models = [model.model_copy(update=here) for model in task.models]
    return task.model_copy(update={"data": task.data.model_copy(update=here), "models": models})
