"""When a failed attempt is tried again, and after how long."""

import random
from collections.abc import Awaitable, Callable, Sequence

from tenacity import AsyncRetrying, RetryCallState

from ..calls import OwnFailure
from ..case import Case
from ..errors import Failure, Halt, Stopped
from ..privacy import describe

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 60.0


def as_failure(error: Exception, cases: Sequence[Case]) -> Failure:
    """Any exception as a failure whose message is safe to show."""
    message = describe(error, [] if isinstance(error, OwnFailure) else cases)
    if isinstance(error, Failure):
        return error.reworded(message)
    kind = "timeout" if isinstance(error, TimeoutError) else "error"
    return Failure(kind, message, transient=isinstance(error, ConnectionError))


def as_halt(stop: Stopped, cases: Sequence[Case]) -> Halt:
    """A stop whose message is safe to show."""
    return stop if isinstance(stop, Halt) else Halt(describe(stop, cases))


class Tries:
    """One repetition's attempts."""

    def __init__(self, used: int, retries: int) -> None:
        self._used, self._retries = used, retries
        self._failure: Failure | None = None
        self._blameless, self._answers = 0, 0

    def retrying(self, sleep: Callable[[float], Awaitable[None]]) -> AsyncRetrying:
        return AsyncRetrying(
            stop=lambda state: self.spent, wait=self._pause, sleep=sleep, retry_error_callback=lambda state: None
        )

    def count(self, failure: Failure | None, answers: int) -> int:
        """The number of the attempt that has just ended. `answers` grows whenever the job gets one."""
        self._failure = failure
        if failure is None or not failure.patience:
            self._used += 1
            self._blameless = 0
            return self._used
        self._blameless = self._blameless + 1 if answers == self._answers else 1
        self._answers = answers
        return 0

    def out_of_patience(self, failure: Failure) -> bool:
        return 0 < failure.patience <= self._blameless

    @property
    def spent(self) -> bool:
        return self._used > self._retries or bool(self._failure and self._failure.final)

    def _pause(self, state: RetryCallState) -> float:
        """Waiting cures a busy server, but not a bug or a bad answer: those are retried at once."""
        if self._failure is None or not self._failure.transient:
            return 0.0
        if self._failure.wait is not None:
            return self._failure.wait
        longest = min(FIRST_PAUSE_SECONDS * 2.0 ** min(state.attempt_number - 1, 20), LONGEST_PAUSE_SECONDS)
        return random.uniform(longest / 2, longest)
