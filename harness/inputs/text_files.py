"""The cells of a CSV file, whatever its separator and encoding, and wherever its header stands."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NoReturn

import polars as pl

from harness.errors import InputError
from harness.inputs.column_names import MAX_TITLE_LINES, best_header, count_names
from harness.inputs.encodings import as_utf8

PART_BYTES = 2**26

csv.field_size_limit(2**31 - 1)


def read_text_file(
    path: Path, required: Sequence[str], encoding: str | None, comment: str | None
) -> tuple[pl.DataFrame, int, str]:
    """The cells as text, the number of the first row below the header, and the separator."""
    data = as_utf8(path.read_bytes(), encoding)
    head = list(islice(_lines(data), MAX_TITLE_LINES + 1))
    skip, separator = _find_header(path, head, required, comment)
    return _cells(path, data, head, skip, separator, skip), skip + 2, separator


def read_text_parts(
    path: Path, data: bytes, required: Sequence[str], *, bare_tabs: bool
) -> Iterator[tuple[pl.DataFrame, int, str]]:
    """As `read_text_file`, for about `PART_BYTES` of the UTF-8 `data` at a time. Each part has the header's names."""
    head = list(islice(_lines(data), MAX_TITLE_LINES + 1))
    skip, separator = _find_header(path, head, required, None)
    header = head[skip].encode()
    is_bare = bare_tabs and separator == "\t" and b'"' not in header
    start = len("".join(head[: skip + 1]).encode())
    rows_above = skip
    while True:
        end = _end_of_part(data, start, quoted=not is_bare)
        part = b"".join([header, memoryview(data)[start:end]])
        if is_bare:
            frame = pl.read_csv(part, separator=separator, quote_char=None, infer_schema=False)
        else:
            frame = _cells(path, part, head[skip:], 0, separator, rows_above)
        yield frame, rows_above + 2, separator
        if end == len(data):
            return
        rows_above += frame.height
        start = end


def _end_of_part(data: bytes, start: int, *, quoted: bool) -> int:
    """The first end of a line, `PART_BYTES` or more after `start`, that is not inside a quoted cell."""
    quotes = 0
    position = start + PART_BYTES
    while True:
        end = data.find(b"\n", position) + 1
        if end == 0:
            return len(data)
        quotes += data.count(b'"', start, end) if quoted else 0
        if quotes % 2 == 0:
            return end
        start = end
        position = data.find(b'"', end)
        if position == -1:
            return end  # nothing closes the quote, so it is a bare one


def _cells(path: Path, data: bytes, head: list[str], skip: int, separator: str, rows_above: int) -> pl.DataFrame:
    """`skip` counts the lines above the header in `data`, and `rows_above` the file's rows that are not read."""
    plain = not any(line.endswith("\r") or f'{separator} "' in line for line in head)
    frame = None
    if plain and f"{separator} " not in head[skip]:
        with suppress(pl.exceptions.ComputeError):  # polars names no row, and refuses a bare quote inside a note
            frame = pl.read_csv(data, separator=separator, skip_lines=skip, infer_schema=False)
    if frame is None:
        frame = pl.read_csv(_tidy(path, data, skip, separator, rows_above), infer_schema=False)
    if b'"' in data:
        _refuse_swallowed_rows(path, frame, separator, rows_above + 2)
    return frame


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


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
    matches = {}
    for number, line in enumerate(head):
        if comment and line.lstrip('"').startswith(comment):
            continue
        for separator in ",;\t|":
            matches[number, separator] = count_names(next(csv.reader([line], delimiter=separator)), required)
            if required and matches[number, separator] == len(required):
                return number, separator
    return best_header(path, matches, required)


def _tidy(path: Path, data: bytes, skip: int, separator: str, rows_above: int) -> bytes:
    """Rewrite a loosely written file as standard CSV, or name the row that prevents it."""

    def refuse(cause: str) -> NoReturn:
        raise InputError(f"{path}, row {rows_above + done + 1}: {cause}") from None

    tidy = io.StringIO()
    done = 0
    width = 0
    writer = csv.writer(tidy)
    with _lines(data) as file:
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
