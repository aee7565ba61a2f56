"""A file of true subtypes, and how it fits the samples."""

import re
from dataclasses import dataclass
from pathlib import Path

import polars as pl

import harness
from harness import tables

from ..sources import headers
from .sheets import sample_ids
from .subtypes import LABEL, Names

SUBTYPE_COLUMNS = ("subtype", "known_class", "label", "True")
ID_COLUMNS = ("sample(id|name)?", "(subject)?id", "sample.*id", ".*")
"""The column of ids is the first to fit the earliest of these."""
UNLABELLED = "No true subtypes were given, so every sample is of unknown subtype. Give them with data.labels=FILE."


class Labelled(harness.Options):
    labels: Path | None = None
    """A table of sample ids and true subtypes. Its other columns can define a split or subgroups."""
    names: dict[str, str] = {}
    """Further spellings, each with the subtype that it means. A subtype that is not yet known is added."""


@dataclass(frozen=True)
class Labels:
    table: tables.Table
    ids: pl.Series
    column: str
    facts: list[str]

    @classmethod
    def read(cls, path: Path) -> "Labels":
        named = _subtype_column(path)
        column = named or "subtype"
        table = (not named and _without_header(path)) or tables.read_table(path, [column], what="labels")
        others = [name for name in table.frame.columns if name != column]
        if not others:
            raise harness.InputError(f"{path}: expected a column of sample ids beside {column}")
        id = next(name for pattern in ID_COLUMNS for name in others if re.fullmatch(pattern, tables.column_key(name)))
        table = table.filter(~tables.text(table, id).str.contains(tables.TOTALS).fill_null(False))
        facts = [name for name in others if name not in (id, LABEL, "subject_id", "case_id", "task", "")]
        return cls(table, sample_ids(table, id), column, facts)

    def of(self, ids: pl.Series, names: Names) -> tuple[pl.DataFrame, list[str]]:
        """A row for each of `ids`, with its list of subtypes and its further facts; and notes on what did not match."""
        used = self.ids.is_in(ids.implode())
        labelled = ids.is_in(self.ids.implode())
        spare = {_loosely(id): id for id in self.ids.filter(~used)}
        for id in ids.filter(~labelled):
            alike = spare.get(_loosely(id))
            if alike is not None:
                raise harness.InputError(f"{self.table.name} has {alike!r} and the data have {id!r}; spell them alike")
        if not used.any():
            examples = f"it has ids such as {self.ids[0]!r}, and the data such as {ids[0]!r}"
            raise harness.InputError(f"{self.table.name} names none of the samples: {examples}")
        table = self.table.filter(used)
        rows = pl.DataFrame([self.ids.filter(used), names.lists(table, self.column).alias(LABEL)])
        rows = rows.hstack([tables.text(table, name) for name in self.facts])
        notes = []
        absent = (~labelled).sum()
        if absent:
            notes.append(f"{absent:,} of the {len(ids):,} samples are not in the labels file, and count as unknown.")
        unused = (~used).sum()
        if unused:
            notes.append(f"{unused:,} of the {len(used):,} rows of the labels file match no sample.")
        return ids.to_frame("subject_id").join(rows, on="subject_id", how="left", maintain_order="left"), notes


def looks_like_labels(path: Path) -> bool:
    """Whether a table's column of subtypes names one of leukaemia. A table of breast cancers has such a column too."""
    try:
        column = _subtype_column(path)
        table = tables.read_table(path, [column], what="labels") if column else _without_header(path)
        if table is None:
            return False
        names = Names()
        cells = tables.text(table, column or "subtype").drop_nulls().unique()
        return any(cell in names and names.common(cell, "") for cell in cells)
    except harness.InputError:
        return False


def _subtype_column(path: Path) -> str | None:
    return next((name for name in SUBTYPE_COLUMNS if headers.has_columns(path, name)), None)


def _without_header(path: Path) -> tables.Table | None:
    """ALLSorts keeps labels in two columns with no header."""
    rows, separator = headers.first_rows(path) if path.suffix.lower() in tables.TEXT else ([], "")
    if not rows or len(rows[0]) != 2 or not all(name in Names() for name in rows[0][1].split(",")):
        return None
    try:
        frame = pl.read_csv(
            tables.as_utf8(path.read_bytes()),
            separator=separator,
            has_header=False,
            new_columns=["id", "subtype"],
            infer_schema=False,
        )
    except (pl.exceptions.PolarsError, UnicodeError):
        return None
    table = tables.read_table(frame, ["id", "subtype"], what="labels")
    return tables.Table(str(path), table.frame, table.rows)


def _loosely(id: str) -> str:
    """An id as it may have been altered: R's `read.csv` turns 16-001 into X16.001, and a spreadsheet 007 into 7."""
    return tables.column_key(id).removeprefix("x").lstrip("0")
