"""Reads a journal that another process may be writing, without changing or adding any file."""

import json
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import polars as pl

from harness.errors import InputError
from harness.store.evidence import TaskEvidence
from harness.store.folder import EVIDENCE, JOURNAL, RunFolder
from harness.store.journal import SCHEMA, format_of
from harness.store.ledger import has_table
from harness.store.upgrades import upgrade_manifest

T = TypeVar("T")

REPETITION = ["job", "case_id", "digest", "repetition"]
"""The columns by which the journal knows one repetition of a prediction."""
_MOST_TRIES = 10


def file_stamp(path: Path) -> tuple[int, ...] | None:
    """Changes whenever the file is written or replaced."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def read_journal(folder: RunFolder, read: Callable[[sqlite3.Connection], T]) -> T:
    """Call `read` on the journal as it is at one moment. A folder without a journal has an empty one.

    Even a read-only connection leaves SQLite's two side files behind. So while no write-ahead log holds anything, the
    file is opened as one that cannot change, and it is read again if it did.
    """
    path, log, index = (folder / f"{JOURNAL}{ending}" for ending in ("", "-wal", "-shm"))
    for tries_left in reversed(range(_MOST_TRIES)):
        before = file_stamp(path), file_stamp(log)
        _, log_size, _ = before[1] or (0, 0, 0)
        is_immutable = not log_size
        options = "immutable=1" if is_immutable else f"mode=ro&readonly_shm={index.exists():d}"
        try:
            found = _read(path, options if before[0] else "mode=memory", read)
        except sqlite3.DatabaseError:
            if not tries_left or (file_stamp(path), file_stamp(log)) == before:  # else a writer has come or gone
                raise
        else:
            if not is_immutable or file_stamp(path) == before[0]:
                return found
    raise InputError(f"{path} keeps changing while it is read; try again")


def _read(path: Path, options: str, read: Callable[[sqlite3.Connection], T]) -> T:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{options}", uri=True)) as db:
        db.execute("BEGIN")
        if format_of(db, path):
            return read(db)
    with closing(sqlite3.connect(":memory:")) as empty:
        empty.executescript(SCHEMA)
        return read(empty)


class StudyWork(NamedTuple):
    """Which of a journal's jobs make up the study."""

    entries: list[dict[str, Any]]
    """As in the manifest: for each task, model and evidence condition, its `jobs`, `repetitions` and so on."""
    is_finished: bool
    retries: int
    cap_usd: float | None


def study_work(db: sqlite3.Connection, protocol: Mapping[str, Any]) -> StudyWork:
    """From the manifest; else from what the last `predict` noted as it began; else from the protocol."""
    study = protocol["study"]
    begun = _document(db, "begun", protocol) or {"retries": study["retries"], "cap_usd": study["budget"]}
    manifest = _document(db, "manifest", protocol)
    if manifest:
        entries = upgrade_manifest(manifest)["entries"]
    else:
        entries = begun.get("entries") or [_inferred(db, line, study) for line in protocol.get("entries", ())]
    return StudyWork(entries, bool(manifest), begun["retries"], begun["cap_usd"])


def _document(db: sqlite3.Connection, table: str, protocol: Mapping[str, Any]) -> dict[str, Any]:
    """Empty unless it is about the evidence that the folder has now."""
    row = db.execute(f"SELECT document FROM {table}").fetchone() if has_table(db, table) else None
    document = json.loads(row[0]) if row else {}
    return document if document.get("prepared") == protocol["prepared"] else {}


def _inferred(db: sqlite3.Connection, line: Mapping[str, Any], study: Mapping[str, Any]) -> dict[str, Any]:
    """An entry of a frozen study that has not begun, or of a run that a release before 0.3 left unfinished."""
    numbers = dict(db.execute("SELECT key, id FROM jobs"))
    jobs = [numbers.get(key, 0) for key in line["jobs"]]
    (tried,) = db.execute("SELECT max(repetition) FROM attempts WHERE job = ?", jobs[:1]).fetchone()
    (spent,) = db.execute(
        "SELECT total(cost_usd) FROM charges JOIN calls ON id = call WHERE job = ?", jobs[:1]
    ).fetchone()
    known = {"jobs": jobs, "repetitions": tried or study["repetitions"], "paid": spent > 0}
    return {**line, **known, "fitted": True, "measured": True}


def cases_of(folder: RunFolder, entry: Mapping[str, Any]) -> pl.DataFrame:
    """The rows of `TaskEvidence.predicted` for one of the study's entries, with the `job` of each."""
    cases = TaskEvidence(folder / EVIDENCE / entry["task"]).predicted(entry["evidence"], fitted=entry["fitted"])
    return cases.with_columns(pl.Series("job", entry["jobs"], pl.Int64).gather(cases["split"]))
