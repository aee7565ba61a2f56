"""The kinds of column that many CDM tables share."""

import polars as pl

from harness import tables

TIME: pl.DataType = pl.Datetime("us")


def concept_ids(table: tables.Table, column: str) -> pl.Series:
    """Null where the cell is empty or 0, which stands for "no matching concept"."""
    ids = tables.numbers(table, column)
    table.refuse(ids != ids.floor(), column, "is not a whole number")
    table.refuse(ids.abs() > 2**53, column, "is too large for a concept id")
    return ids.cast(pl.Int64).replace(0, None)


def times(table: tables.Table, stem: str, reading: tables.Reading) -> tuple[pl.Series, pl.Series]:
    """When each row happened and, if that is later, when it counts as known.

    The CDM requires the date, so that decides the day. The datetime gives the clock time if it is on that day.
    """
    date, stamp = reading.times(table, [f"{stem}_date", f"{stem}_datetime"])
    if not stamp.count() or date.equals(stamp):
        return date, date.clear(len(date))
    day = pl.lit(date).dt.date()
    stamped_day = pl.lit(stamp).dt.date()
    found = pl.select(
        time=pl.when(stamped_day != day).then(date).otherwise(pl.coalesce(stamp, date)),
        known=pl.when(stamped_day > day).then(stamp),
    )
    return found["time"], found["known"]


def record_ids(table: tables.Table, column: str) -> pl.Series:
    """Ids by which one row refers to another, as text. They may be empty."""
    return tables.stated_text(table, column).str.strip_suffix(".0")
