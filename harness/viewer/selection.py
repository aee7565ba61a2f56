"""Which cases an address asks for, and in what order."""

import re
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import polars as pl

from harness.errors import InputError, unknown_name
from harness.outcomes.single_cases import Floats
from harness.viewer.case_table import CaseTable
from harness.viewer.journal_rows import read_texts
from harness.viewer.snapshot import Snapshot

KEYS = ("task", "evidence", "model", "versus", "status", "cause", "subgroup", "q", "sort", "reverse")
LONGEST_SEARCH = 200
SORTS = {
    "patient": "Patient",
    "wrong": "Most wrong",
    "disagreement": "Most disagreement",
    "outcome": "Outcome",
    "cost": "Highest cost",
    "time": "Longest time",
}
_NEED_OUTCOMES = ("wrong", "outcome")
_STATUSES = {
    "accepted": pl.col("accepted") == pl.col("repetitions"),
    "failed": pl.col("failed") > 0,
    "retried": pl.col("retried"),
    "repaired": pl.col("repaired"),
    "pending": pl.col("pending") > 0,
}
_AROUND_A_MATCH = 60


def choose(what: str, name: str | None, names: list[str]) -> str | None:
    if name and name not in names:
        raise InputError(unknown_name(what, name, names))
    return name or None


@dataclass(frozen=True)
class Selection:
    snapshot: Snapshot
    asked: Mapping[str, str]
    """The address's `KEYS` that have a value."""

    @cached_property
    def table(self) -> CaseTable:
        study = self.snapshot.protocol["study"]
        task = choose("task", self.asked.get("task"), study["task"]) or study["task"][0]
        condition = choose("evidence condition", self.asked.get("evidence"), study["evidence"]) or study["evidence"][0]
        return self.snapshot.tables[task, condition]

    @cached_property
    def models(self) -> list[str]:
        """Those that are shown, searched and sorted by."""
        names = list(self.table.models)
        chosen = (choose("model", self.asked.get(key), names) for key in ("model", "versus"))
        return list(dict.fromkeys(filter(None, chosen))) or names

    @property
    def sorts(self) -> dict[str, str]:
        has_outcomes = self.table.patients.labels is not None
        return {name: title for name, title in SORTS.items() if has_outcomes or name not in _NEED_OUTCOMES}

    @property
    def sort(self) -> str:
        return choose("order", self.asked.get("sort"), list(self.sorts)) or "patient"

    @cached_property
    def statuses(self) -> list[str]:
        kinds = {kind for column in self.table.models.values() for kind in column.cells["failure"].unique()}
        kinds.add(self.asked.get("status"))
        return [*_STATUSES, *sorted(kinds - {None, *_STATUSES})]

    @cached_property
    def subgroups(self) -> dict[str, pl.Expr]:
        """By name, such as `SEX: female`."""
        return {
            f"{column.name}: {value}": pl.lit(column == value)
            for column in self.table.patients.subgroups
            for value in column.drop_nulls().unique().sort().head(200)
        }

    @cached_property
    def rows(self) -> pl.Series:
        """The table's rows that pass every filter, in order."""
        cases = self.table.cases.with_columns(name=self.table.patients.names, key=self._sort_key())
        cases = cases.filter(True, *self._conditions()).select("row", "key", "place_by_name")
        descending = (self.sort not in ("patient", "outcome")) != ("reverse" in self.asked)
        return cases.sort("key", "place_by_name", descending=[descending, False], nulls_last=True)["row"]

    @cached_property
    def disagreement(self) -> pl.Series:
        """The widest gap between two of the models. If one model is chosen alone, between it and any other."""
        positions = {name: column.positions for name, column in self.table.models.items()}
        compared = self.models if len(self.models) > 1 else list(positions)
        gaps: Floats = np.full(self.table.cases.height, np.nan)
        if len(compared) > 1:
            lowest = reduce(np.fmin, (positions[name] for name in compared))
            highest = reduce(np.fmax, (positions[name] for name in compared))
            for name in self.models:
                gaps = np.fmax(gaps, np.fmax(positions[name] - lowest, highest - positions[name]).max(axis=1))
            answered = sum(~np.isnan(positions[name][:, 0]) for name in compared)
            gaps = np.where(answered > 1, gaps, np.nan)
        return pl.Series(gaps, nan_to_null=True)

    def excerpts(self, db: sqlite3.Connection, rows: list[int]) -> dict[tuple[int, str], tuple[str, str, str]]:
        """By row and model: the text before the search's first match, the match, and the text after it."""
        if "q" not in self.asked:
            return {}
        cases = self.table.cases[rows].select("row", "case_id")
        found = self._matches.join(cases, on="case_id").sort("call").unique(["row", "entry"], keep="first")
        found = found.join(read_texts(db, found["call"].to_list()), on="call")
        pattern = re.compile(re.escape(self.asked["q"]), re.IGNORECASE)
        excerpts = {}
        for row, entry, text in found.select("row", "entry", "text").iter_rows():
            match = pattern.search(text)
            if match:
                before, after = text[: match.start()], text[match.end() :]
                before = before if len(before) <= _AROUND_A_MATCH else f"…{before[-_AROUND_A_MATCH:]}"
                after = after if len(after) <= _AROUND_A_MATCH else f"{after[:_AROUND_A_MATCH]}…"
                excerpts[row, self.snapshot.work.entries[entry]["model"]] = before, match[0], after
        return excerpts

    @property
    def _entries(self) -> list[int]:
        return [self.table.models[name].entry for name in self.models]

    @cached_property
    def _matches(self) -> pl.DataFrame:
        """The calls of the shown models whose text has the search's words."""
        if len(self.asked["q"]) > LONGEST_SEARCH:
            raise InputError(f"a search may have at most {LONGEST_SEARCH} characters")
        found = self.snapshot.calls_with(self.asked["q"])
        calls = self.snapshot.repetitions.calls.select("entry", "case_id", "call")
        return calls.filter(pl.col("entry").is_in(self._entries), pl.col("call").is_in(found.implode()))

    def _conditions(self) -> list[pl.Expr]:
        asked = self.asked
        conditions = []
        if "status" in asked:
            has_status = _STATUSES.get(asked["status"], pl.col("failure") == asked["status"]).fill_null(False)
            by_model = [self.table.models[name].cells.select(has_status).to_series() for name in self.models]
            is_of_all = asked["status"] == "accepted" and bool(by_model)
            conditions.append(pl.all_horizontal(by_model) if is_of_all else pl.any_horizontal(False, *by_model))
        if "cause" in asked:
            failed = self.snapshot.failed.filter(pl.col("entry").is_in(self._entries), cause=asked["cause"])
            conditions.append(pl.col("case_id").is_in(failed["case_id"].implode()))
        if choose("subgroup", asked.get("subgroup"), list(self.subgroups)):
            conditions.append(self.subgroups[asked["subgroup"]])
        if "q" in asked:
            is_named = (pl.col("name").str.to_lowercase() == asked["q"].lower()) | (pl.col("case_id") == asked["q"])
            conditions.append(pl.col("case_id").is_in(self._matches["case_id"].unique().implode()) | is_named)
        return conditions

    def _sort_key(self) -> pl.Series | pl.Expr:
        labels = self.table.patients.labels
        if self.sort == "outcome" and labels is not None:
            return labels.select(self.table.reader.outcome_order()).to_series()
        if self.sort == "disagreement":
            return self.disagreement
        if self.sort == "patient" or not self.models:
            return pl.col("place_by_name")
        column = {"wrong": "wrong", "cost": "cost_usd", "time": "seconds"}[self.sort]
        by_model = [self.table.models[name].cells[column].alias(str(at)) for at, name in enumerate(self.models)]
        return pl.mean_horizontal(by_model)
