"""`journal.sqlite`: every attempt, committed as it ends."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from harness.errors import InputError
from harness.store.batches import BatchStore
from harness.store.folder import FORMAT
from harness.store.ledger import SCHEMA as LEDGER_SCHEMA, Ledger, has_table, query_frame
from harness.store.upgrades import upgrade_manifest

SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS jobs (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, fit_seconds REAL);
CREATE TABLE IF NOT EXISTS attempts (
    job INTEGER NOT NULL, case_id TEXT NOT NULL, digest TEXT NOT NULL, repetition INTEGER NOT NULL,
    attempt INTEGER NOT NULL, status TEXT NOT NULL, value TEXT, error TEXT,
    seconds REAL NOT NULL, machine_seconds REAL NOT NULL, final_under INTEGER
);
CREATE INDEX IF NOT EXISTS attempts_by_job ON attempts (job);
CREATE TABLE IF NOT EXISTS manifest (document TEXT NOT NULL);
{LEDGER_SCHEMA}
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Attempt(NamedTuple):
    case_id: str
    digest: str
    repetition: int
    attempt: int
    """From 1. A failed batch or fit, or a fault that is not the model's, is attempt 0 and uses no retry."""
    status: str
    """`accepted`, or the kind of failure."""
    value: str | None
    """The accepted answer, as JSON."""
    error: str | None
    seconds: float
    """Time on the clock, with the pause before a retry."""
    machine_seconds: float
    """Its share of the machine: attempts in flight together divide the time between them."""
    final_under: int | None = None
    """For a failure that is not worth retrying: the study's `retries` then. A higher setting tries it again."""


_COLUMNS = pl.Schema(
    zip(["job", *Attempt._fields], [int, str, str, int, int, str, str, str, float, float, int], strict=True),
    check_dtypes=False,
)


def check_journal(path: Path) -> None:
    """Raise SQLite's own error if the file is damaged anywhere, since a lost row would be paid for again."""
    with closing(sqlite3.connect(path)) as db:
        format_of(db, path)
        if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            error = sqlite3.DatabaseError("database disk image is malformed")
            error.sqlite_errorname = "SQLITE_CORRUPT"
            raise error


def format_of(db: sqlite3.Connection, path: Path) -> int:
    found = int(db.execute("PRAGMA user_version").fetchone()[0])
    if found > FORMAT:
        raise InputError(f"{path} has format {found}; upgrade onco-harness to open it")
    return found


def empty_log(db: sqlite3.Connection) -> None:
    """Move what was written into the journal's own file. Closing does so too, but not while the viewer is reading."""
    if db.total_changes:
        with suppress(sqlite3.Error):  # as on a full disk; the write-ahead log then stays, and nothing is lost
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


class Journal:
    def __init__(self, path: Path) -> None:
        # One thread uses it at a time, but the event loop's thread is not the one that opens it.
        self._db = sqlite3.connect(path, check_same_thread=False)
        try:
            found = format_of(self._db, path)
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = NORMAL")
            if not found:
                self._db.executescript(SCHEMA)
        except BaseException:
            self._db.close()
            raise
        self.ledger = Ledger(self._db)
        self.batches = BatchStore(self._db)
        self._days_noted: set[tuple[int, str]] = set()

    def close(self) -> None:
        empty_log(self._db)
        self._db.close()

    def start_job(self, key: str, earlier_keys: Sequence[str] = ()) -> int:
        """The job's number. It is added if it is new; if it has one of the `earlier_keys`, it takes `key`."""
        number = self.find_job(key, earlier_keys)
        with self._db:
            if number:
                self._db.execute("UPDATE jobs SET key = ?1 WHERE id = ?2 AND key != ?1", [key, number])
                return number
            return self._db.execute("INSERT INTO jobs (key) VALUES (?)", [key]).lastrowid or 0

    def find_job(self, key: str, earlier_keys: Sequence[str] = ()) -> int:
        """The job's number, or 0 if it has never been started. `earlier_keys` are those of earlier releases."""
        for candidate in (key, *earlier_keys):
            row = self._db.execute("SELECT id FROM jobs WHERE key = ?", [candidate]).fetchone()
            if row:
                return int(row[0])
        return 0

    def attempts(self, job: int, case_id: str, digest: str) -> list[Attempt]:
        query = f"SELECT {', '.join(Attempt._fields)} FROM attempts WHERE job = ? AND case_id = ? AND digest = ?"
        return [
            Attempt(*row) for row in self._db.execute(f"{query} ORDER BY repetition, rowid", [job, case_id, digest])
        ]

    def first_accepted(self, job: int) -> tuple[str, str] | None:
        """The id and the digest of a case that has an answer."""
        query = "SELECT case_id, digest FROM attempts WHERE job = ? AND status = 'accepted' ORDER BY rowid LIMIT 1"
        row: tuple[str, str] | None = self._db.execute(query, [job]).fetchone()
        return row

    def attempt_count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM attempts").fetchone()[0])

    def asked_digests(self) -> set[str]:
        """The digests of the cases for which a model has been called."""
        return {digest for (digest,) in self._db.execute("SELECT DISTINCT digest FROM charges")}

    def record(self, job: int, attempts: Sequence[Attempt]) -> None:
        with self._db:
            self._db.executemany(
                "INSERT INTO attempts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", [(job, *row) for row in attempts]
            )
            today = job, datetime.now(UTC).date().isoformat()
            if today not in self._days_noted:
                self._db.execute("CREATE TABLE IF NOT EXISTS job_days (job INTEGER, day TEXT, UNIQUE (job, day))")
                self._db.execute("INSERT OR IGNORE INTO job_days VALUES (?, ?)", today)
        self._days_noted.add(today)

    def days(self, jobs: Sequence[int]) -> list[str]:
        """The days, in UTC, on which these jobs' model calls were sent; or without calls, their attempts were made."""
        among = "job IN (SELECT value FROM json_each(?))"
        queries = [f"SELECT DISTINCT date(sent_at, 'unixepoch') FROM charges JOIN calls ON id = call WHERE {among}"]
        if has_table(self._db, "job_days"):
            queries.append(f"SELECT DISTINCT day FROM job_days WHERE {among}")
        for query in queries:
            days = [day for (day,) in self._db.execute(query, [json.dumps(list(jobs))])]
            if days:
                return sorted(days)
        return []

    def replace_last_attempt(self, job: int, attempt: Attempt) -> None:
        last = "SELECT max(rowid) FROM attempts WHERE job = ? AND case_id = ? AND digest = ? AND repetition = ?"
        with self._db:
            query = f"UPDATE attempts SET attempt = ?, error = ?, final_under = ? WHERE rowid = ({last})"
            self._db.execute(query, [attempt.attempt, attempt.error, attempt.final_under, job, *attempt[:3]])

    def record_fit(self, job: int, seconds: float, learnt: str) -> None:
        """`learnt` is a JSON object."""
        with self._db:
            self._db.execute("UPDATE jobs SET fit_seconds = ? WHERE id = ?", [seconds, job])
            if learnt != "{}":
                self._db.execute("CREATE TABLE IF NOT EXISTS learnt (job INTEGER PRIMARY KEY, document TEXT NOT NULL)")
                self._db.execute("INSERT OR REPLACE INTO learnt VALUES (?, ?)", [job, learnt])

    def fit_seconds(self, job: int) -> float:
        return float(self._db.execute("SELECT fit_seconds FROM jobs WHERE id = ?", [job]).fetchone()[0] or 0)

    def learnt(self, job: int) -> dict[str, Any]:
        if not has_table(self._db, "learnt"):
            return {}
        row = self._db.execute("SELECT document FROM learnt WHERE job = ?", [job]).fetchone()
        return dict(json.loads(row[0])) if row else {}

    def repetitions(self, cases: pl.DataFrame, repetitions: int, excused: pl.Expr | None = None) -> pl.DataFrame:
        """The latest attempt, and the totals, of each repetition of these cases (`job`, `case_id`, `digest`).

        A repetition that was never tried has a null `status`. The attempts that are `excused` use no retry.
        """
        query = (
            f"SELECT {', '.join(_COLUMNS)} FROM attempts WHERE job IN (SELECT value FROM json_each(?)) ORDER BY rowid"
        )
        attempts = query_frame(self._db.execute(query, [json.dumps(cases["job"].unique().to_list())]), _COLUMNS)
        used = pl.col("attempt").max()
        if excused is not None:
            attempts = attempts.with_columns(
                counts=(pl.col("attempt") > 0) & ~excused, final_under=pl.when(~excused).then("final_under")
            )
            used = pl.col("counts").sum().cast(pl.Int64)
        key = ["job", "case_id", "digest", "repetition"]
        state = attempts.group_by(key).agg(
            pl.col("status", "value", "error", "final_under").last(),
            pl.col("seconds", "machine_seconds").sum(),
            used=used,
            attempts=(pl.col("status") != "fit_error").sum().cast(pl.Int64),
        )
        numbers = pl.int_range(1, repetitions + 1, eager=True).to_frame("repetition")
        wanted = cases.join(numbers, how="cross", maintain_order="left_right")
        state = wanted.join(state, on=key, how="left", maintain_order="left")
        return state.with_columns(pl.col("used", "attempts").fill_null(0))

    def note_begun(self, document: dict[str, Any] | None) -> None:
        """What this `predict` sets out to do, so that its progress can be followed. It is shaped like the manifest."""
        with self._db:
            self._db.execute("CREATE TABLE IF NOT EXISTS begun (document TEXT NOT NULL)")
            self._db.execute("DELETE FROM begun")
            if document is not None:
                self._db.execute("INSERT INTO begun VALUES (?)", [json.dumps(document)])

    def begun(self) -> Any:
        row = self._db.execute("SELECT document FROM begun").fetchone() if has_table(self._db, "begun") else None
        return json.loads(row[0]) if row else None

    def manifest(self) -> Any:
        """Which jobs make up the study, if its last `predict` ran to the end."""
        row = self._db.execute("SELECT document FROM manifest").fetchone()
        return upgrade_manifest(json.loads(row[0])) if row else None

    def set_manifest(self, document: dict[str, Any] | None) -> None:
        with self._db:
            self._db.execute("DELETE FROM manifest")
            if document is not None:
                self._db.execute("INSERT INTO manifest VALUES (?)", [json.dumps(document)])


def has_retries_left(retries: int) -> pl.Expr:
    """For the rows of `Journal.repetitions`."""
    return (pl.col("used") <= retries) & (pl.col("final_under") < retries).fill_null(True)
