"""The event table of a cohort with one sample per subject and no dates."""

from collections.abc import Mapping, Sequence
from datetime import datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

SAMPLE = "SAMPLE"
"""The code of the row that a task takes as its landmark."""
GENE = "GENE//"
"""What goes before a gene's name in its code."""
_DAY_ZERO = datetime(2000, 1, 1)


def sample_events(
    ids: pl.Series,
    diagnosis: str,
    codes: Sequence[str],
    values: NDArray[np.float64],
    facts: Mapping[str, pl.Series],
    modality: str = "expression",
) -> pl.DataFrame:
    """`values` has a row per id and a column per code; NaN gives no row.

    `facts` are further rows by code, such as the label: a number, a text or a list of texts per id. Null gives no row.
    """
    subjects = ids.cast(pl.String).to_frame("subject_id")
    parts = [subjects.with_columns(code=pl.lit(code), modality=pl.lit("ehr")) for code in (diagnosis, SAMPLE)]
    for code, fact in facts.items():
        column = "numeric_value" if fact.dtype.is_numeric() else "text_value"
        rows = subjects.with_columns(fact.alias(column), code=pl.lit(code), modality=pl.lit("ehr"))
        parts.append((rows.explode(column) if isinstance(fact.dtype, pl.List) else rows).drop_nulls())
    cells = subjects.join(pl.Series("code", codes, pl.String).to_frame(), how="cross", maintain_order="left_right")
    cells = cells.with_columns(numeric_value=values.ravel(), modality=pl.lit(modality))
    parts.append(cells.filter(pl.col("numeric_value").is_not_nan()))
    return pl.concat(parts, how="diagonal_relaxed").with_columns(time=pl.lit(_DAY_ZERO))
