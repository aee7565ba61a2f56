"""The event table of a cohort with one sample per subject and no dates."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

import harness
from harness import tables

SAMPLE = "SAMPLE"
"""The code of the row that a task takes as its landmark."""
GENE = "GENE//"
"""What goes before a gene's name in its code."""


def sample_events(
    ids: pl.Series,
    diagnosis: str,
    codes: Sequence[str],
    values: NDArray[np.float64],
    facts: Mapping[str, pl.Series],
    modality: str = "expression",
    *,
    compact: bool = False,
) -> pl.DataFrame:
    """`values` has a row per id and a column per code; NaN gives no row.

    `facts` are further rows by code, such as the label: a number, a text or a list of texts per id. Null gives no row.
    `compact` keeps codes as an enumeration, for a large table of finite values that goes to a `Dataset` as `checked`.
    """
    subjects = ids.cast(pl.String).to_frame("subject_id")
    parts = [subjects.with_columns(code=pl.lit(code), modality=pl.lit("ehr")) for code in (diagnosis, SAMPLE)]
    for code, fact in facts.items():
        column = "numeric_value" if fact.dtype.is_numeric() else "text_value"
        given = subjects.with_columns(fact.alias(column), code=pl.lit(code), modality=pl.lit("ehr"))
        parts.append((given.explode(column) if isinstance(fact.dtype, pl.List) else given).drop_nulls())
    head = harness.read_events(pl.concat(parts, how="diagonal_relaxed").with_columns(time=pl.lit(tables.DAY_ZERO)))
    # The cells far outnumber the other rows, so their codes are not written out, and they skip the reader.
    enums = {
        "code": pl.Enum(list(dict.fromkeys([*head["code"].unique(maintain_order=True), *codes]))),
        "modality": pl.Enum(sorted({"ehr", modality})),
    }
    rows = np.arange(len(ids), dtype=np.uint32).repeat(len(codes))
    columns = np.tile(np.arange(len(codes), dtype=np.uint32), len(ids))
    numbers = values.ravel()
    measured = ~np.isnan(numbers)
    if not measured.all():
        rows, columns, numbers = rows[measured], columns[measured], numbers[measured]
    cells = pl.select(
        head["subject_id"].gather(rows),
        code=pl.Series(codes, dtype=enums["code"]).gather(columns),
        numeric_value=pl.Series(numbers, dtype=pl.Float64),
        modality=pl.lit(modality, enums["modality"]),
    )
    events = pl.concat([head.select(*cells.columns, "text_value").cast(pl.Schema(enums)), cells], how="diagonal")
    constants = (pl.lit(head[name][0], head.schema[name]).alias(name) for name in ("time", "available_time", "path"))
    events = events.with_columns(constants).select(head.columns)
    return events if compact else events.cast(head.schema)
