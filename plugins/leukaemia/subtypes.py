"""Subtype names: each tool's spellings, and the common ones."""

import unicodedata
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

import harness
from harness import tables

DIAGNOSIS, LABEL = "DIAGNOSIS//ALL", "SUBTYPE"
"""The codes that the task `all_subtype` reads."""


@cache
def _listed() -> dict[str, Any]:
    return tables.read_yaml(Path(__file__).with_name("subtypes.yaml"))


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class Names:
    """Turns spellings into common names. Nothing is matched loosely: low hyperdiploid is not low hypodiploid."""

    def __init__(self, added: Mapping[str, str] | None = None, own: Iterable[str] | None = None) -> None:
        """`added` gives further spellings and subtypes. With `own`, those classes replace the leukaemia subtypes."""
        subtypes = _listed()["subtypes"] if own is None else dict.fromkeys(own, ())
        self._what = "a known subtype" if own is None else "a column of scores"
        self._common: dict[str, str | None] = dict.fromkeys(map(_key, _listed()["none"]))
        self._common |= {_key(spelling): name for name, others in subtypes.items() for spelling in (name, *others)}
        for spelling, name in (added or {}).items():
            if "," in name:
                raise harness.InputError(f"names: {name!r} holds a comma, which would make it two subtypes")
            self._common[_key(spelling)] = self._common.setdefault(_key(name), name)

    def __contains__(self, name: str) -> bool:
        return _key(name) in self._common

    def is_family(self, name: str) -> bool:
        """Whether it stands for several subtypes. B-ALL does, unless it has been made a class itself."""
        return name not in self and _key(name) in map(_key, _listed()["families"])

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, self._common.values())))

    def common(self, name: str, place: str, advice: str = "") -> str | None:
        """The common name, or `None` for a word that stands for no subtype."""
        if name not in self:
            raise harness.InputError(
                f"{place}: {name[:80]!r} is not {self._what}. Correct it, or say what it means in the option "
                f"names, as in {{SPELLING: SUBTYPE}}{advice}. Known are {', '.join(self.classes)}"
            )
        return self._common[_key(name)]

    def lists(self, table: tables.Table, column: str) -> pl.Series:
        """Each cell's subtypes, which commas separate."""
        cells = tables.text(table, column).fill_null("")
        found = {}
        for first in cells.arg_unique():
            place = f"{table.name}, row {table.rows[first]}, column {column}"
            names = [self.common(part.strip(), place) for part in cells[first].split(",") if part.strip()]
            found[cells[first]] = list(dict.fromkeys(filter(None, names)))
        return pl.Series(column, [found[cell] for cell in cells], pl.List(pl.String))
