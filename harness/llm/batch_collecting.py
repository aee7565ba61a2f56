"""Takes each batch as far as it can go: found after a crash, collected once it has ended, and then deleted.

Each step is safe to repeat, and starts from the journal alone.
"""

import asyncio
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from harness.errors import Failure, SafeStop
from harness.llm.batch_api import BatchStatus
from harness.llm.batch_connections import QUERY_SECONDS, TRANSFER_SECONDS, Connection, Connections
from harness.llm.batch_queue import BatchQueue, read_result, result_as_json
from harness.llm.batch_submitting import note_full_queue
from harness.llm.messages import ApiError
from harness.llm.reply_columns import Bill, billed_columns, is_free_error
from harness.store.batches import QUEUE_FULL, Batch, State
from harness.store.budget import Budget

SECONDS_TO_APPEAR = 300
"""A batch or a result counts as absent only if it still is after this long. Waiting is cheaper than buying it again."""
CLOCK_ERROR_SECONDS = 86_400
"""How far this machine's clock may be ahead of the provider's."""
SECONDS_KEPT = 45 * 86_400
"""No provider keeps results for longer."""
FAULTS_IN_A_ROW = 30


class Collector:
    def __init__(
        self,
        queue: BatchQueue,
        connections: Connections,
        budget: Budget,
        bills: Mapping[str, Bill],
        say: Callable[[str], None],
    ) -> None:
        """`bills` has today's prices of the study's models, by `asked`."""
        self._queue = queue
        self._store = queue.store
        self._connections = connections
        self._budget = budget
        self._bills = bills
        self._say = say
        self.answered: dict[int, int] = {}
        """By batch: how many of its requests the provider has answered."""
        self.errors: dict[int, str] = {}
        """By batch: why the last look at it failed."""
        self.given_up: set[int] = set()
        """The batches that this command looks at no more."""
        self._faults_in_a_row: Counter[int] = Counter()

    async def look(self, *, only_to_delete: bool = False) -> None:
        """Look once at every batch that is not done with. A fault is only noted, since the study may not need it."""
        for batch in self._store.all():
            if batch.state == State.DELETED or batch.id in self.given_up or (only_to_delete and batch.is_out):
                continue
            connection = None
            try:
                connection = self._connections.to(batch.model, batch.asked)
                await self._advance(connection, batch)
            except sqlite3.Error:
                raise
            except Exception as error:
                fault = connection.fault(error) if connection else error
                self.errors[batch.id] = str(fault).rstrip(".")
                self._faults_in_a_row[batch.id] += 1
                is_transient = isinstance(fault, Failure) and fault.transient
                if not is_transient or self._faults_in_a_row[batch.id] >= FAULTS_IN_A_ROW:
                    self.given_up.add(batch.id)
            else:
                self.errors.pop(batch.id, None)
                self._faults_in_a_row[batch.id] = 0

    async def _advance(self, connection: Connection, batch: Batch) -> None:
        if batch.state == State.UPLOADING:
            self._budget.release(self._store.withdraw(batch, "unsent"))
        if batch.state == State.CREATING:
            async with asyncio.timeout(TRANSFER_SECONDS):
                await self._find(connection, batch)
        if batch.state == State.RUNNING:
            await self._follow(connection, batch)
        if batch.state == State.COLLECTED:
            async with asyncio.timeout(QUERY_SECONDS):
                await connection.api.delete(batch.token, batch.upload, batch.remote_id)
            self._store.update(batch, state=State.DELETED)

    async def _find(self, connection: Connection, batch: Batch) -> None:
        api = connection.api
        known = {other.remote_id for other in self._store.all()}
        is_in_doubt = False
        async for id in api.find(batch.token, batch.requests, batch.created_at - CLOCK_ERROR_SECONDS):
            is_ours = id not in known and (api.keeps_token or await _has_our_ids(connection, batch, id))
            if is_ours:
                self._store.update(batch, state=State.RUNNING, remote_id=id, missed_at=None)
                return
            is_in_doubt = is_in_doubt or is_ours is None
        if not is_in_doubt and self._is_absent(connection, batch):
            self._budget.release(self._store.withdraw(batch, "unsent"))

    def _is_absent(self, connection: Connection, batch: Batch) -> bool:
        """Call it when the provider knows no such batch. Another account's key would be told the same."""
        if connection.key_hash(batch.token) != batch.key_hash and time.time() < batch.created_at + SECONDS_KEPT:
            raise SafeStop("it was submitted with another key, and this one does not find it; set a key of its account")
        return self._has_had_time(batch, "is not at the provider")

    def _has_had_time(self, batch: Batch, what_is_amiss: str) -> bool:
        """The clock is in the journal, so that it also runs between commands that do not wait."""
        now = time.time()
        if batch.missed_at is None:
            self._store.update(batch, missed_at=now)
            minutes = f"{SECONDS_TO_APPEAR / 60:.0f} minutes"
            self._say(f"{batch.title} {what_is_amiss}. It has {minutes} to appear, so that nothing is bought twice.")
        return now - (batch.missed_at or now) >= SECONDS_TO_APPEAR

    async def _follow(self, connection: Connection, batch: Batch) -> None:
        assert batch.remote_id
        try:
            async with asyncio.timeout(TRANSFER_SECONDS):
                status = await connection.api.status(batch.remote_id)
                self.answered[batch.id] = status.answered
                if status.state != "running":
                    await self._collect(connection, batch, status)
                elif batch.missed_at:
                    self._store.update(batch, missed_at=None)
        except Exception as error:
            if connection.status_of(error) != 404:
                raise
            if self._is_absent(connection, batch):
                self._store.end(batch, "lost", is_rest_free=False)
                self._stop(batch, "is no longer at the provider, and may have been billed")

    async def _collect(self, connection: Connection, batch: Batch, status: BatchStatus) -> None:
        assert batch.remote_id
        uncollected = self._store.uncollected(batch)
        received = set()
        async for id, result in connection.api.results(batch.remote_id, status):
            if result is None:
                continue
            if not isinstance(result, ApiError):
                received.add(id)
            if id in uncollected:
                self._book(connection, batch, result, *uncollected.pop(id))
        is_whole = not uncollected or (status.state != "completed" and len(received) >= status.answered)
        if not is_whole and not self._has_had_time(batch, "has ended, but part of its output is missing"):
            return
        reason = str(connection.fault(status.error, self._store.requests_of(batch))) if status.error else "no reason"
        if status.state == "failed" and is_whole and len(uncollected) == batch.requests:
            is_full = status.error is not None and status.error.cause == "rate_limit"
            self._budget.release(self._store.withdraw(batch, QUEUE_FULL if is_full else "failed"))
        else:
            self._budget.release(self._store.end(batch, status.state, is_rest_free=is_whole))
        self._report(batch, len(received), reason, is_whole=is_whole)

    def _book(self, connection: Connection, batch: Batch, result: Any, call: int, reserved: float) -> None:
        """Its cost counts from now, even if no conversation ever takes it."""
        stored = result_as_json(result)
        columns: dict[str, Any] = {"outcome": "api_error"}
        try:
            reply = read_result(connection.model, stored)
        except Exception as error:  # the conversation will meet and classify it
            is_free = isinstance(error, ApiError)
        else:
            bill = self._bills.get(batch.asked, connection.model.bill)
            columns = billed_columns(reply, bill, batch.created_at) | {"outcome": reply.outcome}
            is_free = is_free_error(reply)
        if is_free or not reserved:
            columns["cost_usd"] = 0.0
        self._store.collect(call, stored, columns)
        if "cost_usd" in columns:
            self._budget.release(reserved)
            self._budget.add(columns["cost_usd"])

    def _report(self, batch: Batch, answered: int, reason: str, *, is_whole: bool) -> None:
        if batch.ending == QUEUE_FULL:
            self._say(f"{batch.use}: the account's queue had no room for batch {batch.remote_id}; trying smaller ones.")
            note_full_queue(self._queue, batch, reason)
            return
        counts = f"{answered:,} of {batch.calls_in_words} answered"
        self._say(f"{batch.title} {batch.ending}, with {counts}.")
        if batch.ending == "failed":
            self._stop(batch, f"failed ({reason})")
        elif batch.ending == "cancelled":
            self._stop(batch, "was cancelled")
        elif not is_whole:
            self._stop(batch, "gave fewer results than it may have been billed for")

    def _stop(self, batch: Batch, what: str) -> None:
        """What is missing is not asked again until the user has seen why."""
        message = f"{batch.title} {what}. Its unanswered calls are pending."
        self._queue.stops[batch.asked] = SafeStop(message)


async def _has_our_ids(connection: Connection, batch: Batch, id: str) -> bool | None:
    """`None` until it has ended. One that is gone meanwhile was another's."""
    try:
        status = await connection.api.status(id)
        if status.state == "running":
            return None
        async for custom_id, _ in connection.api.results(id, status):
            return custom_id.startswith(batch.token)
    except Exception as error:
        if connection.status_of(error) != 404:
            raise
    return False
