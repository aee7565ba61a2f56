"""One job's calls in batches: those that it leaves for the next, and the results that it takes from earlier ones."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from harness.errors import Deferred, Failure, Stopped
from harness.llm.adaptations import Adaptations
from harness.llm.adapter import Adapter
from harness.llm.batch_queue import CURRENT_BATCHES, Wanted
from harness.llm.faults import Overflow, is_the_servers
from harness.llm.messages import Request
from harness.plugin.attempt_context import CURRENT_ATTEMPT
from harness.store.batches import Item, NewItem
from harness.store.ledger import Charge

_JUDGED = ("outcome", "reusable", "error", "probabilities")
"""The other columns of a call were saved when its batch was collected."""


class BatchedCalls:
    """It also serves a model without `batch`, which may have been turned off while a batch was out."""

    def __init__(self, model: Adapter, job: int, adaptations: Adaptations, tell: Callable[[str], None]) -> None:
        self._model = model
        self._adaptations = adaptations
        self._tell = tell
        self._queue = CURRENT_BATCHES.get()
        adapted = self._queue.store.last_adapted(job, model.asked) if model.is_batched else None
        if adapted:  # else each round would be rejected for what the last one has shown
            adaptations.restore(json.loads(adapted))

    def items(self, key: str) -> list[Item]:
        return self._queue.store.items(key)

    @staticmethod
    def untaken(items: list[Item], request: Request) -> Item | None:
        """A rejection for size is kept, so that each round divides the record alike. It holds under its own limit."""
        for item in items:
            if item.result and (not item.error or _limit_of(item) == request.max_output_tokens):
                return item
        return None

    @staticmethod
    def as_sent(item: Item, request: Request) -> Request:
        refused_fields = frozenset(json.loads(item.adapted)["refused_fields"])
        return replace(request, max_output_tokens=_limit_of(item), refused_fields=refused_fields, stream=False)

    def take(self, item: Item, columns: dict[str, Any], fault: Failure | Stopped | None) -> None:
        """Save how a result was judged, and raise its fault if that is for the conversation to deal with.

        After any other fault, the call is made again, as if it had never been sent.
        """
        queue = self._queue
        asked = self._model.asked
        judged = {name: columns[name] for name in _JUDGED if name in columns}
        queue.store.take(item, judged, keep_result=isinstance(fault, Overflow))
        if isinstance(fault, Stopped):
            queue.stops[asked] = fault
        elif fault and self._is_asked_again(fault):
            queue.faults[asked].append(fault)
        else:
            queue.taken[asked] += item.error is None
            if fault:
                raise fault

    def _is_asked_again(self, fault: Failure) -> bool:
        if isinstance(fault, Overflow) or not is_the_servers(fault):
            return False
        return bool(fault.patience or self._model.options.outage_faults)

    def defer_if_in_batch(self, key: str, items: list[Item]) -> None:
        """In one that is out, or in the next, for which another job has left it."""
        if key in self._queue.wanted:
            raise Deferred
        for item in items:
            if item.outcome is None:
                self._queue.awaited.add(item.batch)
                raise Deferred

    def goes_in_batch(self, key: str, items: list[Item]) -> bool:
        if not self._model.is_batched or CURRENT_ATTEMPT.get().is_trial:
            return False
        if self._queue.goes_as_ordinary_call(key, self._model.asked, items):
            self._tell("a call that has failed twice in batches is sent as an ordinary one, at the standard price")
            return False
        return True

    def defer(self, request: Request, charge: Charge, body: str, columns: dict[str, Any]) -> NoReturn:
        """Leave the request for the next batch. `columns` are those of its call."""
        item = NewItem(charge, body, columns, json.dumps(self._adaptations.saved()))
        self._queue.want(columns["key"], Wanted(self._model, replace(request, stream=False), item))
        raise Deferred


def _limit_of(item: Item) -> int:
    return int(json.loads(item.adapted)["max_output_tokens"])
