"""The one table reader: CSV, Excel, Parquet or a data frame in; named columns with row numbers out."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import polars as pl

from harness.errors import InputError
from harness.inputs.workbooks import read_sheets

MAX_BYTES = 16 * 2**30
MAX_TITLE_LINES = 50

TEXT = (".csv", ".tsv", ".txt")
PARQUET = (".parquet", ".pq")
EXCEL = (".xlsx", ".xlsm", ".xls")
SUFFIXES = (*TEXT, *PARQUET, *EXCEL)

_NOT_TEXT = (".gz", ".bz2", ".xz", ".zst", ".zip", ".npy", ".npz", ".h5", ".h5ad", ".pt", ".pkl", ".rds", ".feather")

Place = TypeVar("Place")

csv.field_size_limit(2**31 - 1)


class NoHeader(InputError):
    """No line of a file has any of the columns that are needed."""


@dataclass(frozen=True)
class Layout:
    """What a file cannot tell about itself."""

    encoding: str = "utf-8"
    sheet: str | None = None
    """Default: the one sheet of the workbook that has the columns."""
    extra_header_rows: int = 0
    """Rows to skip below the column names."""
    comment: str | None = None
    """What the lines above the header begin with."""
    missing: Sequence[str] = ()
    """Words that stand for an empty cell, in any letter case."""


@dataclass(frozen=True)
class Table:
    """Columns under their standard names, and where each row stands in the user's file."""

    name: str
    frame: pl.DataFrame
    rows: pl.Series

    def __contains__(self, column: str) -> bool:
        return self.frame.get_column(column, default=None) is not None

    def column(self, name: str) -> pl.Series:
        """The column, or empty cells if the table lacks it."""
        if name in self:
            return self.frame[name]
        return pl.Series(name, dtype=pl.String).extend_constant(None, self.frame.height)

    def filter(self, keep: pl.Series) -> "Table":
        return Table(self.name, self.frame.filter(keep), self.rows.filter(keep))

    def refuse(self, bad: pl.Series, column: str, cause: str, *, quote: bool = False) -> None:
        """Raise an `InputError` if any row is `bad`. Words are shown only on request: they may be a note."""
        if not bad.any():
            return
        where = bad.arg_true()
        cell = self.column(column)[where[0]]
        harmless = quote or re.fullmatch(r"[\d\s.,:/+'-]{1,30}", str(cell))
        shown = f"{str(cell)[:80]!r} " if cell is not None and harmless else "the cell "
        others = f" ({len(where):,} rows are like this)" if len(where) > 1 else ""
        raise InputError(f"{self.name}, row {self.rows[where[0]]}, column {column}: {shown}{cause}{others}")


def read_table(
    source: Any, required: Sequence[str], optional: Sequence[str] = (), *, what: str, layout: Layout | None = None
) -> Table:
    """Read a path, or a polars or pandas frame. Names match in any case; empty rows are dropped."""
    first_row = 1
    layout = layout or Layout()
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        name = f"the {what} data frame"
        frame = source.lazy().collect()
    elif hasattr(source, "to_csv"):
        name = f"the {what} data frame"
        text = source.to_csv(index=any(source.index.names))
        frame = pl.read_csv(text.encode(), infer_schema=False)
    elif isinstance(source, str | Path):
        name = str(source)
        frame, first_row = _read_file(Path(source).expanduser(), required, layout)
    else:
        raise InputError(f"{what}: expected a path or a data frame, but got {type(source).__name__}")

    frame = frame.rename(_standard_names(frame.columns, required, optional, name))
    frame = frame.slice(layout.extra_header_rows)
    first_row = first_row + layout.extra_header_rows
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum, pl.Null).cast(pl.String))
    frame = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    if layout.missing:
        frame = frame.with_columns(_without(cells, layout.missing) for cells in frame)
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if not filled.any():
        raise InputError(f"{name}: there are no rows below the header")
    return Table(name, frame.filter(filled), filled.arg_true() + first_row)


def _without(cells: pl.Series, words: Sequence[str]) -> pl.Series:
    """Empty the cells that hold one of the words. A number matches by value, so 9999 covers 9999.0."""
    if cells.dtype != pl.String and not cells.dtype.is_numeric():
        return cells
    missing = pl.Series(words, dtype=pl.String).str.strip_chars().str.to_lowercase()
    as_text = cells.cast(pl.String).str.to_lowercase().str.replace(r"\.0+$", "")
    return cells.set(as_text.is_in(missing.str.replace(r"\.0+$", "").implode()).fill_null(False), None)


def column_key(name: str) -> str:
    """What is left of a column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def _standard_names(
    columns: Sequence[str], required: Sequence[str], optional: Sequence[str], name: str
) -> dict[str, str]:
    wanted = {column_key(column): column for column in (*required, *optional)}
    for column in required:
        if wanted[column_key(column)] != column:
            raise InputError(f"{name}: the names {column!r} and {wanted[column_key(column)]!r} cannot be told apart")
    found: dict[str, str] = {}
    for column in columns:
        standard = wanted.get(column_key(re.sub(r"_duplicated_\d+$", "", column)))
        if standard:
            if standard in found.values():
                raise InputError(f"{name}: the column {standard} appears twice")
            found[column] = standard
    others = {column_key(column): column for column in columns if column not in found}
    for key, standard in wanted.items():
        if standard in found.values():
            continue
        # A misspelt optional column would otherwise be ignored, and `available_time` guards against leaks.
        near = get_close_matches(key, others, n=1, cutoff=0.8 if len(key) > 10 else 0.85)
        if near:
            raise InputError(f"{name}: the column {others[near[0]]!r} looks like {standard!r}; rename it")
        if standard in required:
            raise InputError(f"{name}: no column named {standard}; needed are {', '.join(required)}")
    return found


def _read_file(path: Path, required: Sequence[str], layout: Layout) -> tuple[pl.DataFrame, int]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a table may hold at most {MAX_BYTES // 2**30} GB")
        if path.suffix.lower() in PARQUET:
            return pl.read_parquet(path, glob=False), 1
        if path.suffix.lower() in EXCEL:
            return _read_workbook(path, required, layout.sheet)
        return _read_text(path, required, layout)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except UnicodeError:
        fix = "save it as 'CSV UTF-8' or Parquet, or state its encoding in a mapping"
        if path.suffix.lower() in _NOT_TEXT:
            raise InputError(f"{path}: not read as a table; unpack it, or save it as CSV or Parquet") from None
        raise InputError(f"{path}: not {layout.encoding.upper()} text; {fix}") from None
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path}: not a readable table ({type(error).__name__})") from None


def _read_workbook(path: Path, required: Sequence[str], sheet: str | None) -> tuple[pl.DataFrame, int]:
    sheets = read_sheets(path, sheet)
    matches = {
        (name, number): _count_names(row, required)
        for name, cells in sheets.items()
        for number, row in enumerate(cells.head(MAX_TITLE_LINES + 1).fill_null("").iter_rows())
    }
    name, skip = best = _best_header(path, matches, required)
    others = [other for (other, _), count in matches.items() if count == matches[best] and other != name]
    if others:
        raise InputError(f"{path}: the sheets {name!r} and {others[0]!r} both fit; keep one, or name one in a mapping")
    return pl.read_csv(sheets[name].slice(skip).write_csv(include_header=False).encode(), infer_schema=False), skip + 2


def _read_text(path: Path, required: Sequence[str], layout: Layout) -> tuple[pl.DataFrame, int]:
    encoding = "utf-8-sig" if column_key(layout.encoding) == "utf8" else layout.encoding
    with path.open(encoding=encoding, newline="") as file:
        head = list(islice(file, MAX_TITLE_LINES + 1))
    skip, separator = _find_header(path, head, required, layout.comment)
    plain = encoding == "utf-8-sig" and not any(line.endswith("\r") or f'{separator} "' in line for line in head)
    frame = None
    if plain and f"{separator} " not in head[skip]:
        with suppress(pl.exceptions.ComputeError):  # polars names no row, and refuses a bare quote inside a note
            frame = pl.read_csv(path, separator=separator, skip_lines=skip, infer_schema=False, glob=False)
    if frame is None:
        frame = pl.read_csv(_tidy(path, encoding, skip, separator), infer_schema=False)
    _refuse_swallowed_rows(path, frame, separator, skip + 2)
    return frame, skip + 2


def _refuse_swallowed_rows(path: Path, frame: pl.DataFrame, separator: str, first_row: int) -> None:
    """Two stray quote marks make one cell of the rows between them. It then has a row's separators for each line."""
    for column in frame if frame.width > 2 else ():
        rows = column.str.contains("\n", literal=True).arg_true()
        cells = column.gather(rows).str.replace_all(f"{separator} ", "", literal=True)
        lines, separators = (cells.str.count_matches(mark, literal=True) for mark in ("\n", separator))
        swallowing = rows.filter(separators == lines * (frame.width - 1))
        if swallowing.len():
            place = f"{path}, row {swallowing[0] + first_row}, column {column.name}"
            raise InputError(f"{place}: a stray quote mark joins the rows below to this cell; remove or double it")


def _find_header(path: Path, head: list[str], required: Sequence[str], comment: str | None) -> tuple[int, str]:
    """The line and the separator that give most of the required names."""
    if not "".join(head).strip():
        raise InputError(f"{path}: the file is empty")
    matches = {
        (number, separator): _count_names(next(csv.reader([line], delimiter=separator)), required)
        for number, line in enumerate(head)
        if not (comment and line.lstrip('"').startswith(comment))
        for separator in ",;\t|"
    }
    return _best_header(path, matches, required)


def _count_names(cells: Iterable[str], required: Sequence[str]) -> int:
    return len(set(map(column_key, required)) & set(map(column_key, cells)))


def _best_header(path: Path, matches: dict[Place, int], required: Sequence[str]) -> Place:
    if not any(matches.values()):
        raise NoHeader(f"{path}: found no header line with the columns {', '.join(required)}")
    return max(matches, key=matches.__getitem__)


def _tidy(path: Path, encoding: str, skip: int, separator: str) -> bytes:
    """Rewrite a loosely written file as standard CSV, or name the row that prevents it."""

    def refuse(cause: str) -> NoReturn:
        raise InputError(f"{path}, row {skip + done + 1}: {cause}") from None

    tidy = io.StringIO()
    done = 0
    width = 0
    writer = csv.writer(tidy)
    with path.open(encoding=encoding, newline="") as file:
        lines = islice(file, skip, None)
        try:
            for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
                width = width or len(row)
                if any(cell.strip() for cell in row[width:]):
                    refuse(f"{len(row)} cells under {width} column names; quote text that holds {separator!r}")
                writer.writerow(row[:width])
                done += 1
        except csv.Error:
            refuse("a quoted cell does not end where it should")
    return tidy.getvalue().encode()
