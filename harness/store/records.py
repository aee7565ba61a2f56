"""The records of `results.json`. Each field is defined here, once, and marked with who may see it.

A field without a mark stays with the custodian: `harness release` leaves it out.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from typing import Annotated, Any, Literal, NotRequired, TypedDict, TypeVar, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")
Record = Mapping[str, Any]
"""A record of any list, a scorer's own included."""


class Mark(Enum):
    RELEASED = auto()
    """A release may show it."""
    ESSENTIAL = auto()
    """Every frozen study has it. If it is missing, `harness verify` reports a fault, not a difference of version."""
    REWORDABLE = auto()
    """A later version may reword it, and `harness verify` still passes."""


Released = Annotated[T, Mark.RELEASED]
Essential = Annotated[T, Mark.RELEASED, Mark.ESSENTIAL]
Rewordable = Annotated[T, Mark.RELEASED, Mark.REWORDABLE]


class LeaderboardTags(TypedDict):
    task: Essential[str]
    evidence: Essential[str]


class EntryTags(LeaderboardTags):
    model: Essential[str]


class ScoreTags(EntryTags):
    """The settings of a metric's variant, such as `alpha`, stand between `metric` and `view`."""

    metric: Essential[str]
    view: Essential[str]
    group: Essential[str]
    """`all`, a group that is scored apart, or a subgroup as `COLUMN: VALUE`."""
    share: Essential[float]
    """Of the development subjects, on a learning curve. Otherwise 1."""
    simulated: Released[bool]


class Interval(TypedDict):
    low: Essential[float | None]
    high: Essential[float | None]
    inestimable: Released[int]
    """How many resamples had no value."""


class Estimated(Interval):
    """A scorer's `details` add fields."""

    value: Essential[float | None]
    eligible: Essential[int]
    evaluated: Essential[int]
    pairs: int | None
    reason: Rewordable[str | None]
    """Why there is no value."""
    events: Released[int | None]
    horizon_days: NotRequired[Released[float]]
    by_influence: NotRequired[Released[bool]]
    """Present if the interval comes from each subject's influence, and not from resamples."""
    guessing: NotRequired[Released[float]]
    """What the best guess scores on these subjects, for a metric that has no fixed level of chance."""
    observed: NotRequired[float]
    expected: NotRequired[float]
    """The two risks of a metric that calibrates their `level`."""
    e50: NotRequired[Released[float]]
    e90: NotRequired[Released[float]]
    """The median and the 90th percentile of the errors of calibration."""
    kaplan_meier: NotRequired[float]
    """Net benefit from the Kaplan-Meier or Aalen-Johansen risk of those treated."""


class Score(ScoreTags, Estimated):
    pass


class Difference(Interval):
    difference: Essential[float | None]
    """The model's score minus the baseline's."""
    adjusted_low: Essential[float | None]
    adjusted_high: Essential[float | None]
    sd: Released[float | None]
    events: Released[int | None]
    family: Released[int]
    """How many comparisons the adjusted interval allows for."""
    reason: Rewordable[str | None]
    value: Released[float | None]
    baseline_value: Released[float | None]
    eligible: Released[int]


class Comparison(ScoreTags, Difference):
    baseline: Essential[str]
    baseline_evidence: Essential[str]
    clear: NotRequired[Released[bool]]
    """Whether the adjusted interval excludes zero, on enough events, and neither model is `reversed`."""


class RepetitionScore(Score):
    """The score with only some of the repetitions, and its difference from that with all."""

    repetitions: Released[int]
    cost_per_prediction_usd: Released[float | None]
    difference: Released[float | None]
    difference_low: Released[float | None]
    difference_high: Released[float | None]
    enough: NotRequired[bool]
    """True for the fewest repetitions from which on no score is clearly worse than with all."""


class PermutationTest(ScoreTags):
    value: Released[float]
    null_mean: Released[float]
    null_low: Released[float | None]
    null_high: Released[float | None]
    p_value: Released[float]
    permutations: Released[int]


class AddedValue(EntryTags):
    """The likelihood ratio test of whether a model adds to the baseline, on the patients whom both answered."""

    baseline: Released[str]
    chi_squared: Released[float | None]
    p_value: Released[float | None]
    patients: Released[int]
    events: int
    reason: Rewordable[str | None]
    simulated: Released[bool]
    clear: NotRequired[Released[bool]]
    """Whether it adds, allowing for all such tests in the study."""


class TiedPairs(EntryTags):
    """On the cases that the model answered in the first repeat of the split."""

    metric: Released[str]
    patients: Released[int]
    share: Released[float]
    """Of the weight of the metric's pairs."""
    cost: Released[float | None]
    """What the model would gain by ordering the tied pairs as well as the others. Null if all are tied."""
    simulated: Released[bool]


class CensoringTest(LeaderboardTags):
    """Whether the models' answers, or the commonest fields of the evidence, predict censoring before the horizon."""

    covariates: Released[int]
    p_value: Released[float | None]
    reason: Rewordable[str | None]
    simulated: Released[bool]


class CensoringScore(EntryTags):
    """A score with failures penalised, under weights that allow for the dependence that the test found."""

    metric: Released[str]
    value: Released[float | None]
    simulated: Released[bool]


class SecondScore(EntryTags):
    """The ranking score, and the same on other evidence for the same patients. Failures are penalised."""

    patients: Released[int]
    value: Released[float | None]
    second_value: Released[float | None]
    fall_low: Released[float | None]
    fall_high: Released[float | None]
    """The 95% interval of how much worse the second is."""
    simulated: Released[bool]


class Memorisation(SecondScore):
    """The second score is on nudged records."""

    set_against: Released[str | None]
    """The fitted model whose own fall is allowed for, if the study has one."""
    excess_fall: Released[float | None]
    excess_fall_low: Released[float | None]
    """A one-sided lower limit that allows for every model in the study."""


class FrontierChances(EntryTags):
    """The share of the resamples in which a model scores best, and is on each Pareto frontier."""

    cost_per_prediction_usd: Released[float | None]
    median_seconds: Released[float | None]
    best_probability: Released[float | None]
    cost_probability: Released[float | None]
    time_probability: Released[float | None]
    simulated: Released[bool]


class ApiCalls(TypedDict, total=False):
    """The fields of `Execution` that only a model with API calls has."""

    calls: Released[int]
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


class Rank(EntryTags):
    """The decisions about one model that has a score and did not fail on every case."""

    rank: int
    """From 1."""
    beats_chance: Released[bool | None]
    """Null if only more permutations could tell."""
    on_cost_frontier: bool
    on_time_frontier: bool


class Power(TypedDict):
    events: int
    comparisons: int
    power: float
    smallest_difference: float
    """A true difference of this size is called clear with the probability `power`."""
    target_difference: float
    events_needed: int
    """For `smallest_difference` to be `target_difference`."""


class Detectable(EntryTags, Power):
    baseline: str


class CalibrationFinding(EntryTags):
    """Whether a ratio is clearly and materially away from 1. Null if it has no interval, or too few events."""

    level: Literal["below", "above", "unclear"] | None
    """Of observed over expected. Below 1, the model overstates risk."""
    spread: Literal["below", "above", "unclear"] | None
    """Of the calibration slope. Below 1, its risks are too extreme."""


NoChoice = Literal[
    "no_score",
    "no_intervals",
    "not_above_chance",
    "only_model",
    "same_score",
    "too_close",
    "withdrawn",
    "too_good",
    "memorised",
    "reversed",
    "failures_decide",
]
"""The last four are kinds of alarm."""
Doubt = Literal[
    "near_perfect",
    "suspect_field",
    "dependent_censoring",
    "unchecked_failures",
    "chance_unsettled",
    "cross_validation",
    "few_resamples",
    "few_events",
]
Certainty = Literal["sure", "fairly sure", "not sure"]


class Verdict(LeaderboardTags):
    choice: str | None
    no_choice: NoChoice | None
    """Why `choice` is null."""
    tied: list[str]
    """The models that are not shown to be worse than the first, itself included."""
    certainty: Certainty | None
    doubts: list[Doubt]
    first: list[str]
    """The models that share the best score."""
    beaten: list[str]
    not_compared: list[str]
    flagged: list[str]
    """If `no_choice` is a kind of alarm: the models that raised it."""
    cheapest: str | None
    """Among the tied models that beat chance, one that costs materially less than any other. It is the `choice`."""
    costs_matter: bool
    """Whether any model's cost is, or may be, large enough to decide anything."""
    miscalibrated: list[str]
    """Those of `first` and `cheapest` whose risks are clearly wrong in size."""
    above_chance_unadjusted: bool
    """Whether the first model's plain interval lies above chance."""
    permutations_needed: int
    """The fewest with which any model here could be shown to beat chance."""


CautionKind = Literal[
    "all_failed",
    "some_failed",
    "other_model_replied",
    "unknown_cost",
    "too_few_events",
    "few_events",
    "inestimable_resamples",
    "few_resamples",
    "conditional_intervals",
]


class Caution(LeaderboardTags):
    """A limit of a leaderboard that its reader must be told."""

    kind: CautionKind
    model: str | None
    count: int | None
    """Of the cases, calls, events or resamples."""


class Alarm(LeaderboardTags):
    """A sign that a leaderboard may mislead."""

    kind: str
    """`scorer` if a scorer's figure raised it."""
    model: str | None
    alarm: str
    """In words."""


class SetCaution(EntryTags):
    alpha: float
    text: str
    simulated: bool


SetThreshold = TypedDict(
    "SetThreshold",
    {
        "task": str,
        "model": str,
        "evidence": str,
        "rule": str,
        "alpha": float,
        "fold": int | None,
        "class": str,
        "threshold": float,
        "always_included": bool,
        "subjects": int,
        "calibration": int,
        "failed": int,
        "simulated": bool,
    },
)


class Assurance(TypedDict):
    topic: Essential[str]
    statement: Rewordable[str]
    enforced: Essential[bool]


class Spend(TypedDict):
    """Of the whole run folder. A call of unknown cost counts at its reservation."""

    api_cost_usd: float
    calls: int
    unknown_cost_calls: int
    unknown_cost_limit_usd: float


class ResultsFile(TypedDict):
    """Scorers add lists of their own. A release makes the decisions again, from what it shows."""

    format: int
    cohorts: Essential[list[CohortFlow]]
    tasks: Essential[list[TaskRecord]]
    metrics: Essential[list[MetricRecord]]
    scores: Essential[list[Score]]
    comparisons: Essential[list[Comparison]]
    execution: Essential[list[Execution]]
    failures: Essential[list[FailureCount]]
    summaries: Essential[list[TaskRecord]]
    frontier: Released[list[FrontierChances]]
    repetitions: Essential[list[RepetitionScore]]
    permutations: Essential[list[PermutationTest]]
    added_value: Released[list[AddedValue]]
    tied_pairs: NotRequired[Released[list[TiedPairs]]]
    censoring_tests: NotRequired[Released[list[CensoringTest]]]
    censoring_scores: NotRequired[Released[list[CensoringScore]]]
    memorisation: NotRequired[Released[list[Memorisation]]]
    without_suspects: NotRequired[Released[list[SecondScore]]]
    characteristics: NotRequired[list[Characteristic]]
    model_settings: NotRequired[list[ModelSettings]]
    model_coefficients: NotRequired[list[Coefficient]]
    set_thresholds: NotRequired[list[SetThreshold]]
    pooled_set_thresholds: NotRequired[list[SetThreshold]]
    set_cautions: NotRequired[list[SetCaution]]
    spend: Annotated[Spend | None, Mark.ESSENTIAL]
    scoring: Annotated[dict[str, Any], Mark.ESSENTIAL]
    packages: dict[str, str]
    assurances: NotRequired[Annotated[list[Assurance], Mark.ESSENTIAL]]
    ranks: Released[list[Rank]]
    detectable: list[Detectable]
    calibration: list[CalibrationFinding]
    verdicts: list[Verdict]
    cautions: list[Caution]
    alarms: Annotated[list[Alarm], Mark.REWORDABLE]


def record_types() -> dict[str, type]:
    """By the name of each of the engine's lists: the type of its records."""
    hints = get_type_hints(ResultsFile)
    return {name: get_args(hint)[0] for name, hint in hints.items() if get_origin(hint) is list}


def marked(record_type: type, mark: Mark) -> list[str]:
    """The fields of a record type, or the entries of `ResultsFile`, that have this mark."""
    names = []
    for name, hint in get_type_hints(record_type, include_extras=True).items():
        if get_origin(hint) is NotRequired:
            (hint,) = get_args(hint)
        if get_origin(hint) is Annotated and mark in get_args(hint):
            names.append(name)
    return names


def variant_of(score: Record) -> dict[str, Any]:
    """The settings of a score's metric, such as `alpha`. Empty for a record that is no score."""
    fields = list(score)
    if "metric" not in fields or "view" not in fields:
        return {}
    return {name: score[name] for name in fields[fields.index("metric") + 1 : fields.index("view")]}


def grouped(records: Iterable[T], field: str) -> dict[Any, list[T]]:
    """The records by their value of `field`, which is `None` if they lack it. Any other value gives an empty list."""
    groups: dict[Any, list[T]] = defaultdict(list)
    for record in records:
        groups[cast(Record, record).get(field)].append(record)
    return groups
