"""The records of what was run: the cohorts, the tasks, the models and what they cost."""

from typing import Literal, NotRequired, TypedDict

from harness.store.records.fields import EntryTags, Essential, Released, Rewordable


class ApiCalls(TypedDict, total=False):
    """The fields of `Execution` that only a model with API calls has."""

    calls: Released[int]
    batched_calls: Released[int]
    """Only if there are any."""
    split_predictions: Released[int]
    model_asked: Released[str | None]
    models_replied: Released[str | None]
    paid: Released[bool]
    uncached_cost_usd: Released[float | None]
    unknown_cost_calls: Released[int]
    unknown_cost_limit_usd: Released[float]
    input_tokens: Released[int]
    cache_read_tokens: Released[int]
    cache_write_tokens: Released[int]
    output_tokens: Released[int]
    reasoning_tokens: Released[int]


class Execution(EntryTags, ApiCalls):
    predictions: Essential[int]
    failed: Essential[int]
    attempts: Released[int | None]
    cost_usd: Essential[float | None]
    cost_per_prediction_usd: Essential[float | None]
    median_seconds: Essential[float | None]
    p95_seconds: Released[float | None]
    median_model_seconds: Released[float | None]
    p95_model_seconds: Released[float | None]
    machine_seconds: Released[float | None]
    predictions_per_second: Released[float | None]
    hourly_rate_usd: Released[float]
    fit_seconds: Released[float | None]
    fit_cost_usd: Released[float | None]
    simulated: Released[bool]


class FailureCount(EntryTags):
    kind: Released[str]
    repetitions: Released[int]
    first_error: str | None
    simulated: Released[bool]


class CohortAlarm(TypedDict):
    """Something that `prepare` found in the data. `score` repeats it in `alarms`."""

    kind: str
    alarm: str


class CohortFlow(TypedDict):
    """Who was in the data, who was left out, and who was tested.

    A count that is marked as released must also be listed in `blind/suppression.py`, which hides small ones.
    """

    task: Released[str]
    data: str
    simulated: Released[bool]
    subjects: Released[int | None]
    excluded: Released[dict[str, int]]
    eligible: Released[int | None]
    events: Released[int | None]
    event_types: Released[dict[str, int]]
    split: Released[str]
    development: Released[int | None]
    test: Released[int]
    test_events: Released[int | None]
    unused: Released[int | None]
    notes: Released[list[str]]
    smallest_group: NotRequired[Released[int]]
    """The report shows no count of patients below this."""
    evaluate: NotRequired[Released[str]]
    """`development` if the test patients were left out. `test` then counts the development patients who were scored."""
    configurations: NotRequired[Released[int]]
    """How many the folder has scored on any of the scored patients, the present ones included."""
    asked: NotRequired[Released[int | None]]
    """If the scores are weighted from a sample: how many of the test patients the models were asked about."""
    drawn_at_random: NotRequired[int]
    """How many of those stand for more patients than themselves."""
    controls: NotRequired[Released[int]]
    """The run's `sample.controls`."""
    competing_events: NotRequired[Released[int | None]]
    cohort_names: NotRequired[list[str]]
    """In an external validation: the names of the development cohort and of the test cohort."""
    late_entrants: NotRequired[int]
    """The eligible subjects who joined the cohort after their landmark."""
    classes: NotRequired[Released[dict[str, int]]]
    groups: NotRequired[Released[dict[str, int]]]
    subgroups: NotRequired[Released[list[str]]]
    calibration: NotRequired[Released[int]]
    cuts_days: NotRequired[Released[list[float]]]
    preparation_seconds: NotRequired[Released[float]]
    alarms: NotRequired[Released[list[CohortAlarm]]]
    suspects: NotRequired[dict[str, float]]
    """The fields that alone predict the outcome suspiciously well, with Harrell's C in development."""
    has_suspects: NotRequired[Released[bool]]
    masked: NotRequired[dict[str, int]]
    """By kind: how many dates and identifiers were masked in the text."""
    images: NotRequired[int]
    subjects_with_images: NotRequired[int]
    images_left_out: NotRequired[dict[str, int]]
    rendering_seconds: NotRequired[float]


class CharacteristicCell(TypedDict, total=False):
    patients: int
    share: float
    median: float | None
    lower_quartile: float | None
    upper_quartile: float | None


class Characteristic(TypedDict):
    """A row of the table of patients. A side is null if the split lacks it, or if its cell is too small to show."""

    task: str
    variable: str
    level: str | None
    statistic: str
    """`patients`, `count` or `quartiles`."""
    development: CharacteristicCell | None
    test: CharacteristicCell | None
    all: CharacteristicCell | None
    """Under cross-validation."""
    standardised_difference: float | None
    """Test minus development, over the root of their mean variance."""


class Setting(TypedDict):
    name: str
    value: str


class ModelDescription(TypedDict):
    """What `predict` notes of a model in the journal's manifest."""

    use: str
    summary: str
    language_models: list[str]
    """Itself, or those that it calls."""
    settings: list[Setting]
    """Its options with their defaults, and its prompts."""


class ModelSettings(EntryTags, ModelDescription):
    fitted: bool
    repetitions: int
    variables: list[str]
    """The commonest codes or columns that it was given."""
    variable_count: int | None
    unnamed_variables: int
    """How many of all are rare, or past those listed."""
    learnt: list[Setting]
    first_day: str | None
    last_day: str | None
    """Of its predictions, in UTC."""


class Coefficient(EntryTags):
    variable: str | None
    """Null if too few patients have it."""
    form: str
    """`number`, `log` of one more than the number, one `level` of a category, or whether the code is `present`."""
    level: str | None
    """Null too if it is rare or free text."""
    coefficient: float
    """For one standard deviation."""
    fits: int


class TaskDetails(TypedDict, total=False):
    title: Released[str]
    question: Released[str]
    fallback_days: Released[float | None]
    cross_validated: Released[bool]
    fitted: Released[bool]
    """Whether any of its models is fitted."""
    widening: Released[float]
    """Present if fits were cross-validated: how many times wider than those of the resamples the intervals are."""
    split_by: Released[str | None]
    headline: Released[str | None]
    endpoint: Released[str | None]
    tasks: Released[list[str]]
    """For a summary: the tasks that it covers."""
    pooled: Released[bool]
    """For a summary: whether it scores its tasks' subjects together. If not, it is the mean of their scores."""
    simulated: Released[bool]


class TaskRecord(TaskDetails):
    task: Released[str]
    kind: Released[str]
    ranking: Released[str]
    horizon_days: Released[float | None]


class MetricRecord(TypedDict):
    metric: Released[str]
    label: Rewordable[str]
    meaning: Rewordable[str]
    higher_is_better: Released[bool]
    chance: Released[float | None]
    calibrates: Released[Literal["level", "spread", "error"] | None]
    absolute: Released[bool]
    """Whether it scores the size of risks, and not only their order."""
