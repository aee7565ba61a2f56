"""The user's own event table."""

from pathlib import Path

import harness
from harness import tables


class EventTable(harness.Source):
    """An event table in a CSV, TSV, Excel, Parquet, SAS, SPSS or Stata file: data=PATH."""

    class Options(tables.Reading):
        pass

    priority = -1

    @classmethod
    def claims(cls, path: Path) -> bool:
        return path.is_file() and path.suffix.lower() in tables.SUFFIXES

    def load(self) -> harness.Dataset:
        if self.path is None:
            raise harness.InputError("data: give the event table's path, as in data=events.csv")
        try:
            return harness.Dataset(harness.read_events(self.path, self.options), checked=True)
        except tables.MissingColumns as error:
            for_patients = "For one row per patient, give data.time=COLUMN data.event=COLUMN, or data.label=COLUMN"
            for_new_patients = "For new patients in 'harness apply', give data.label=false"
            others = "'harness list' shows the other sources"
            cause = f"{error}, as an event table has" if isinstance(error, tables.NoHeader) else error
            raise harness.InputError(f"{cause}; {others}. {for_patients}. {for_new_patients}") from None
