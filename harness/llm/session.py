"""One job's dealings with one server: its window, calls whose prompts were read whole, and checks that it works."""

import asyncio
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from harness.errors import Deferred, Failure, SafeStop, ServerFault, Stopped
from harness.llm import prompts
from harness.llm.adapter import Adapter
from harness.llm.calls import ModelCalls
from harness.llm.chunking import measure
from harness.llm.cut_prompts import CHECK_OUTPUT_TOKENS, SAME_COUNT, Verdict, lengthened
from harness.llm.faults import Overflow, is_the_servers, network_fault
from harness.llm.messages import Limits, Message, Request, Step
from harness.plugin.api_use import Usage
from harness.plugin.attempt_context import CURRENT_ATTEMPT, Interruption
from harness.plugin.case import Case
from harness.store.budget import Account
from harness.store.ledger import JournalFault, Reuse, StoredReply

MAX_WINDOW_QUERIES = 3


class Session:
    def __init__(self, model: Adapter, account: Account) -> None:
        self._model = model
        self._account = account
        self._calls = ModelCalls(model, account, self._tell)
        self._limits = model.limits
        self._window_queries_left = MAX_WINDOW_QUERIES if model.is_third_party_server else 0
        self._one_at_a_time = asyncio.Lock()
        self._counts_were_tested = False
        self._last_request = Request(model.options.system, (), None, CHECK_OUTPUT_TOKENS)

    @contextmanager
    def serving(self, case: Case) -> Iterator[None]:
        """Note in the attempt what was not the model's fault, so that no predictor can hide it by catching it."""
        attempt = CURRENT_ATTEMPT.get()
        try:
            yield
        except sqlite3.Error as error:
            attempt.interrupt(case.id, Interruption(JournalFault(error)))
            raise JournalFault(error) from None
        except (Stopped, Deferred) as stop:
            attempt.interrupt(case.id, Interruption(stop))
            raise
        except Failure as failure:
            faults_to_pause = self._model.options.outage_faults
            if failure.patience or (isinstance(failure, ServerFault) and faults_to_pause):
                check = partial(self._check_server, case)
                attempt.interrupt(case.id, Interruption(failure, self._model.asked, check, faults_to_pause))
            raise

    async def limits(self) -> Limits:
        """The model's limits, within the window of the server if that tells it."""
        if self._window_queries_left:
            with CURRENT_ATTEMPT.get().waiting():
                async with self._one_at_a_time:
                    await self._ask_for_window()
        return self._limits

    async def call(self, case: Case, step: Step) -> StoredReply:
        """Raises `Overflow` in place of any reply to a prompt that the server did not read whole."""
        self._last_request = step.request
        try:
            reply = await self._calls.call(case, step)
        except Failure as failure:
            if failure.kind == "refusal":
                await self._check_policy(case)
            raise
        if reply.reusable == Reuse.AFTER_WINDOW_CHECK:
            with CURRENT_ATTEMPT.get().waiting():
                async with self._one_at_a_time:
                    verdict = await self._check_window(case, step, reply)
            reply = reply._replace(outcome="overflow") if verdict == "cut" else reply
            self._account.ledger.update([reply.call], outcome=reply.outcome, reusable=Reuse.YES)
        if reply.outcome == "overflow":
            self._tell("the server cuts long prompts silently. Such replies are discarded, and records read in parts")
            read = reply.input_tokens if len(step.request.messages) == 1 else None
            raise Overflow("the server did not read all of it", tokens=read)
        return reply

    def probabilities(self, reply: StoredReply) -> dict[str, float] | None:
        """Of each of the request's choices."""
        return self._account.ledger.probabilities_of(reply.call)

    def ran_into_limit(self, reply: StoredReply) -> bool:
        """For an invalid reply, since some servers call a cut one complete. The ledger is corrected."""
        if reply.output_tokens != self._calls.adaptations.max_output_tokens:
            return False
        self._account.ledger.update([reply.call], outcome="truncated")
        return True

    async def _ask_for_window(self) -> None:
        if not self._window_queries_left:
            return
        try:
            async with asyncio.timeout(CURRENT_ATTEMPT.get().timeout):
                window = await self._model.server_window()
        except Exception as error:  # the call that follows will meet and report the same fault
            if network_fault(error) != "unsent":
                self._window_queries_left -= 1
            return
        self._window_queries_left = 0
        if window:
            self._calls.cut_prompts.window = window
            room = self._calls.adaptations.fit_window(window)
            tokens = min(room, self._model.options.max_input_tokens or room)
            self._limits = self._limits._replace(input_tokens=tokens)

    async def _check_window(self, case: Case, step: Step, reply: StoredReply) -> Verdict:
        cut_prompts = self._calls.cut_prompts
        size = measure(step.request.parts, self._model.image_tokens)
        tokens = reply.input_tokens or 0
        verdict = cut_prompts.judge(step, size, Usage(tokens, output_tokens=reply.output_tokens or 0))
        if verdict != "unsure":  # another case's check has settled it
            return verdict
        try:
            longer = await self._calls.call(case, Step("window_check", lengthened(step.request)))
        except Overflow:  # this server refuses what it cannot hold
            cut_prompts.may_cut = False
            return "whole"
        if not longer.input_tokens:
            raise ServerFault("api_error", "a reply had no token count", transient=True)
        if abs(longer.input_tokens - tokens) <= SAME_COUNT and not self._counts_were_tested:
            short = await self._calls.call(case, self._server_check())
            self._counts_were_tested = True
            if abs((short.input_tokens or 0) - tokens) <= SAME_COUNT:
                cut_prompts.may_cut = False
                self._tell("the server gives every prompt the same token count, so a cut prompt cannot be noticed")
                return "whole"
        return cut_prompts.learn(step, size, tokens, longer.input_tokens)

    async def _check_server(self, case: Case) -> Failure | None:
        """Send a short request with the job's settings and no record. Returns the server's fault, if it has one."""
        try:
            await self._calls.call(case, self._server_check())
        except Failure as failure:
            return failure if is_the_servers(failure) else None
        return None

    async def _check_policy(self, case: Case) -> None:
        """After an error that cites a policy. If a request with no record gets one too, the case was not the cause."""
        try:
            await self._calls.call(case, self._server_check())
        except Failure as failure:
            if is_the_servers(failure):
                raise
            if failure.kind == "refusal":
                self._account.stopped = SafeStop(
                    f"{self._model.use}: the provider's policy also refuses a request with no record ({failure}). "
                    "Either the account is blocked, or the model's system prompt must be reworded."
                )
                raise self._account.stopped from None

    def _server_check(self) -> Step:
        message = Message("user", (prompts.SERVER_CHECK,))
        request = replace(self._last_request.uncached(), system=self._model.options.system, messages=(message,))
        request = replace(request, shared_parts=0)
        return Step("server_check", replace(request, max_output_tokens=CHECK_OUTPUT_TOKENS))

    def _tell(self, message: str) -> None:
        self._account.warn(f"{self._model.use}: {message}.")
