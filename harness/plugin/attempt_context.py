"""The attempt that is under way, for engine code that runs inside a predictor."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class AttemptContext:
    repetition: int = 1
    repeated: bool = False
    """Whether other repetitions of this case run just before or after it."""

    deadline: asyncio.Timeout | None = None
    timeout: float | None = None
    queued_seconds: float = 0.0
    """The time spent in `waiting`, which is not charged to the model."""

    def restart_deadline(self) -> None:
        """Each model call gets the whole timeout, so that a long record is not failed for its many parts."""
        if self.deadline and self.timeout and not self.deadline.expired():
            self.deadline.reschedule(asyncio.get_running_loop().time() + self.timeout)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Pause the deadline and the model's clock while it waits for the budget or for a free slot."""
        started = time.perf_counter()
        deadline = self.deadline
        due = deadline.when() if deadline and not deadline.expired() else None
        if deadline and due:
            deadline.reschedule(None)
        try:
            yield
        finally:
            waited = time.perf_counter() - started
            self.queued_seconds += waited
            if deadline and due:
                deadline.reschedule(due + waited)


CURRENT_ATTEMPT: ContextVar[AttemptContext] = ContextVar("attempt")
