"""A numeric matrix from cases. Every choice in it is learnt from the development cases alone."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

import harness

MAX_FEATURES = 500
MAX_CATEGORY_LENGTH = 60
MIN_CASES = 3


class Features:
    """Per code: whether it is on record, its latest number, and its latest text if that is a short category.

    Missing numbers take the median. Right-skewed ones are logged. All are clipped to the development range
    and standardised.
    """

    def fit_transform(self, cases: harness.Cases) -> NDArray[np.float64]:
        facts = _facts(cases)
        value = pl.col("value")
        columns = facts.group_by("kind", "code", "level").agg(
            cases=pl.len(), low=value.min(), high=value.max(), median=value.median(), skew=value.skew()
        )
        is_number = pl.col("kind") == "number"
        varies = pl.when(is_number).then(pl.col("low") < pl.col("high")).otherwise(pl.col("cases") < len(cases))
        self._columns = (
            columns.filter(varies & (pl.col("cases") >= MIN_CASES))
            .sort("cases", "kind", "code", "level", descending=[True, False, False, False])
            .head(MAX_FEATURES)
            .with_row_index("column")
            .with_columns(
                absent=pl.when(is_number).then("median").otherwise(0.0),
                logged=is_number & (pl.col("low") >= 0) & (pl.col("skew") > 1),
            )
        )
        if self._columns.is_empty():
            raise harness.Failure("fit_error", "no code, number or category differs between development cases")
        matrix = self._matrix(facts, len(cases))
        self._mean = matrix.mean(axis=0)
        self._scale = np.maximum(matrix.std(axis=0), 1e-12)
        return np.asarray((matrix - self._mean) / self._scale)

    def transform(self, cases: harness.Cases) -> NDArray[np.float64]:
        return np.asarray((self._matrix(_facts(cases), len(cases)) - self._mean) / self._scale)

    def _matrix(self, facts: pl.DataFrame, cases: int) -> NDArray[np.float64]:
        cells = facts.join(self._columns, on=["kind", "code", "level"]).select(
            "case", "column", pl.col("value").clip("low", "high")
        )
        matrix = np.tile(self._columns["absent"].to_numpy(), (cases, 1))
        matrix[cells["case"].to_numpy(), cells["column"].to_numpy()] = cells["value"].to_numpy()
        logged = self._columns["logged"].to_numpy()
        matrix[:, logged] = np.log1p(matrix[:, logged])
        return matrix


def _facts(cases: harness.Cases) -> pl.DataFrame:
    latest = (
        cases.events.with_columns(pl.col("code").str.to_lowercase())
        .group_by("case", "code")
        .agg(pl.col("numeric_value", "text_value").last(ignore_nulls=True))
    )
    text = pl.col("text_value")
    none = pl.lit("")
    one = pl.lit(1.0)
    kinds = {
        "present": (latest, none, one),
        "number": (latest.drop_nulls("numeric_value"), none, pl.col("numeric_value")),
        "category": (latest.filter(text.str.len_chars() <= MAX_CATEGORY_LENGTH), text.str.to_lowercase(), one),
    }
    return pl.concat(
        rows.select("case", "code", kind=pl.lit(kind), level=level, value=value)
        for kind, (rows, level, value) in kinds.items()
    )
