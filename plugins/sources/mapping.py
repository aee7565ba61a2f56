"""The YAML file that says how plain tables become events."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field, FiniteFloat, model_validator

import harness
from harness import tables as reader

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
"""A column's name in braces, inside a code or a path."""


class Time(harness.Options):
    """A date column, an offset in one unit, or both. An offset is a column's name or a number."""

    date: str | None = None
    days: FiniteFloat | str | None = None
    weeks: FiniteFloat | str | None = None
    months: FiniteFloat | str | None = None
    years: FiniteFloat | str | None = None
    plus_days: int = Field(default=0, ge=-366, le=366)
    """Moves a time that is known only by its month or year to the middle of it."""

    @model_validator(mode="before")
    @classmethod
    def _from_column(cls, value: Any) -> Any:
        return {"date": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_offset(self) -> Self:
        if len(self.offsets) > 1 or not (self.offsets or self.date):
            raise ValueError(f"give a date column, or one of {', '.join(reader.DAYS_PER)}, as in {{days: COLUMN}}")
        return self

    @property
    def offsets(self) -> dict[str, float | str]:
        return {unit: getattr(self, unit) for unit in reader.DAYS_PER if getattr(self, unit) is not None}


class Filtered(harness.Options):
    where: dict[str, reader.Many[str | bool]] = {}
    """Keep the rows in which every one of these columns has one of its values."""
    unless: dict[str, reader.Many[str | bool]] = {}
    """Drop the rows in which any of these columns has one of its values."""


class Event(Filtered):
    """The events that each row of a table gives: one `code`, or one for each of `columns`."""

    code: str | None = Field(default=None, min_length=1)
    columns: dict[str, str] = {}
    """By code, the column that holds its value. A list of columns gives codes of the same names."""
    time: Time | None
    available: Time | None = None
    value: FiniteFloat | str | None = None
    """A column of numbers or words, or a fixed number."""
    text: str | None = None
    """A column that is read as text, even where it looks like a number."""
    scale: FiniteFloat = 1
    unit: str | None = None
    modality: reader.Modality = "ehr"
    path: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, values: Any) -> Any:
        columns = values.get("columns") if isinstance(values, dict) else None
        if isinstance(columns, list):
            return values | {"columns": {str(column): column for column in columns}}
        return values

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if bool(self.code) == bool(self.columns):
            raise ValueError("give either code or columns")
        if self.columns and (self.value is not None or self.text):
            raise ValueError("columns already names the values; leave out value and text")
        if self.unit and self.text:
            raise ValueError("give either unit or text")
        return self

    @property
    def times(self) -> list[Time]:
        return [time for time in (self.time, self.available) if time]

    @property
    def has_fixed_time(self) -> bool:
        """Whether it has the same time, or none, in every row."""
        return self.time is None or not any(
            isinstance(part, str) for part in (self.time.date, *self.time.offsets.values())
        )

    @property
    def marks_every_row(self) -> bool:
        """Whether it gives each row the same event at the same time, as a table of patients does with day 0."""
        varies = (
            self.where or self.text or self.path or isinstance(self.value, str) or PLACEHOLDER.search(self.code or "")
        )
        return self.time is not None and self.has_fixed_time and not varies

    @property
    def values(self) -> dict[str, float | str | None]:
        """By code, where its value comes from."""
        return {self.code: self.value} if self.code else dict(self.columns)

    def named_columns(self) -> list[str]:
        names = [*self.values.values(), self.text, *self.where, *self.unless]
        names += PLACEHOLDER.findall(" ".join([*self.values, self.path or ""]))
        names += [name for time in self.times for name in (time.date, *time.offsets.values())]
        return [name for name in names if isinstance(name, str)]


class Reading(reader.Reading):
    """Given at the top of the mapping, these hold for every table that does not give its own."""

    subject: str = "subject_id"
    """The column of ids."""
    subject_prefix: str = ""
    """Goes before each id. `*` stands for what it matched in the file's name, and `{column}` for the row's cell."""
    same_subjects: bool = False
    """Whether an id that is listed as a patient more than once is the same patient."""
    extra_header_rows: int = Field(default=0, ge=0, le=50)
    """Rows to skip below the column names."""
    missing: reader.Many[str] = []
    """Words or numbers that stand for an empty cell, in every column."""


class MappedTable(Reading, Filtered):
    file: reader.FileOrFrame
    keep: reader.Many[str] = []
    """Columns that `split.by` can name. They are never evidence."""
    events: reader.Many[Event] = Field(min_length=1)

    def named_columns(self) -> list[str]:
        of_events = [name for event in self.events for name in event.named_columns()]
        return list(
            dict.fromkeys(
                [
                    self.subject,
                    *PLACEHOLDER.findall(self.subject_prefix),
                    *self.where,
                    *self.unless,
                    *self.keep,
                    *of_events,
                ]
            )
        )


class Mapping(Reading):
    tables: reader.Many[MappedTable] = Field(min_length=1, max_length=100)
    notes: reader.Many[str] = []
    """What the report must say about these data."""

    @property
    def anchored(self) -> set[bool]:
        """For the times that it gives: whether they are tied to a calendar date."""
        return {time.date is not None for table in self.tables for event in table.events for time in event.times}

    @model_validator(mode="after")
    def _one_clock(self) -> Self:
        if len(self.anchored) > 1:
            fix = "say which date each offset counts from, as in {date: COLUMN, days: COLUMN}"
            raise ValueError(f"some times are dates and others are offsets, so they cannot be ordered; {fix}")
        return self


def read_mapping(values: dict[str, Any], path: Path | str, overrides: dict[str, Any]) -> Mapping:
    """The mapping, with its top-level settings and their `overrides` handed down to each table."""
    if not any(str(key).lower() == "tables" for key in values):
        raise harness.InputError(f"{path}: a mapping needs a list under 'tables'")
    mapping = reader.validate(Mapping, values, str(path))
    shared = mapping.model_dump(include=set(Reading.model_fields)) | overrides
    own = [table.model_copy(update=shared | _stated(table)) for table in mapping.tables]
    return mapping.model_copy(update={"tables": own})


def _stated(table: MappedTable) -> dict[str, Any]:
    return table.model_dump(include=set(Reading.model_fields), exclude_unset=True)
