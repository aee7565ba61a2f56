"""Reads a matrix of genes by samples, in either orientation."""

import csv
import io
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

import harness
from harness import tables

from . import headers

MAX_CELLS = 100_000_000
MAX_GB = 4
MAX_TALL_COLUMNS = 5000
BLOCK_CELLS = 2**16
MIN_GENES = 50
"""A table with fewer rows and fewer columns is taken for a matrix only if it names a known gene."""

ENSEMBL = r"ENSG\d{11}"
_GENE = re.compile(rf"{ENSEMBL}\S*|\d+(_[a-z])?_at|ILMN_\d+|ACTB|B2M|CD19|CD34|CRLF2|GAPDH|PAX5|TP53")
_COUNTER = r"^(__\w+|N_(unmapped|multimapping|noFeature|ambiguous))$|" + tables.TOTALS
"""HTSeq and STAR list the reads that they could not assign among the genes, and spreadsheets add a sum."""
_ANNOTATIONS = {"chr", "start", "end", "strand", "length", "description", "symbol", "entrezid", "entrezgeneid"} | {
    f"gene{word}" for word in ("id", "name", "symbol", "type", "biotype", "length")
}
_CLINICAL = {"subjectid", "patientid", "time", "days", "event", "status", "age", "sex"}
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?|na|nan|", re.IGNORECASE)
_JOINT = "\x1f"
"""ASCII's unit separator, which `str.strip` takes for white space."""

Orientation = Literal["rows", "columns"]


@dataclass(frozen=True)
class Matrix:
    samples: pl.Series
    genes: pl.Series
    values: NDArray[np.float64]
    """A row per sample. NaN is missing."""


def looks_like_matrix(path: Path) -> bool:
    if not path.is_file() or not re.search(r"\.(csv|tsv|txt|gct)(\.gz)?$", path.name, re.IGNORECASE):
        return False
    rows = headers.first_rows(path)[0]
    if any(row[0].startswith(("!", "^")) for row in rows if row):  # a GEO file
        return False
    rows = [row for row in rows[_header_line(rows) :] if any(row)]
    if len(rows) < 2:
        return False
    names = _column_names(rows[0], rows[1])
    keys = set(map(tables.column_key, names))
    named = any(_GENE.fullmatch(cell) for row in rows for cell in row[:MIN_GENES])
    is_small = len(names) < MIN_GENES
    is_clinical = bool(keys & _CLINICAL) if is_small else len(keys & _CLINICAL) > 1 and not named
    if "code" in keys or is_clinical or (is_small and len(rows) < MIN_GENES and not named):
        return False
    kept = _value_columns(names)[:MIN_GENES]
    cells = [row[at].strip() for row in rows[1:] for at in kept if at < len(row)]
    return sum(map(bool, map(_NUMBER.fullmatch, cells))) > (0.5 if named else 0.9) * len(cells)


def read_matrix(path: Path, samples: Orientation | None = None, known: Collection[str] = ()) -> Matrix:
    """Unless `samples` says where they are, the `known` sample ids tell, and then the look of gene names."""
    try:
        rows, columns, values = _read(path)
    except (OSError, EOFError, zlib.error) as error:
        raise harness.InputError(f"{path}: {getattr(error, 'strerror', None) or 'not a whole gzip file'}") from None
    except (UnicodeError, csv.Error):
        raise harness.InputError(
            f"{path}: not a table of UTF-8, UTF-16 or Windows-1252 text; save it as 'CSV UTF-8'"
        ) from None
    if (samples or _orientation(path, rows, columns, set(known))) == "columns":
        rows, columns, values = columns, rows, values.T
    ids = pl.Series("subject_id", rows, pl.String)
    genes = pl.Series(columns, dtype=pl.String)
    for what, names in (("sample", ids), ("gene", genes)):
        if (names == "").any():
            raise harness.InputError(f"{path}: {what} number {(names == '').arg_true()[0] + 1} has no name")
        twice = names.filter(names.is_duplicated())
        if twice.len():
            fix = "; a spreadsheet has turned gene names into dates" if re.fullmatch(r"\d+-\w{3}", twice[0]) else ""
            raise harness.InputError(f"{path}: the {what} {twice[0]!r} appears more than once{fix}")
    real_ids, real_genes = ((~names.str.contains(_COUNTER)).to_numpy() for names in (ids, genes))
    if not (real_ids.all() and real_genes.all()):
        values = values[np.ix_(real_ids, real_genes)]
    samples_table = tables.Table(str(path), ids.to_frame("sample"), pl.int_range(1, len(ids) + 1, eager=True))
    checked_ids = tables.identifiers(samples_table.filter(pl.Series(real_ids)), "sample").alias("subject_id")
    return Matrix(checked_ids, genes.filter(real_genes), np.ascontiguousarray(values))


def _orientation(path: Path, rows: list[str], columns: list[str], known: set[str]) -> Orientation:
    """Where the samples are."""
    for in_rows, in_columns in (
        (not known.isdisjoint(rows), not known.isdisjoint(columns)),
        (any(map(_GENE.fullmatch, columns)), any(map(_GENE.fullmatch, rows))),
        (len(columns) >= 10_000, len(rows) >= 10_000),
    ):
        if in_rows != in_columns:
            return "rows" if in_rows else "columns"
    raise harness.InputError(
        f"{path} looks like an expression matrix, but does not show whether the samples are its {len(rows):,} rows "
        f"or its {len(columns):,} columns; give data.samples=rows or data.samples=columns. "
        "If it is a table of patients, give data.time and data.event, or data.label"
    )


def _header_line(rows: Sequence[Sequence[str]]) -> int:
    """The first line that is about as wide as most. R leaves out the name above the row names."""
    width = max(Counter(len(row) for row in reversed(rows) if any(row)).most_common(1), default=(0, 0))[0]
    for at, row in enumerate(rows):
        filled = sum(map(bool, row))
        if len(row) >= width - 1 and filled >= max(1, width // 2) and not (row[0].startswith("#") and filled == 1):
            return at
    return 0


def _column_names(header: Sequence[str], first_row: Sequence[str]) -> list[str]:
    names = [name.strip() for name in ([""] if len(header) == len(first_row) - 1 else []) + list(header)]
    while len(names) > 1 and not names[-1] and not "".join(first_row[len(names) - 1 :]).strip():
        names.pop()
    return names


def _value_columns(names: Sequence[str]) -> list[int]:
    """All but the first column and annotations, such as featureCounts writes."""
    # No annotation's name ends in a digit, and that is quicker to test on 60,000 genes.
    annotations = {name for name in names if not name[-1:].isdigit() and tables.column_key(name) in _ANNOTATIONS}
    return [at for at in range(1, len(names)) if names[at] not in annotations]


def _read(path: Path) -> tuple[list[str], list[str], NDArray[np.float64]]:
    """The names of the rows and columns, and the numbers."""
    data = _unpacked(path)
    head, separator = headers.first_rows(path)
    skip = _header_line(head)
    head = head[skip:]
    names = _column_names(head[0], next(filter(any, head[1:]), [])) if head else []
    kept = _value_columns(names)
    if not kept:
        raise harness.InputError(f"{path}: expected a header, a column of names, and columns of numbers")
    if data.count(b"\n") * len(kept) <= MAX_CELLS:
        plain = _read_tall(data, separator, skip + 1, len(names), kept)
        if plain is not None:
            return plain[0], [names[at] for at in kept], plain[1]
    rows = []
    lines = []
    for line, row in _rows(tables.as_utf8(data), separator, skip + 1):
        width = row.count(_JOINT) + 1
        named, *surplus = row.rsplit(_JOINT, max(0, width - len(names)))
        if width < len(names) or "".join(surplus).strip():
            raise harness.InputError(f"{path}, row {line}: {width:,} cells under {len(names):,} column names")
        rows.append(named)
        lines.append(line)
        if len(lines) * len(kept) > MAX_CELLS:
            raise harness.InputError(f"{path}: a matrix may hold at most {MAX_CELLS:,} values; split it by sample")
    if not lines:
        raise harness.InputError(f"{path}: there are no rows below the header")
    values = _numbers(path, rows, lines, names, kept, separator)
    return [row[: row.index(_JOINT)].strip() for row in rows], [names[at] for at in kept], values


def _unpacked(path: Path) -> bytes:
    limit = MAX_GB * 2**30
    if path.stat().st_size <= limit:
        with headers.open_bytes(path) as file:
            data = file.read(limit + 1)
        if len(data) <= limit:
            return data
    raise harness.InputError(f"{path}: a matrix may hold at most {MAX_GB} GB unpacked; split it by sample")


def _read_tall(
    data: bytes, separator: str, skip: int, width: int, kept: list[int]
) -> tuple[list[str], NDArray[np.float64]] | None:
    """The row names and values of a full UTF-8 matrix of plain numbers with few columns, which polars reads faster.

    `None` for any other: polars fills up a short row, names no bad one, and never doubts that 1.493 is a fraction.
    """
    if width > MAX_TALL_COLUMNS:
        return None
    frame = None
    for dtype in (pl.Int32(), pl.Float64()):  # counts are read in half the time as integers
        schema = {str(at): pl.String() for at in range(width)} | {str(at): dtype for at in kept}
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(data, has_header=False, separator=separator, skip_lines=skip, schema=schema)
            break
    if frame is None or frame.is_empty() or frame["0"].has_nulls() or frame[:, -1].has_nulls():
        return None
    by_column = np.empty((len(kept), frame.height))
    for numbers, at in zip(by_column, kept, strict=True):
        numbers[:] = frame.to_series(at).to_numpy()
        if not np.isfinite(numbers).all():
            return None
    if dtype.is_float() and _may_have_thousands(by_column, separator):
        return None
    return frame["0"].str.strip_chars().to_list(), by_column.T


def _may_have_thousands(values: NDArray[np.float64], separator: str) -> bool:
    """Counts saved as 1.493 read as numbers under 1,000 with at most three decimals, none between 0 and 1."""
    if separator == "," or ((values >= 1000) | ((values > 0) & (values < 1))).any():
        return False
    return bool((values == values.round(3)).all())


def _rows(data: bytes, separator: str, skip: int) -> Iterator[tuple[int, str]]:
    """Each row's line number, and its cells joined by `_JOINT`. Only quoted cells are worth parsing one by one."""
    with io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="") as file:
        lines = enumerate(islice(file, skip, None), skip + 1)
        for number, line in lines:
            cut = len(line) if line.count('"') % 2 else line.rfind('"') + 1
            quoted = chain([line[:cut]], (following for _, following in lines))
            cells = next(csv.reader(quoted, delimiter=separator, skipinitialspace=True)) if cut else []
            row = _JOINT.join(cells) + line[cut:].rstrip("\r\n").replace(separator, _JOINT)
            if row.strip():
                yield number, row


def _numbers(
    path: Path, rows: list[str], lines: list[int], names: list[str], kept: list[int], separator: str
) -> NDArray[np.float64]:
    """The cells are read as one column, so that the whole file tells what a comma in a number means."""
    step = min(len(rows), BLOCK_CELLS // len(names) + 1)
    places = pl.Series(np.add.outer(np.arange(step) * len(names), kept).ravel(), dtype=pl.UInt32)

    def cells(dtype: type[pl.DataType]) -> pl.Series:
        def from_row(start: int) -> pl.Series:
            block = pl.Series("cell", rows[start : start + step])
            return block.str.split(_JOINT).explode().cast(dtype, strict=False).gather(places[: len(block) * len(kept)])

        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            return pl.concat(pool.map(from_row, range(0, len(rows), step)))

    values = cells(pl.Float64)
    if values.has_nulls() or _may_have_thousands(values.to_numpy(), separator):
        texts = cells(pl.String).str.strip_chars().replace(tables.EMPTY_MARKS, None).to_frame()
        table = tables.Table(str(path), texts, pl.Series(np.repeat(np.array(lines, np.uint32), len(kept))), separator)
        values = tables.numbers(table, "cell", lenient=True)
    else:
        values = values.fill_nan(None)
    bad = (~values.is_finite()).arg_true()
    if bad.len():
        row, column = divmod(bad[0], len(kept))
        place = f"{path}, row {lines[row]}, column {names[kept[column]]}"
        raise harness.InputError(f"{place}: the cell is not a number; only the header and the first column hold names")
    return values.to_numpy().reshape(len(lines), len(kept))
