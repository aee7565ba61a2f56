"""Where conversations meet batches.

A conversation that needs a call which no batch has answered yet leaves its request here, and ends as `Deferred`. After
the batch it is begun again: it finds its earlier calls in the ledger, and its new result here. So reviews, repairs and
retries are the same code with and without batches, and nothing is kept waiting in memory.
"""

import json
from collections import Counter, defaultdict
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

from harness.errors import Failure, Stopped
from harness.llm.adapter import Adapter
from harness.llm.messages import ApiError, Reply, Request
from harness.llm.reply_columns import storable
from harness.plugin.api_use import BATCH_TIER
from harness.store.batches import BatchStore, Item, NewItem
from harness.store.ledger import UNANSWERED

FAILURES_IN_BATCHES = 2
"""After so many, a request is sent as an ordinary call, so that `server_faults.py` can tell whose fault it is."""
ORDINARY_CALLS = 10
ORDINARY_SHARE = 0.02
"""One command sends at most so many in this way, and this share of those that batches have answered."""


class Wanted(NamedTuple):
    """A request for the next batch."""

    model: Adapter
    request: Request
    item: NewItem

    @property
    def reserved_usd(self) -> float:
        return float(self.item.columns["reserved_usd"])


class BatchQueue:
    """One command's. `begin_round` empties what belongs to a round."""

    def __init__(self, store: BatchStore) -> None:
        self.store = store
        self.stops: dict[str, Stopped] = {}
        """By `asked`: why this command submits no further batch for the model."""
        self._ordinary: dict[str, set[str]] = defaultdict(set)
        self.begin_round()

    def begin_round(self) -> None:
        self.wanted: dict[str, Wanted] = {}
        """By the call's key."""
        self.awaited: set[int] = set()
        """The batches that are out, and hold a call that the study needs."""
        self.taken: Counter[str] = Counter()
        """By `asked`: the results that have taken a conversation further."""
        self.faults: dict[str, list[Failure | Stopped]] = defaultdict(list)
        """By `asked`: the results that were the server's or the account's fault, and must be asked again."""
        self._requests: dict[tuple[object, ...], tuple[Request, str]] = {}
        self._answered: dict[str, int] = {}

    def want(self, key: str, wanted: Wanted) -> None:
        """The repetitions of a request share its text in memory."""
        request = wanted.request
        alike = wanted.item.columns["request"], request.cache, request.after_record, request.refused_fields
        request, body = self._requests.setdefault(alike, (request, wanted.item.body))
        self.wanted.setdefault(key, Wanted(wanted.model, request, wanted.item._replace(body=body)))

    def goes_as_ordinary_call(self, key: str, asked: str, earlier: list[Item]) -> bool:
        failures = sum(item.outcome not in (None, UNANSWERED, "complete", "refusal", "truncated") for item in earlier)
        if failures < FAILURES_IN_BATCHES:
            return False
        if asked not in self._answered:
            self._answered[asked] = self.store.answered(asked)
        keys = self._ordinary[asked]
        if len(keys) < ORDINARY_CALLS + ORDINARY_SHARE * self._answered[asked]:
            keys.add(key)
        return key in keys


CURRENT_BATCHES: ContextVar[BatchQueue] = ContextVar("batches")
"""Set while the coordinator makes predictions."""


def result_as_json(result: Any) -> str:
    """A body or an `ApiError`, as `BatchApi.results` gives it."""
    if not isinstance(result, ApiError):
        return storable(json.dumps({"body": result}))
    error = {"message": str(result), "status": result.status, "cause": result.cause, "advice": result.advice}
    return storable(json.dumps({"error": error}))


def read_result(model: Adapter, stored: str) -> Reply:
    """Returns or raises what `model.send` would have."""
    result = json.loads(stored)
    if "error" in result:
        raise ApiError(**result["error"])
    reply = model.read_reply(result["body"])
    return replace(reply, billing=reply.billing._replace(service_tier=BATCH_TIER))
