"""When a failed attempt is tried again, and after how long."""

import random

from harness.errors import Failure

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 60.0


def longest_pause(failures: int) -> float:
    """After this many failures in a row."""
    return min(FIRST_PAUSE_SECONDS * 2.0 ** min(failures - 1, 20), LONGEST_PAUSE_SECONDS)


class RetryPolicy:
    """Counts one repetition's attempts, and decides whether and when to try again."""

    def __init__(self, used: int, retries: int) -> None:
        self.used = used
        self._retries = retries
        self._failures = 0
        self._faults_in_a_row = 0
        self._answers = 0

    def count_attempt(self) -> int:
        """The number of an attempt that the model is answerable for."""
        self.used += 1
        self._faults_in_a_row = 0
        return self.used

    def count_fault(self, answers: int) -> int:
        """Note a fault that uses no retry. Returns how many have come in a row while `answers` stayed the same."""
        self._faults_in_a_row = self._faults_in_a_row + 1 if answers == self._answers else 1
        self._answers = answers
        return self._faults_in_a_row

    def may_retry(self, failure: Failure) -> bool:
        return self.used <= self._retries and not failure.final

    def pause(self, failure: Failure) -> float:
        """Only a transient failure, such as a busy server, waits. A bug or a bad answer is retried at once."""
        self._failures += 1
        if not failure.transient:
            return 0.0
        if failure.wait is not None:
            return failure.wait
        return random.uniform(0.5, 1) * longest_pause(self._failures)
