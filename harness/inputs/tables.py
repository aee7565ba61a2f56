"""The one table reader: CSV, Parquet or a data frame in; named columns with row numbers out."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import polars as pl

from ..errors import InputError

MAX_BYTES = 16 * 2**30
MAX_TITLE_LINES = 50

csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Table:
    """Columns under their standard names, and where each row stands in the user's file."""

    name: str
    frame: pl.DataFrame
    rows: pl.Series

    def __contains__(self, column: str) -> bool:
        return column in self.frame.columns

    def column(self, name: str) -> pl.Series:
        """The column, or empty cells if the table lacks it."""
        if name in self:
            return self.frame[name]
        return pl.Series(name, dtype=pl.String).extend_constant(None, self.frame.height)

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


def read_table(source: Any, required: Sequence[str], optional: Sequence[str] = (), *, what: str) -> Table:
    """Read a path, or a polars or pandas frame. Names match in any case; empty rows are dropped."""
    first_row = 1
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        name, frame = f"the {what} data frame", source.lazy().collect()
    elif hasattr(source, "to_csv"):
        name = f"the {what} data frame"
        text = source.to_csv(index=any(source.index.names))
        frame = pl.read_csv(text.encode(), infer_schema=False)
    elif isinstance(source, str | Path):
        name = str(source)
        frame, first_row = _read_file(Path(source).expanduser(), required)
    else:
        raise InputError(f"{what}: expected a path or a data frame, but got {type(source).__name__}")

    frame = frame.rename(_standard_names(frame.columns, required, optional, name))
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum, pl.Null).cast(pl.String))
    frame = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if not filled.any():
        raise InputError(f"{name}: there are no rows below the header")
    return Table(name, frame.filter(filled), filled.arg_true() + first_row)


def column_key(name: str) -> str:
    """What is left of a column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def _standard_names(
    columns: Sequence[str], required: Sequence[str], optional: Sequence[str], name: str
) -> dict[str, str]:
    wanted = {column_key(column): column for column in (*required, *optional)}
    found: dict[str, str] = {}
    for column in columns:
        if standard := wanted.get(column_key(re.sub(r"_duplicated_\d+$", "", column))):
            if standard in found.values():
                raise InputError(f"{name}: the column {standard} appears twice")
            found[column] = standard
    others = {column_key(column): column for column in columns if column not in found}
    for key, standard in wanted.items():
        if standard in found.values():
            continue
        # A misspelt optional column would otherwise be ignored, and `available_time` guards against leaks.
        if near := get_close_matches(key, others, n=1, cutoff=0.8):
            raise InputError(f"{name}: the column {others[near[0]]!r} looks like {standard!r}; rename it")
        if standard in required:
            raise InputError(f"{name}: no column named {standard}; needed are {', '.join(required)}")
    return found


def _read_file(path: Path, required: Sequence[str]) -> tuple[pl.DataFrame, int]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a table may hold at most {MAX_BYTES // 2**30} GB")
        if path.suffix.lower() in (".parquet", ".pq"):
            return pl.read_parquet(path, glob=False), 1
        return _read_text(path, required)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8' or Parquet") from None
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path}: not a readable table ({type(error).__name__})") from None


def _read_text(path: Path, required: Sequence[str]) -> tuple[pl.DataFrame, int]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        head = list(islice(file, MAX_TITLE_LINES + 1))
    skip, separator = _find_header(path, head, required)
    plain = not any(line.endswith("\r") or f'{separator} "' in line for line in head)
    if plain and f"{separator} " not in head[skip]:
        try:
            frame = pl.read_csv(path, separator=separator, skip_lines=skip, infer_schema=False, glob=False)
            return frame, skip + 2
        except pl.exceptions.ComputeError:
            pass  # polars names no row, and refuses a bare quote mark inside a note
    return pl.read_csv(_tidy(path, skip, separator), infer_schema=False), skip + 2


def _find_header(path: Path, head: list[str], required: Sequence[str]) -> tuple[int, str]:
    """The line and the separator that give most of the required names."""
    if not "".join(head).strip():
        raise InputError(f"{path}: the file is empty")
    keys = set(map(column_key, required))
    matches = {
        (number, separator): len(keys & set(map(column_key, line.split(separator))))
        for number, line in enumerate(head)
        for separator in ",;\t|"
    }
    best = max(matches, key=matches.__getitem__)
    if not matches[best]:
        raise InputError(f"{path}: found no header line with the columns {', '.join(required)}")
    return best


def _tidy(path: Path, skip: int, separator: str) -> bytes:
    """Rewrite a loosely written file as standard CSV, or name the row that prevents it."""

    def refuse(cause: str) -> NoReturn:
        raise InputError(f"{path}, row {skip + done + 1}: {cause}") from None

    tidy, done, width = io.StringIO(), 0, 0
    writer = csv.writer(tidy)
    with path.open(encoding="utf-8-sig", newline="") as file:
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
