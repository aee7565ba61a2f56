"""When a failed attempt is tried again, and after how long."""

import random
from collections.abc import Awaitable, Callable

from tenacity import AsyncRetrying, RetryCallState

from harness.errors import Failure

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 60.0


class RetryPolicy:
    """Counts one repetition's attempts, and decides whether and when to try again."""

    def __init__(self, used: int, retries: int) -> None:
        self._used = used
        self._retries = retries
        self._failure: Failure | None = None
        self._faults_in_a_row = 0
        self._answers = 0

    def retrying(self, sleep: Callable[[float], Awaitable[None]]) -> AsyncRetrying:
        return AsyncRetrying(
            stop=lambda state: self.exhausted, wait=self._pause, sleep=sleep, retry_error_callback=lambda state: None
        )

    def record_attempt(self, failure: Failure | None, answers: int) -> int:
        """Record an attempt that has ended, and return its number: 0 if it uses no retry.

        `answers` is how many answers the job has had so far, which shows whether the server works for other cases.
        """
        self._failure = failure
        if failure is None or not failure.patience:
            self._used += 1
            self._faults_in_a_row = 0
            return self._used
        self._faults_in_a_row = self._faults_in_a_row + 1 if answers == self._answers else 1
        self._answers = answers
        return 0

    def out_of_patience(self, failure: Failure) -> bool:
        return 0 < failure.patience <= self._faults_in_a_row

    @property
    def exhausted(self) -> bool:
        return self._used > self._retries or bool(self._failure and self._failure.final)

    def _pause(self, state: RetryCallState) -> float:
        """Only a transient failure, such as a busy server, waits. A bug or a bad answer is retried at once."""
        if self._failure is None or not self._failure.transient:
            return 0.0
        if self._failure.wait is not None:
            return self._failure.wait
        longest = min(FIRST_PAUSE_SECONDS * 2.0 ** min(state.attempt_number - 1, 20), LONGEST_PAUSE_SECONDS)
        return random.uniform(longest / 2, longest)
