"""Reads some columns of a large CSV or Parquet file, a part at a time, so that its cells are never all in memory."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from harness.errors import InputError
from harness.inputs.column_names import column_key, standard_names
from harness.inputs.encodings import as_utf8
from harness.inputs.tables import MAX_BYTES, PARQUET, Layout, Table, naming_faults, numbered, tidied
from harness.inputs.text_files import read_text_parts

PART_ROWS = 2**20


def read_parts(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    layout: Layout,
    content: bytes | None = None,
    bare_tabs: bool = False,
) -> Iterator[Table]:
    """What `read_table` gives, in parts and with only the named columns. A file without rows has no parts.

    With `content`, such as a file in an archive, `path` only names it. With `bare_tabs`, a file with tabs between its
    cells and no quote marks in its header quotes no cell.
    """
    with naming_faults(path, layout):
        if content is None and path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a table may hold at most {MAX_BYTES // 2**30} GB")
        if path.suffix.lower() in PARQUET:
            parts = _parquet_parts(path, content, required, optional)
        else:
            content = as_utf8(path.read_bytes() if content is None else content, layout.encoding)
            parts = _text_parts(path, content, required, optional, bare_tabs)
        for part in parts:
            table = tidied(replace(part, name=str(path)), required, optional, layout)
            if table.frame.height:
                yield table


def _parquet_parts(
    path: Path, content: bytes | None, required: Sequence[str], optional: Sequence[str]
) -> Iterator[Table]:
    rows = pl.scan_parquet(path if content is None else content, glob=False, hive_partitioning=False)
    rows = rows.select(_wanted(rows.collect_schema().names(), required, optional, path))
    for start in range(0, rows.select(pl.len()).collect().item(), PART_ROWS):
        yield numbered(path, rows.slice(start, PART_ROWS).collect(), start + 1)


def _text_parts(
    path: Path, content: bytes, required: Sequence[str], optional: Sequence[str], bare_tabs: bool
) -> Iterator[Table]:
    if not re.search(rb"\S", content):
        return
    for frame, first_row, separator in read_text_parts(path, content, required, bare_tabs=bare_tabs):
        cells = frame.select(_wanted(frame.columns, required, optional, path))
        yield replace(numbered(path, cells, first_row), separator=separator)


def _wanted(columns: list[str], required: Sequence[str], optional: Sequence[str], path: Path) -> list[str]:
    """The file's names for the wanted columns. A column that is only like an optional one is not refused."""
    keys = set(map(column_key, columns))
    present = [name for name in optional if column_key(name) in keys]
    return list(standard_names(columns, required, present, str(path)))
