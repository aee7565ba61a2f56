"""The records of scores, their differences and their tests."""

from typing import Literal, NotRequired, TypedDict

from harness.store.records.fields import EntryTags, Essential, LeaderboardTags, Released, Rewordable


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
    """Whether the adjusted interval excludes zero, on enough events, and neither model's order is in doubt."""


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


class MixedScale(EntryTags):
    """A model whose answers to the tasks of a pooled summary cannot be ranked together."""

    scale: Released[Literal["horizon", "fit", "unknown"]]
    """What they are relative to, which differs by task."""


class FrontierChances(EntryTags):
    """The share of the resamples in which a model scores best, and is on each Pareto frontier."""

    cost_per_prediction_usd: Released[float | None]
    median_seconds: Released[float | None]
    best_probability: Released[float | None]
    cost_probability: Released[float | None]
    time_probability: Released[float | None]
    simulated: Released[bool]
