"""Finds a table's header, and the wanted columns among its names."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from harness.errors import InputError

MAX_TITLE_LINES = 50
MAX_LISTED = 30

Place = TypeVar("Place")


class MissingColumns(InputError):
    """A table lacks some of the columns that are needed."""


class NoHeader(MissingColumns):
    """No line of a file has any of the columns that are needed."""


def column_key(name: str) -> str:
    """What is left of a column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def count_names(cells: Iterable[str], required: Sequence[str]) -> int:
    """How many of the required names a line has. If none is required, how many different words."""
    if not required:
        return len({cell for cell in cells if re.search(r"[^\W\d_]", cell)})
    return len(set(map(column_key, required)) & set(map(column_key, cells)))


def best_header(path: Path, matches: dict[Place, int], required: Sequence[str]) -> Place:
    if not any(matches.values()):
        raise NoHeader(f"{path}: found no header line" + (f" with the columns {_listed(required)}" if required else ""))
    return max(matches, key=matches.__getitem__)


def standard_names(
    columns: Sequence[str], required: Sequence[str], optional: Sequence[str], name: str
) -> dict[str, str]:
    """By the file's name for each wanted column, the wanted name."""
    wanted = {column_key(column): column for column in (*required, *optional)}
    for column in required:
        if wanted[column_key(column)] != column:
            raise InputError(f"{name}: the names {column!r} and {wanted[column_key(column)]!r} cannot be told apart")
    found: dict[str, str] = {}
    present = set()
    for column in columns:
        standard = wanted.get(column_key(re.sub(r"_duplicated_\d+$", "", column)))
        if standard:
            if standard in present:
                raise InputError(f"{name}: the column {standard} appears twice")
            found[column] = standard
            present.add(standard)
    missing = [column for column in required if column not in present]
    if missing:
        raise MissingColumns(f"{name}: no column named {_listed(missing)}; it has {_listed(columns)}")
    others = [column for column in columns if column not in found]
    for column in optional:
        if column not in present:
            _refuse_misspelling(column, others, name)
    return found


def _refuse_misspelling(wanted: str, others: Sequence[str], name: str) -> None:
    """A misspelt optional column would otherwise be ignored, and `available_time` guards against leaks."""
    key = column_key(wanted)
    candidates = {column_key(column): column for column in others if _may_be_misspelling(column_key(column), key)}
    near = get_close_matches(key, candidates, n=1, cutoff=0.8 if len(key) > 10 else 0.85)
    if near:
        raise InputError(
            f"{name}: the column {candidates[near[0]]!r} looks like {wanted!r}, which the table lacks. "
            "If it is that column, correct its spelling; if not, leave it out"
        )


def _may_be_misspelling(written: str, wanted: str) -> bool:
    """`prescription` is no `description`, and `numeric_value_unit` no `numeric_value`."""
    if written.startswith(wanted):
        return written.removeprefix(wanted) in ("s", "stamp", "utc", "local", wanted[-1])
    return written[:1] == wanted[:1] or written == wanted[1:]


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(name[:60] for name in names[:MAX_LISTED])
    return shown + (f" and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else "")
