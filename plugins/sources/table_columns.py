"""Which columns of a patient table are ids and which are evidence, and the values in them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

import harness
from harness import tables

_WHO = "patient|pat|pt|subject|subj|usubj|participant|person|case|sample|record|study"
_ID = re.compile(rf"id|pid|pidnum|mrn|no|patient|subject|(unique)?({_WHO})(id|identifier|number|num|no|nr|barcode)")
_UNNAMED = re.compile(r"\s*|_duplicated_\d+|Unnamed: \d+|\.\.\.\d+|rownames")
_YEAR_AND_MONTH = r"^((19|20)\d\d[-/](0[1-9]|1[0-2])|(0?[1-9]|1[0-2])/(19|20)\d\d)$"
_TRUTH = {"true": 1.0, "false": 0.0}


def is_unnamed(column: str) -> bool:
    """As R and pandas write and read the names of rows."""
    return bool(_UNNAMED.fullmatch(column))


def id_columns(columns: Sequence[str]) -> list[str]:
    """Those named like an id, the ones that speak of a patient first."""
    named = [name for name in columns if _ID.fullmatch(tables.column_key(name)) or name == "bcr_patient_barcode"]
    return sorted(named, key=lambda name: bool(re.match("sample|record|study|no$", tables.column_key(name))))


def without_totals(table: tables.Table, id_column: str | None) -> tables.Table:
    """Drop repeated headers and totals. Outside an id column `total` may be a finding, so it must be the last row."""
    is_header = pl.repeat(True, table.frame.height, eager=True)
    for cells in table.frame:
        if cells.dtype != pl.String:
            return table if id_column is None else _without_total_ids(table, id_column)
        if not is_unnamed(cells.name) and is_header.any():
            is_header &= cells.str.to_lowercase().eq_missing(cells.name.strip().lower())
    table = table.filter(~is_header)
    if id_column is not None:
        return _without_total_ids(table, id_column)
    is_total = table.frame.to_series().str.contains(tables.TOTALS).fill_null(False)
    return table.filter(~is_total) if is_total.sum() == 1 and is_total[-1] else table


def _without_total_ids(table: tables.Table, id_column: str) -> tables.Table:
    ids = tables.text(table, id_column).fill_null(table.frame.to_series().cast(pl.String))
    return table.filter(~ids.str.contains(tables.TOTALS).fill_null(False))


def read_ids(table: tables.Table, column: str | None) -> pl.Series:
    """Without a column, the rows are numbered from 1."""
    if column is None:
        return pl.int_range(1, table.frame.height + 1, eager=True).cast(pl.String).alias("subject_id")
    ids = tables.identifiers(table, column)
    fix = (
        "Keep one row for each patient. If the rows are different patients, name another data.id, or give data.id=false"
    )
    table.refuse(~ids.is_first_distinct(), column, f"is the id of an earlier row too. {fix}")
    return ids.alias("subject_id")


def refuse_repeated_names(table: tables.Table, columns: Sequence[str]) -> None:
    """Codes match in any letter case."""
    seen = set()
    for column in columns:
        name = re.sub(r"_duplicated_\d+$", "", column)
        if name.casefold() in seen:
            raise harness.InputError(f"{table.name}: the column {name} appears twice; rename or remove one")
        seen.add(name.casefold())


def read_variables(
    table: tables.Table, columns: Sequence[str], types: Mapping[str, tables.ColumnType]
) -> tuple[dict[str, tuple[pl.Series, pl.Series]], list[str]]:
    """By column, its numbers and its text; and the columns of dates, which are left out."""
    variables = {}
    dated = []
    for name in columns:
        is_category = name in types and types[name].dtype == "category"
        try:
            numbers, texts = _category(table, name) if is_category else _values(table, name)
        except harness.InputError:
            if not tables.holds_dates(table, name):
                raise
            dated.append(name)
            continue
        if texts.count() and 2 * texts.str.contains(_YEAR_AND_MONTH).sum() > numbers.count() + texts.count():
            dated.append(name)
        else:
            variables[name] = numbers, texts
    return variables, dated


def _category(table: tables.Table, column: str) -> tuple[pl.Series, pl.Series]:
    """A frame's categories are text, even if they are written as numbers."""
    tables.refuse_dates(table, column)
    texts = tables.text(table, column).str.normalize("NFC")
    return texts.clear(len(texts)).cast(pl.Float64), texts


def _values(table: tables.Table, column: str) -> tuple[pl.Series, pl.Series]:
    """True and false are 1 and 0."""
    cells = table.column(column)
    if cells.dtype == pl.Boolean:
        table = replace(table, frame=cells.cast(pl.Float64).to_frame())
    numbers, texts = tables.values(table, column)
    words = texts.drop_nulls()
    if len(words) and words[0].lower() in _TRUTH and not numbers.count():
        truths = texts.str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=pl.Float64)
        if truths.count() == len(words):
            return truths, texts.clear(len(texts))
    return numbers, texts
