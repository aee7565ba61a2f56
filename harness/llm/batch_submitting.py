"""Turns a round's requests into batches: as many as the budget holds, journalled before anything is sent."""

import asyncio
import json
import secrets
import sqlite3
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from harness.errors import Failure, SafeStop
from harness.llm.batch_connections import TRANSFER_SECONDS, Connection, Connections, saved_model
from harness.llm.batch_queue import BatchQueue, Wanted
from harness.llm.faults import Overflow, with_advice
from harness.llm.messages import Request
from harness.plugin.attempt_context import CURRENT_ATTEMPT, AttemptContext
from harness.store.batches import QUEUE_FULL, Batch, State
from harness.store.budget import Budget

_LONGEST_ID = "x" * 64


class _Part(NamedTuple):
    """The requests of one batch."""

    wanted: list[Wanted]
    bodies: list[dict[str, Any]]
    bytes: int


def in_order(wanted: Sequence[Wanted]) -> list[Wanted]:
    """Patient by patient, as ordinary calls go. The requests that share a record are then next to each other."""
    return sorted(wanted, key=lambda one: (one.item.charge.case_id, one.item.charge.job, one.item.charge.repetition))


def within_budget(wanted: Sequence[Wanted], room_usd: float, share: float) -> int:
    """How many requests to submit: whole patients within this share of the room, or else what fits of the first."""
    count = 0
    usd = 0.0
    for _, group in groupby(wanted, key=lambda one: one.item.charge.case_id):
        costs = [one.reserved_usd for one in group]
        if any(costs) and usd + sum(costs) > room_usd * share:
            break
        usd += sum(costs)
        count += len(costs)
    if count or not wanted:
        return count
    for one in wanted:
        usd += one.reserved_usd
        if usd > room_usd or one.item.charge.case_id != wanted[0].item.charge.case_id:
            break
        count += 1
    return count


def with_useful_cache_marks(wanted: Sequence[Wanted], *, cache_pays: bool) -> list[Wanted]:
    """Writing to the cache costs extra, so a mark stays only where another request of the round can read it."""

    def first_message(request: Request) -> int:
        return hash(request.messages[0])

    def record(request: Request) -> int:
        *parts, text = request.messages[0].parts
        return hash((*parts, str(text)[: -request.after_record]))

    messages = Counter(first_message(one.request) for one in wanted)
    questions: dict[int, set[int]] = defaultdict(set)
    for one in wanted:
        questions[record(one.request)].add(first_message(one.request))
    marked = []
    for one in wanted:
        cache = cache_pays and one.request.cache and messages[first_message(one.request)] > 1
        after_record = one.request.after_record if cache_pays and len(questions[record(one.request)]) > 1 else 0
        marked.append(one._replace(request=replace(one.request, cache=cache, after_record=after_record)))
    return marked


def note_full_queue(queue: BatchQueue, batch: Batch, reason: str) -> None:
    """Later batches are smaller, by `BatchStore.room_in_queue`, unless they cannot be."""
    if batch.requests == 1 and batch.bytes == batch.queued_bytes:
        queue.stops[batch.asked] = SafeStop(f"{batch.use}: the provider has no room for a batch now ({reason})")


class Submitter:
    def __init__(self, queue: BatchQueue, connections: Connections, budget: Budget, say: Callable[[str], None]) -> None:
        self._queue = queue
        self._store = queue.store
        self._connections = connections
        self._budget = budget
        self._say = say

    async def submit(self, wanted: Sequence[Wanted]) -> list[Batch]:
        """They must fit the budget. Those for which the provider's queue has no room are left for a later round."""
        saved = {model: saved_model(model) for model in {one.model for one in wanted}}
        by_model = defaultdict(list)
        for one in wanted:
            by_model[saved[one.model], one.model.asked].append(one)
        batches = []
        for (model, asked), requests in by_model.items():
            connection = self._connections.to(model, asked)
            requests = with_useful_cache_marks(requests, cache_pays=self._store.saved_by_cache(asked) >= 0)
            queued = sum(batch.bytes for batch in self._store.out() if batch.asked == asked)
            room = self._store.room_in_queue(asked)
            for part in _parts(connection, requests, room - queued, at_least_one=not queued):
                queued += part.bytes
                token = secrets.token_hex(12)
                sizes = len(part.wanted), part.bytes, queued
                batches.append(Batch(token, asked, model, connection.key_hash(token), *sizes, time.time()))
                await self._send(connection, batches[-1], part)
                if batches[-1].state != State.RUNNING:
                    break
        return batches

    async def _send(self, connection: Connection, batch: Batch, part: _Part) -> None:
        self._store.add(batch, [one.item for one in part.wanted])
        self._budget.hold(sum(one.reserved_usd for one in part.wanted))
        calls = sorted(call for call, _ in self._store.uncollected(batch).values())
        api = connection.api
        lines = [api.line(batch.custom_id(call), body) for call, body in zip(calls, part.bodies, strict=True)]
        try:
            async with asyncio.timeout(TRANSFER_SECONDS):
                upload = await api.upload(batch.token, lines)
                self._store.update(batch, state=State.CREATING, upload=upload)
                remote_id = await api.create(batch.token, lines, upload)
        except sqlite3.Error:
            raise
        except Exception as error:
            self._note_error(connection, batch, error)
        else:
            self._store.update(batch, state=State.RUNNING, remote_id=remote_id)
            self._say(f"{batch.use}: submitted {batch.calls_in_words} as batch {remote_id}.")

    def _note_error(self, connection: Connection, batch: Batch, error: Exception) -> None:
        """Only a refusal shows that there is no batch. After any other error it is looked for, as after a crash."""
        fault = connection.fault(error, self._store.requests_of(batch))
        status = connection.status_of(error) or 0
        kind = fault.kind if isinstance(fault, Failure) else "stopped"
        is_refused = 400 <= status < 500 and status not in (408, 409, 499)
        is_too_much = is_refused and (kind == "rate_limit" or isinstance(fault, Overflow))
        if is_refused or kind == "unreachable" or batch.state == State.UPLOADING:
            self._budget.release(self._store.withdraw(batch, QUEUE_FULL if is_too_much else "unsent"))
        if is_too_much:
            note_full_queue(self._queue, batch, str(fault))
        elif is_refused:
            reason = with_advice(str(fault), getattr(fault, "advice", None))
            self._queue.stops[batch.asked] = SafeStop(f"{batch.use}: the provider refused a batch: {reason}")
        else:
            self._queue.faults[batch.asked].append(fault)
            doubt = "may not have arrived, so it is looked for" if batch.is_out else "could not be sent"
            self._say(f"{batch.use}: a batch {doubt}: {fault}")


def _parts(connection: Connection, wanted: Sequence[Wanted], room: float, *, at_least_one: bool) -> Iterator[_Part]:
    """Within the provider's limits for a batch, and `room` bytes in all. One is built at a time, to spare memory."""
    api = connection.api
    part = _Part([], [], 0)
    for position, one in enumerate(wanted):
        body = _body(one)
        size = len(json.dumps(api.line(_LONGEST_ID, body))) + 2
        room -= size
        if room < 0 and (position or not at_least_one):
            break
        if part.wanted and (len(part.wanted) >= api.max_requests or part.bytes + size > api.max_bytes):
            yield part
            part = _Part([], [], 0)
        part.wanted.append(one)
        part.bodies.append(body)
        part = part._replace(bytes=part.bytes + size)
    if part.wanted:
        yield part


def _body(wanted: Wanted) -> dict[str, Any]:
    """An adapter may read the repetition, as for a seed."""
    token = CURRENT_ATTEMPT.set(AttemptContext(wanted.item.charge.repetition))
    try:
        return wanted.model.build_body(wanted.request)
    finally:
        CURRENT_ATTEMPT.reset(token)
