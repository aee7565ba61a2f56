"""Stops a paid model that fails its first cases, before the others are paid for."""

import shlex
from collections import Counter
from collections.abc import Mapping

from harness.errors import Failure, SafeStop
from harness.plugin.case import Case
from harness.plugin.error_messages import describe_error
from harness.stages.predict.job import Job, is_last
from harness.store.budget import Account
from harness.store.journal import Attempt

ATTEMPTS_TO_FAIL = 2
"""Here a case has failed after this many attempts, so that its other retries need not be paid for."""
_LIKELY_CAUSES = {
    "truncated": "its reasoning uses up the reply: raise max_output_tokens, or lower effort",
    "invalid": "it does not keep to the schema: check prompt, and leave structured on if the server has it",
    "refusal": "the provider declines this question: reword system or prompt",
    "too_large": "the records are too long for it: raise max_input_tokens or the server's window",
}


class FirstCases:
    def __init__(self, job: Job, cases: Mapping[str, Case], account: Account, *, paid: bool) -> None:
        self._job = job
        self._cases = cases
        self._account = account
        self.limit = job.stop_after_failures if paid and not job.history.was_accepted else 0
        """How many cases may fail. It is 0, for no limit, once any answer has been accepted."""
        self._failed = dict(job.history.failed)

    def note(self, attempt: Attempt) -> None:
        if attempt.status == "accepted":
            self.limit = 0
        elif self.limit and (attempt.attempt >= ATTEMPTS_TO_FAIL or is_last(attempt, self._job.retries)):
            self._failed[attempt.case_id] = attempt.status, attempt.error or ""

    def allow_another(self, in_flight: int) -> bool:
        """After a first failure, no more cases are started than would reach the limit."""
        return not self.limit or not self._failed or len(self._failed) + in_flight < self.limit

    def check(self) -> None:
        """Call it when work is left, and none is in flight."""
        if self.allow_another(0):
            return
        ((kind, _),) = Counter(status for status, _ in self._failed.values()).most_common(1)
        id, error = next((id, error) for id, (status, error) in self._failed.items() if status == kind)
        task = self._job.brief.name
        failed = f"{self._job.model.label} failed its first {len(self._failed):,} cases of {task}"
        lines = [f"{failed}, most as {kind}: {error.rstrip('.')}."]
        reply = self._account.ledger.last_reply(self._account.job, id)
        if reply is not None:
            shown = [self._cases[one] for one in (id, *self._job.examples)]
            blanked = describe_error(Failure("said", " ".join(reply.split()) or "(no text)"), shown)
            lines.append(f"One reply, with the record's words blanked: {blanked}")
        if kind in _LIKELY_CAUSES:
            lines.append(f"Most likely {_LIKELY_CAUSES[kind]}.")
        choice = shlex.join([f"task={task}", f"evidence={self._job.condition}", f"case={id}"])
        lines.append(f"'harness show' with {choice} prints it all. To go on anyway, give stop_after_failures=0.")
        raise SafeStop("\n".join(lines))
