"""The journal as frames: the study's repetitions, with their attempts and calls."""

import json
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from harness.store.folder import RunFolder
from harness.store.journal_reader import REPETITION, StudyWork, cases_of, study_work
from harness.store.ledger import FROM_BATCH, UNANSWERED, Ledger, has_table, query_frame

ACCEPTED = "accepted"
PENDING = "pending"

_KEY = {"job": int, "case_id": str, "digest": str, "repetition": int}
_TIMES = {"seconds": float, "machine_seconds": float}
_ATTEMPTS = pl.Schema(_KEY | {"attempt": int, "status": str, "value": str, "error": str, "final_under": int} | _TIMES)
_CHARGES = pl.Schema(_KEY | {"call": int})
_CALLS = pl.Schema(
    {"id": int, "sent_at": float, "purpose": str, "outcome": str, "cost_usd": float, "reserved_usd": float} | _TIMES
)
_TEXTS = pl.Schema({"call": int, "sent_at": float, "text": str})
NO_TEXTS = pl.DataFrame(schema=_TEXTS)
IS_COUNTED = pl.col("outcome").ne_missing(UNANSWERED) | pl.col("cost_usd").ne_missing(0)
"""A call that its batch never ran is not."""


class JournalRows(NamedTuple):
    work: StudyWork
    attempts: pl.DataFrame
    charges: pl.DataFrame
    calls: pl.DataFrame
    """Without their texts. One `is_batched` if it is in a batch, or has come from one."""
    texts: pl.DataFrame
    """Of each `call` that has ended: its reasoning, reply and error, as one `text` in lower case, to search."""


def read_rows(db: sqlite3.Connection, protocol: Mapping[str, Any], known_texts: pl.DataFrame) -> JournalRows:
    """A call's texts never change once it has ended, so the `known_texts` are not read again."""

    def table(name: str, schema: pl.Schema, order: str = "") -> pl.DataFrame:
        return query_frame(db.execute(f"SELECT {', '.join(schema)} FROM {name} {order}"), schema).rechunk()

    calls = table("calls", _CALLS).rename({"id": "call"})
    query = f"SELECT id FROM calls JOIN batch_items ON call = id WHERE outcome IS NULL OR {FROM_BATCH}"
    batched = pl.Series([id for (id,) in db.execute(query)] if has_table(db, "batch_items") else [], dtype=pl.Int64)
    calls = calls.with_columns(is_batched=pl.col("call").is_in(batched.implode()))
    ended = calls.drop_nulls("outcome").select("call", "sent_at")
    unread = ended.join(known_texts, on=ended.columns, how="anti")["call"]
    new = read_texts(db, unread.to_list()).with_columns(pl.col("text").str.to_lowercase())
    texts = pl.concat([known_texts.join(ended, on=ended.columns, how="semi"), new]).rechunk()
    attempts = table("attempts", _ATTEMPTS, "ORDER BY rowid")
    return JournalRows(study_work(db, protocol), attempts, table("charges", _CHARGES), calls, texts)


def read_texts(db: sqlite3.Connection, calls: list[int]) -> pl.DataFrame:
    parts = " || ".join(f"coalesce({name} || char(10), '')" for name in ("reasoning", "reply", "error"))
    query = f"SELECT id, sent_at, {parts} FROM {Ledger(db).calls_with_details()}"
    return query_frame(db.execute(f"{query} WHERE id IN (SELECT value FROM json_each(?))", [json.dumps(calls)]), _TEXTS)


@dataclass(frozen=True)
class Repetitions:
    """In each frame, `entry` is a place in `StudyWork.entries`, and `number` a row of `wanted`."""

    wanted: pl.DataFrame
    """Every repetition that the study asks for, in each split that has it, with its `status`, answer, cost and time."""
    attempts: pl.DataFrame
    calls: pl.DataFrame
    """Where splits share a repetition, these two have it under the first one's `number`."""


def repetitions_of(folder: RunFolder, rows: JournalRows) -> Repetitions:
    wanted = _wanted(folder, rows.work).with_row_index("number")
    wanted = wanted.with_columns(is_first=pl.struct("entry", *REPETITION).is_first_distinct())
    places = wanted.filter("is_first").select("number", "entry", *REPETITION)
    attempts = rows.attempts.join(places, on=REPETITION, maintain_order="left")
    calls = rows.charges.join(rows.calls, on="call").join(places, on=REPETITION).sort("call")

    tried = attempts.group_by("number").agg(
        pl.col("status", "value", "attempt", "final_under").last(), pl.col(list(_TIMES)).sum(), attempts=pl.len()
    )
    used = calls.group_by("number").agg(
        pl.col(list(_TIMES)).sum().name.prefix("call_"),
        api_cost_usd=pl.col("cost_usd").sum(),
        unknown_costs=pl.col("cost_usd").null_count(),
        calls=IS_COUNTED.sum(),
        repairs=(pl.col("purpose") == "repair").sum(),
    )
    known = places.join(tried, on="number", how="left").join(used, on="number", how="left").drop("number")
    wanted = wanted.join(known, on=["entry", *REPETITION], how="left", maintain_order="left")

    is_over = pl.col("status").is_in([ACCEPTED, "fit_error"]) | pl.col("final_under").is_not_null()
    is_over |= (pl.col("attempt") > rows.work.retries) | (pl.col("status").is_not_null() & rows.work.is_finished)
    wanted = wanted.with_columns(
        pl.col("attempts", "api_cost_usd", "unknown_costs", "calls", "repairs").fill_null(0),
        *(pl.max_horizontal(name, f"call_{name}") for name in _TIMES),  # a reused call took its time in an earlier run
        status=pl.when(is_over).then("status").otherwise(pl.lit(PENDING)),
    )
    is_timed = ~pl.col("entry").is_in(calls.filter("is_batched")["entry"].unique().implode())
    times = pl.when(is_timed).then(pl.col(list(_TIMES)))
    return Repetitions(wanted.with_columns(times), attempts.with_columns(times), calls)


def _wanted(folder: RunFolder, work: StudyWork) -> pl.DataFrame:
    tags = {"repeat": pl.Int64, "fold": pl.Int64, "share": pl.Float64, "permutation": pl.Int64}
    schema = pl.Schema({**tags, "role": str, "entry": int, **_KEY})
    parts = [pl.DataFrame(schema=schema)]
    for place, entry in enumerate(work.entries):
        numbers = pl.int_range(1, entry["repetitions"] + 1, eager=True).to_frame("repetition")
        cases = cases_of(folder, entry).join(numbers, how="cross", maintain_order="left_right")
        parts.append(cases.with_columns(entry=place).select(list(schema)).cast(schema))
    return pl.concat(parts, rechunk=True)
