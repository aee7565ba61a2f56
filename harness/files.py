"""Writes files whole or not at all, and CSV files that are safe to open in a spreadsheet."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

_FORMULA = r"'*[-=+@\t\r]"
"""The start of a formula. It allows for leading apostrophes, so that escaping can always be undone."""


@contextmanager
def writing_atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of `path` once it has been written without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def link_or_copy(file: Path, to: Path) -> None:
    """Give a file that is never rewritten a second name, without copying it where the disk allows that."""
    with writing_atomically(to) as draft:
        try:
            draft.hardlink_to(file)
        except OSError:
            shutil.copy2(file, draft)


def read_parquet(path: Path) -> pl.DataFrame:
    """Read a file that the harness wrote. Its path may hold `*` or `=`."""
    return pl.read_parquet(path, glob=False, hive_partitioning=False)


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    """Write a CSV file in which a spreadsheet runs no text as a formula."""
    texts = [column for column in frame if column.dtype == pl.String]
    cells = pl.concat([pl.Series(dtype=pl.String), *texts])  # as one column, which is faster for a small table
    is_formula = cells.str.contains(f"^{_FORMULA}")
    if is_formula.any():
        is_formula &= ~cells.str.contains(r"^[-+]?\d+(\.\d+)?$")
        cells = ("'" + cells).zip_with(is_formula.fill_null(False), cells)
        frame = frame.with_columns(
            cells.slice(number * frame.height, frame.height).alias(column.name) for number, column in enumerate(texts)
        )
    with writing_atomically(path) as draft:
        frame.write_csv(draft)


def unescape_formulas(cells: pl.Series) -> pl.Series:
    """Remove the apostrophe that `write_csv` puts before a formula."""
    return cells.str.replace(f"^'({_FORMULA})", "$1")
