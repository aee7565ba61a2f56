"""The first lines of a table, by which a source tells whether a file is one of its own."""

import csv
import gzip
import io
import zlib
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import IO

import polars as pl

import harness
from harness import tables

LINES = 60
MAX_START_BYTES = 2**26
MAX_COLUMNS = 5000
_EVENTS = {"subjectid", "code"}


def open_bytes(path: Path) -> IO[bytes] | gzip.GzipFile:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def first_lines(path: Path) -> list[str]:
    start = bytearray()
    with open_bytes(path) as file:
        for _ in range(LINES + 1):  # the last one may be cut short
            start += file.readline(MAX_START_BYTES - len(start))
    text = tables.as_utf8(bytes(start), errors="replace").decode(errors="replace")
    return list(islice(io.StringIO(text, newline=""), LINES))


def first_rows(path: Path) -> tuple[list[list[str]], str]:
    """The cells of a text file's first lines, and the separator that splits most of those lines alike."""

    def evenness(separator: str) -> int:
        return max(Counter(filter(None, (line.count(separator) for line in lines))).values(), default=0)

    try:
        lines = first_lines(path)
        separator = max("\t;|,", key=evenness)
        return [next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines], separator
    except (OSError, EOFError, zlib.error, csv.Error):
        return [], ","  # the source that reads the file will report the error


def has_columns(path: Path, *names: str) -> bool:
    """Whether a table has these columns and is not an event table. One that cannot be read has none."""
    suffix = path.suffix.lower()
    if not path.is_file() or suffix not in tables.SUFFIXES:
        return False
    try:
        if suffix in tables.PARQUET:
            rows = [list(pl.read_parquet_schema(path))]
        elif suffix not in tables.TEXT:
            rows = [tables.read_table(path, names, what="data").frame.columns]
        else:
            rows = first_rows(path)[0]
    except (OSError, pl.exceptions.PolarsError, harness.InputError):
        return False
    wanted = set(map(tables.column_key, names))
    worded = ((cell for cell in row if cell.strip("0123456789.-")) for row in rows if len(row) <= MAX_COLUMNS)
    lines = (set(map(tables.column_key, row)) for row in worded)
    header = next((line for line in lines if wanted <= line or line >= _EVENTS), _EVENTS)
    return not header >= _EVENTS
