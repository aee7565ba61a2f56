"""The settings of a table with one row per patient."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from harness import tables

from .table_outcomes import unit_in


def _as_word(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def as_phrase(value: Any) -> Any:
    """On the command line, commas make a list."""
    return ", ".join(map(str, value)) if isinstance(value, list) else value


def _as_unit(value: Any) -> Any:
    return (unit_in(value) or value) if isinstance(value, str) else value


Word = Annotated[str, BeforeValidator(_as_word)]


class TableOptions(tables.Reading):
    time: str | None = None
    """The column with the time from day 0 to the event, or to the end of follow-up."""
    event: str | None = None
    """The column that says whether the event happened."""
    unit: Annotated[Literal["days", "weeks", "months", "years"] | None, BeforeValidator(_as_unit)] = None
    """Of `time` and `entry`. Needed unless the column's name says which."""
    event_values: tables.Many[Word] = []
    """The values that mean the event. Default: 1, true, yes or dead, if the rest are 0, false, no or alive."""
    competing_values: tables.Many[Word] = []
    """The values that mean a competing event."""
    entry: str | None = None
    """The column with the time from day 0 at which the patient joined the cohort."""
    label: str | Literal[False] | None = None
    """In place of `time` and `event`: the column with the class. For `harness apply`, `false`."""
    outcome: Annotated[str | None, BeforeValidator(as_phrase)] = Field(default=None, max_length=200)
    """The outcome in words, for the report and the question."""
    id: str | Literal[False] | None = None
    """The column of ids, or `false` to number the rows. Default: one that is named like an id, if there is any."""
    exclude: tables.Many[str] = []
    """Columns that are no evidence. `*` stands for any run of characters."""
    missing: tables.Many[str] = []
    """Further words or numbers that stand for an empty cell."""
    test: tables.FileOrFrame | None = None
    """Another table with the same columns. Models are then fitted on all of `data`, and tested on all of this."""

    @model_validator(mode="after")
    def _one_kind_of_outcome(self) -> Self:
        of_time = [self.time, self.event, self.unit, self.entry, self.event_values, self.competing_values]
        if self.label is not None and any(of_time):
            raise ValueError("give either label, or time and event")
        named = [tables.column_key(name) for name in self.named_columns()]
        if len(set(named)) < len(named):
            raise ValueError("id, time, event, entry and label must be different columns")
        return self

    def named_columns(self) -> list[str]:
        return [name for name in (self.time, self.event, self.entry, self.label, self.id) if name]
