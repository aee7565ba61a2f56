"""The records of what was decided from the scores: ranks, verdicts, cautions and alarms."""

from typing import Literal, TypedDict

from harness.store.records.fields import EntryTags, LeaderboardTags, Released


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
    "mixed_scales",
    "failures_decide",
]
"""The last five are kinds of alarm."""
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
