"""One case in full: its record, its images, and what each model was sent and replied."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import polars as pl

from harness.errors import InputError
from harness.reasoning_tags import all_reasoning, without_reasoning
from harness.store.evidence import IS_MAIN_SPLIT, TaskEvidence
from harness.store.folder import EVIDENCE, RunFolder
from harness.store.ledger import Ledger
from harness.viewer.case_table import CaseTable
from harness.viewer.journal_rows import ACCEPTED
from harness.viewer.snapshot import Snapshot

ROWS_PER_PAGE = 1000
MOST_CALLS = 60
"""Of one model, a case's page shows this many calls in full, and links to the others."""


class Record(NamedTuple):
    days: list[tuple[int | None, list[dict[str, Any]]]]
    """One page of its rows, by day."""
    rows: int
    images: list[dict[str, Any]]


def record_of(folder: RunFolder, table: CaseTable, row: int, page: int) -> Record:
    path = TaskEvidence(folder / EVIDENCE / table.task["name"]).path
    case = table.cases.row(row, named=True)

    def scan(part: str) -> pl.LazyFrame:
        return pl.scan_parquet(path / f"{table.evidence}.{part}.parquet", glob=False, hive_partitioning=False)

    index = scan("cases").with_columns(end=pl.col("rows").cast(pl.Int64).cum_sum())
    place = index.filter(case_id=case["case_id"], digest=case["digest"]).select("rows", "end").collect()
    if place.is_empty():
        raise InputError(f"{folder.path} has just been prepared again")
    length, end = place.row(0)
    skipped = min((page - 1) * ROWS_PER_PAGE, length)
    events = scan("events").slice(end - length + skipped, min(ROWS_PER_PAGE, length - skipped)).collect()
    days = [(day, list(rows)) for day, rows in groupby(events.to_dicts(), lambda event: event["day"])]
    has_images = (path / f"{table.evidence}.images.parquet").exists()
    images = scan("images").filter(case_id=case["case_id"]).collect().to_dicts() if has_images else []
    return Record(days, length, images)


def transcripts_of(
    db: sqlite3.Connection, snapshot: Snapshot, table: CaseTable, row: int
) -> dict[str, list[dict[str, Any]]]:
    """By model: its repetitions in the splits of the leaderboard, each with its `attempts` and `calls`."""
    case = table.cases.row(row, named=True)
    wanted, attempts, calls = (
        frame.filter(case_id=case["case_id"], digest=case["digest"])
        for frame in (snapshot.repetitions.wanted, snapshot.repetitions.attempts, snapshot.repetitions.calls)
    )
    key = ["entry", "job", "repetition"]
    wanted = wanted.filter(IS_MAIN_SPLIT).sort("role", descending=True, maintain_order=True)
    wanted = wanted.unique(key, keep="first", maintain_order=True)
    attempts_by_key = attempts.rows_by_key(key, named=True)
    calls_by_key = calls.select(*key, "call").rows_by_key(key)

    transcripts = {}
    for model, column in table.models.items():
        rows = wanted.filter(entry=column.entry)
        answers = table.reader.answer_texts(table.reader.decode(rows["value"])) if rows.height else []
        repetitions: list[dict[str, Any]] = []
        for repetition, answer in zip(rows.to_dicts(), answers, strict=True):
            place = tuple(repetition[name] for name in key)
            ids = [call for (call,) in calls_by_key.get(place, ())]
            repetitions.append(repetition | {"answer": answer, "attempts": attempts_by_key.get(place, []), "ids": ids})
        shown = read_calls(db, [id for repetition in repetitions for id in repetition["ids"]][:MOST_CALLS])
        _note_what_was_sent_before(list(shown.values()))
        for repetition in repetitions:
            repetition["calls"] = [shown.get(id, {"id": id}) for id in repetition["ids"]]
        transcripts[model] = repetitions
    return transcripts


def has_more_than_an_answer(repetition: Mapping[str, Any]) -> bool:
    return bool(repetition["calls"]) or any(attempt["status"] != ACCEPTED for attempt in repetition["attempts"])


def read_calls(db: sqlite3.Connection, ids: Sequence[int]) -> dict[int, dict[str, Any]]:
    """By id, in the order given. Each has its request as `turns`, and its `answer` without the reasoning."""
    query = (
        f"SELECT calls.*, body FROM {Ledger(db).calls_with_details()} JOIN requests ON digest = request WHERE id = ?"
    )
    calls = {}
    for id in ids:
        cursor = db.execute(query, [id])
        for row in cursor.fetchall():
            call = dict(zip((column[0] for column in cursor.description), row, strict=True))
            request = json.loads(call.pop("body"))
            system = [{"role": "system", "parts": [request["system"]]}] if request.get("system") else []
            calls[id] = call | {
                "turns": [*system, *request.get("messages", ())],
                "settings": {name: value for name, value in request.items() if name not in ("system", "messages")},
                "coverage": json.loads(call["coverage"] or "null") or {},
                "rates": json.loads(call["rates"] or "null"),
                "probabilities": Ledger(db).probabilities_of(id),
                "reasoning": all_reasoning(call["reasoning"], call["reply"]),
                "answer": without_reasoning(call["reply"] or "").strip(),
            }
    return calls


def prose_of(answer: str) -> tuple[dict[str, str], str]:
    """The texts in a JSON reply, such as its rationale, by their key; and the rest of it. JSON's escapes read badly."""
    try:
        fields = json.loads(answer)
    except (ValueError, RecursionError):
        return {}, answer
    if not isinstance(fields, dict):
        return {}, answer
    prose = {name: value for name, value in fields.items() if isinstance(value, str) and " " in value}
    rest = {name: value for name, value in fields.items() if name not in prose}
    return (prose, json.dumps(rest, ensure_ascii=False) if rest else "") if prose else ({}, answer)


def _note_what_was_sent_before(calls: list[dict[str, Any]]) -> None:
    """Give each call the `earlier` one whose turns it repeats or extends, as a retry or a repair does."""
    for place, call in enumerate(calls):
        turns = call["turns"]
        begun_by = (
            other for other in calls[:place] if other["turns"] and other["turns"] == turns[: len(other["turns"])]
        )
        earlier = max(begun_by, key=lambda other: len(other["turns"]), default=None)
        call["earlier"] = earlier["id"] if earlier else None
        call["new_turns"] = turns[len(earlier["turns"]) :] if earlier else turns
