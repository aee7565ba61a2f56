"""One model call: reused if it has been paid for; else reserved, journalled, sent and priced, or left for a batch."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from harness.errors import Failure, SafeFailure, SafeStop, ServerFault, Stopped
from harness.llm.adaptations import Adaptations
from harness.llm.adapter import Adapter
from harness.llm.batch_queue import read_result
from harness.llm.batched_calls import BatchedCalls
from harness.llm.call_keys import CallKeys, digest_of
from harness.llm.choices import choice_probabilities
from harness.llm.chunking import Size, measure
from harness.llm.cut_prompts import CutPrompts
from harness.llm.faults import SERVER_FAULT_KINDS, as_api_error, classify_error, network_fault
from harness.llm.messages import ApiError, Reply, Step
from harness.llm.reply_columns import billed_columns, is_free_error
from harness.llm.throttle import Throttle
from harness.machine_clock import MachineClock
from harness.plugin.api_use import BATCH_TIER, STANDARD_BILLING, Billing
from harness.plugin.attempt_context import CURRENT_ATTEMPT
from harness.plugin.case import Case, Image
from harness.plugin.error_messages import describe_error
from harness.store.batches import Item
from harness.store.budget import Account
from harness.store.ledger import Charge, Reuse, StoredReply

HIDDEN_TOKENS = 1500
"""More than a provider adds to a request for its roles and the schema."""
MAX_CACHE_MISSES = 3
"""After this many repetitions in a row have found the cache expired, no more is paid for writing it."""
_CHECKS = ("server_check", "window_check")
_WARN_OF_UNCOUNTED_BYTES = 4000


def most_input_tokens(size: Size) -> int:
    """No tokenizer makes more tokens than there are bytes."""
    return size.text_bytes + size.image_tokens + HIDDEN_TOKENS


class _Adapted(Exception):
    """The server rejected the request, which will now be sent in a form that it accepts."""


class ModelCalls:
    """Makes one job's calls to one model."""

    def __init__(self, model: Adapter, account: Account, tell: Callable[[str], None]) -> None:
        self._model = model
        self._account = account
        self._tell = tell
        self._keys = CallKeys(model, account.ledger)
        self.adaptations = Adaptations(model, tell)
        self._batched = BatchedCalls(model, account.job, self.adaptations, tell)
        self.cut_prompts = CutPrompts(may_cut=model.is_third_party_server, is_listed=model.listed_window is not None)
        known = account.ledger.terms_billed(model.asked)
        self._terms: set[tuple[str | None, Billing]] = {(None, STANDARD_BILLING), (model.alias, STANDARD_BILLING)}
        self._terms |= known | {(model.alias, model.billing_asked)}
        self._output_beyond_limit = 0
        # An alias may stand for a dearer model, and each call to a silent server holds some of the budget for good.
        is_in_doubt = (bool(model.alias) and not known) or account.ledger.last_call_timed_out(model.asked)
        throttle = Throttle(account.concurrency, serial_until_first_reply=is_in_doubt)
        self._throttle: Throttle = account.throttles.setdefault(model.asked, throttle)
        self._replies = 0
        self._silences = 0
        """How many calls have timed out with no reply to any other meanwhile."""
        self._clock = MachineClock()
        self._cache_misses = 0

    async def call(self, case: Case, step: Step) -> StoredReply:
        attempt = CURRENT_ATTEMPT.get()
        charge = Charge(self._account.job, case.id, case.digest, attempt.repetition)
        in_flight = self._account.calls_in_flight
        while True:
            adapted = replace(step, request=self.adaptations.apply(step.request, attempt.timeout))
            body = adapted.request.to_json()
            keys = self._keys.of(adapted, charge)
            with suppress(_Adapted), attempt.off_deadline():
                if step.purpose in _CHECKS:  # they ask how the server is now, so none is shared or reused
                    return await self._buy(case, adapted, keys[0], body, charge, [])
                if keys[0] in in_flight:
                    with attempt.waiting():
                        await in_flight.wait_for(keys[0])
                    continue
                items = self._batched.items(keys[0])
                untaken = self._batched.untaken(items, adapted.request)
                if untaken:
                    await self._take(case, adapted, untaken)
                    continue
                found = self._find(adapted, keys, body, charge)
                if found:
                    return found
                self._batched.defer_if_in_batch(keys[0], items)
                with in_flight.buying(keys[0]):
                    return await self._buy(case, adapted, keys[0], body, charge, items)

    async def _take(self, case: Case, step: Step, item: Item) -> None:
        """Judge a batch's result like any reply. An answer is then in the ledger, where `_find` has it."""

        async def receive() -> Reply:
            return read_result(self._model, item.result or "")

        step = replace(step, request=self._batched.as_sent(item, step.request))
        columns: dict[str, Any] = {}
        fault = None
        try:
            await self._receive(case, step, measure(step.request.parts, self._model.image_tokens), columns, receive)
        except (Failure, Stopped) as raised:
            fault = raised
        except _Adapted:
            pass
        self._batched.take(item, columns, fault)

    def _find(self, step: Step, keys: list[str], body: str, charge: Charge) -> StoredReply | None:
        ledger = self._account.ledger
        found = ledger.reuse(keys, charge, step.request.max_output_tokens, self._account.study_jobs)
        may_have_failed = step.purpose == "repair" or (step.purpose != "ask" and CURRENT_ATTEMPT.get().used)
        if not found and may_have_failed:
            return ledger.repeated_reply(digest_of(body), keys, self._model.asked, charge)
        return found

    async def _buy(self, case: Case, step: Step, key: str, body: str, charge: Charge, items: list[Item]) -> StoredReply:
        """`items` are the times that it has been in a batch."""
        attempt = CURRENT_ATTEMPT.get()
        account = self._account
        if not all(part.file.is_file() for part in step.request.parts if isinstance(part, Image)):
            raise SafeStop("images are missing from the run folder's evidence; run 'harness prepare' again")
        if self._cache_misses >= MAX_CACHE_MISSES:
            step = replace(step, request=step.request.uncached())
        size = measure(step.request.parts, self._model.image_tokens)
        about = {"key": key, "asked": self._model.asked, "request": digest_of(body), "purpose": step.purpose}
        about["coverage"] = json.dumps(step.coverage)
        if step.purpose not in _CHECKS and self._batched.goes_in_batch(key, items):
            reserved = self._reservation(size, step.request.max_output_tokens, BATCH_TIER)
            self._batched.defer(step.request, charge, body, {**about, "reserved_usd": reserved})

        silences_before = self._silences

        def check() -> None:
            account.check()
            if self._silences > silences_before and not attempt.is_retest and self._model.options.outage_faults:
                raise ServerFault("timeout", "it was not sent, as the server had gone silent", transient=True)

        with attempt.waiting():
            ticket = await self._throttle.enter()
        columns: dict[str, Any] = {"outcome": None, "cost_usd": None}
        try:
            reserved = self._reservation(size, step.request.max_output_tokens)
            with attempt.waiting():
                await account.budget.reserve(reserved, check)
            call = account.ledger.open(charge, body, **about, reserved_usd=reserved)
            started = time.perf_counter()
            replies_at_start = self._replies
            clock_at_start = self._clock.tick(1)
            try:
                reply = await self._receive(case, step, size, columns, partial(self._send, step))
            except Stopped as stop:
                account.stopped = stop
                raise
            finally:
                columns["seconds"] = time.perf_counter() - started
                columns["machine_seconds"] = self._clock.tick(-1) - clock_at_start
                if self._model.in_process:  # like any batched model, it is timed by its share of the batch
                    if not attempt.open_questions:  # a predictor's own calls may overlap
                        attempt.queued_seconds += columns["seconds"] - columns["machine_seconds"]
                    columns["seconds"] = columns["machine_seconds"]
                if not self._model.paid:
                    columns["cost_usd"] = 0.0
                self._silences += columns["outcome"] == "timeout" and self._replies == replies_at_start
                self.adaptations.note_call(columns["seconds"])
                account.budget.settle(reserved, columns["cost_usd"])
                account.ledger.close(call, **columns)
        finally:
            overloaded = columns["outcome"] in ("rate_limit", "timeout")
            self._throttle.leave(ticket, answered=bool(columns.get("reusable")), rate_limited=overloaded)
        self._replies += 1
        account.replies += 1
        if step.purpose not in _CHECKS:
            attempt.new_replies += 1
        if attempt.repetition > 1 and step.request.cache and reply.usage:
            expired = reply.usage.cache_write_tokens > reply.usage.cache_read_tokens
            self._cache_misses = self._cache_misses + 1 if expired else 0
        tokens = columns.get("input_tokens"), columns.get("output_tokens")
        return StoredReply(call, columns["outcome"], columns["reply"], columns["reusable"], *tokens)

    def _reservation(self, size: Size, output_tokens: int, tier: str | None = None) -> float:
        """What to reserve for a call: the most under any model that a reply has shown, in this or any tier shown."""
        terms = {(model, billing._replace(service_tier=tier or billing.service_tier)) for model, billing in self._terms}
        known_rates = filter(None, (self._model.rates(model, None, billing) for model, billing in terms))
        tokens = most_input_tokens(size), output_tokens + self._output_beyond_limit
        return max((rates.highest_cost(*tokens) for rates in known_rates), default=0.0)

    async def _send(self, step: Step) -> Reply:
        async with asyncio.timeout(None if self._model.in_process else CURRENT_ATTEMPT.get().timeout):
            return await self._model.send(step.request)

    async def _receive(
        self, case: Case, step: Step, size: Size, columns: dict[str, Any], receive: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        """Get the reply, and fill `columns` with the ledger's columns. Only an answer is returned."""
        error: Exception
        try:
            reply = await receive()
        except Exception as raised:
            error = as_api_error(raised, self._model.explain) or raised
            is_free = isinstance(error, ApiError)
        else:
            columns |= self._billed(step, reply)
            needs_tokens = step.request.choices and step.purpose not in _CHECKS
            if needs_tokens and reply.outcome == "complete" and reply.text and not reply.tokens:
                error = SafeStop("the server gave no token probabilities; remove logprobs, or use a server that does")
            elif reply.outcome == "api_error":
                error = reply.error or ServerFault("api_error", "the reply was no finished answer", transient=True)
            else:
                columns |= self._judged(step, size, reply)
                if needs_tokens:
                    columns["probabilities"] = choice_probabilities(reply.tokens, step.request.choices)
                return reply
            is_free = is_free_error(reply)
        shown = [case, *(example.case for example in self._model.split_examples)]
        fault = self._classify(error, [] if step.purpose == "server_check" else shown)
        columns |= {"outcome": fault.kind if isinstance(fault, Failure) else "stopped", "error": str(fault)}
        if is_free:
            columns["cost_usd"] = 0.0
        if isinstance(error, ApiError) and self.adaptations.learn(error, step.request):
            raise _Adapted
        if isinstance(fault, Stopped):
            fault = SafeStop(f"{self._model.use}: {fault}")
        raise fault from None

    def _classify(self, error: Exception, shown: list[Case]) -> Failure | Stopped:
        """What the error means, in words that are safe to show."""
        if isinstance(error, SafeFailure | SafeStop):
            return error
        if isinstance(error, Stopped):
            return SafeStop(describe_error(error, shown))
        if isinstance(error, Failure):
            kind = ServerFault if error.kind in SERVER_FAULT_KINDS else SafeFailure
            safe = kind(error.kind, describe_error(error, shown))
            vars(safe).update(vars(error))
            return safe
        if isinstance(error, ApiError):
            return classify_error(error, describe_error(Failure("said", " ".join(str(error).split())), shown))
        if network_fault(error) == "timeout":
            return ServerFault("timeout", "no reply came within the timeout", transient=True)
        return ServerFault("api_error", f"the reply was cut off or unreadable ({type(error).__name__})", transient=True)

    def _billed(self, step: Step, reply: Reply) -> dict[str, Any]:
        columns = billed_columns(reply, self._model.bill, time.time())
        self._note_terms(columns["model"], reply.billing._replace(charged_usd=None))
        if reply.usage and step.purpose not in _CHECKS:  # some servers bill reasoning on top of the limit
            beyond = reply.usage.output_tokens - step.request.max_output_tokens
            self._output_beyond_limit = max(self._output_beyond_limit, beyond)
        return columns

    def _note_terms(self, model: str | None, billing: Billing) -> None:
        if (model, billing) in self._terms:
            return
        self._terms.add((model, billing))
        if billing.service_tier != BATCH_TIER and self._model.lacks_price_in(billing, model):
            self._tell("its service tier has no listed price, so the standard one is booked; give a price")

    def _judged(self, step: Step, size: Size, reply: Reply) -> dict[str, Any]:
        """The ledger's columns for whether the reply may be used."""
        self.adaptations.note_reply(step.request)
        verdict = "whole"
        if reply.usage and step.purpose not in _CHECKS:
            verdict = self.cut_prompts.judge(step, size, reply.usage)
        elif not reply.usage and self.cut_prompts.may_cut and size.text_bytes > _WARN_OF_UNCOUNTED_BYTES:
            self._tell("the server reports no token counts, so a prompt that it cuts cannot be noticed")
        return {
            "outcome": "overflow" if verdict == "cut" else reply.outcome,
            "reusable": Reuse.AFTER_WINDOW_CHECK if verdict == "unsure" else Reuse.YES,
        }
