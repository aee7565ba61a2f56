"""Reads GEO's two text formats, SOFT and the series matrix, plain or gzipped."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

import harness
from harness import tables

from .geo_facts import Described, characteristics, is_description

MAX_GB = 2
MAX_CELLS = 200_000_000
_MATRIX = re.compile(rb"!series_matrix_table_begin.*\n")


@dataclass(frozen=True)
class Series:
    samples: list[str]
    genes: list[str]
    values: NDArray[np.float64]
    """Samples by genes. NaN is missing."""
    facts: list[dict[str, str]]
    """Each sample's characteristics and `PLATFORM`, by code."""


def looks_like_geo(path: Path) -> bool:
    try:
        start = _unpacked(path, 4096)
    except harness.InputError:
        return False
    return bool(re.search(rb'(?mi)^(\^(DATABASE|SERIES|SAMPLE) *=|"?!(Series|Sample)_\w+)', start))


def read_series(path: Path) -> Series:
    text = _unpacked(path, MAX_GB * 2**30 + 1, whole=True)
    start = _MATRIX.search(text)
    series = _matrix(path, text, start) if start else _soft(path, text)
    if not series.samples:
        raise harness.InputError(f"{path}: holds no samples; give the series' family SOFT file or its series matrix")
    if np.isnan(series.values).all():
        cause = "holds no expression values. GEO keeps those of sequencing studies in supplementary files"
        raise harness.InputError(f"{path}: {cause}; put them in an event table")
    twice = pl.Series(series.samples).is_duplicated()
    if twice.any():
        raise harness.InputError(f"{path}: the sample {series.samples[twice.arg_true()[0]]} appears twice")
    return series


def _unpacked(path: Path, limit: int, *, whole: bool = False) -> bytes:
    try:
        with path.open("rb") as file:
            zipped = file.peek(2).startswith(b"\x1f\x8b")
            text = (gzip.GzipFile(fileobj=file) if zipped else file).read(limit)
    except (OSError, EOFError, zlib.error) as error:
        raise harness.InputError(f"{path}: cannot be read, or is cut short ({type(error).__name__})") from None
    if whole and len(text) == limit:
        raise harness.InputError(f"{path}: a GEO file may be at most {MAX_GB} GB unpacked")
    text = tables.as_utf8(text, errors="replace")
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _matrix(path: Path, text: bytes, start: re.Match[bytes]) -> Series:
    end = text.find(b"!series_matrix_table_end", start.end())
    if end < 0:
        raise harness.InputError(f"{path}: is cut short: !series_matrix_table_end is missing")
    body = b"\n".join(map(bytes.rstrip, text[start.end() : end].split(b"\n")[:-1]))
    separator = max("\t,;", key=body.lstrip().partition(b"\n")[0].decode(errors="replace").count)
    table = _table(path, body, text.count(b"\n", 0, start.end()) + 1, separator)
    samples = [re.sub(r"_duplicated_\d+$", "", name) for name in table.frame.columns[1:]]
    described: list[Described] = [[] for _ in samples]
    for line in _lines(text[: start.start()]):
        name, *cells = next(csv.reader([line], delimiter=separator)) or [""]
        if is_description(name):
            if any(cells[len(samples) :]) or (len(cells) < len(samples) and line.endswith('"')):
                raise harness.InputError(f"{path}: a {name} line has {len(cells)} cells for {len(samples)} samples")
            for known, cell in zip(described, cells, strict=False):
                known.append((name, cell))
    _check_size(path, len(samples), table.frame.height)
    values = _numbers(table, table.frame.columns[1:])
    return Series(samples, _genes(table).to_list(), values, characteristics(described))


def _soft(path: Path, text: bytes) -> Series:
    samples = []
    described = []
    columns = []
    genes = pl.Series(dtype=pl.String)
    for line, block in _sample_blocks(text):
        head, has_table, rest = block.partition(b"!sample_table_begin")
        first, *others = _lines(head)
        samples.append(first.partition("=")[2].strip())
        pairs = (other.partition("=") for other in others)
        described.append([(name, value) for name, _, value in pairs if is_description(name)])
        if not has_table:
            continue
        body, ends, _ = rest.partition(b"\n")[2].partition(b"!sample_table_end")
        if not ends:
            raise harness.InputError(f"{path}: is cut short: the table of {samples[-1]} has no !sample_table_end")
        table = _table(path, body, line + head.count(b"\n") + 1, "\t")
        if "VALUE" not in table:
            raise harness.InputError(f"{path}: the table of {samples[-1]} has no VALUE column")
        if table.frame.to_series().equals(genes):
            places = np.arange(len(genes), dtype=np.uint32)
        else:
            ids = _genes(table)
            genes = pl.concat([genes, ids]).unique(maintain_order=True)
            places = ids.cast(pl.Enum(genes)).to_physical().cast(pl.UInt32).to_numpy()
        _check_size(path, len(samples), len(genes))
        columns.append((len(samples) - 1, places, _numbers(table, ["VALUE"])[0]))
    missing = set(re.findall(r"(?m)^!Series_sample_id *= *(\S+)", _header(text))) - set(samples)
    if missing:
        raise harness.InputError(f"{path}: is cut short: the series lists {min(missing)}, which is not in the file")
    values = np.full((len(samples), len(genes)), np.nan)
    for row, places, numbers in columns:
        values[row, places] = numbers
    return Series(samples, genes.to_list(), values, characteristics(described))


def _header(text: bytes) -> str:
    return text[: max(text.find(b"\n^SAMPLE"), 0)].partition(b"!platform_table_begin")[0].decode(errors="replace")


def _sample_blocks(text: bytes) -> Iterator[tuple[int, bytes]]:
    """Each sample's part of a SOFT file, and the number of its first line."""
    line = 1
    start = 0
    while start < len(text):
        end = text.find(b"\n^", start) + 1 or len(text)
        if text[start : start + 7].upper() == b"^SAMPLE":
            yield line, text[start:end]
        line = line + text.count(b"\n", start, end)
        start = end


def _lines(text: bytes) -> list[str]:
    return text.decode(errors="replace").split("\n")


def _table(path: Path, body: bytes, header_line: int, separator: str) -> tables.Table:
    try:
        frame = pl.read_csv(body, separator=separator, infer_schema=False, encoding="utf8-lossy")
    except pl.exceptions.PolarsError:
        cause = "is empty, or has a row with more cells than its header"
        raise harness.InputError(f"{path}, row {header_line}: the table that starts here {cause}") from None
    named = [name for name in frame.columns if name.strip() and not name.startswith("_duplicated_")]
    cells = _end_to_end(frame, named).str.strip_chars()
    height = frame.height
    filled = ~cells.is_in(tables.EMPTY_MARKS).fill_null(True)
    cells = cells.set(~filled, None)
    frame = pl.DataFrame({name.strip(): cells.slice(at * height, height) for at, name in enumerate(named)})
    table = tables.Table(str(path), frame, pl.Series(np.arange(height) + header_line + 1))
    return table.filter(pl.Series(filled.to_numpy().reshape(len(named), height).sum(axis=0) > 0))


def _end_to_end(frame: pl.DataFrame, columns: list[str]) -> pl.Series:
    """All the cells as one column, on which an operation is many times faster than on thousands of columns."""
    return pl.concat([pl.Series(dtype=pl.String), *map(frame.get_column, columns)], rechunk=True)


def _numbers(table: tables.Table, columns: list[str]) -> NDArray[np.float64]:
    """A row for each of the columns. Only one that holds more than plain numbers and `null` takes the slow reader."""
    cells = _end_to_end(table.frame, columns)
    shape = (len(columns), table.frame.height)
    values = cells.cast(pl.Float64, strict=False).to_numpy(writable=True).reshape(shape)
    given = cells.ne("null").fill_null(False).to_numpy().reshape(shape)
    for place in np.flatnonzero((given & ~np.isfinite(values)).any(axis=1)):
        values[place] = tables.numbers(table, columns[place]).to_numpy()
    return values


def _genes(table: tables.Table) -> pl.Series:
    column = table.frame.columns[0]
    ids = tables.text(table, column)
    table.refuse(ids.is_null(), column, "is empty")
    table.refuse(~ids.is_first_distinct(), column, "appears twice", quote=True)
    return ids


def _check_size(path: Path, samples: int, genes: int) -> None:
    if samples * genes > MAX_CELLS:
        raise harness.InputError(f"{path}: a series may have at most {MAX_CELLS:,} values")
