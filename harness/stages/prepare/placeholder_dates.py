"""Dates that databases write where they have none. An early one would carry a row from any time through the gate."""

from datetime import date, datetime

import polars as pl

from harness.errors import InputError
from harness.inputs.dates import DAYS_PER
from harness.stages.prepare.codes import Codes
from harness.stages.prepare.data import Data

LAST_OF_OLDEST = date(1904, 1, 1)
"""No day up to this one is real. The zeros of Excel, Access and SQL Server are among them."""
ZEROS = (date(1960, 1, 1), date(1970, 1, 1))
"""Those of SAS and Stata, and of Unix."""
OPEN_ENDS = (date(2079, 6, 6), date(2099, 1, 1), date(2099, 12, 31), date(2100, 1, 1), date(2100, 12, 31))
MIN_YEARS_AWAY = 25
"""From the median time. Nearer to it, such a day may be the origin of day offsets, or a shifted date."""

_DAY = pl.col("time").dt.date()
_IS_EARLY = (_DAY <= LAST_OF_OLDEST) | _DAY.is_in(ZEROS)
_IS_LATE = _DAY.is_in(OPEN_ENDS)


def without_placeholders(data: Data, codes: Codes) -> tuple[pl.DataFrame, list[str]]:
    """The events, undated where they have an early placeholder, and any note. A late one in follow-up is refused."""
    events = data.events
    if not data.dataset.calendar:
        return events, []
    # These rows say that something holds from long ago, and give no outcome away.
    is_kept = codes.birth | codes.entry | (codes.diagnosis & ~codes.line)
    ends_follow_up = codes.ending | codes.alive | codes.review | codes.line
    found = events.select("subject_id", "time", "code").with_row_index("row").filter(_IS_EARLY | _IS_LATE)
    births = found.filter(codes.birth).select("subject_id", day=_DAY)
    found = found.filter((_IS_EARLY & ~is_kept) | (_IS_LATE & ends_follow_up)).with_columns(day=_DAY)
    found = found.join(births, on=["subject_id", "day"], how="anti")
    if found.is_empty():
        return events, []

    middle = events.select(pl.col("time").filter(~codes.birth).quantile(0.5, "nearest")).item()
    assert isinstance(middle, datetime)
    found = found.filter((pl.col("time") - middle).dt.total_days().abs() > MIN_YEARS_AWAY * DAYS_PER["years"])
    late = found.filter(_IS_LATE).sort("row")
    if late.height:
        first = late.row(0, named=True)
        raise InputError(
            f"{data.name}: patient {first['subject_id']!r} has {first['code']} on {first['day']}, which seems to stand "
            f"for no date; remove such rows, or give their real dates ({late.height:,} rows are like this)"
        )
    if found.is_empty():
        return events, []
    times = events["time"].clone().scatter(found["row"].sort(), None)
    note = f"{found.height:,} rows have a placeholder for a date, such as 1900-01-01, and count as undated."
    return events.with_columns(times), [note]
