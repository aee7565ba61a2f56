"""The user's own event table."""

from pathlib import Path

import harness
from harness import tables


class EventTable(harness.Source):
    """An event table in a CSV, TSV, Excel or Parquet file: data=PATH."""

    priority = -1

    @classmethod
    def claims(cls, path: Path) -> bool:
        return path.is_file() and path.suffix.lower() in tables.SUFFIXES

    def load(self) -> harness.Dataset:
        if self.path is None:
            raise harness.InputError("data: give the event table's path, as in data=events.csv")
        return harness.Dataset(self.path)
