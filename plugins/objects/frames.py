"""Cases as the pandas frame that an estimator expects: a row for each, and a column for each code."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

import harness
from harness import tables

MAX_CELLS = 500_000_000
_PRESENT = "present"
"""The type of a code without values, which is 1 for a case that has it and 0 otherwise."""


class Frames:
    """Without the types of a table's own columns, they are those that the development cases show."""

    def __init__(self, development: harness.Cases, columns: Mapping[str, tables.ColumnType] | None) -> None:
        rows = development.events
        self.columns = dict(columns or _types_in(rows))
        if len(self.columns) * len(development) > MAX_CELLS:
            raise harness.Failure("fit_error", f"its frame would have over {MAX_CELLS:,} cells; give it include")
        unlisted = [name for name, each in self.columns.items() if each.dtype == "category" and not each.categories]
        for name, texts in _texts(rows, unlisted, len(development)).items():
            self.columns[name] = tables.ColumnType("category", tuple(sorted(set(texts) - {None})))

    @property
    def text_columns(self) -> list[str]:
        return [name for name, each in self.columns.items() if each.dtype in ("category", "str", "string", "object")]

    def of(self, cases: harness.Cases) -> Any:
        import pandas as pd

        rows = cases.events
        texts = _texts(rows, self.text_columns, len(cases))
        names, numbers = cases.numbers([name for name in self.columns if name not in texts])
        columns: dict[str, Any] = {}
        for name, values in zip(names, numbers.T, strict=True):
            dtype = self.columns[name].dtype
            if dtype == _PRESENT:
                columns[name] = np.isin(np.arange(len(cases)), rows.filter(code=name)["case"]).astype(float)
            else:
                columns[name] = _as_type(values, dtype)
        for name, cells in texts.items():
            columns[name] = _as_text(cells, self.columns[name])
        return pd.DataFrame({name: columns[name] for name in self.columns}, index=range(len(cases)))


def _types_in(rows: pl.DataFrame) -> dict[str, tables.ColumnType]:
    counts = rows.group_by("code").agg(pl.col("numeric_value", "text_value").count()).sort("code")
    return {
        code: tables.ColumnType("float64" if numbers else "category" if texts else _PRESENT)
        for code, numbers, texts in counts.iter_rows()
    }


def _texts(rows: pl.DataFrame, codes: list[str], count: int) -> dict[str, Any]:
    """By code, each case's latest value as text."""
    number = pl.col("numeric_value").cast(pl.String).str.strip_suffix(".0")
    valued = rows.filter(pl.col("code").is_in(codes)).select("code", "case", text=pl.coalesce(number, "text_value"))
    found = {code: np.full(count, None, dtype=object) for code in codes}
    for (code,), part in valued.drop_nulls().partition_by("code", as_dict=True).items():
        found[code][part["case"].to_numpy()] = part["text"].to_numpy()
    return found


def _as_type(values: Any, dtype: str) -> Any:
    """Only floats, and pandas' own types, can hold a missing value. No value is rounded to fit."""
    import pandas as pd

    known = values[~np.isnan(values)]
    is_float = "float" in dtype.lower() or "double" in dtype
    cannot_be_missing = isinstance(pd.api.types.pandas_dtype(dtype), np.dtype) and len(known) < len(values)
    if not is_float and (cannot_be_missing or (known % 1 != 0).any()):
        return values
    converted = pd.Series(values).astype(dtype)
    return converted if is_float or np.array_equal(converted.dropna().astype(float), known) else values


def _as_text(cells: Any, column: tables.ColumnType) -> Any:
    import pandas as pd

    if column.dtype != "category":
        return pd.Series([np.nan if cell is None else cell for cell in cells], dtype=column.dtype)
    levels = {str(level).strip(): level for level in column.categories}
    levels |= {text: text for text in sorted(set(cells) - {None} - set(levels))}
    categories = list(dict.fromkeys([*column.categories, *levels.values()]))
    return pd.Categorical([levels.get(cell) for cell in cells], categories, ordered=column.ordered)
