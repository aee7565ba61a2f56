"""The time, the event and the class of each row of a patient table. No unit and no coding is guessed."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import polars as pl

import harness
from harness import tables

MAX_LISTED = 10
MAX_YEARS = 150
UNITS = "days, weeks, months or years"

_UNIT_WORDS = {"days": "days?", "weeks": "weeks?|wks?", "months": "months?|mos|mths?", "years": "years?|yrs?"}
_MAY_MEAN_NO_EVENT = re.compile(r"censor|cnsr|alive|living|surviv(ed|or)$|free$")
_SAYS_WHAT_HAPPENED = ["event", "censored", "dead", "deceased", "alive", "living"]
_UNKNOWN = ["na", "n/a", "nan", "null", "."]


def unit_in(column: str) -> str | None:
    """The one unit that a column's name gives, as `OS_MONTHS` does. `5_year_survival` gives none."""
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column)).lower()
    found = [unit for unit, spellings in _UNIT_WORDS.items() if re.search(rf"(?<!\d )\b({spellings})\b", words)]
    return found[0] if len(found) == 1 else None


def read_days(table: tables.Table, column: str, unit: str) -> pl.Series:
    try:
        days = tables.numbers(table, column) * tables.DAYS_PER[unit]
    except harness.InputError:
        if tables.text(table, column).str.contains(r"^-?\d+(\.\d+)? ?(days?|d)\b").any():
            fix = "give plain numbers, as from .dt.days in pandas or as.numeric() in R"
            raise harness.InputError(f"{table.name}, column {column}: holds durations; {fix}") from None
        if not tables.holds_dates(table, column):
            raise
        fix = "give the time from the start of follow-up, or read the dates through a mapping"
        raise harness.InputError(f"{table.name}, column {column}: holds dates; {fix}") from None
    table.refuse(days.abs() > MAX_YEARS * tables.DAYS_PER["years"], column, f"{unit} is over {MAX_YEARS} years")
    return days


def read_labels(table: tables.Table, column: str) -> pl.Series:
    """`None` is a class, as it is of a response or a toxicity. `1.0` is `1`."""
    cells = _stated(table, column).str.normalize("NFC").str.replace(r"^(-?\d+)\.0+$", "$1")
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.count() == cells.count() and (numbers % 1 != 0).any() and numbers.n_unique() > MAX_LISTED:
        raise harness.InputError(f"{table.name}, column {column}: holds measurements, but data.label needs classes")
    return cells.alias("label")


def _stated(table: tables.Table, column: str) -> pl.Series:
    cells = tables.text(table, column)
    return cells.set(cells.str.to_lowercase().is_in(_UNKNOWN).fill_null(False), None)


@dataclass(frozen=True)
class Status:
    """A table's column that says how each patient's follow-up ended."""

    table: tables.Table
    column: str

    @property
    def cells(self) -> pl.Series:
        """Each value in one spelling."""
        return _stated(self.table, self.column).str.to_lowercase().str.replace(r"^(-?\d+)\.0+$", "$1").alias("value")

    def read(self, event_values: Sequence[str], competing_values: Sequence[str]) -> pl.DataFrame:
        """`event`, and with competing values `competing`. Null where the cell is empty."""
        is_known = self.cells.is_not_null()
        competing = tables.among(self.table, self.column, competing_values) & is_known
        if event_values:
            event = tables.among(self.table, self.column, event_values)
            if (event & competing).any():
                raise harness.InputError("data: a value is among both the event_values and the competing_values")
        else:
            plain = is_known & ~competing
            event = pl.repeat(False, len(plain), eager=True).scatter(plain.arg_true(), self._by_usual_coding(plain))
        columns = {"event": event, "competing": competing} if competing_values else {"event": event}
        return pl.DataFrame(columns).select(pl.when(is_known).then(pl.all()))

    def require(self, values: Sequence[str]) -> None:
        """A misspelt value would leave its patients censored."""
        for value in values:
            if not tables.among(self.table, self.column, [value]).any():
                raise harness.InputError(f"{self.place}: no row has the value {value!r}. It holds {self.contents()}")

    def has_usual_coding(self) -> bool:
        try:
            self._by_usual_coding(self.cells.is_not_null())
        except harness.InputError:
            return False
        return True

    def _by_usual_coding(self, rows: pl.Series) -> pl.Series:
        try:
            flags = tables.events(self.table.filter(rows), self.column)
        except harness.InputError:
            self._ask_for_coding("it is not plain which values mean the event")
        is_self_evident = self.cells.filter(rows).is_in(_SAYS_WHAT_HAPPENED).all()
        if _MAY_MEAN_NO_EVENT.search(tables.column_key(self.column)) and not is_self_evident:
            self._ask_for_coding("by its name, either value could mean the event")
        return flags

    def _ask_for_coding(self, cause: str) -> NoReturn:
        values = self.cells.drop_nulls().unique().sort()
        fix = "data.event_values=VALUE"
        if len(values) == 2 and self._can_be_listed():
            fix = " or ".join(shlex.quote(f"data.event_values={value}") for value in values)
        elif len(values) > 2:
            fix += ", and data.competing_values=VALUE for any competing event"
        raise harness.InputError(f"{self.place}: {cause}. It holds {self.contents()}. Add {fix}") from None

    @property
    def place(self) -> str:
        return f"{self.table.name}, column {self.column}"

    def _can_be_listed(self) -> bool:
        """A column that was named by mistake may hold notes or names."""
        cells = self.cells.drop_nulls()
        return cells.n_unique() <= min(MAX_LISTED, max(2, len(cells) // 2)) and (cells.str.len_chars() <= 40).all()

    def contents(self) -> str:
        if not self._can_be_listed():
            return f"{self.cells.drop_nulls().n_unique():,} different values"
        counts = self.cells.drop_nulls().value_counts().sort("value")
        return ", ".join(f"{value} ({count:,} rows)" for value, count in counts.iter_rows()) or "no value"

    def note(self, flags: pl.DataFrame) -> str:
        """How the values were understood."""
        competing = flags.get_column("competing", default=pl.repeat(False, flags.height, eager=True))
        meanings = {
            "the event": flags["event"],
            "a competing event": competing,
            "censored": ~flags["event"] & ~competing,
        }
        if not self._can_be_listed():
            return f"In the column {self.column}, any value that is not given as an event means censored."
        values = {meaning: self.cells.filter(rows).unique().sort() for meaning, rows in meanings.items()}
        parts = [f"{' or '.join(found)} is {meaning}" for meaning, found in values.items() if len(found)]
        return f"In the column {self.column}, {' and '.join(parts)}."
