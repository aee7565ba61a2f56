"""From a case to an answer: one call if the record fits, else reviews of its parts and a synthesis."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from harness.errors import Deferred, Failure, SafeFailure, SafeStop
from harness.llm.adapter import Adapter
from harness.llm.chunking import BYTES_PER_TOKEN, Size, divide, measure
from harness.llm.faults import Overflow
from harness.llm.messages import Limits, Message, Part, Request, Step
from harness.llm.prompts import FINDINGS_SCHEMA, REPAIR, SYNTHESIS, compose, show_examples
from harness.llm.question import TaskQuestion
from harness.llm.replies import read_findings
from harness.llm.session import Session
from harness.plugin.api_use import Example
from harness.plugin.attempt_context import CURRENT_ATTEMPT
from harness.plugin.case import Case, Image

MAX_LEVELS = 4
"""The most rounds of reviews: findings that are themselves too long are reviewed again."""
MAX_SHRINKS = 6
SHRINK_FACTOR = 0.6
SHARE_OF_WINDOW = 0.75
"""Of a window that the server has shown, a part may take this much. The rest is for the reply."""
ECHO_LENGTH = 300
ROOM_BESIDE_EXAMPLES = Size(1000, wire_bytes=1000)
FAILED_OUTCOMES = {"refusal": "the model declined to answer", "truncated": "the reply ran into max_output_tokens"}


class Conversation:
    """The calls that one attempt at one case takes."""

    def __init__(self, model: Adapter, case: Case, examples: Sequence[Example], sample: int = 0) -> None:
        """`sample` tells apart several answers that a predictor wants from this model in one attempt."""
        self.model = model
        self.case = case
        self.sample = sample
        self.question = TaskQuestion(model.task, model.options)
        others = [example for example in examples if example.case.id != case.id][: model.options.examples]
        # They were chosen from each outcome in turn. Their hashes give an order with no such pattern.
        self._examples = show_examples(sorted(others, key=lambda example: example.case.digest))

    async def answer(self, session: Session) -> Any:
        """Each case starts from the same limits, so that how it is divided does not depend on the cases before it."""
        limits = await session.limits()
        for _ in range(MAX_SHRINKS):
            try:
                return await self._answer(session, limits)
            except Overflow as overflow:  # the server knows its limits better than an estimate does
                limits = self._shrunk(limits, overflow)
        return await self._answer(session, limits)

    def first_steps(self, limits: Limits) -> list[Step]:
        """The calls that show the record: the one that answers, or the reviews."""
        self.check_room(limits)
        return self._steps("answer", self.case.text(), self.case.images, limits)

    def check_room(self, limits: Limits) -> None:
        """Examples are never divided or dropped, since the cases would then be asked in different ways."""
        if not self._examples:
            return
        size = self.size_without_record.plus(self._repair_room)
        if not size.plus(ROOM_BESIDE_EXAMPLES).fits(limits):
            raise SafeStop(
                f"{self.model.use}: with its examples, the prompt has about {size.tokens:,.0f} tokens and "
                f"{size.images:,} images, which leaves no room for a record within {limits.input_tokens:,} tokens, "
                f"{limits.images:,} images and {limits.bytes:,} bytes. Lower examples, or show fewer codes with include"
            )

    @property
    def size_without_record(self) -> Size:
        """Of the request that answers."""
        return self.size(self._answering_request(self.model.options.prompt, []))

    def size(self, request: Request) -> Size:
        return measure(request.parts, self.model.image_tokens)

    def _shrunk(self, limits: Limits, overflow: Overflow) -> Limits:
        size = self.size(self._last_step.request)
        if overflow.images and overflow.images < size.images:
            return limits._replace(images=overflow.images)
        tokens = size.tokens * SHRINK_FACTOR
        smallest = 1.2 * self._review_overhead.tokens
        if tokens < smallest:
            raise overflow
        if overflow.tokens:
            tokens = max(smallest, min(tokens, overflow.tokens * SHARE_OF_WINDOW))
        return Limits(int(tokens), limits.images, max(int(size.wire_bytes * SHRINK_FACTOR), 50_000))

    async def _answer(self, session: Session, limits: Limits) -> Any:
        steps = self.first_steps(limits)
        if CURRENT_ATTEMPT.get().repeated:
            steps = [replace(step, request=replace(step.request, cache=True)) for step in steps]
        if CURRENT_ATTEMPT.get().shares_record and steps[0].purpose == "answer":
            steps = [replace(steps[0], request=self._with_record_cached(steps[0].request))]
        for _ in range(MAX_LEVELS):
            if steps[0].purpose != "review":
                break
            notes = await self._review(session, steps)
            before = len(steps)
            steps = self._steps("synthesis", "\n".join(notes), (), limits)
            if len(steps) >= before:
                break
        if steps[0].purpose == "review":
            raise SafeFailure("too_large", "the model's findings are too long for it to combine", final=True)
        return await self._ask(session, steps[0])

    async def _review(self, session: Session, steps: list[Step]) -> list[str]:
        """A part that waits for a batch does not hold up the others, so that all go in the same one."""
        notes = []
        for part, step in enumerate(steps, 1):
            with suppress(Deferred):
                notes.append(f"Part {part}: {await self._ask(session, step)}")
        if len(notes) < len(steps):
            raise Deferred
        return notes

    def _with_record_cached(self, request: Request) -> Request:
        """That is of no use if the prompt puts the question before the record."""
        _, _, after = str(request.messages[0].parts[-1]).rpartition("</record>")
        return replace(request, after_record=len(after)) if self.question.text in after else request

    def _steps(self, purpose: str, text: str, images: Sequence[Image], limits: Limits) -> list[Step]:
        options = self.model.options
        template = options.prompt if purpose == "answer" else options.synthesis_prompt or SYNTHESIS + options.prompt
        record: list[Part] = [text, *images]
        whole = {"of_characters": len(text), "of_images": len(images)}

        def coverage(parts: Sequence[Part], part: int, of: int) -> dict[str, int]:
            lines = [line for line in parts if isinstance(line, str)]
            shown = {"characters": len("\n".join(lines)), "images": len(parts) - len(lines)}
            return {"part": part, "parts": of} | shown | whole

        request = self._answering_request(template, record)
        if self.size(request).plus(self._repair_room).fits(limits):
            return [Step(purpose, request, coverage(record, 1, 1))]
        chunks = divide(text, images, limits, self._review_overhead, self.model.image_tokens)
        reviews = []
        for part, chunk in enumerate(chunks, 1):
            request = self._request(options.review_prompt, chunk, FINDINGS_SCHEMA, part, len(chunks))
            reviews.append(Step("review", request, coverage(chunk, part, len(chunks))))
        return reviews

    def _answering_request(self, template: str, record: Sequence[Part]) -> Request:
        request = self._request(template, record, self.question.schema)
        message = Message("user", self._examples + request.messages[0].parts)
        request = replace(request, messages=(message,), shared_parts=len(self._examples))
        return replace(request, choices=self.question.choices, bounded_schema=self.question.bounded_schema)

    def _request(self, template: str, record: Sequence[Part], schema: Mapping[str, Any], *place: int) -> Request:
        options = self.model.options
        message = compose(template, record, self.question.text, schema, *place)
        return Request(options.system, (message,), schema if options.structured else None, options.max_output_tokens)

    @property
    def _review_overhead(self) -> Size:
        """The size of a review without its part of the record."""
        empty = self._request(self.model.options.review_prompt, [], FINDINGS_SCHEMA, 9999, 9999)
        return self.size(empty).plus(self._repair_room)

    @property
    def _repair_room(self) -> Size:
        size = (ECHO_LENGTH + len(REPAIR) + 20 * BYTES_PER_TOKEN) * bool(self.model.options.repairs)
        return Size(size, wire_bytes=size + 1000)

    async def _ask(self, session: Session, step: Step) -> Any:
        """Make one step's call, and ask for repairs of an invalid reply. If all fail, a retry reuses none of them."""
        first = step
        calls = []
        self._last_step = step
        for number in range(self.model.options.repairs + 1):
            place = (first.coverage["part"], number, self.sample) if self.sample else (first.coverage["part"], number)
            reply = await session.call(self.case, replace(step, place=place))
            calls.append(reply.call)
            if reply.outcome in FAILED_OUTCOMES:
                failure = SafeFailure(reply.outcome, FAILED_OUTCOMES[reply.outcome])
                break
            try:
                if first.purpose == "review":
                    return read_findings(reply.text)
                return self.question.read(reply.text, session.probabilities(reply) if self.question.choices else None)
            except Failure as invalid:
                if session.ran_into_limit(reply):
                    failure = SafeFailure("truncated", FAILED_OUTCOMES["truncated"])
                    break
                failure = SafeFailure("invalid", f"the reply was not valid: {invalid}")
                echo = reply.text.strip().encode()[:ECHO_LENGTH].decode(errors="ignore").strip() or "(no text)"
                turns = Message("assistant", (echo,)), Message("user", (REPAIR.format(problem=invalid),))
                request = replace(first.request, messages=first.request.messages + turns)
                repaired_tokens = step.repaired_tokens or reply.input_tokens or 0
                step = Step("repair", request, {**first.coverage, "repair": number + 1}, (), repaired_tokens)
        CURRENT_ATTEMPT.get().failed_calls.setdefault(self.case.id, []).extend(calls)
        raise failure
