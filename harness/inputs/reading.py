"""The settings for what a table cannot tell about itself."""

from collections.abc import Sequence
from typing import Literal

import polars as pl
from pydantic import Field

from harness.inputs.dates import times
from harness.inputs.settings import Encoding, Options
from harness.inputs.tables import DecimalMark, Layout, Table


class Reading(Options):
    encoding: Encoding | None = None
    """Of text, such as `cp1250` or `cp932`. Default: UTF-8, UTF-16 or Windows-1252, whichever the file is."""
    sheet: str | None = None
    """Of a workbook. Default: the one that has the columns."""
    decimal: DecimalMark | None = None
    """The decimal mark, where numbers such as 1.493 or 1,234 leave it open."""
    dates: Literal["day_first", "month_first"] | None = None
    """The order, where dates such as 03/04/2020 leave it open."""
    pivot_year: int | None = Field(default=None, ge=1900, le=2200)
    """The latest year that a two-digit year may stand for: with 2025, 25 is 2025 and 26 is 1926."""

    @property
    def layout(self) -> Layout:
        return Layout(self.encoding, self.sheet, decimal=self.decimal)

    def times(self, table: Table, columns: Sequence[str]) -> list[pl.Series]:
        day_first = None if self.dates is None else self.dates == "day_first"
        return times(table, columns, day_first=day_first, pivot_year=self.pivot_year)
