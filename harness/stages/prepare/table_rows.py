"""The subjects, evidence and labels of a table with one row per patient. It has no dates, so the gate has no work."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.config.task import Task
from harness.errors import InputError
from harness.inputs.dates import DAY_ZERO
from harness.inputs.events import MODALITIES
from harness.plugin.patient_table import PatientTable
from harness.stages.prepare.codes import Codes
from harness.stages.prepare.population import LATE


def table_subjects(table: PatientTable, *, keep_late: bool) -> pl.DataFrame:
    """As `find_landmarks` gives them, with each subject's `row` in the table."""
    entry = pl.col("entry").fill_null(0) if "entry" in table.outcomes.columns else pl.lit(0)
    excluded = pl.when((entry > 0) & (not keep_late)).then(pl.lit(LATE))
    return table.outcomes.select(
        "subject_id", landmark=pl.lit(DAY_ZERO), excluded=excluded, entry=entry, row=pl.int_range(pl.len())
    )


def table_evidence(table: PatientTable, subjects: pl.DataFrame, codes: Codes) -> pl.DataFrame:
    """As `known_at_landmark` gives it: a row for each filled cell, by `rank` and then by code."""
    order = subjects["row"].to_numpy()
    names = sorted(table.variables.columns)
    numbers = np.full((len(order), len(names)), np.nan)
    text_places = np.zeros(numbers.shape, dtype=np.uint32)  # in `texts`, which begins with an empty cell
    texts = [pl.Series([None], dtype=pl.String)]
    for at, name in enumerate(names):
        cells = table.variables[name]
        if cells.dtype != pl.String:
            numbers[:, at] = cells.cast(pl.Float64).to_numpy()[order]
            cells = table.words.get_column(name, default=pl.Series(dtype=pl.String))
        if cells.count():
            start = 1 + (len(texts) - 1) * len(order)
            text_places[:, at] = np.where(cells.is_not_null().to_numpy()[order], start + order, 0)
            texts.append(cells)
    is_filled = ~np.isnan(numbers) | (text_places > 0)

    def filled(cells: NDArray[Any]) -> NDArray[Any]:
        return cells.ravel() if is_filled.all() else cells[is_filled]

    codes_by_column = pl.Series(names, dtype=pl.Enum(codes.names))
    columns = np.broadcast_to(np.arange(len(names), dtype=np.uint32), numbers.shape)
    text = pl.concat(texts, rechunk=True).gather(filled(text_places)) if texts[1:] else pl.lit(None, pl.String)
    return pl.select(
        rank=pl.Series(np.repeat(subjects["rank"].to_numpy(), is_filled.sum(axis=1))),
        day=pl.lit(0, pl.Int32),
        code=codes_by_column.gather(filled(columns)),
        numeric_value=pl.Series(filled(numbers), nan_to_null=True),
        text_value=text,
        modality=pl.lit("ehr", pl.Enum(MODALITIES)),
        path=pl.lit(None),
    )


def table_follow_up(table: PatientTable, subjects: pl.DataFrame, task: Task) -> pl.DataFrame:
    """As `add_labels` gives it. The times keep their fractions of a day, and a time of 0 is kept."""
    if "days" not in table.outcomes.columns:
        raise InputError(f"{task.name} needs a time to an event; give data.time and data.event in place of data.label")
    outcomes = table.outcomes[subjects["row"]].with_columns(subjects["excluded"])
    days = pl.col("days")
    reasons = {
        "no follow-up time": days.is_null(),
        "a negative follow-up time": days < 0,
        "not known whether the event happened": pl.col("event").is_null(),
    }
    if "entry" in outcomes.columns:
        reasons["no time of entry"] = pl.col("entry").is_null()
    is_whole = (outcomes["days"] % 1 == 0).all()
    return outcomes.select(
        "subject_id",
        excluded=pl.coalesce("excluded", *(pl.when(test).then(pl.lit(why)) for why, test in reasons.items())),
        days=days.cast(pl.Int64) if is_whole else days,
        event=pl.col("event"),
        competing=pl.col("competing") if "competing" in outcomes.columns else pl.lit(False),
        ended_by=pl.when("event").then(pl.lit(task.outcome.name)),
    )


def table_classes(table: PatientTable, task: Task) -> pl.DataFrame:
    """`subject_id` and `label`."""
    if "label" not in table.outcomes.columns:
        raise InputError(f"{task.name} needs classes; give data.label in place of data.time and data.event")
    return table.outcomes.select("subject_id", "label").drop_nulls()
