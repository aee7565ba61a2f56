"""Tells a server that is down, or that rejects every request, from the few cases that a working server fails.

A case that meets a server's fault is set aside, and tried again in rounds once the others are done. Between the rounds,
the server gets a short request with no record. Only a case that fails every round, while every such check passes,
counts against the model. In any doubt the run stops, and the case stays pending.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import cycle, islice

from harness.errors import WHILE_OTHERS_WERE_ANSWERED, Failure, SafeStop, ServerFault
from harness.llm.faults import with_advice
from harness.plugin.attempt_context import CURRENT_ATTEMPT, AttemptContext, Interruption
from harness.stages.predict.job import Job, Pending, Recorder
from harness.stages.predict.retries import longest_pause
from harness.store.journal import Attempt

FAULTS_BEFORE_SETTING_ASIDE = 3
ROUNDS_BETWEEN_CHECKS = (1, 3, 2, 5)
"""Uneven, so that a fault that comes in a rhythm cannot spare just the checks."""
STRIKES = 6
"""The failed rounds that make it the case's fault; twice as many if other faults have come and gone."""
SILENCE_STRIKES = 2
"""A round without any reply counts for this many, since it is slow and may be billed."""
MAX_CHECKS = 15
MAX_FAILED_CHECKS = 6
PAUSE_DOUBLINGS = (1, 2, 3, 4, 5, 5)
LONGEST_CHECK_SECONDS = 120
MANY_CASES = 10
"""So many cases failing with no other answered meanwhile are never their own fault."""
CASES_TO_SAMPLE = 8

Queue = deque[list[Pending]]
"""Each case's pending repetitions."""


@dataclass
class _Suspect:
    item: Pending
    attempt: Attempt
    interruption: Interruption
    answers_before: int
    """How many answers the job had when this case was first tried."""
    strikes: int = 0

    @property
    def fault(self) -> ServerFault:
        assert isinstance(self.interruption.error, ServerFault)
        return self.interruption.error


class ServerFaults:
    def __init__(self, job: Job, record: Recorder, *, paid: bool) -> None:
        self._job = job
        self._record = record
        self._paid = paid
        self.answers = 0
        """How many attempts have ended with no fault of a server."""
        self.should_pause = False
        """Whether the server must be checked before another case is started."""
        self.is_retesting = False
        self._suspects: dict[tuple[str, int], _Suspect] = {}
        self._faults_in_a_row = 0
        self._is_flaky = job.history.was_tried

    def note_answer(self, item: Pending) -> None:
        self.answers += 1
        self._faults_in_a_row = 0
        if self._suspects.pop((item.case_id, item.repetition), None):
            self._is_flaky = True

    def forget(self, item: Pending) -> None:
        """It waits for a batch, and so is not tested again here."""
        self._suspects.pop((item.case_id, item.repetition), None)

    def note_fault(self, item: Pending, attempt: Attempt, context: AttemptContext, answers_before: int) -> None:
        interruption = context.interruptions[item.case_id]
        key = item.case_id, item.repetition
        is_known = key in self._suspects
        suspect = self._suspects.setdefault(key, _Suspect(item, attempt, interruption, answers_before))
        suspect.item = item
        suspect.attempt = attempt
        suspect.interruption = interruption
        is_silence = attempt.status == "timeout"
        if is_known and context.new_replies:  # the call that failed before has now been answered
            self._is_flaky = True
            suspect.strikes = 0
        elif self.is_retesting:
            suspect.strikes += SILENCE_STRIKES if is_silence else 1
        self._faults_in_a_row += 1
        is_all_silent = is_silence and answers_before == self.answers
        if not self.is_retesting and (is_all_silent or self._faults_in_a_row >= interruption.faults_to_pause):
            self.should_pause = True

    def sets_aside(self, fault: Failure, in_a_row: int) -> bool:
        """Whether a case waits for a later round, after so many faults with none of its calls answered between."""
        patience = 1 if self.is_retesting else FAULTS_BEFORE_SETTING_ASIDE
        return self.should_pause or fault.kind == "timeout" or in_a_row >= patience

    async def predict(self, queue: Queue, work_through: Callable[[Queue, int], Awaitable[None]]) -> None:
        """Get every case an answer or a failure of its own, or stop the run.

        `work_through` tries the cases, so many at once, until they are done or `should_pause`.
        """
        while queue:
            await work_through(queue, self._job.concurrency)
            if self.should_pause:
                await self._wait_for_servers()
            if queue and self._many_fail_alone():  # from the far end, as an earlier run's leftovers come first
                sample = deque(queue.pop() for _ in range(min(CASES_TO_SAMPLE, len(queue))))
                await work_through(sample, self._job.concurrency)
                queue.extend(sample)
                if self._many_fail_alone() and await self._wait_for_servers():
                    raise self._no_case_is_answered()
        self.is_retesting = True
        await self._retest(work_through)
        self.is_retesting = False

    async def _retest(self, work_through: Callable[[Queue, int], Awaitable[None]]) -> None:
        doublings = cycle(PAUSE_DOUBLINGS)
        for rounds in islice(cycle(ROUNDS_BETWEEN_CHECKS), MAX_CHECKS):
            for _ in range(rounds):
                undecided = [suspect for suspect in self._suspects.values() if not self._is_decided(suspect)]
                if undecided:
                    hints = (suspect.fault.wait or 0 for suspect in undecided)
                    await asyncio.sleep(max(longest_pause(next(doublings)), *hints))
                    # A server of one's own may only have been too slow for so many at once.
                    is_overloaded = not self._paid and any(suspect.fault.kind == "timeout" for suspect in undecided)
                    queue = deque([suspect.item] for suspect in undecided)
                    await work_through(queue, 1 if is_overloaded else self._job.concurrency)
            if self._suspects and await self._wait_for_servers():
                self._blame_decided()
            if not self._suspects:
                return
        raise self._stop("the server keeps failing", next(iter(self._suspects.values())).fault)

    def _is_decided(self, suspect: _Suspect) -> bool:
        return suspect.strikes >= (2 * STRIKES if self._is_flaky else STRIKES)

    def _blame_decided(self) -> None:
        decided = {key: suspect for key, suspect in self._suspects.items() if self._is_decided(suspect)}
        is_lasting = min(suspect.strikes for suspect in self._suspects.values()) > 1
        has_ever_answered = self.answers or self._job.history.was_answered
        if (is_lasting and self._many_fail_alone()) or (decided and not has_ever_answered):
            raise self._no_case_is_answered()
        for key, suspect in decided.items():
            error = f"{suspect.attempt.error}{WHILE_OTHERS_WERE_ANSWERED}"
            number = suspect.item.used + 1
            self._record.blame(suspect.attempt._replace(attempt=number, error=error, final_under=self._job.retries))
            del self._suspects[key]

    def _many_fail_alone(self) -> bool:
        alone = {id for (id, _), suspect in self._suspects.items() if suspect.answers_before == self.answers}
        return len(alone) >= MANY_CASES

    async def _wait_for_servers(self) -> bool:
        """Check each server that has failed until it answers, or stop the run. Returns whether all did at once."""
        failed = 0
        for suspect in {suspect.interruption.server: suspect for suspect in self._suspects.values()}.values():
            fault = await self._check(suspect)
            while fault:
                failed += MAX_FAILED_CHECKS // 2 if fault.kind == "timeout" else 1
                points_to_a_setting = fault.final and getattr(fault, "advice", None)
                if failed >= MAX_FAILED_CHECKS or points_to_a_setting:
                    what = "rejects every request" if fault.final else "has stopped answering"
                    raise self._stop(f"the server {what}", fault)
                await asyncio.sleep(max(longest_pause(failed), fault.wait or 0))
                fault = await self._check(suspect)
        if failed:
            self._is_flaky = True
            for suspect in self._suspects.values():
                suspect.strikes = 0
        self.should_pause = False
        self._faults_in_a_row = 0
        return not failed

    async def _check(self, suspect: _Suspect) -> Failure | None:
        assert suspect.interruption.check_server
        timeout = min(self._job.timeout, LONGEST_CHECK_SECONDS)
        token = CURRENT_ATTEMPT.set(AttemptContext(suspect.item.repetition, timeout=timeout))
        try:
            return await suspect.interruption.check_server()
        finally:
            CURRENT_ATTEMPT.reset(token)

    def _no_case_is_answered(self) -> SafeStop:
        fault = next(iter(self._suspects.values())).fault
        stop = self._stop("the server answers a short request, but no case", fault)
        timeouts = " If the model is only slow, raise timeout or lower concurrency." * (fault.kind == "timeout")
        return SafeStop(
            f"{stop}{timeouts} If only these cases are at fault, give the model outage_faults: 0 to score them as "
            "failures."
        )

    def _stop(self, what: str, fault: Failure) -> SafeStop:
        reason = with_advice(str(fault).rstrip("."), getattr(fault, "advice", None))
        return SafeStop(f"{self._job.model.label}: {what}: {reason}.")
