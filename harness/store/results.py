"""What `harness.run` and `harness.score` return."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from harness.store.folder import RunFolder


class Results(Mapping[str, Any]):
    """The contents of `results.json`: `results["scores"]` gives records, `results.scores` a polars frame."""

    def __init__(self, document: dict[str, Any], predictions: pl.DataFrame, out: Path | None) -> None:
        self._document = document
        self.predictions = predictions
        """The rows of `predictions.csv`."""
        self.out = out
        """The run folder, if one was written."""
        self.to_html: Callable[[Results], str] | None = None
        """What draws it in a notebook. The Python API sets this."""

    def __getitem__(self, name: str) -> Any:
        return self._document[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._document)

    def __len__(self) -> int:
        return len(self._document)

    def table(self, name: str) -> pl.DataFrame:
        """Any list of records, such as a scorer's own table, as a data frame."""
        return pl.DataFrame(self[name], infer_schema_length=None)

    @property
    def cohorts(self) -> pl.DataFrame:
        return self.table("cohorts")

    @property
    def scores(self) -> pl.DataFrame:
        return self.table("scores")

    @property
    def comparisons(self) -> pl.DataFrame:
        return self.table("comparisons")

    @property
    def execution(self) -> pl.DataFrame:
        return self.table("execution")

    @cached_property
    def calls(self) -> pl.DataFrame:
        """Every model call in the run folder's journal, read when it is first asked for. It holds patient text."""
        from harness.store.calls_table import calls_table  # it reads answers/, which `predict` must not even import

        return calls_table(RunFolder(self.out) if self.out else None)

    def _repr_html_(self) -> str | None:
        return self.to_html(self) if self.to_html else None

    def __repr__(self) -> str:
        return f"<Results: {len(self['scores'])} scores" + (f" in {self.out}>" if self.out else ">")
