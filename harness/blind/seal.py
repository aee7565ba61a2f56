"""The seal of a journal. It is kept in the journal, so that one file goes back to the custodian."""

import hashlib
import json
import platform
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, Self

from harness.blind.chain import Altered, now
from harness.blind.hashes import sha256
from harness.store.folder import ANSWERS, JOURNAL, RunFolder
from harness.store.journal import empty_log
from harness.store.protocol import versions


@dataclass(frozen=True)
class Seal:
    digest: str
    protocol: str
    at: str
    contents: str

    @classmethod
    def of(cls, text: str) -> Self:
        return cls(sha256(text.encode()), **json.loads(text))


@dataclass(frozen=True)
class SealState:
    """Whether the journal is sealed, and where and under which protocols it was written."""

    seal: Seal | None
    sittings: list[dict[str, Any]]
    """For each time that `predict` worked on it: the `protocol`, the `machine`, and whether it was `beside_answers`."""
    used: bool
    """Whether it holds any attempt or call."""


def seal_state(folder: RunFolder) -> SealState:
    """Raises `Altered` if the journal has changed since it was sealed."""
    if not (folder / JOURNAL).exists():
        return SealState(None, [], used=False)
    try:
        with _opened(folder) as db:
            tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
            sittings, seals = (
                [text for (text,) in db.execute(f"SELECT document FROM {table}")] if table in tables else []
                for table in ("sittings", "seal")
            )
            used = any(db.execute(f"SELECT 1 FROM {table}").fetchone() for table in tables & {"attempts", "calls"})
            seal = Seal.of(seals[0]) if seals else None
            if seal and (seals[1:] or seal.contents != _contents(db)):
                raise Altered(folder, [f"{JOURNAL} was altered after it was sealed"])
            return SealState(seal, list(map(json.loads, sittings)), used)
    except (sqlite3.DatabaseError, ValueError, AttributeError, TypeError):
        raise Altered(folder, [f"{JOURNAL} is damaged"]) from None


def machine(first_digest: str) -> str:
    """A hash that tells two machines apart within one study, without naming either."""
    return sha256(f"{first_digest}:{platform.node()}".encode())[:16]


def lift_seal(folder: RunFolder) -> None:
    with _opened(folder) as db:
        db.execute("DROP TABLE IF EXISTS seal")


def note_sitting(folder: RunFolder, first_digest: str, protocol: str) -> None:
    """Note where and under which protocol predictions are about to be made."""
    sitting = {"protocol": protocol, "at": now(), "machine": machine(first_digest), "packages": versions()}
    sitting_text = json.dumps(sitting | {"beside_answers": (folder / ANSWERS).exists()})
    with _opened(folder) as db:
        db.execute("CREATE TABLE IF NOT EXISTS sittings (document TEXT NOT NULL)")
        db.execute("INSERT INTO sittings VALUES (?)", [sitting_text])


def put_seal(folder: RunFolder, protocol: str) -> Seal:
    """Seal the journal as it is now."""
    with _opened(folder) as db:
        db.execute("CREATE TABLE seal (document TEXT NOT NULL)")
        document = {"protocol": protocol, "at": now(), "contents": _contents(db)}
        text = json.dumps(document)
        db.execute("INSERT INTO seal VALUES (?)", [text])
    return Seal.of(text)


def _contents(db: sqlite3.Connection) -> str:
    """A hash of the schema and of every row. The file's own bytes change whenever SQLite tidies it."""
    whole = hashlib.sha256()
    schema = db.execute("SELECT type, name, sql FROM sqlite_master ORDER BY name").fetchall()
    whole.update(json.dumps(schema).encode())
    for kind, name, _ in schema:
        if kind == "table" and name != "seal":
            rows = db.execute('SELECT * FROM "{}" NOT INDEXED'.format(name.replace('"', '""')))
            whole.update(name.encode())
            while some := rows.fetchmany(2000):
                whole.update(json.dumps(some, default=bytes.hex).encode())
    return whole.hexdigest()


@contextmanager
def _opened(folder: RunFolder) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(folder / JOURNAL)) as db:
        with db:
            yield db
        empty_log(db)
