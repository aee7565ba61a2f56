"""What a predictor sees of one patient: rows and images."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

SCHEMA = pl.Schema({"day": pl.Int32(), "code": pl.String(), "numeric_value": pl.Float64(), "text_value": pl.String()})
BLOCK_ROWS = 2**16
"""Rows are processed in blocks of this size, which fit the processor's cache and so are several times faster."""


@dataclass(frozen=True, slots=True)
class Image:
    """A rendered image. Its bytes stay on disk until `read` is called."""

    file: Path
    digest: str
    """The SHA-256 of its bytes."""
    media_type: str
    width: int
    height: int
    size: int
    """In bytes."""
    modality: str
    day: int | None
    caption: str
    """What it shows, such as `slide 1, tile 7 of 32`. Never a file's name or metadata."""

    def read(self) -> bytes:
        return self.file.read_bytes()


class Case:
    """One patient's evidence at the landmark, under an opaque id.

    To make one in a test, give its rows, oldest first:
    `Case("a", [{"day": 0, "code": "AGE", "numeric_value": 61}])`.
    """

    __slots__ = ("_digest", "_length", "_start", "_table", "_values", "id", "images")

    def __init__(
        self, id: str, events: pl.DataFrame | Sequence[Mapping[str, Any]], images: Sequence[Image] = ()
    ) -> None:
        rows = events.to_dicts() if isinstance(events, pl.DataFrame) else events
        table = pl.DataFrame([[row.get(name) for name in SCHEMA] for row in rows], SCHEMA, orient="row")
        digest = digest_with_images(case_digests(table, np.array([table.height]))[0], images)
        self._point_at(id, digest, table, 0, table.height, images)

    def _point_at(
        self, id: str, digest: str, table: pl.DataFrame, start: int, length: int, images: Sequence[Image]
    ) -> "Case":
        self.id = id
        self.images: tuple[Image, ...] = tuple(images)
        self._digest = digest
        self._table = table
        self._start = start
        self._length = length
        self._values: dict[str, float | str] | None = None
        return self

    @property
    def events(self) -> pl.DataFrame:
        """`day`, `code`, `numeric_value`, `text_value`, oldest first. Day 0 is the landmark; null is undated."""
        return self._table.slice(self._start, self._length)

    @property
    def row_count(self) -> int:
        return self._length

    @property
    def digest(self) -> str:
        """A hash of the evidence, images included. Unlike `id`, it is the same in every run folder."""
        return self._digest

    def value(self, code: str) -> Any:
        """The latest value of `code`, in any letter case: its number, else its text. `None` if it has none."""
        if self._values is None:
            _, codes, numbers, texts = (column.to_list() for column in self.events.get_columns())
            self._values = {
                name.casefold(): text if number is None else number
                for name, number, text in zip(codes, numbers, texts, strict=True)
                if number is not None or text is not None
            }
        return self._values.get(code.casefold())

    def text(self) -> str:
        """The record as plain text: a header for each day, then a line for each row."""
        lines = []
        previous: object = ()
        columns = (column.to_list() for column in self.events.get_columns())
        for day, code, number, text in zip(*columns, strict=True):
            if day != previous:
                lines.append("Undated" if day is None else f"Day {day}")
                previous = day
            if number is not None:
                text = f"{number:.10g}" if text is None else f"{number:.10g} {text}"
            lines.append(code if text is None else f"{code}: {text}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Case {self.id}: {self._length} rows>"


class Cases(list[Case]):
    """A list of cases that can also give all their rows at once, for vectorised models."""

    @classmethod
    def over(
        cls, table: pl.DataFrame, index: Iterable[tuple[str, str, int]], images: Mapping[str, Sequence[Image]]
    ) -> "Cases":
        """Cases whose rows follow each other in `table`. `index` gives each one's id, digest and row count."""
        cases = cls()
        start = 0
        for id, digest, length in index:
            cases.append(Case.__new__(Case)._point_at(id, digest, table, start, length, images.get(id, ())))
            start += length
        return cases

    @property
    def events(self) -> pl.DataFrame:
        """Every case's rows, after a column `case` that holds its position in this list."""
        lengths = np.array([case._length for case in self], dtype=np.int64)
        if self and all(case._table is self[0]._table for case in self):
            shifts: NDArray[np.int64] = np.array([case._start for case in self]) - (np.cumsum(lengths) - lengths)
            rows = self[0]._table[pl.Series(np.arange(lengths.sum()) + np.repeat(shifts, lengths))]
        else:
            rows = pl.concat([pl.DataFrame(schema=SCHEMA), *(case.events for case in self)])
        return rows.insert_column(0, pl.Series("case", np.repeat(np.arange(len(self)), lengths)))

    def numbers(self, codes: Sequence[str] | None = None) -> tuple[list[str], NDArray[np.float64]]:
        """The codes, and each case's latest number for each; NaN where it has none. Default: every code, sorted."""
        rows = self.events.select("case", "code", "numeric_value").drop_nulls()
        names = sorted(rows["code"].unique().to_list()) if codes is None else list(codes)
        rows = rows.with_columns(pl.col("code").cast(pl.Enum(names), strict=False).to_physical()).drop_nulls()
        matrix = np.full((len(self), len(names)), np.nan)
        matrix[rows["case"].to_numpy(), rows["code"].to_numpy()] = rows["numeric_value"].to_numpy()
        return names, matrix


def digest_with_images(digest: str, images: Sequence[Image]) -> str:
    """The digest of a case's rows, extended by all that a predictor can learn from its images."""
    if not images:
        return digest
    shown = [(image.digest, image.modality, image.day, image.caption) for image in images]
    return hashlib.sha256(json.dumps([digest, shown]).encode()).hexdigest()[:32]


def case_digests(table: pl.DataFrame, lengths: NDArray[np.integer]) -> list[str]:
    """Hash each case's rows. Only SHA-256 is used, so that a library upgrade cannot change a key."""
    code_hashes, codes = _distinct_hashes(table["code"])
    text_hashes, texts = _distinct_hashes(table["text_value"])
    bounds = np.r_[0, np.cumsum(lengths, dtype=np.int64)]

    def hash_block(cases: NDArray[np.intp]) -> list[str]:
        start = bounds[cases[0]]
        end = bounds[cases[-1] + 1]
        cell_hashes = np.empty((end - start, 4), dtype="<u8")
        cell_hashes[:, 1] = code_hashes.take(codes[start:end])
        cell_hashes[:, 3] = text_hashes.take(texts[start:end])
        for position, name in ((0, "day"), (2, "numeric_value")):
            cell_hashes[:, position] = (
                table[name][start:end].cast(pl.Float64).fill_null(np.inf).to_numpy().view(np.uint64)
            )
        edges = (bounds[cases[0] : cases[-1] + 2] - start).tolist()
        return [hashlib.sha256(cell_hashes[a:b].data).hexdigest()[:32] for a, b in pairwise(edges)]

    blocks = np.array_split(np.arange(len(lengths)), table.height // BLOCK_ROWS + 1)
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(chain.from_iterable(pool.map(hash_block, filter(len, blocks))))


def _distinct_hashes(column: pl.Series) -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
    """The hash of each distinct text, then 0 for an empty cell; and each cell's place among them."""
    if isinstance(column.dtype, pl.Enum):
        texts = column.dtype.categories
        places = column.to_physical().cast(pl.UInt32).fill_null(len(texts)).to_numpy()
    else:
        filled = column.drop_nulls()
        texts = filled.unique()
        numbered = filled.replace_strict(texts, pl.Series(np.arange(len(texts))), return_dtype=pl.UInt32)
        places = np.full(len(column), len(texts), dtype=np.uint32)
        places[column.is_not_null().to_numpy()] = numbered.to_numpy()
    return np.append(_hash_texts(texts), np.uint64(0)), places


def _hash_texts(texts: pl.Series) -> NDArray[np.uint64]:
    hashed = b"".join([hashlib.sha256(text.encode()).digest()[:8] for text in texts.to_list()])
    return np.frombuffer(hashed, dtype="<u8")
