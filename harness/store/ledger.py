"""The journal's record of model calls, with their tokens and cost."""

import json
import sqlite3
import time
from collections.abc import Iterable, Sequence, Set
from enum import IntEnum
from typing import Any, NamedTuple, cast

import polars as pl

from harness.errors import InputError
from harness.plugin.api_use import STANDARD_BILLING, Billing, Tariff, Usage
from harness.store.records.results_file import Spend
from harness.store.upgrades import EARLIER_FAILED_REPLIES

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
_DETAILS = "CREATE TABLE IF NOT EXISTS call_details (call INTEGER PRIMARY KEY, reasoning TEXT, billing TEXT)"
"""Made when the first call needs it, so that opening a sealed journal does not change it."""
_PROBABILITIES = "CREATE TABLE IF NOT EXISTS call_probabilities (call INTEGER PRIMARY KEY, choices TEXT NOT NULL)"
"""For calls that are read from token probabilities: those of each choice, as JSON. It is made in the same way."""
_FAILED_REPLIES = """CREATE TABLE failed_replies (
    job INTEGER, case_id TEXT, digest TEXT, repetition INTEGER, call INTEGER,
    UNIQUE (job, case_id, digest, repetition, call)
)"""
"""Whose attempts each reply has failed, since jobs that share it use a retry each. It is made in the same way."""
KEY_PREFIX = "2:"
"""Marks the keys of calls made since release 0.3."""
UNANSWERED = "unanswered"
"""The `outcome` of a call whose batch ended without it."""
FROM_BATCH = f"seconds IS NULL AND outcome != '{UNANSWERED}' AND purpose != 'own_spend'"
"""A call that has ended has its time, unless it was in a batch."""
_NEVER_RUN = f"outcome IS '{UNANSWERED}' AND cost_usd IS 0"
_LIMIT_ASKED = "(SELECT json_extract(body, '$.max_output_tokens') FROM requests WHERE requests.digest = request)"
_CHARGED_TO = "job = ? AND case_id = ? AND digest = ? AND repetition = ?"

_PER_REPETITION = {
    "case_id": ("case_id", pl.String),
    "digest": ("digest", pl.String),
    "repetition": ("repetition", pl.Int64),
    "api_cost_usd": ("total(cost_usd)", pl.Float64),
    "uncached_cost_usd": ("total(uncached_cost_usd)", pl.Float64),
    "calls": (f"count(*) FILTER (WHERE NOT ({_NEVER_RUN}))", pl.Int64),
    "unknown_cost_calls": ("sum(cost_usd IS NULL)", pl.Int64),
    "unknown_cost_limit_usd": ("total(iif(cost_usd IS NULL, reserved_usd, 0))", pl.Float64),
    "review_calls": ("sum(purpose = 'review')", pl.Int64),
    "batched_calls": (f"count(*) FILTER (WHERE {FROM_BATCH})", pl.Int64),
    "call_seconds": ("total(seconds)", pl.Float64),
    "call_machine_seconds": ("total(machine_seconds)", pl.Float64),
    "models_replied": ("group_concat(DISTINCT model)", pl.String),
    **{name: (f"sum({name})", pl.Int64) for name in Usage._fields},
}
STUDY_RATES = "study"
"""The `source` of a call's `rates`, if they are the study's own `price`."""
USAGE_COLUMNS = tuple(name for name, (_, dtype) in _PER_REPETITION.items() if dtype != pl.String)[1:]


def has_table(db: sqlite3.Connection, name: str) -> bool:
    """Some tables are made only when they are first needed, so that opening a sealed journal does not change it."""
    return db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone() is not None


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


class Reuse(IntEnum):
    """The values of a call's `reusable`."""

    NO = 0
    """It has no answer, or one that has failed an attempt."""
    YES = 1
    AFTER_WINDOW_CHECK = 2


class StoredReply(NamedTuple):
    """A reply, fresh or from the journal."""

    call: int
    outcome: str
    text: str
    reusable: int
    input_tokens: int | None
    output_tokens: int | None


_STORED_REPLY = "id, outcome, reply, reusable, input_tokens, output_tokens"


class Ledger:
    """A call is written down before it is sent. One with no `outcome` was in flight when its process ended."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def reuse(
        self, keys: Sequence[str], charge: Charge, max_output_tokens: int, study_jobs: Set[int]
    ) -> StoredReply | None:
        """The first reply that has been paid for under one of the keys, and has not failed this repetition's attempt.

        Every job takes the replies in the order in which they came, so that it fares as it would alone.
        """
        query = f"SELECT {_STORED_REPLY}, {_LIMIT_ASKED} FROM calls WHERE key IN ({', '.join('?' * len(keys))})"
        calls = [(StoredReply(*row), limit) for *row, limit in self._db.execute(f"{query} ORDER BY id", keys)]
        if not calls:
            return None
        failed = self._failed_replies(charge)
        passed = []
        for call, limit in calls:
            has_other_limit = limit not in (None, max_output_tokens)
            if call.call in failed or (has_other_limit and not _holds_under(call, limit, max_output_tokens)):
                continue
            if has_other_limit and self._is_another_models(call.call, charge, study_jobs):
                continue
            passed.append(call.call)
            is_reply = call.outcome in ("complete", "refusal", "truncated") and call.text is not None
            if is_reply or call.reusable:  # the reply to a cut prompt is reused too, so the record is divided alike
                self._charge(charge, passed)  # with the calls before it that brought no reply
                return call
        return None

    def _is_another_models(self, call: int, charge: Charge, study_jobs: Set[int]) -> bool:
        """Whether only the study's other jobs are charged for it, and none that a change of settings has replaced.

        Models with different limits could share only their short replies, which would bias the scores of both.
        """
        query = "SELECT job FROM charges WHERE job IN (SELECT id FROM jobs) AND case_id = ? AND call = ?"
        charged = {job for (job,) in self._db.execute(query, [charge.case_id, call])}
        return bool(charged) and charge.job not in charged and charged <= study_jobs

    def note_failed(self, charge: Charge, calls: Sequence[int]) -> None:
        """These calls' replies have failed an attempt at this repetition, so its retries need others."""
        self._make_failed_replies()
        with self._db:
            query = "INSERT OR IGNORE INTO failed_replies VALUES (?, ?, ?, ?, ?)"
            self._db.executemany(query, [(*charge, call) for call in calls])
            self.update(calls, reusable=Reuse.NO)

    def _failed_replies(self, charge: Charge) -> set[int]:
        self._make_failed_replies()
        return {call for (call,) in self._db.execute(f"SELECT call FROM failed_replies WHERE {_CHARGED_TO}", charge)}

    def _make_failed_replies(self) -> None:
        if has_table(self._db, "failed_replies"):
            return
        with self._db:
            self._db.execute("BEGIN")
            self._db.execute(_FAILED_REPLIES)
            self._db.execute(f"INSERT INTO failed_replies {EARLIER_FAILED_REPLIES}")

    def repeated_reply(self, request: str, keys: Sequence[str], asked: str, charge: Charge) -> StoredReply | None:
        """A reply that this request has had twice for this repetition, so that a third call would be wasted.

        The digest of the `request` finds it at another place in the conversation, and its `keys` under another limit.
        """
        query = (
            f"SELECT {_STORED_REPLY} FROM charges JOIN calls ON id = call WHERE {_CHARGED_TO} "
            "AND (request = ? OR key IN (SELECT value FROM json_each(?))) "
            "AND asked = ? AND outcome = 'complete' GROUP BY reply HAVING count(*) > 1"
        )
        row = self._db.execute(query, [*charge, request, json.dumps(list(keys)), asked]).fetchone()
        return StoredReply(*row) if row else None

    def _charge(self, charge: Charge, calls: Sequence[int]) -> None:
        with self._db:
            query = "INSERT OR IGNORE INTO charges VALUES (?, ?, ?, ?, ?)"
            self._db.executemany(query, [(*charge, call) for call in calls])

    def open(self, charge: Charge, body: str, **call: object) -> int:
        """Write down a call that is about to be sent, by its columns."""
        with self._db:
            return self.insert(charge, body, **call)

    def insert(self, charge: Charge, body: str, **call: object) -> int:
        """`open`, as part of the caller's transaction."""
        call["sent_at"] = time.time()
        self._db.execute("INSERT OR IGNORE INTO requests VALUES (?, ?)", [call["request"], body])
        query = f"INSERT INTO calls ({', '.join(call)}) VALUES ({', '.join('?' * len(call))})"
        id = self._db.execute(query, list(call.values())).lastrowid or 0
        self._db.execute("INSERT INTO charges VALUES (?, ?, ?, ?, ?)", [*charge, id])
        return id

    def update(self, calls: Sequence[int], **values: object) -> None:
        with self._db:
            query = f"UPDATE calls SET {', '.join(f'{name} = ?' for name in values)} WHERE id = ?"
            self._db.executemany(query, [[*values.values(), call] for call in calls])

    def close(
        self,
        call: int,
        reasoning: str = "",
        billing: Billing = STANDARD_BILLING,
        probabilities: dict[str, float] | None = None,
        **values: object,
    ) -> None:
        """Write down how a call ended."""
        if probabilities:
            self._db.execute(_PROBABILITIES)
            self._db.execute("INSERT INTO call_probabilities VALUES (?, ?)", [call, json.dumps(probabilities)])
        if reasoning or billing != STANDARD_BILLING:
            self._db.execute(_DETAILS)
            terms = None if billing == STANDARD_BILLING else json.dumps(billing._asdict())
            self._db.execute("INSERT INTO call_details VALUES (?, ?, ?)", [call, reasoning or None, terms])
        self.update([call], **values)

    def probabilities_of(self, call: int) -> dict[str, float] | None:
        if not has_table(self._db, "call_probabilities"):
            return None
        row = self._db.execute("SELECT choices FROM call_probabilities WHERE call = ?", [call]).fetchone()
        return dict(json.loads(row[0])) if row else None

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

    def unshared_costs(self, jobs: Sequence[int]) -> dict[int, float]:
        """By job, the cost of its calls. One that several of these jobs share counts only for the first."""
        among = "job IN (SELECT value FROM json_each(?))"
        firsts = f"SELECT min(job) AS job, call FROM charges WHERE {among} GROUP BY call"
        query = f"SELECT job, total(cost_usd) FROM ({firsts}) JOIN calls ON id = call GROUP BY job"
        return dict(self._db.execute(query, [json.dumps(list(jobs))]))

    def planned_requests(self, charge: Charge) -> list[str]:
        """The bodies of a repetition's requests, without its repairs, retries and checks."""
        query = (
            "SELECT (SELECT body FROM requests WHERE requests.digest = request) FROM charges JOIN calls ON id = call "
            f"WHERE {_CHARGED_TO} AND purpose IN ('answer', 'review', 'synthesis') AND input_tokens > 0 GROUP BY key"
        )
        return [body for (body,) in self._db.execute(query, charge)]

    def reprice(self, tariffs: Iterable[Tariff]) -> None:
        """Follow a `price` that the study has added, corrected or withdrawn. Published rates stay as they were."""
        distinct: dict[str, Tariff] = {}
        for tariff in tariffs:
            if distinct.setdefault(tariff.model_key, tariff).study_rates != tariff.study_rates:
                raise InputError(
                    f"{tariff.name} is given two prices for one endpoint; give each of its entries the same"
                )
        listed = f"id, model, sent_at, billing, {', '.join(Usage._fields)}"
        billed = f"SELECT {listed} FROM {self.calls_with_details()} WHERE asked = ? AND input_tokens > 0"
        for key, tariff in distinct.items():
            if tariff.study_rates:
                stale = self._db.execute(f"{billed} AND rates IS NOT ?", [key, tariff.study_rates])
            else:
                stale = self._db.execute(f"{billed} AND json_extract(rates, '$.source') = ?", [key, STUDY_RATES])
            for call, replied, sent_at, billing, *tokens in stale.fetchall():
                columns = tariff.bill(replied, sent_at, Usage(*tokens), _billing(billing))
                if columns:
                    self.update([call], **columns)

    def terms_billed(self, asked: str) -> set[tuple[str | None, Billing]]:
        """Each model that has replied, with each tier and surcharge that it was billed at."""
        query = f"SELECT DISTINCT model, billing FROM {self.calls_with_details()} WHERE asked = ? AND model IS NOT NULL"
        rows = self._db.execute(query, [asked])
        return {(model, _billing(billing)._replace(charged_usd=None)) for model, billing in rows}

    def last_call_timed_out(self, asked: str) -> bool:
        row = self._db.execute("SELECT outcome FROM calls WHERE asked = ? ORDER BY id DESC", [asked]).fetchone()
        return bool(row and row[0] == "timeout")

    def limits_of_earlier_calls(self, asked: str) -> list[int]:
        """Each `max_output_tokens` of the calls that releases before 0.3 made to this model."""
        query = f"SELECT DISTINCT {_LIMIT_ASKED} FROM calls WHERE asked = ? AND key NOT LIKE ?"
        return [limit for (limit,) in self._db.execute(query, [asked, f"{KEY_PREFIX}%"]) if limit]

    def models_sent(self, text: str) -> set[str]:
        """The values of `asked` of the models that have replied to a request with this text in it."""
        query = "SELECT asked FROM calls JOIN requests ON digest = request WHERE reply IS NOT NULL AND instr(body, ?)"
        return {asked for (asked,) in self._db.execute(query, [json.dumps(text)[1:-1]])}

    def last_reply(self, job: int, case_id: str) -> str | None:
        query = (
            "SELECT reply FROM charges JOIN calls ON id = call WHERE job = ? AND case_id = ? "
            "AND reply IS NOT NULL AND purpose NOT LIKE '%check' ORDER BY id DESC"
        )
        row = self._db.execute(query, [job, case_id]).fetchone()
        return str(row[0]) if row else None

    def calls_of(self, job: int, case_id: str, digest: str) -> list[dict[str, Any]]:
        """The calls that were charged to one case, in order, each with its request."""
        cursor = self._db.execute(
            f"SELECT repetition, calls.*, body FROM charges JOIN {self.calls_with_details()} ON id = call "
            "JOIN requests ON requests.digest = request "
            "WHERE job = ? AND case_id = ? AND charges.digest = ? ORDER BY repetition, id",
            [job, case_id, digest],
        )
        names = [column[0] for column in cursor.description]
        calls = [dict(zip(names, row, strict=True)) for row in cursor]
        for call in calls:
            call.update(request=json.loads(call.pop("body")), coverage=json.loads(call["coverage"]))
        return calls

    def calls_with_details(self) -> str:
        """SQL for the calls with their `reasoning` and `billing`."""
        if has_table(self._db, "call_details"):
            return "(SELECT calls.*, reasoning, billing FROM calls LEFT JOIN call_details ON call = id) AS calls"
        return "(SELECT *, NULL AS reasoning, NULL AS billing FROM calls) AS calls"


def _billing(stored: str | None) -> Billing:
    return Billing(**json.loads(stored)) if stored else STANDARD_BILLING


def _holds_under(reply: StoredReply, limit_asked: int, limit: int) -> bool:
    """Whether a call that asked for at most `limit_asked` tokens would have ended alike under another `limit`."""
    if reply.outcome == "truncated":
        return False
    return limit > limit_asked or (reply.output_tokens is not None and reply.output_tokens <= limit)
