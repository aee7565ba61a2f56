"""Dates and times, as people write them. The order of day and month is never guessed."""

from collections.abc import Sequence
from datetime import datetime

import polars as pl

from harness.inputs.cells import is_missing, numbers, text
from harness.inputs.date_spellings import MONTH_NUMBERS, ORDERED, STAMP, UNORDERED
from harness.inputs.tables import Table

DAY_ZERO = datetime(2000, 1, 1)
"""The arbitrary date from which data without a calendar count their days."""
DAYS_PER = {"days": 1, "weeks": 7, "months": 30.44, "years": 365.25}
MAX_YEARS = 150

_TIME = pl.Datetime("us")
_ISO = {
    r"^\d{4}-\d\d-\d\d$": "%Y-%m-%d",
    **{rf"^\d{{4}}-\d\d-\d\d{gap}\d\d:\d\d:[0-5]\d$": f"%Y-%m-%d{gap}%H:%M:%S" for gap in " T"},
    **{rf"^\d{{4}}-\d\d-\d\d{gap}\d\d:\d\d:[0-5]\d\.\d{{6}}$": f"%Y-%m-%d{gap}%H:%M:%S%.f" for gap in " T"},
}


def times(
    table: Table, columns: Sequence[str], *, day_first: bool | None = None, pivot_year: int | None = None
) -> list[pl.Series]:
    """Read columns that share one clock and one order of day and month, as times without a zone.

    A two-digit year is the latest that is not after `pivot_year`.
    """
    types = [table.column(name).dtype for name in columns]
    zones = [dtype.time_zone for dtype in types if isinstance(dtype, pl.Datetime)]
    zone = next(filter(None, zones), None)
    written = {name: text(table, name) for name in columns if not table.column(name).dtype.is_temporal()}
    iso = {name: _parse_iso(cells) for name, cells in written.items()}
    others = [cells.filter(iso[name].is_null()).drop_nulls() for name, cells in written.items()]
    unparsed = pl.concat([pl.Series(dtype=pl.String), *others]).unique()
    spellings = _parse(unparsed, day_first, pivot_year) if len(unparsed) else pl.DataFrame()
    parsed = []
    for name in columns:
        cells = table.column(name)
        if name in written and iso[name].null_count() == written[name].null_count():
            cells = iso[name]
        elif name in written:
            found = written[name].to_frame("cell").join(spellings, on="cell", how="left", maintain_order="left")
            _refuse_unclear(table, name, found)
            table.refuse(found["unreadable"], name, "is not a date; write dates as YYYY-MM-DD")
            cells = iso[name].fill_null(found["time"])
            _refuse_half_converted(table, name, written[name], cells)
        elif not isinstance(cells.dtype, pl.Datetime | pl.Date):
            table.refuse(cells.is_not_null(), name, "is not a date")
        elif zone and isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
            local, moved = (c.dt.replace_time_zone(None) for c in (cells, cells.dt.convert_time_zone(zone)))
            cells = local.zip_with((local == local.dt.truncate("1d")).fill_null(True), moved)
        parsed.append(cells.cast(_TIME).alias(name))
    return parsed


def offsets(table: Table, column: str, unit: str = "days") -> pl.Series:
    """A column of days, weeks, months or years, as days. Only days keep their fraction."""
    days = numbers(table, column) * DAYS_PER[unit]
    table.refuse(days.abs() > MAX_YEARS * DAYS_PER["years"], column, f"{unit} is over {MAX_YEARS} years")
    return days if unit == "days" else days.round()


def after(days: pl.Series, start: pl.Series | None = None) -> pl.Series:
    """The times that lie these days after `start`, or after `DAY_ZERO`."""
    elapsed = ((days * 86400).round().cast(pl.Int64) * 1_000_000).cast(pl.Duration("us"))
    return pl.select(pl.lit(DAY_ZERO if start is None else start) + elapsed).to_series()


def _refuse_unclear(table: Table, name: str, found: pl.DataFrame) -> None:
    pivot = f"give the latest year that it may stand for, as in data.pivot_year={datetime.now().year}"
    table.refuse(found["no_century"], name, f"has a two-digit year; {pivot}", quote=True)
    order = "give data.dates=day_first or data.dates=month_first, or write dates as YYYY-MM-DD"
    table.refuse(found["unordered"], name, f"could be day first or month first; {order}")
    table.refuse(found["may_be_year_first"], name, f"could be day first or year first; {order}")


def _refuse_half_converted(table: Table, name: str, written: pl.Series, parsed: pl.Series) -> None:
    """A spreadsheet in another locale swaps day and month where it can, and leaves the other dates as text."""
    converted = written.str.contains(r"^\d{4}-\d\d-\d\d 00:00:00$").fill_null(False)
    as_text = written.str.contains(r"^\d\d?[-/.]\d\d?[-/.]\d\d").fill_null(False)
    day = parsed.dt.day()
    if as_text.any() and (day.filter(as_text) > 12).all() and (day.filter(converted) <= 12).all():
        cause = (
            "is a date cell among dates left as text, so its day and month may be swapped; import the column as text"
        )
        table.refuse(converted & (day != parsed.dt.month()), name, cause)


def _parse_iso(cells: pl.Series) -> pl.Series:
    """The cells that share the first one's plain ISO form. Large tables have millions, and this is far quicker."""
    for pattern, form in _ISO.items():
        if cells.drop_nulls().head(1).str.contains(pattern).any():
            parsed = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False)
            return pl.select(pl.when(cells.str.contains(pattern)).then(parsed)).to_series()
    return pl.repeat(None, len(cells), dtype=_TIME, eager=True)


def _parse(cells: pl.Series, day_first: bool | None, pivot_year: int | None) -> pl.DataFrame:
    """A row for each distinct spelling: its time, or why it has none."""
    cells = cells.filter(~is_missing(cells)).alias("cell")
    parts = cells.str.to_lowercase().str.extract_groups(STAMP).struct.unnest()
    days = _parse_days(parts["date"].unique(), day_first, pivot_year)
    parts = parts.with_columns(cells).join(days, on="date", how="left")

    hour = pl.col("hour").cast(pl.Int64, strict=False)
    half = pl.col("half")
    on_the_clock = half.is_null() | (hour <= 12)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    minute = pl.col("minute").cast(pl.Float64, strict=False)
    seconds = (hour * 3600 + minute * 60).fill_null(0) + pl.col("second").cast(pl.Float64).fill_null(0)

    # Times with a UTC offset move to the file's easternmost, so none slips to an earlier date. Midnight stays:
    # it means a bare date.
    digits = pl.col("zone").str.replace_all(r"\D", "").str.pad_end(4, "0").cast(pl.Int64, strict=False)
    offset = (digits // 100 * 3600 + digits % 100 * 60) * (1 - 2 * pl.col("zone").str.starts_with("-"))
    shift = pl.when(seconds > 0).then(offset.filter(seconds > 0).max() - offset).fill_null(0)

    clock = pl.duration(microseconds=((seconds + shift) * 1e6).round().cast(pl.Int64))
    time = pl.when(on_the_clock, seconds < 86400).then(pl.col("day") + clock)
    return parts.select("cell", "no_century", "unordered", "may_be_year_first", time=time, unreadable=time.is_null())


def _parse_days(dates: pl.Series, stated_day_first: bool | None, pivot_year: int | None) -> pl.DataFrame:
    unordered = dates.str.extract_groups(UNORDERED).struct.unnest()
    a, b, last = (unordered[name].cast(pl.Int32, strict=False) for name in "aby")
    day_first = (a > 12).any()
    month_first = (b > 12).any()
    # 20-01-31 is a date with the year first too, unless some last part can be no day.
    short = unordered["y"].str.len_bytes() == 2
    year_is_last = month_first or not last.is_between(1, 31).all() or stated_day_first is not None
    if stated_day_first is not None:
        day_first = stated_day_first
        month_first = not stated_day_first
    day, month = (a, b) if day_first else (b, a)

    spelt = [dates.str.extract_groups(pattern).struct for pattern in ORDERED]
    parts = pl.select(
        written_year=pl.coalesce(*(s.field("y") for s in spelt), unordered["y"]),
        month=pl.coalesce(*(s.field("m").replace(MONTH_NUMBERS) for s in spelt), month.cast(pl.String)),
        day=pl.coalesce(*(s.field("d") for s in spelt), day.cast(pl.String)),
    )
    two_digits = pl.col("written_year").str.len_bytes() == 2
    year = pl.col("written_year").cast(pl.Int32, strict=False)
    if pivot_year is not None:
        year = pl.when(two_digits).then(pivot_year - (pivot_year - year) % 100).otherwise(year)
    iso = pl.concat_str(year.cast(pl.String).str.zfill(4), "month", "day", separator="-")
    return parts.select(
        dates,
        day=iso.str.to_date("%Y-%m-%d", strict=False).cast(_TIME),
        no_century=two_digits.fill_null(False) & (pivot_year is None),
        unordered=(a != b).fill_null(False) & (day_first == month_first),
        may_be_year_first=short.fill_null(False) & (not year_is_last),
    )
