"""Data frames that users pass from Python."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from pydantic import PlainValidator

FRAME = "data frame"
"""What stands for a frame wherever a file would be named."""


@dataclass(frozen=True)
class ColumnType:
    """How the user's frame stored a column, in pandas' terms."""

    dtype: str
    """Such as `int64`, `bool`, `str` or `category`."""
    categories: tuple[Any, ...] = ()
    """In their order. Empty if the frame does not list them."""
    ordered: bool = False


def is_frame(value: object) -> bool:
    return isinstance(value, pl.DataFrame | pl.LazyFrame) or hasattr(type(value), "to_csv")


def _file_or_frame(value: object) -> object:
    if isinstance(value, str | Path):
        return Path(value)
    if not is_frame(value):
        raise ValueError("expected a path or a data frame")
    return value


FileOrFrame = Annotated[Path | Any, PlainValidator(_file_or_frame)]
"""The type of an option that takes either."""


def as_polars(frame: Any) -> pl.DataFrame:
    """Of a pandas frame, the plain numbers stay numbers, and the rest become text as in a CSV file."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    index = any(frame.index.names)
    if frame.ndim != 2 or frame.columns.nlevels > 1 or len(set(map(str, frame.columns))) < frame.shape[1]:
        return _through_text(frame, index)
    is_plain = [str(dtype) in ("float64", "int64") for dtype in frame.dtypes]
    plain = [pl.Series(str(name), cells.to_numpy(), nan_to_null=True) for name, cells in frame.loc[:, is_plain].items()]
    if all(is_plain) and not index:
        return pl.DataFrame(plain)
    rest = _through_text(frame.loc[:, [not flag for flag in is_plain]], index)
    if not plain or not {cells.name for cells in plain}.isdisjoint(rest.columns):
        return _through_text(frame, index) if plain else rest
    from_index = rest.columns[: frame.index.nlevels] if index else []
    names = dict.fromkeys([*from_index, *map(str, frame.columns), *rest.columns])
    joined = rest.hstack(plain)
    return pl.DataFrame([joined[name] for name in names if name in joined])


def _through_text(frame: Any, index: bool) -> pl.DataFrame:
    return pl.read_csv(frame.to_csv(index=index).encode(), infer_schema=False)


def column_types(frame: Any) -> dict[str, ColumnType]:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return {name: _of_polars(dtype) for name, dtype in frame.collect_schema().items()}
    return {str(name): _of_pandas(dtype) for name, dtype in frame.dtypes.items()}


def _of_polars(dtype: pl.DataType) -> ColumnType:
    if isinstance(dtype, pl.Enum):
        return ColumnType("category", tuple(dtype.categories), ordered=True)
    if dtype.is_integer() or dtype.is_float():
        return ColumnType(str(dtype).lower())
    names = {pl.Categorical: "category", pl.Boolean: "bool", pl.String: "str"}
    return ColumnType(next((name for kind, name in names.items() if dtype == kind), "float64"))


def _of_pandas(dtype: Any) -> ColumnType:
    if str(dtype) != "category":
        return ColumnType(str(dtype))
    levels = dtype.categories.tolist()
    plain = tuple(level if isinstance(level, str | int | float) else str(level) for level in levels)
    return ColumnType("category", plain, bool(dtype.ordered))
