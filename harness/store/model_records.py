"""The records of `results.json` on the models and on power. None is released."""

from typing import TypedDict

from harness.store.records import EntryTags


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
