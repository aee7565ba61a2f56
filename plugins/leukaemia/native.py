"""The output files of ALLIUM, ALLSorts and ALLCatchR, as sheets."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

import harness
from harness import tables

from .sheets import make_sheet, read_scores
from .subtypes import Names

Scores = dict[str, pl.Series]


def _scores(table: tables.Table, names: Names, pattern: str) -> Scores:
    """From the columns that fit `pattern`, whose group is the subtype."""
    found = {column: re.fullmatch(pattern, column.strip(), re.IGNORECASE) for column in table.frame.columns}
    return read_scores(table, {column: fit[1] for column, fit in found.items() if fit}, names)


def _allium(table: tables.Table, names: Names) -> Scores:
    """A subtype within a family has a score only if the family was called, and otherwise counts as 0."""
    scores = _scores(table, names, r"(.+)[\W_]classifier[\W_]proba")
    answered = pl.DataFrame(scores).select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return {name: values.fill_null(0).zip_with(answered, values) for name, values in scores.items()}


def _allsorts(table: tables.Table, names: Names) -> Scores:
    return _scores(table, names, r"(?!Pred$|True$|_duplicated_)(.+)")


def _allcatchr(table: tables.Table, names: Names) -> Scores:
    """The mean of its two classifiers, which is what its own `Score` holds for the subtype that it calls."""
    linear, neighbours = (_scores(table, names, rf"{prefix}[\W_](.+)") for prefix in ("ML", "NN"))
    odd = sorted(linear.keys() ^ neighbours.keys())
    if odd:
        raise harness.InputError(f"{table.name}: {odd[0]} needs both an ML_ and an NN_ column")
    # Rounding keeps ties: (0.1 + 0.2) / 2 and (0.3 + 0) / 2 differ in floating point.
    return {name: ((values + neighbours[name]) / 2).round(12) for name, values in linear.items()}


def id_column(table: tables.Table) -> str:
    """The column named for the ids, since R saves row numbers before it; else the unnamed one, or the first."""
    columns = table.frame.columns
    named = [column for column in columns if tables.column_key(column) in ("id", "sample")]
    unnamed = [column for column in columns if not column.strip() and table.column(column).count()]
    return (named or unnamed or columns)[0]


@dataclass(frozen=True)
class Format:
    title: str
    file: str
    """What the user knows the output as."""
    columns: tuple[str, ...]
    """The column of the tool's own call, then others by which its output is recognised."""
    scores: Callable[[tables.Table, Names], Scores]

    def read(self, paths: Sequence[Path], names: Names) -> pl.DataFrame:
        """One sheet for all the files."""
        sheets = [self._read(path, names) for path in paths]
        for path, sheet in zip(paths, sheets, strict=True):
            odd = sorted(set(sheet.columns) ^ set(sheets[0].columns))
            if odd:
                raise harness.InputError(f"{paths[0]} and {path} differ in their subtypes: only one has {odd[0]}")
        whole = pl.concat(sheets, how="diagonal")
        twice = whole["subject_id"].filter(whole["subject_id"].is_duplicated())
        if twice.len():
            raise harness.InputError(f"the sample {twice[0]!r} is in more than one of {', '.join(map(str, paths))}")
        return whole

    def _read(self, path: Path, names: Names) -> pl.DataFrame:
        try:
            table = tables.read_table(path, self.columns, what=self.title)
        except harness.InputError as error:
            raise harness.InputError(f"{error}. Expected is {self.title}'s {self.file}") from None
        return self.parse(table, names)

    def parse(self, table: tables.Table, names: Names) -> pl.DataFrame:
        id = id_column(table)
        scores = self.scores(replace(table, frame=table.frame.drop(id)), names)
        return make_sheet(table, id, scores, names.lists(table, self.columns[0]))


FORMATS = {
    "allium": Format("ALLIUM", "table of GEX predictions", ("GEX_subtype_V2",), _allium),
    "allsorts": Format("ALLSorts", "probabilities.csv", ("Pred",), _allsorts),
    "allcatchr": Format("ALLCatchR", "predictions.tsv", ("Prediction", "Confidence"), _allcatchr),
}
