"""The user's own event table."""

from pathlib import Path

import harness


class EventTable(harness.Source):
    """An event table in a CSV, TSV or Parquet file: data=PATH."""

    priority = -1

    @classmethod
    def claims(cls, path: Path) -> bool:
        return path.is_file() and path.suffix.lower() in (".csv", ".tsv", ".txt", ".parquet", ".pq")

    def load(self) -> harness.Dataset:
        if self.path is None:
            raise harness.InputError("data: give the event table's path, as in data=events.csv")
        return harness.Dataset(self.path)
