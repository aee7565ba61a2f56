"""A classifier's answers as one frame, a sheet: `subject_id`, `CALL` and a `SCORE//<class>` column per class."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

import harness
from harness import tables

from .subtypes import Names

SCORE = "SCORE//"
CALL = "CALL"
NO_CALL = "(no call)"
"""The call of a tool that chose no class. Null means that the table records no calls."""
MAX_CLASSES = 200


def sample_ids(table: tables.Table, column: str) -> pl.Series:
    ids = tables.identifiers(table, column)
    table.refuse(~ids.is_first_distinct(), column, "repeats the id of an earlier row", quote=True)
    return ids.alias("subject_id")


def read_scores(table: tables.Table, columns: Mapping[str, str], names: Names) -> dict[str, pl.Series]:
    """By common name, the scores in `columns`, which maps each column to the subtype as it spells it."""
    scores = {}
    for column, spelling in columns.items():
        if names.is_family(spelling) or (name := names.common(spelling, f"{table.name}, header")) is None:
            continue
        if name in scores:
            raise harness.InputError(f"{table.name}: two columns hold the scores of {name}")
        values = tables.numbers(table, column)
        table.refuse(~values.is_between(-1e-9, 1 + 1e-9), column, "is not a score between 0 and 1")
        scores[name] = values.clip(0, 1)
    if len(scores) < 2:
        raise harness.InputError(f"{table.name}: expected a column of scores for each of two or more classes")
    return scores


def make_sheet(table: tables.Table, id: str, scores: Mapping[str, pl.Series], calls: pl.Series | None) -> pl.DataFrame:
    """A row without any score is a sample on which the classifier failed. One with only some is an error."""
    sheet = pl.DataFrame({SCORE + name: values for name, values in scores.items()})
    answered = sheet.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    for values in scores.values():
        table.refuse(answered & values.is_null(), values.name, "is empty, but the sample has other scores")
    if calls is not None:
        sheet = sheet.with_columns(calls.list.join(",").replace("", NO_CALL).alias(CALL))
    return sheet.insert_column(0, sample_ids(table, id))


def classes_of(columns: Sequence[str]) -> list[str]:
    return [column.removeprefix(SCORE) for column in columns if column.startswith(SCORE)]


def to_answer(row: Mapping[str, Any], classes: Sequence[str]) -> harness.Scores | harness.Failure:
    """One row of a sheet, for a task with these classes. A class that the classifier lacks scores 0."""
    scores = [row.get(SCORE + name) for name in classes]
    if all(score is None for score in scores):
        return harness.Failure("missing", "the table has no scores under its id", final=True)
    call = None if row.get(CALL) is None else [name for name in row[CALL].split(",") if name in classes]
    return harness.Scores([score or 0.0 for score in scores], call=call)
