"""Text, identifiers, numbers and yes-or-no cells, as people write them."""

import re
import unicodedata
from collections.abc import Sequence
from string import ascii_lowercase

import numpy as np
import polars as pl

from harness.errors import InputError
from harness.inputs.date_spellings import mostly_dates
from harness.inputs.tables import TOTALS, DecimalMark, Table

MISSING = ["na", "n/a", "#n/a", "nan", "nat", "null", "none", ".", "._", *(f".{letter}" for letter in ascii_lowercase)]
"""In lower case. SAS and Stata tell kinds of missing number apart as `.a` to `.z`."""
WRITTEN_FOR_EMPTY = ["NA", "NULL", "NaN", "."]
"""What R, SQL, pandas and SAS write in an empty cell. Other words, such as "None", may be a finding."""

_GROUPED = r"^[-+]?[1-9]\d{0,2}(%s\d{3})+(%s\d+)?$"
_SPACERS = r"[ '\u2019]"
_SPREADSHEET_DIGITS = 15
_SCIENTIFIC = r"^\d([.,]\d+)?[eE]\+\d+$"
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


def stated_text(table: Table, column: str) -> pl.Series:
    """Text, without the words that programs write in an empty cell."""
    cells = text(table, column)
    empty = cells.is_in(WRITTEN_FOR_EMPTY).fill_null(False)
    return cells.set(empty, None) if empty.any() else cells


def identifiers(table: Table, column: str) -> pl.Series:
    """Identifiers as text. A column of whole numbers saved as `12.0` reads as `12`.

    Ids that could stand for several subjects are refused: rounded ones, marks of a missing value, and totals.
    """
    cells = filled_text(table, column)
    stored = table.column(column)
    if stored.dtype.is_integer():
        return cells
    ids = cells.unique()

    def refuse(bad: pl.Series, cause: str) -> None:
        if bad.any():
            table.refuse(cells.is_in(ids.filter(bad).implode()), column, cause, quote=True)

    rounded = "is an id that {} has rounded, so patients may be merged; export the ids again, as text"
    if stored.dtype.is_float():
        exact_up_to = 2**24 if stored.dtype == pl.Float32 else 2**53
        table.refuse(stored.abs() >= exact_up_to, column, rounded.format("storage as a float"))
    refuse(ids.is_in([*WRITTEN_FOR_EMPTY, "N/A", "nan", "null"]), "marks a missing id")
    refuse(ids.str.contains(TOTALS), "is a row of totals; delete it")
    scientific = ids.str.contains(_SCIENTIFIC)
    if scientific.any() and _written_by_r(ids, scientific):
        in_full = {id: str(int(float(id))) for id in ids.filter(scientific)}
        return cells.replace(in_full)
    refuse(scientific | _cut_to_spreadsheet_digits(ids), rounded.format("a spreadsheet"))
    if ids.str.ends_with(".0").any() and ids.str.contains(r"^\d+(\.0)?$").all():
        return cells.str.strip_suffix(".0")
    return cells


def _written_by_r(ids: pl.Series, scientific: pl.Series) -> bool:
    """R writes 100000 as `1e+05`, exactly, and the ids around it in full."""
    return ids.filter(scientific).str.contains(r"^\de\+0\d$").all() and not scientific.all()


def _cut_to_spreadsheet_digits(ids: pl.Series) -> pl.Series:
    """True for the ids of over 15 digits, if too many of their last digits are zeros for it to be chance."""
    is_long = ids.str.contains(rf"^[1-9]\d{{{_SPREADSHEET_DIGITS},40}}$")
    long_ids = ids.filter(is_long)
    surplus_digits = long_ids.str.len_bytes().sum() - _SPREADSHEET_DIGITS * len(long_ids)

    def is_cut(id: str) -> bool:
        as_in_workbook = int(float(f"{int(id):.{_SPREADSHEET_DIGITS}g}"))
        return not id[_SPREADSHEET_DIGITS:].strip("0") or int(id) == as_in_workbook

    return is_long & (surplus_digits >= 3 and all(map(is_cut, long_ids)))


def one_spelling(names: pl.Series, usual: Sequence[str] = ()) -> pl.Series:
    """Names that differ only in case or spacing are one name. It keeps its `usual` spelling, or else its first."""
    first: dict[str, str] = {}
    respelt = {}
    for name in [*usual, *names.drop_nulls().unique(maintain_order=True)]:
        key = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        respelt[name] = first.setdefault(key, name)
    return names.replace(respelt) if len(first) < len(respelt) else names


def is_missing(cells: pl.Series) -> pl.Series:
    return cells.is_null() | cells.str.to_lowercase().is_in(MISSING)


def numbers(table: Table, column: str, *, lenient: bool = False) -> pl.Series:
    """Finite numbers, null where missing. With `lenient`, anything else gives NaN in place of an error."""
    if table.column(column).dtype == pl.Float64 or table.column(column).dtype.is_integer():
        values = table.column(column).cast(pl.Float64).fill_nan(None)
    else:  # a 32-bit 3.9 goes through text too, so that it stays 3.9
        cells = text(table, column)
        if column in table.coded:
            cells = cells.replace(table.coded[column])
        values = cells.cast(pl.Float64, strict=False).fill_nan(None)
        if values.null_count() > cells.null_count() or _may_group_with_points(table):
            values = _respelt(table, column, cells, values)
    if not lenient:
        table.refuse(~values.is_finite(), column, "is not a finite number")
    return values


def values(table: Table, column: str) -> tuple[pl.Series, pl.Series]:
    """A column of results as numbers and text: a cell such as `<5` or `positive` stays text."""
    if column in table.coded:
        return pl.repeat(None, table.frame.height, dtype=pl.Float64, eager=True), composed(text(table, column))
    parsed = numbers(table, column, lenient=True)
    stated = parsed.drop_nulls().to_numpy()  # with thousands of columns, NumPy's calls cost less than polars'
    if np.isfinite(stated).all():
        if ((stated >= 1900_01_01) & (stated <= 2099_12_31)).any():
            refuse_dates(table, column)
        return parsed, pl.Series(dtype=pl.String).clear(len(parsed))
    worded = ~parsed.is_finite().fill_null(True)
    refuse_dates(table, column)
    cells = text(table, column)
    worded |= cells.str.to_lowercase().eq_missing("none")  # among words, "none" is an answer
    return parsed.set(worded, None), composed(cells).set(~worded, None)


def holds_dates(table: Table, column: str) -> bool:
    """Whether a column is mostly dates, in any spelling that `times` reads."""
    return table.column(column).dtype.is_temporal() or mostly_dates(text(table, column))


def refuse_dates(table: Table, column: str) -> None:
    if holds_dates(table, column):
        raise InputError(f"{table.name}, column {column}: holds dates, which a predictor may not see")


def wildcard(patterns: Sequence[str]) -> re.Pattern[str]:
    """Fits any of the patterns in any letter case, with `*` for any run of characters. Use `fullmatch`."""
    choices = [".*".join(map(re.escape, pattern.split("*"))) for pattern in patterns]
    return re.compile("|".join(choices) or "(?!)", re.DOTALL | re.IGNORECASE)


def among(table: Table, column: str, wanted: Sequence[str]) -> pl.Series:
    """True where the cell fits one of the wanted words or patterns, or equals one of the wanted numbers."""
    cells = text(table, column)
    words = pl.Series(wanted, dtype=pl.String).str.normalize("NFKC")
    written = cells.unique().drop_nulls()
    tidied = written.str.normalize("NFKC").str.replace_all(r"\s+", " ")
    pattern = wildcard(words.to_list())
    named = wildcard([word for word in words if word != "*"])
    fitting = [
        cell
        for cell, tidy in zip(written, tidied, strict=True)
        if (named if cell in WRITTEN_FOR_EMPTY else pattern).fullmatch(tidy)
    ]
    found = cells.is_in(fitting)
    figures = words.cast(pl.Float64, strict=False).drop_nulls().drop_nans().to_list()
    if figures:
        found |= numbers(table, column, lenient=True).is_in(figures)
    return found.fill_null(False)


def _may_group_with_points(table: Table) -> bool:
    """Where decimals follow a comma, spreadsheets put semicolons or tabs between cells, and write 1493 as 1.493."""
    return table.decimal == "comma" or (table.decimal is None and table.separator in (";", "\t", "|"))


def _respelt(table: Table, column: str, cells: pl.Series, plain: pl.Series) -> pl.Series:
    """The numbers without thousands separators and decimal commas. `plain` has those that need no change."""
    others = cells.filter(plain.is_null()).drop_nulls().unique()
    has_separators = others.str.normalize("NFKC").str.contains(r"^[-+−]?[\d\s.,'\u2019]*\d([eE][-+]?\d+)?$").any()
    if has_separators or (_may_group_with_points(table) and _points_are_unclear(table, cells, plain)):
        plain = _without_separators(table, column, cells).cast(pl.Float64, strict=False).fill_nan(None)
    words = others.filter(~is_missing(others))
    if words.is_empty():
        return plain
    return plain.set((cells.is_in(words.implode()) & plain.is_null()).fill_null(False), float("nan"))


def _points_are_unclear(table: Table, cells: pl.Series, plain: pl.Series) -> bool:
    """A point separates no thousands if the column has a number such as 0.125, 12.5 or 1250."""
    if table.decimal is None:
        size = plain.abs()
        if (size.is_between(0, 1, closed="none") | (size >= 1000)).any() or cells.str.contains(r"\.\d\d?$").any():
            return False
    return cells.str.contains(".", literal=True).any()


def _without_separators(table: Table, column: str, cells: pl.Series) -> pl.Series:
    """The column as a whole tells which mark is the decimal one."""
    cells = cells.str.normalize("NFKC").str.replace("−", "-", literal=True)
    spaced = cells.str.contains(_GROUPED % (_SPACERS, "[.,]")).fill_null(False)
    cells = cells.str.replace_all(_SPACERS, "").zip_with(spaced, cells)
    as_point = cells.str.contains(_GROUPED % (",", r"\.")) | cells.cast(pl.Float64, strict=False).is_not_null()
    as_comma = cells.str.contains(_GROUPED % (r"\.", ",") + r"|^[-+]?\d*,?\d+([eE][-+]?\d+)?$")
    only_point = as_point & ~as_comma & cells.str.contains("[.,]")
    only_comma = as_comma & ~as_point
    mark = table.decimal
    if mark is None and (only_point.any() or only_comma.any()):
        mark = "point" if only_point.any() else "comma"
    if mark is None:
        mark = _mark_of_table(table, column, cells.set(~(as_point & as_comma).fill_null(False), None))
    if mark == "point":
        table.refuse(only_comma, column, "has a decimal comma, but other rows have a decimal point")
        return cells.str.replace_all(",", "", literal=True).zip_with(as_point.fill_null(False), cells)
    table.refuse(only_point, column, "has a decimal point, but the decimal mark is given as a comma")
    respelt = cells.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    return respelt.zip_with(as_comma.fill_null(False), cells)


def _mark_of_table(table: Table, column: str, either_way: pl.Series) -> DecimalMark:
    """For a column whose every mark could be a thousands separator: what the other columns show, if that is sure."""
    with_comma = either_way.str.contains(",", literal=True)
    with_point = either_way.str.contains(".", literal=True)
    if not with_comma.any() and not (with_point.any() and _may_group_with_points(table)):
        return "point"
    shown = table.decimal_marks
    if shown == {"point"}:
        return "point"
    if shown == {"comma"} and table.separator == ";":
        return "comma"
    fix = (
        "save it with commas between cells and no thousands separators. "
        "An event table or a mapping also takes data.decimal=point or comma"
    )
    table.refuse(with_comma, column, f"could have a thousands comma or a decimal comma; {fix}")
    as_written = either_way.cast(pl.Float64, strict=False)
    if table.separator == ";" or "comma" in shown or _smaller_than_whole_numbers(as_written):
        table.refuse(with_point, column, f"is ambiguous: it could have a thousands point or a decimal point; {fix}")
    return "point"


def _smaller_than_whole_numbers(values: pl.Series) -> bool:
    """Whether the fractions look like thousands that were misread, as 1.493 does beside 434."""
    is_whole = values == values.floor()
    fractions = values.filter(~is_whole)
    return is_whole.any() and bool((fractions < values.filter(is_whole).max()).all())


def events(table: Table, column: str) -> pl.Series:
    """Whether the event was observed."""
    cells = filled_text(table, column).str.to_lowercase()
    flags = cells.replace_strict(_EVENT_WORDS, default=None, return_dtype=pl.Boolean)
    if column in table.coded and flags.has_nulls():
        by_number = numbers(table, column).replace_strict({0: False, 1: True}, default=None, return_dtype=pl.Boolean)
        flags = flags if (flags != by_number).any() else by_number
    table.refuse(flags.is_null(), column, "must be 1 (event) or 0 (censored)")
    return flags
