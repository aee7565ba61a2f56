"""Both ends of the lines by which another process calls language models, and reports spend of its own."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, TypeAdapter, ValidationError

from harness.errors import Failure, SafeFailure
from harness.inputs.settings import NonNegative
from harness.plugin.called_models import Broker, Question, Turn, current_broker
from harness.plugin.case import Case, Image


class _Asked(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    case: str
    model: str
    turns: list[str | list[str | NonNegativeInt]] | None = None
    """A number stands for that image of the case, from 0."""
    system: str | None = None
    reply_schema: dict[str, Any] | None = Field(default=None, alias="schema")


def book_spend(line: Mapping[str, Any], cases: Mapping[str, Case]) -> None:
    if "spent" not in line:
        return
    try:
        spent = TypeAdapter(dict[str, NonNegative]).validate_python(line["spent"])
        by_case = [(cases[id], usd) for id, usd in spent.items()]
    except (ValidationError, KeyError):
        raise SafeFailure("invalid", "spent must give dollars by the ids of the cases that were sent") from None
    for case, usd in by_case:
        current_broker().spend(case, usd)


async def answer_questions(asked: object, cases: Mapping[str, Case]) -> dict[str, Any]:
    """The line that answers a program's `ask`. Its questions are sent side by side."""
    try:
        questions = [_question(one, cases) for one in TypeAdapter(list[_Asked]).validate_python(asked)]
    except (ValidationError, LookupError):
        raise SafeFailure("invalid", "ask must be a list of questions about the cases that were sent") from None
    return {"step": "replies", "replies": await asyncio.gather(*map(_reply_to, questions))}


def _question(asked: _Asked, cases: Mapping[str, Case]) -> Question:
    case = cases[asked.case]

    def with_images(turn: str | list[str | int]) -> Turn:
        return (
            turn if isinstance(turn, str) else [part if isinstance(part, str) else case.images[part] for part in turn]
        )

    turns = None if asked.turns is None else list(map(with_images, asked.turns))
    return Question(case, asked.model, turns, asked.system, asked.reply_schema)


async def _reply_to(question: Question) -> dict[str, Any]:
    try:
        return {"answer": await current_broker().answer(question)}
    except Failure as failure:
        return {"error": str(failure), "kind": failure.kind}


class PipeBroker(Broker):
    """In a worker: hands questions to the harness. Those that are asked together go in one line."""

    def __init__(self, write: Callable[[dict[str, Any]], None], read: Callable[[], dict[str, Any]]) -> None:
        super().__init__()
        self._write = write
        self._read = read
        self._waiting: list[tuple[dict[str, Any], asyncio.Future[dict[str, Any]]]] = []
        self._spent: defaultdict[str, float] = defaultdict(float)

    async def answer(self, question: Question) -> Any:
        case = question.case

        def numbered(turn: Turn) -> object:
            if isinstance(turn, str):
                return turn
            return [case.images.index(part) if isinstance(part, Image) else part for part in turn]

        turns = None if question.turns is None else list(map(numbered, question.turns))
        future: asyncio.Future[dict[str, Any]] = self._loop.create_future()
        self._waiting.append((question._asdict() | {"case": case.id, "turns": turns}, future))
        await asyncio.sleep(0)
        self._exchange()
        reply = await future
        if "error" in reply:
            raise SafeFailure(reply["kind"], reply["error"])
        return reply["answer"]

    def book(self, case: Case, usd: float) -> None:
        self._spent[case.id] += usd

    def take_spent(self) -> dict[str, Any]:
        """The field for the next line that the worker writes."""
        spent = dict(self._spent)
        self._spent.clear()
        return {"spent": spent} if spent else {}

    def _exchange(self) -> None:
        waiting = self._waiting
        self._waiting = []
        if waiting:
            self._write({"ask": [asked for asked, _ in waiting]})
            for (_, future), reply in zip(waiting, self._read()["replies"], strict=True):
                future.set_result(reply)
