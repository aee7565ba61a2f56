"""From a case to an answer: one call if the record fits, else reviews of its parts and a synthesis."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness.errors import Failure
from harness.llm.adapter import Adapter
from harness.llm.chunking import BYTES_PER_TOKEN, Size, divide, measure
from harness.llm.faults import Overflow
from harness.llm.messages import Limits, Message, Part, Request
from harness.llm.prompts import FINDINGS_SCHEMA, REPAIR, SYNTHESIS, compose
from harness.llm.replies import read_field, read_findings
from harness.outcomes.answer_type import object_schema
from harness.outcomes.labels import label_type_of
from harness.plugin.attempt_context import CURRENT_ATTEMPT
from harness.plugin.case import Case, Image
from harness.store.budget import CURRENT_ACCOUNT

MAX_LEVELS = 4
"""How often findings that are themselves too long are reviewed again."""
MAX_SHRINKS = 6
ECHO_LENGTH = 300
_FAILED = {"refusal": "the model declined to answer", "truncated": "the reply ran into max_output_tokens"}


@dataclass(frozen=True)
class Step:
    """One request, and what it is for: `answer`, `review`, `synthesis` or `repair`."""

    purpose: str
    request: Request
    coverage: Mapping[str, int]


@dataclass(frozen=True)
class StoredReply:
    """A reply, fresh or from the journal."""

    call: int
    outcome: str
    text: str


Call = Callable[[Case, Step], Awaitable[StoredReply]]


class Conversation:
    """The calls that one attempt at one case takes."""

    def __init__(self, model: Adapter, case: Case) -> None:
        self.model = model
        self.case = case
        self.answer_type = label_type_of(model.task.kind, model.task.classes).answers.default

    async def answer(self, call: Call) -> Any:
        limits = self.model.limits
        for _ in range(MAX_SHRINKS):
            try:
                return await self._answer(call, limits)
            except Overflow:  # the server knows its limits better than an estimate does
                size = self.size(self._last_step.request)
                limits = Limits(int(size.tokens * 0.6), limits.images, max(int(size.wire_bytes * 0.6), 50_000))
                if limits.input_tokens < 1.2 * self._review_overhead.tokens:
                    raise
        return await self._answer(call, limits)

    def first_steps(self, limits: Limits) -> list[Step]:
        """The calls that show the record: the one that answers, or the reviews."""
        return self._steps("answer", self.case.text(), self.case.images, limits)

    def size(self, request: Request) -> Size:
        return measure(request.parts, self.model.image_tokens)

    async def _answer(self, call: Call, limits: Limits) -> Any:
        steps = self.first_steps(limits)
        if CURRENT_ATTEMPT.get().repeated:
            steps = [replace(step, request=replace(step.request, cache=True)) for step in steps]
        for _ in range(MAX_LEVELS):
            if steps[0].purpose != "review":
                return await self._ask(call, steps[0], self._read_answer)
            notes = [f"Part {n}: {await self._ask(call, step, read_findings)}" for n, step in enumerate(steps, 1)]
            before = len(steps)
            steps = self._steps("synthesis", "\n".join(notes), (), limits)
            if steps[0].purpose == "review" and len(steps) >= before:
                break
        raise Failure("too_large", "the model's findings are too long for it to combine", final=True)

    def _steps(self, purpose: str, text: str, images: Sequence[Image], limits: Limits) -> list[Step]:
        options = self.model.options
        template = options.prompt if purpose == "answer" else options.synthesis_prompt or SYNTHESIS + options.prompt
        record: list[Part] = [text, *images]
        whole = {"of_characters": len(text), "of_images": len(images)}

        def coverage(parts: Sequence[Part], part: int, of: int) -> dict[str, int]:
            lines = [line for line in parts if isinstance(line, str)]
            shown = {"characters": len("\n".join(lines)), "images": len(parts) - len(lines)}
            return {"part": part, "parts": of} | shown | whole

        schema = object_schema({self.answer_type.reply_field: self.answer_type.reply_schema()})
        request = self._request(template, record, schema)
        if self.size(request).plus(self._repair_room).fits(limits):
            return [Step(purpose, request, coverage(record, 1, 1))]
        chunks = divide(text, images, limits, self._review_overhead, self.model.image_tokens)
        reviews = []
        for part, chunk in enumerate(chunks, 1):
            request = self._request(options.review_prompt, chunk, FINDINGS_SCHEMA, part, len(chunks))
            reviews.append(Step("review", request, coverage(chunk, part, len(chunks))))
        return reviews

    def _request(self, template: str, record: Sequence[Part], schema: Mapping[str, Any], *place: int) -> Request:
        options = self.model.options
        message = compose(template, record, self.model.task.question, schema, *place)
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

    def _read_answer(self, text: str) -> Any:
        return self.answer_type.accept(read_field(text, self.answer_type.reply_field))

    async def _ask(self, call: Call, step: Step, read: Callable[[str], Any]) -> Any:
        """Make one step's call, and ask for repairs of an invalid reply. If all fail, none is kept for reuse."""
        first = step.request
        call_ids = []
        self._last_step = step
        for number in range(self.model.options.repairs + 1):
            reply = await call(
                self.case, replace(step, coverage={**step.coverage, "repair": number}) if number else step
            )
            call_ids.append(reply.call)
            if reply.outcome == "overflow":
                raise Overflow("the server did not read all of it")
            if reply.outcome in _FAILED:
                failure = Failure(reply.outcome, _FAILED[reply.outcome])
                break
            try:
                return read(reply.text)
            except Failure as invalid:
                failure = Failure("invalid", f"the reply was not valid: {invalid}")
                echo = reply.text.strip().encode()[:ECHO_LENGTH].decode(errors="ignore").strip() or "(no text)"
                turns = Message("assistant", (echo,)), Message("user", (REPAIR.format(problem=invalid),))
                step = Step("repair", replace(first, messages=first.messages + turns), step.coverage)
        CURRENT_ACCOUNT.get().ledger.update(call_ids, reusable=False)
        raise failure
