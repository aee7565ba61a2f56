"""The attempt that is under way, for the engine's code that runs inside a predictor."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .ledger import Account


@dataclass
class Turn:
    repetition: int = 1
    repeated: bool = False
    """Whether other repetitions of this case run just before or after it."""
    account: "Account | None" = None
    deadline: asyncio.Timeout | None = None
    timeout: float | None = None
    queued: float = 0.0

    def restart_deadline(self) -> None:
        """Each model call gets the whole timeout, so that a long record is not failed for its many parts."""
        if self.deadline and self.timeout and not self.deadline.expired():
            self.deadline.reschedule(asyncio.get_running_loop().time() + self.timeout)

    @contextmanager
    def in_queue(self) -> Iterator[None]:
        """Stop the clock: a wait for the budget or a free slot is not the model's time."""
        started, deadline = time.perf_counter(), self.deadline
        due = deadline.when() if deadline and not deadline.expired() else None
        if deadline and due:
            deadline.reschedule(None)
        try:
            yield
        finally:
            waited = time.perf_counter() - started
            self.queued += waited
            if deadline and due:
                deadline.reschedule(due + waited)


TURN: ContextVar[Turn] = ContextVar("turn")
