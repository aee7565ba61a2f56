"""The journal's record of model calls, with their tokens and cost."""

import json
import sqlite3
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

import polars as pl

from harness.errors import InputError
from harness.plugin.api_use import Tariff, Usage
from harness.store.records import Spend

SCHEMA = """
CREATE TABLE IF NOT EXISTS requests (digest TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS calls (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL, asked TEXT NOT NULL, request TEXT NOT NULL, purpose TEXT NOT NULL,
    coverage TEXT, sent_at REAL NOT NULL, reserved_usd REAL NOT NULL, reusable INTEGER NOT NULL DEFAULT 0,
    outcome TEXT, reply TEXT, error TEXT, model TEXT, seconds REAL, machine_seconds REAL,
    input_tokens INTEGER, cache_read_tokens INTEGER, cache_write_tokens INTEGER,
    output_tokens INTEGER, reasoning_tokens INTEGER, cost_usd REAL, uncached_cost_usd REAL, rates TEXT
);
CREATE INDEX IF NOT EXISTS calls_by_key ON calls (key);
CREATE TABLE IF NOT EXISTS charges (
    job INTEGER, case_id TEXT, digest TEXT, repetition INTEGER, call INTEGER,
    PRIMARY KEY (job, case_id, digest, repetition, call)
) WITHOUT ROWID;
"""

_PER_REPETITION = {
    "case_id": ("case_id", pl.String),
    "digest": ("digest", pl.String),
    "repetition": ("repetition", pl.Int64),
    "api_cost_usd": ("total(cost_usd)", pl.Float64),
    "uncached_cost_usd": ("total(uncached_cost_usd)", pl.Float64),
    "calls": ("count(*)", pl.Int64),
    "unknown_cost_calls": ("sum(cost_usd IS NULL)", pl.Int64),
    "unknown_cost_limit_usd": ("total(iif(cost_usd IS NULL, reserved_usd, 0))", pl.Float64),
    "review_calls": ("sum(purpose = 'review')", pl.Int64),
    "call_seconds": ("total(seconds)", pl.Float64),
    "call_machine_seconds": ("total(machine_seconds)", pl.Float64),
    "models_replied": ("group_concat(DISTINCT model)", pl.String),
    **{name: (f"sum({name})", pl.Int64) for name in Usage._fields},
}
STUDY_RATES = "study"
"""The `source` of a call's `rates`, if they are the study's own `price`."""
USAGE_COLUMNS = tuple(name for name, (_, dtype) in _PER_REPETITION.items() if dtype != pl.String)[1:]


def query_frame(cursor: sqlite3.Cursor, schema: pl.Schema) -> pl.DataFrame:
    """A query's rows, fetched a few at a time: as Python objects they take ten times the memory."""
    parts = [pl.DataFrame(schema=schema)]
    while rows := cursor.fetchmany(2000):
        parts.append(pl.DataFrame(list(zip(*rows, strict=True)), schema, orient="col"))
    return pl.concat(parts)


class JournalFault(Exception):
    """Carries a fault of the journal, such as a full disk, out through a predictor. It is not the model's failure."""

    def __init__(self, error: sqlite3.Error) -> None:
        self.error = error


class Charge(NamedTuple):
    """The repetition that a call is charged to."""

    job: int
    case_id: str
    digest: str
    repetition: int


class Ledger:
    """A call is written down before it is sent. One with no `outcome` was in flight when its process ended."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def reuse(self, key: str, charge: Charge) -> tuple[int, str, str] | None:
        """The id, outcome and reply of this call, if it has been paid for already."""
        query = "SELECT id, outcome, reply FROM calls WHERE key = ? AND reusable ORDER BY id DESC"
        found: tuple[int, str, str] | None = self._db.execute(query, [key]).fetchone()
        if found:
            with self._db:  # the earlier, failed calls with this key are charged too
                query = "INSERT OR IGNORE INTO charges SELECT ?, ?, ?, ?, id FROM calls WHERE key = ?"
                self._db.execute(query, [*charge, key])
        return found

    def open(self, charge: Charge, body: str, **call: object) -> int:
        """Write down a call that is about to be sent, by its columns."""
        call["sent_at"] = time.time()
        with self._db:
            self._db.execute("INSERT OR IGNORE INTO requests VALUES (?, ?)", [call["request"], body])
            query = f"INSERT INTO calls ({', '.join(call)}) VALUES ({', '.join('?' * len(call))})"
            id = self._db.execute(query, list(call.values())).lastrowid or 0
            self._db.execute("INSERT INTO charges VALUES (?, ?, ?, ?, ?)", [*charge, id])
        return id

    def update(self, calls: Sequence[int], **values: object) -> None:
        with self._db:
            query = f"UPDATE calls SET {', '.join(f'{name} = ?' for name in values)} WHERE id = ?"
            self._db.executemany(query, [[*values.values(), call] for call in calls])

    def spend(self) -> Spend:
        """The whole folder's API spend."""
        names = list(Spend.__annotations__)
        row = self._db.execute(f"SELECT {', '.join(_PER_REPETITION[name][0] for name in names)} FROM calls").fetchone()
        return cast(Spend, {name: value or 0 for name, value in zip(names, row, strict=True)})

    def usage(self, jobs: Sequence[int]) -> pl.DataFrame:
        """The calls, tokens and cost of each repetition that made a call."""
        columns = ", ".join(sql for sql, _ in _PER_REPETITION.values())
        among = "job IN (SELECT value FROM json_each(?))"
        query = f"SELECT job, {columns} FROM charges JOIN calls ON id = call WHERE {among} GROUP BY 1, 2, 3, 4"
        schema = {"job": int} | {name: dtype for name, (_, dtype) in _PER_REPETITION.items()}
        return query_frame(self._db.execute(query, [json.dumps(list(jobs))]), pl.Schema(schema))

    def reprice(self, tariffs: Iterable[Tariff]) -> None:
        """Follow a `price` that the study has added, corrected or withdrawn. Published rates stay as they were."""
        distinct: dict[str, Tariff] = {}
        for tariff in tariffs:
            if distinct.setdefault(tariff.model_key, tariff).study_rates != tariff.study_rates:
                raise InputError(
                    f"{tariff.name} is given two prices for one endpoint; give each of its entries the same"
                )
        billed = (
            f"SELECT id, model, sent_at, {', '.join(Usage._fields)} FROM calls WHERE asked = ? AND input_tokens > 0"
        )
        for key, tariff in distinct.items():
            if tariff.study_rates:
                stale = self._db.execute(f"{billed} AND rates IS NOT ?", [key, tariff.study_rates])
            else:
                stale = self._db.execute(f"{billed} AND json_extract(rates, '$.source') = ?", [key, STUDY_RATES])
            for call, replied, sent_at, *tokens in stale.fetchall():
                columns = tariff.bill(replied, sent_at, Usage(*tokens))
                if columns:
                    self.update([call], **columns)

    def models_replied(self, asked: str) -> list[str]:
        query = "SELECT DISTINCT model FROM calls WHERE asked = ? AND model IS NOT NULL"
        return [model for (model,) in self._db.execute(query, [asked])]

    def calls_of(self, job: int, case_id: str, digest: str) -> list[dict[str, Any]]:
        """The calls that were charged to one case, in order, each with its request."""
        cursor = self._db.execute(
            "SELECT repetition, calls.*, body FROM charges JOIN calls ON id = call "
            "JOIN requests ON requests.digest = request "
            "WHERE job = ? AND case_id = ? AND charges.digest = ? ORDER BY repetition, id",
            [job, case_id, digest],
        )
        names = [column[0] for column in cursor.description]
        calls = [dict(zip(names, row, strict=True)) for row in cursor]
        for call in calls:
            call.update(request=json.loads(call.pop("body")), coverage=json.loads(call["coverage"]))
        return calls
