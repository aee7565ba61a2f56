"""Tells a server that is down, or an account that is barred, from cases that a working server rejects."""

from typing import NamedTuple

from harness.errors import Failure
from harness.store.budget import Account
from harness.store.journal import Attempt

MIN_FAILED_CASES_SINCE_LAST_REPLY = 3
MIN_FAILED_CASES = 8


class _Fault(NamedTuple):
    attempt: Attempt
    failure: Failure
    fresh: bool
    """Whether its repetition began after the server's last reply."""
    last: bool
    """Whether its repetition has no retry left."""


class OutageWatch:
    """Follows the server's faults since the last reply to any call. If they are an outage, none of them counts."""

    def __init__(self, account: Account, threshold: int) -> None:
        self._account = account
        self._threshold = threshold
        self._replies = 0
        self._streak: list[_Fault] = []
        self._excused: list[Attempt] = []

    def is_outage(self, attempt: Attempt, failure: Failure, replies_at_start: int, *, last: bool) -> bool:
        if not (failure.outage_weight and self._threshold):
            return False
        streak = self._current()
        streak.append(_Fault(attempt, failure, replies_at_start == self._replies, last))
        exhausted = [fault for fault in streak if fault.last]
        fresh = {fault.attempt.case_id for fault in exhausted if fault.fresh}
        widespread = (
            len(fresh) >= MIN_FAILED_CASES_SINCE_LAST_REPLY
            or len({fault.attempt.case_id for fault in exhausted}) >= MIN_FAILED_CASES
        )
        if not (widespread and self._reaches_threshold()):
            return False
        self._excused += [fault.attempt for fault in streak if not fault.failure.final]
        return True

    def access_refused(self) -> Failure | None:
        """A refusal of access, if no call at all was answered: even one case is then enough."""
        return next((fault.failure for fault in self._current() if fault.failure.final and not self._replies), None)

    def excused(self) -> list[Attempt]:
        """The attempts not to count, once the run has stopped."""
        streak = self._current()
        return self._excused + [fault.attempt for fault in streak if self._reaches_threshold() or fault.failure.final]

    def _reaches_threshold(self) -> bool:
        return sum(fault.failure.outage_weight for fault in self._streak) >= self._threshold

    def _current(self) -> list[_Fault]:
        if self._account.replies != self._replies:
            self._replies = self._account.replies
            self._streak = []
        return self._streak
