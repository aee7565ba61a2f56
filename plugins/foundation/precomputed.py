"""`embeddings`: vectors that were computed elsewhere, under the same head as any probe."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

import harness
from harness import tables

from ..baselines import Probe

MAX_WIDTH = 65_536
_LABELS = ("days", "event", "label", "status", "target", "time")
_INDEX = re.compile(r"|index|level_0|unnamed: [\d.]+|\.\.\.\d+|__index_level_\d+__")


class Precomputed(Probe):
    """Embeddings from a file, under a linear head."""

    answers_version = 1

    class Options(Probe.Options):
        file: Path | None = Field(default=None, exclude=True)
        """A table of `subject_id` and numbers."""

    batch_size = 4096

    @classmethod
    def measured(cls, options: Any) -> bool:
        return False

    @classmethod
    def attachment(cls, options: Any) -> pl.DataFrame:
        if options.file is None:
            raise harness.InputError("the model embeddings needs a file, as in {use: embeddings, file: vectors.csv}")
        return read_embeddings(options.file)

    def __init__(self) -> None:
        assert self.attached is not None
        self._rows = {id: row for row, id in enumerate(self.attached["case_id"])}
        self._matrix: NDArray[np.float32] = self.attached.drop("case_id").to_numpy(order="c")

    def fit(self, cases: harness.Cases, labels: pl.DataFrame) -> None:
        """Development subjects that the file lacks are left out."""
        known = [row for row, case in enumerate(cases) if case.id in self._rows]
        self._left_out = len(cases) - len(known)
        if not known:
            raise harness.Failure("fit_error", "the file has no development patient, and the head must learn from some")
        super().fit(harness.Cases(cases[row] for row in known), labels[known])

    def embed(self, cases: harness.Cases) -> NDArray[np.float32]:
        if any(case.id not in self._rows for case in cases):
            raise harness.Failure("no_embedding", "the file has no row for this patient", final=True)
        return self._matrix[[self._rows[case.id] for case in cases]]

    def learnt(self) -> dict[str, Any]:
        return super().learnt() | {"development_left_out": self._left_out}


def read_embeddings(file: Path) -> pl.DataFrame:
    """`subject_id`, then a column for each dimension."""
    table = tables.read_table(file, ["subject_id"], what="embeddings")
    ids = tables.identifiers(table, "subject_id")
    table.refuse(~ids.is_first_distinct(), "subject_id", "repeats an earlier row; give one row per patient")
    # A row number that pandas or R wrote is no feature, and the source's order can give the outcome away.
    names = [name for name in table.frame.columns if name != "subject_id" and not _is_row_number(table, name)]
    if not 0 < len(names) <= MAX_WIDTH:
        raise harness.InputError(f"{file}: expected 1 to {MAX_WIDTH:,} columns of numbers beside subject_id")
    for name in names:
        if name.strip().casefold() in _LABELS or tables.names_an_outcome(name):
            raise harness.InputError(f"{file}: the column {name!r} is named like an outcome; remove it")
    return pl.DataFrame(np.hstack([_numbers(table, name) for name in names]), orient="row").insert_column(0, ids)


def _is_row_number(table: tables.Table, name: str) -> bool:
    if name == "X":  # R's name for an unnamed column, which a dimension may have too
        return bool(table.column(name).cast(pl.String).str.contains(r"^\d+$").all())
    return bool(_INDEX.fullmatch(name.strip().casefold()))


def _numbers(table: tables.Table, name: str) -> NDArray[np.float32]:
    cells = table.column(name)
    if cells.dtype == pl.String and str(cells[0]).startswith("["):  # a list that was saved as text
        table.refuse(cells.str.contains("...", literal=True), name, "was shortened to '...'; save the file as Parquet")
        cells = cells.str.replace_all(r"np\.float\d+", "").str.extract_all(r"[^\s,\[\]()]+")
    if isinstance(cells.dtype, pl.List | pl.Array) and not cells.dtype.inner.is_nested():
        lists = cells.cast(pl.List(pl.Float32), strict=False)
        lengths = lists.list.len().fill_null(0)
        table.refuse((lengths == 0) | (lengths != lengths[0]), name, "is empty, or not as long as the first row's")
        values = lists.explode()
    else:
        values = cells.cast(pl.Float32, strict=False) if cells.dtype == pl.String or cells.dtype.is_float() else cells
        if values.dtype != pl.Float32 or values.has_nulls():  # such as decimal commas
            values = tables.numbers(table, name).cast(pl.Float32)
    matrix: NDArray[np.float32] = values.to_numpy().reshape(len(cells), -1)
    finite = np.isfinite(matrix)
    if not finite.all():
        table.refuse(pl.Series(np.sum(~finite, axis=1) > 0), name, "is empty or not finite")
    return matrix
