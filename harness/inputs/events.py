"""The event table: one row per fact. Every source produces it."""

from typing import Any, Literal, get_args

import polars as pl

from harness.inputs import cells
from harness.inputs.reading import Reading
from harness.inputs.tables import read_table

Modality = Literal["ehr", "pathology", "radiology", "expression"]
MODALITIES = get_args(Modality)
REQUIRED = ("subject_id", "time", "code")
OPTIONAL = ("numeric_value", "text_value", "available_time", "modality", "path")


def read_events(source: Any, reading: Reading | None = None) -> pl.DataFrame:
    """Read and check an event table from a path or a data frame.

    The result has all eight standard columns, typed, followed by any others as they were.
    """
    reading = reading or Reading()
    table = read_table(source, REQUIRED, OPTIONAL, what="event", layout=reading.layout)
    time, available_time = reading.times(table, ["time", "available_time"])
    modality: pl.Series | pl.Expr = pl.lit("ehr").alias("modality")  # a constant takes no memory
    if "modality" in table:
        modality = cells.stated_text(table, "modality").str.to_lowercase().fill_null("ehr")
        table.refuse(~modality.is_in(MODALITIES), "modality", f"must be one of {', '.join(MODALITIES)}")
    standard: list[pl.Series | pl.Expr] = [
        cells.identifiers(table, "subject_id"),
        time,
        cells.filled_text(table, "code"),
        cells.numbers(table, "numeric_value"),
        cells.composed(cells.stated_text(table, "text_value")),
        available_time,
        modality,
        cells.stated_text(table, "path") if "path" in table else pl.lit(None, pl.String).alias("path"),
    ]
    return table.frame.select(standard).hstack(table.frame.drop(*REQUIRED, *OPTIONAL, strict=False).get_columns())
