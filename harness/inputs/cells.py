"""Text, identifiers, numbers and yes-or-no cells, as people write them."""

import re
from collections.abc import Sequence

import polars as pl

from harness.errors import InputError
from harness.inputs.tables import Table

MISSING = ["na", "n/a", "#n/a", "nan", "nat", "null", "none", "."]

_GROUPED = r"^[-+]?[1-9]\d{0,2}(%s\d{3})+(%s\d+)?$"
_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{4})([ T]\d\d?:.*)?$"
_EVENT_WORDS = {
    **dict.fromkeys(["1", "1.0", "true", "yes", "event", "dead", "deceased"], True),
    **dict.fromkeys(["0", "0.0", "false", "no", "censored", "alive", "living"], False),
}


def text(table: Table, column: str) -> pl.Series:
    cells = table.column(column)
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        raise InputError(f"{table.name}, column {column}: expected plain values, but got {cells.dtype}")
    return cells.cast(pl.String)


def composed(cells: pl.Series) -> pl.Series:
    """Text with each accented letter in one standard form."""
    return cells.str.normalize("NFC") if (cells.str.len_bytes() != cells.str.len_chars()).any() else cells


def filled_text(table: Table, column: str) -> pl.Series:
    cells = text(table, column)
    table.refuse(cells.is_null(), column, "is empty")
    return cells


def identifiers(table: Table, column: str) -> pl.Series:
    """Identifiers as text. A column of whole numbers saved as `12.0` reads as `12`."""
    cells = filled_text(table, column)
    if cells.str.ends_with(".0").any() and cells.str.contains(r"^\d+(\.0)?$").all():
        return cells.str.strip_suffix(".0")
    return cells


def is_missing(cells: pl.Series) -> pl.Series:
    return cells.is_null() | cells.str.to_lowercase().is_in(MISSING)


def numbers(table: Table, column: str, *, lenient: bool = False) -> pl.Series:
    """Finite numbers, null where missing. With `lenient`, anything else gives NaN in place of an error."""
    if table.column(column).dtype == pl.Float64 or table.column(column).dtype.is_integer():
        values = table.column(column).cast(pl.Float64).fill_nan(None)
    else:  # a 32-bit 3.9 goes through text too, so that it stays 3.9
        cells = text(table, column)
        values = cells.cast(pl.Float64, strict=False).fill_nan(None)
        if values.null_count() > cells.null_count():
            values = _respell(table, column, cells).cast(pl.Float64, strict=False)
            values = values.fill_null(float("nan")).set(is_missing(cells), None)
    if not lenient:
        table.refuse(~values.is_finite(), column, "is not a finite number")
    return values


def values(table: Table, column: str) -> tuple[pl.Series, pl.Series]:
    """A column of results as numbers and text: a cell such as `<5` or `positive` stays text."""
    cells = text(table, column)
    if table.column(column).dtype.is_temporal() or 2 * cells.str.contains(_DATE).sum() > cells.count():
        raise InputError(f"{table.name}, column {column}: holds dates, which a predictor may not see")
    parsed = numbers(table, column, lenient=True)
    worded = ~parsed.is_finite().fill_null(True)
    if worded.any():  # among words, "none" is an answer
        worded |= cells.str.to_lowercase().eq_missing("none")
    return parsed.set(worded, None), composed(cells).set(~worded, None)


def wildcard(patterns: Sequence[str]) -> re.Pattern[str]:
    """Fits any of the patterns in any letter case, with `*` for any run of characters. Use `fullmatch`."""
    choices = [".*".join(map(re.escape, pattern.split("*"))) for pattern in patterns]
    return re.compile("|".join(choices) or "(?!)", re.DOTALL | re.IGNORECASE)


def among(table: Table, column: str, wanted: Sequence[str]) -> pl.Series:
    """True where the cell fits one of the wanted words or patterns, or equals one of the wanted numbers."""
    cells = text(table, column).str.normalize("NFKC").str.replace_all(r"\s+", " ")
    words = pl.Series(wanted, dtype=pl.String).str.normalize("NFKC")
    fitting = list(filter(wildcard(words.to_list()).fullmatch, cells.filter(cells.is_not_null()).unique()))
    found = cells.is_in(fitting)
    figures = words.cast(pl.Float64, strict=False).drop_nulls().drop_nans().to_list()
    if figures:
        found |= numbers(table, column, lenient=True).is_in(figures)
    return found.fill_null(False)


def _respell(table: Table, column: str, cells: pl.Series) -> pl.Series:
    """Remove thousands separators and decimal commas. The column as a whole tells which a comma is."""
    cells = cells.str.normalize("NFKC").str.replace("−", "-", literal=True)
    spaced = cells.str.contains(_GROUPED % ("[ ']", "[.,]")).fill_null(False)
    cells = cells.str.replace_all("[ ']", "").zip_with(spaced, cells)
    as_point = cells.str.contains(_GROUPED % (",", r"\.")) | cells.cast(pl.Float64, strict=False).is_not_null()
    as_comma = cells.str.contains(_GROUPED % (r"\.", ",") + r"|^[-+]?\d*,?\d+([eE][-+]?\d+)?$")
    only_point = (as_point & ~as_comma & cells.str.contains("[.,]")).any()
    only_comma = as_comma & ~as_point
    if only_point:
        table.refuse(only_comma, column, "has a decimal comma, but other rows have a decimal point")
        return cells.str.replace_all(",", "", literal=True).zip_with(as_point.fill_null(False), cells)
    if only_comma.any():
        return cells.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    cause = "could have a thousands comma or a decimal comma; save numbers without separators"
    table.refuse(as_comma & cells.str.contains(",", literal=True), column, cause)
    return cells


def events(table: Table, column: str) -> pl.Series:
    """Whether the event was observed."""
    cells = filled_text(table, column).str.to_lowercase()
    flags = cells.replace_strict(_EVENT_WORDS, default=None, return_dtype=pl.Boolean)
    table.refuse(flags.is_null(), column, "must be 1 (event) or 0 (censored)")
    return flags
