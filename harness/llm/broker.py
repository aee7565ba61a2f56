"""Answers a predictor's questions to language models, and books what it spends by itself."""

import asyncio
import json
import sqlite3
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Any

from harness.errors import SafeFailure, SafeStop, SetupError, unknown_name
from harness.llm.call_keys import digest_of
from harness.llm.conversation import FAILED_OUTCOMES
from harness.llm.faults import Overflow
from harness.llm.messages import Message, Request, Step
from harness.llm.model import LanguageModel
from harness.llm.replies import read_fields
from harness.plugin.api_use import Example
from harness.plugin.attempt_context import CURRENT_ATTEMPT, AttemptContext
from harness.plugin.called_models import Broker, Question, Turn
from harness.plugin.case import Case, Image
from harness.plugin.models import Model
from harness.plugin.predictor import Brief, JobContext
from harness.reasoning_tags import without_reasoning
from harness.store.budget import Account
from harness.store.ledger import Charge, JournalFault

MAX_QUESTIONS_PER_CASE = 200
"""In one attempt. Calls pause its deadline, so nothing else would end an endless loop."""


class JobBroker(Broker):
    def __init__(self, model: Model, brief: Brief, account: Account, examples: tuple[Example, ...]) -> None:
        super().__init__()
        self._model = model
        self._brief = brief
        self._account = account
        self._examples = examples
        self._called: dict[str, LanguageModel] = {}

    def open(self, stack: AsyncExitStack) -> None:
        for called in self._model.called:
            job = JobContext(called.spec.use, self._brief, examples=self._examples)
            model = called.predictor.for_job(called.options, job)
            assert isinstance(model, LanguageModel)
            model.open_job()
            stack.push_async_callback(model.close_job)
            self._called[called.spec.label] = model

    async def answer(self, question: Question) -> Any:
        attempt = CURRENT_ATTEMPT.get(None)
        if attempt is None:
            raise SetupError("it may call a language model only while it predicts")
        if question.model not in self._called:
            problem = unknown_name("model", question.model[:100], self._called)
            raise SafeStop(f"{self._model.spec.label} calls only the models among its options: {problem}")
        if attempt.deadline is None or attempt.deadline.expired():
            raise SafeFailure("timeout", "the attempt has ended")
        interruption = attempt.interruptions.get(question.case.id)
        if interruption:
            raise interruption.error
        if _count(attempt, question.case.id) >= MAX_QUESTIONS_PER_CASE:
            raise SafeFailure("error", f"it asked more than {MAX_QUESTIONS_PER_CASE} questions about one case")
        # A call that the predictor stops waiting for still ends, so that its reply and cost are not lost.
        task = asyncio.create_task(self._answer(question, attempt))
        attempt.open_questions.add(task)
        return await asyncio.shield(task)

    async def _answer(self, question: Question, attempt: AttemptContext) -> Any:
        model = self._called[question.model]
        case = question.case
        if question.turns is None:
            return await model.answer_case(case, sample=_count(attempt, (case.id, question.model)))
        system = question.system or model.options.system
        schema = question.schema if model.options.structured else None
        request = Request(system, _messages(question.turns), schema, model.options.max_output_tokens)
        place = attempt.used, _count(attempt, (case.id, question.model, request.to_json()))
        with model.job_session.serving(case):
            await model.job_session.limits()
            try:
                reply = await model.job_session.call(case, Step("ask", request, place=place))
            except Overflow as overflow:  # the predictor chose the prompt, and may send a shorter one
                raise SafeFailure("too_large", str(overflow), final=True) from None
        if reply.outcome in FAILED_OUTCOMES:
            raise SafeFailure(reply.outcome, FAILED_OUTCOMES[reply.outcome])
        if question.schema:
            return read_fields(reply.text, question.schema.get("required") or list(question.schema["properties"]))
        return without_reasoning(reply.text).strip()

    def book(self, case: Case, usd: float) -> None:
        account = self._account
        repetition = CURRENT_ATTEMPT.get(AttemptContext()).repetition
        charge = Charge(account.job, case.id, case.digest, repetition)
        body = json.dumps({"system": "", "messages": []})
        about = {"key": "", "asked": "", "request": digest_of(body), "purpose": "own_spend", "coverage": "{}"}
        costs = {"reserved_usd": usd, "cost_usd": usd, "uncached_cost_usd": usd, "outcome": "complete"}
        account.budget.add(usd)
        try:
            account.ledger.open(charge, body, **about, **costs)
        except sqlite3.Error as error:
            raise JournalFault(error) from None
        if usd and not self._model.max_usd_per_case:
            account.stopped = SafeStop(
                f"{self._model.spec.label} reports spend of its own, so it must state max_usd_per_case, "
                "which the budget reserves"
            )


def _count(attempt: AttemptContext, question: object) -> int:
    """How often this was asked before in the attempt."""
    attempt.questions[question] += 1
    return attempt.questions[question] - 1


def _messages(turns: Sequence[Turn]) -> tuple[Message, ...]:
    all_parts = [(turn,) if isinstance(turn, str) else tuple(turn) for turn in turns]
    if len(all_parts) % 2 == 0:
        raise ValueError("turns alternate between the user and the model, and the first and last are the user's")
    for parts in all_parts:
        is_sound = all(isinstance(part, str | Image) for part in parts)
        if not (parts and is_sound and isinstance(parts[-1], str)):
            raise ValueError("a turn is text, or a list of texts and images that ends with text")
    return tuple(
        Message("assistant" if number % 2 else "user", tuple(part or "(no text)" for part in parts))
        for number, parts in enumerate(all_parts)
    )
