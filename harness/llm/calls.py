"""One model call: reused if it has been paid for; else reserved, journalled, sent and priced."""

import asyncio
import hashlib
import json
import time
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from harness.api_keys import without_secrets
from harness.errors import Failure, SafeStop, Stopped
from harness.hashing import fingerprint
from harness.llm.adapter import Adapter
from harness.llm.chunking import Size, measure
from harness.llm.conversation import Step, StoredReply
from harness.llm.faults import classify_error, network_fault, possible_outage
from harness.llm.messages import ApiError, Reply
from harness.llm.throttle import Throttle
from harness.machine_clock import MachineClock
from harness.plugin.attempt_context import CURRENT_ATTEMPT
from harness.plugin.case import Case, Image
from harness.plugin.error_messages import describe_error
from harness.plugin.source_hash import code_hash
from harness.store.budget import Account
from harness.store.ledger import Charge

HIDDEN_TOKENS = 1500
"""More than a provider adds to a request for its roles and the schema."""
MAX_CACHE_MISSES = 3
"""After this many repetitions in a row have found the cache expired, no more is paid for writing it."""
_OPTIONS_ALREADY_IN_REQUEST = {
    *("max_input_tokens", "max_images", "max_request_bytes", "repairs", "structured"),
    *("system", "prompt", "review_prompt", "synthesis_prompt"),
}
"""Options that act only through the request, which is in a call's key anyway."""


def most_input_tokens(size: Size) -> int:
    """No tokenizer makes more tokens than there are bytes."""
    return size.text_bytes + size.image_tokens + HIDDEN_TOKENS


class ModelCalls:
    """Makes one job's calls to one model."""

    def __init__(self, model: Adapter, account: Account) -> None:
        self._model = model
        self._account = account
        adapter = vars(type(model)).get("wire_version") or code_hash(type(model))
        self._settings_key = fingerprint(
            [model.asked, adapter, model.options.model_dump(exclude=_OPTIONS_ALREADY_IN_REQUEST)]
        )
        known = account.ledger.models_replied(model.asked)
        self._model_names: set[str | None] = {None, model.alias, *known}
        # An alias may stand for a dearer model, and only a reply can tell.
        self._throttle = Throttle(account.concurrency, serial_until_first_reply=bool(model.alias) and not known)
        self._clock = MachineClock()
        self._cache_misses = 0

    async def call(self, case: Case, step: Step) -> StoredReply:
        attempt = CURRENT_ATTEMPT.get()
        account = self._account
        body = step.request.to_json()
        digest = hashlib.sha256(body.encode()).hexdigest()[:32]
        # Two repairs, or two parts, can be the same request; their place in the workflow tells them apart.
        place = step.coverage["part"], step.coverage.get("repair", 0)
        key = fingerprint([self._settings_key, digest, case.id, attempt.repetition, place])
        charge = Charge(account.job, case.id, case.digest, attempt.repetition)
        found = account.ledger.reuse(key, charge)
        if found:
            return StoredReply(*found)
        if not all(part.file.is_file() for part in step.request.parts if isinstance(part, Image)):
            raise SafeStop("images are missing from the run folder's evidence; run 'harness prepare' again")
        if self._cache_misses >= MAX_CACHE_MISSES:
            step = replace(step, request=replace(step.request, cache=False))

        with attempt.waiting():
            ticket = await self._throttle.enter()
        columns: dict[str, Any] = {"outcome": None, "cost_usd": None}
        try:
            reserved = self._reservation(step)
            with attempt.waiting():
                await account.budget.reserve(reserved, account.check)
            about = {"key": key, "asked": self._model.asked, "request": digest, "purpose": step.purpose}
            call = account.ledger.open(charge, body, **about, coverage=json.dumps(step.coverage), reserved_usd=reserved)
            attempt.restart_deadline()
            started = time.perf_counter()
            clock_at_start = self._clock.tick(1)
            try:
                await self._send(case, step, columns)
            except asyncio.CancelledError:
                columns["outcome"] = "timeout" if attempt.deadline and attempt.deadline.expired() else None
                raise
            finally:
                columns |= {
                    "seconds": time.perf_counter() - started,
                    "machine_seconds": self._clock.tick(-1) - clock_at_start,
                }
                if not self._model.paid:
                    columns["cost_usd"] = 0.0
                account.budget.settle(reserved, columns["cost_usd"])
                account.ledger.update([call], **columns)
        finally:
            answered = bool(columns.get("reusable"))
            rate_limited = columns["outcome"] == "rate_limit"
            self._throttle.leave(ticket, answered=answered, rate_limited=rate_limited)
        if not answered:
            raise possible_outage(Failure("api_error", "the server's reply was no finished answer", transient=True))
        account.replies += 1
        if attempt.repetition > 1 and step.request.cache and columns.get("cache_write_tokens") is not None:
            expired = columns["cache_write_tokens"] > columns["cache_read_tokens"]
            self._cache_misses = self._cache_misses + 1 if expired else 0
        return StoredReply(call, columns["outcome"], columns["reply"])

    def _reservation(self, step: Step) -> float:
        """What to reserve for a call. A provider may route it to a dearer model, so any that has replied counts."""
        tokens = most_input_tokens(measure(step.request.parts, self._model.image_tokens))
        known_rates = filter(None, map(self._model.rates, self._model_names))
        return max((rates.highest_cost(tokens, step.request.max_output_tokens) for rates in known_rates), default=0.0)

    async def _send(self, case: Case, step: Step, columns: dict[str, Any]) -> None:
        """Send the request, and fill `columns` with the ledger's columns."""
        try:
            reply = await self._model.send(step.request)
        except Exception as error:
            fault_or_stop, billed = self._classify(error, case)
            outcome = fault_or_stop.kind if isinstance(fault_or_stop, Failure) else "stopped"
            columns |= {"outcome": outcome, "error": str(fault_or_stop), "cost_usd": None if billed else 0.0}
            if isinstance(fault_or_stop, Stopped):
                fault_or_stop = self._account.stopped = SafeStop(f"{self._model.use}: {fault_or_stop}")
            raise fault_or_stop from None
        columns |= self._received(reply)

    def _classify(self, error: Exception, case: Case) -> tuple[Failure | Stopped, bool]:
        """What the error means, and whether the call may have been billed."""
        if isinstance(error, Stopped):
            return SafeStop(describe_error(error, [case])), True
        if isinstance(error, Failure):
            return error.reworded(describe_error(error, [case])), True
        answer = error if isinstance(error, ApiError) else self._model.explain(error)
        fault = None if answer else network_fault(error)
        if fault == "unsent":
            answer = ApiError(str(error.__cause__ or error), cause="unreachable")
        if answer:
            return classify_error(answer, describe_error(Failure("said", str(answer)), [case])), False
        if fault == "timeout":
            return Failure("timeout", "the connection timed out", transient=True), True
        unreadable = f"the reply was cut off or unreadable ({type(error).__name__})"
        return possible_outage(Failure("api_error", unreadable, transient=True)), True

    def _received(self, reply: Reply) -> dict[str, Any]:
        model = None
        if isinstance(reply.model, str) and reply.model.isprintable():  # a local server may name its weights' path
            model = (PurePosixPath(reply.model).name if reply.model.startswith("/") else reply.model)[:200]
        self._model_names.add(model)
        text = without_secrets(reply.text.encode(errors="replace").decode(), known_only=True)
        columns = {"outcome": reply.outcome, "reply": text, "model": model, "reusable": reply.outcome != "api_error"}
        if reply.usage:
            columns |= reply.usage._asdict()
            rates = self._model.rates(model)
            if rates:
                columns |= rates.bill(reply.usage)
        return columns
