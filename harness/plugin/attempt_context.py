"""The attempt that is under way, for engine code that runs inside a predictor."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.errors import Failure


class Interruption(NamedTuple):
    """A fault that is not the model's, met in one of its calls. Whatever the attempt then answers is discarded."""

    error: Exception
    server: str = ""
    check_server: Callable[[], Awaitable[Failure | None]] | None = None
    """Sends that server a short request, and returns its fault if it has one."""
    faults_to_pause: int = 0
    """The model's `outage_faults`."""


@dataclass
class AttemptContext:
    repetition: int = 1
    repeated: bool = False
    """Whether other repetitions of this case run just before or after it."""
    used: int = 0
    """How many attempts have counted before this one."""
    is_retest: bool = False
    """Whether the case was set aside after a server's fault."""
    shares_record: bool = False
    """Whether another task sends this record to the same model just before or after."""
    is_trial: bool = False
    """Whether a model with `batch` makes ordinary calls, because it has yet to show that it can answer."""

    deadline: asyncio.Timeout | None = None
    timeout: float | None = None
    queued_seconds: float = 0.0
    """The time spent in `waiting`, which is not charged to the model."""

    new_replies: int = 0
    """How many of its model calls were sent and answered."""
    interruptions: dict[str, Interruption] = field(default_factory=dict)
    """By case."""
    failed_calls: dict[str, list[int]] = field(default_factory=dict)
    """By case: the calls whose replies a retry must not reuse, if this attempt counts."""
    questions: Counter[object] = field(default_factory=Counter)
    """How often the predictor has put each question to a language model."""
    open_questions: set[asyncio.Task[Any]] = field(default_factory=set)

    _waiters: int = 0
    _waiting_since: float = 0.0
    _suspensions: int = 0
    _seconds_left: float | None = None

    def interrupt(self, case_id: str, interruption: Interruption) -> None:
        """The first is kept, unless a later one ends the run."""
        if case_id not in self.interruptions or not isinstance(interruption.error, Failure):
            self.interruptions[case_id] = interruption

    @contextmanager
    def off_deadline(self) -> Iterator[None]:
        """Pause the attempt's deadline. Each model call has its own, so a long record is not failed for its parts."""
        now = asyncio.get_running_loop().time
        if not self._suspensions:
            due = self.deadline.when() if self.deadline else None
            self._seconds_left = None if due is None else due - now()
            self._reschedule(None)
        self._suspensions += 1
        try:
            yield
        finally:
            self._suspensions -= 1
            if not self._suspensions and self._seconds_left is not None:
                self._reschedule(now() + self._seconds_left)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Pause the deadline and the model's clock while it waits for the budget or for a free slot."""
        if not self._waiters:
            self._waiting_since = time.perf_counter()
        self._waiters += 1
        try:
            with self.off_deadline():
                yield
        finally:
            self._waiters -= 1
            if not self._waiters:
                self.queued_seconds += time.perf_counter() - self._waiting_since

    def _reschedule(self, due: float | None) -> None:
        if self.deadline and not self.deadline.expired():
            with suppress(RuntimeError):  # the predictor has returned, and left a call in flight
                self.deadline.reschedule(due)


CURRENT_ATTEMPT: ContextVar[AttemptContext] = ContextVar("attempt")
