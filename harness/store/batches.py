"""The journal's record of batches at providers. Each request is also a call of the ledger, which holds its budget."""

import json
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any, NamedTuple

from harness.store.ledger import UNANSWERED, Charge, Ledger, has_table

_TABLES = (
    """CREATE TABLE IF NOT EXISTS batches (
    id INTEGER PRIMARY KEY, token TEXT NOT NULL, asked TEXT NOT NULL, model TEXT NOT NULL, key_hash TEXT NOT NULL,
    requests INTEGER NOT NULL, bytes INTEGER NOT NULL, queued_bytes INTEGER NOT NULL, created_at REAL NOT NULL,
    state TEXT NOT NULL, upload TEXT, remote_id TEXT, missed_at REAL, ending TEXT
)""",
    """CREATE TABLE IF NOT EXISTS batch_items (
    call INTEGER PRIMARY KEY, batch INTEGER NOT NULL, job INTEGER NOT NULL, adapted TEXT NOT NULL, result TEXT
)""",
)
"""Made with the first batch, so that opening a sealed journal does not change it."""
_ITEMS = "calls JOIN batch_items ON call = calls.id"
QUEUE_FULL = "queue_full"
"""The `ending` of a batch for which the account's queue had no room."""


class State(StrEnum):
    """Each is saved before the step that it names is begun, or after the one that it names has ended."""

    UPLOADING = "uploading"
    """The provider has no batch."""
    CREATING = "creating"
    """It may have one."""
    RUNNING = "running"
    COLLECTED = "collected"
    """The journal has all that will come of it."""
    DELETED = "deleted"


@dataclass
class Batch:
    token: str
    asked: str
    model: str
    """As JSON: `use`, and the options with which to reach the provider after the study has changed."""
    key_hash: str
    """Tells whether the key is still the one that submitted it."""
    requests: int
    bytes: int
    queued_bytes: int
    """With those of the model's other batches that were out then."""
    created_at: float
    state: State = State.UPLOADING
    upload: str | None = None
    remote_id: str | None = None
    missed_at: float | None = None
    """When the provider first said that it has no such batch, or gave too few of its results."""
    ending: str | None = None
    id: int = 0

    @property
    def use(self) -> str:
        return str(json.loads(self.model)["use"])

    @property
    def title(self) -> str:
        return f"{self.use}: batch {self.remote_id or self.token}"

    @property
    def calls_in_words(self) -> str:
        return f"{self.requests:,} call{'s' * (self.requests > 1)}"

    @property
    def is_out(self) -> bool:
        return self.state not in (State.COLLECTED, State.DELETED)

    def custom_id(self, call: int) -> str:
        """The provider's name for one of its calls."""
        return f"{self.token}-{call}"


class NewItem(NamedTuple):
    charge: Charge
    body: str
    columns: Mapping[str, Any]
    """Of its call."""
    adapted: str


class Item(NamedTuple):
    call: int
    batch: int
    outcome: str | None
    """`None` until it is collected."""
    error: str | None
    """`None` until a conversation has taken it."""
    adapted: str
    """As JSON: how its request was fitted to the server."""
    result: str | None
    """As JSON: what the provider gave, from its collection until a conversation has taken it."""


class BatchStore:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._ledger = Ledger(db)
        self._exists = has_table(db, "batches") and has_table(db, "batch_items")

    def _rows(self, query: str, *values: object) -> list[Any]:
        return self._db.execute(query, values).fetchall() if self._exists else []

    @contextmanager
    def _durably(self) -> Iterator[None]:
        """One transaction that outlasts a power cut too, since the next step at the provider cannot be undone."""
        self._db.execute("PRAGMA synchronous = FULL")
        try:
            with self._db:
                yield
        finally:
            self._db.execute("PRAGMA synchronous = NORMAL")

    def all(self) -> list[Batch]:
        names = ", ".join(field.name for field in fields(Batch))
        return [Batch(*row) for row in self._rows(f"SELECT {names} FROM batches ORDER BY id")]

    def out(self) -> list[Batch]:
        return [batch for batch in self.all() if batch.is_out]

    def add(self, batch: Batch, items: Sequence[NewItem]) -> None:
        """Write down the intent to submit it, with a call for each request."""
        values = {name: value for name, value in vars(batch).items() if name != "id"}
        with self._durably():
            for table in _TABLES:
                self._db.execute(table)
            query = f"INSERT INTO batches ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
            batch.id = self._db.execute(query, list(values.values())).lastrowid or 0
            for item in items:
                call = self._ledger.insert(item.charge, item.body, **item.columns)
                row = call, batch.id, item.charge.job, item.adapted
                self._db.execute("INSERT INTO batch_items VALUES (?, ?, ?, ?, NULL)", row)
        self._exists = True

    def update(self, batch: Batch, **values: object) -> None:
        with self._durably():
            self._update(batch, values)

    def _update(self, batch: Batch, values: Mapping[str, object]) -> None:
        query = f"UPDATE batches SET {', '.join(f'{name} = ?' for name in values)} WHERE id = ?"
        self._db.execute(query, [*values.values(), batch.id])
        vars(batch).update(values)

    def uncollected(self, batch: Batch) -> dict[str, tuple[int, float]]:
        """By custom id: each call that is still open, and what it has reserved."""
        query = f"SELECT call, reserved_usd FROM {_ITEMS} WHERE batch = ? AND outcome IS NULL"
        return {batch.custom_id(call): (call, reserved) for call, reserved in self._rows(query, batch.id)}

    def collect(self, call: int, result: str, columns: Mapping[str, Any]) -> None:
        """Save a result and close its call, in one transaction."""
        self._db.execute("UPDATE batch_items SET result = ? WHERE call = ?", [result, call])
        self._ledger.close(call, **columns)

    def end(self, batch: Batch, ending: str, *, is_rest_free: bool) -> float:
        """Close the calls that have no result. Returns what they no longer hold of the budget."""
        rest = self.uncollected(batch).values()
        cost = 0.0 if is_rest_free else None
        with self._durably():
            query = "UPDATE calls SET outcome = ?, error = ?, cost_usd = ? WHERE id = ?"
            error = f"its batch ended without it ({ending.replace('_', ' ')})"
            self._db.executemany(query, [(UNANSWERED, error, cost, call) for call, _ in rest])
            self._update(batch, {"state": State.COLLECTED, "ending": ending})
        return sum(reserved for _, reserved in rest) if is_rest_free else 0.0

    def withdraw(self, batch: Batch, ending: str) -> float:
        """Take back the calls of a batch that the provider never ran. Returns what they held of the budget."""
        calls = self.uncollected(batch).values()
        among = "IN (SELECT value FROM json_each(?))"
        with self._durably():
            for table, column in (("calls", "id"), ("charges", "call"), ("batch_items", "call")):
                self._db.execute(f"DELETE FROM {table} WHERE {column} {among}", [json.dumps([id for id, _ in calls])])
            self._update(batch, {"state": State.COLLECTED, "ending": ending})
        return sum(reserved for _, reserved in calls)

    def items(self, key: str) -> list[Item]:
        """The times that the call with this key has been in a batch, oldest first."""
        query = f"SELECT {', '.join(Item._fields)} FROM {_ITEMS} WHERE key = ? ORDER BY call"
        return [Item(*row) for row in self._rows(query, key)]

    def holds(self, call: int) -> bool:
        return bool(self._rows("SELECT 1 FROM batch_items WHERE call = ?", call))

    def take(self, item: Item, columns: Mapping[str, Any], *, keep_result: bool) -> None:
        """Save what a conversation has made of a result, in one transaction."""
        if not keep_result:
            self._db.execute("UPDATE batch_items SET result = NULL WHERE call = ?", [item.call])
        self._ledger.close(item.call, **columns)

    def last_adapted(self, job: int, asked: str) -> str | None:
        query = f"SELECT adapted FROM {_ITEMS} WHERE job = ? AND asked = ? ORDER BY call DESC LIMIT 1"
        return next((adapted for (adapted,) in self._rows(query, job, asked)), None)

    def requests_of(self, batch: Batch) -> list[str]:
        """The texts that it sends."""
        query = f"SELECT body FROM requests WHERE digest IN (SELECT request FROM {_ITEMS} WHERE batch = ?)"
        return [json.dumps(json.loads(body), ensure_ascii=False) for (body,) in self._rows(query, batch.id)]

    def answered(self, asked: str) -> int:
        query = f"SELECT count(*) FROM {_ITEMS} WHERE asked = ? AND outcome = 'complete'"
        return sum(count for (count,) in self._rows(query, asked))

    def rounds_without_reply(self, asked: str) -> int:
        """How often one of the model's calls has come back from a batch since the last batch that brought a reply."""
        has_reply = "outcome IN ('complete', 'refusal', 'truncated')"
        last_with_reply = f"SELECT coalesce(max(batch), 0) FROM {_ITEMS} WHERE asked = ? AND {has_reply}"
        since = f"asked = ? AND outcome IS NOT NULL AND batch > ({last_with_reply})"
        query = f"SELECT count(*) FROM {_ITEMS} WHERE {since} GROUP BY key"
        return max((int(count) for (count,) in self._rows(query, asked, asked)), default=0)

    def saved_by_cache(self, asked: str) -> float:
        """In USD, over the model's batches. It is negative if too few requests found what others wrote."""
        query = f"SELECT total(uncached_cost_usd - cost_usd) FROM {_ITEMS} WHERE asked = ?"
        return float(sum(usd for (usd,) in self._rows(query, asked)))

    def waiting(self) -> set[Charge]:
        """The repetitions that have a call in a batch that is out, or a reply from one that is yet to be read."""
        has_reply = "result IS NOT NULL AND reply IS NOT NULL"
        calls = f"SELECT call FROM {_ITEMS} WHERE outcome IS NULL OR {has_reply}"
        query = f"SELECT {', '.join(Charge._fields)} FROM charges WHERE call IN ({calls})"
        return {Charge(*row) for row in self._rows(query)}

    def room_in_queue(self, asked: str) -> float:
        """How many bytes of the model's batches may be out at once: half of what was last refused, within a day."""
        room = float("inf")
        for batch in self.all():
            if batch.asked == asked and batch.ending == QUEUE_FULL and batch.created_at > time.time() - 86_400:
                was_smallest = batch.requests == 1 and batch.bytes == batch.queued_bytes  # so others filled the queue
                room = float("inf") if was_smallest else min(room, batch.queued_bytes / 2)
        return room
