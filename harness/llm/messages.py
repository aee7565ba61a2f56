"""The requests, replies and errors that pass between the engine and a provider's adapter."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from harness.plugin.api_use import STANDARD_BILLING, Billing, Usage
from harness.plugin.case import Image

Part = str | Image


class Message(NamedTuple):
    role: Literal["user", "assistant"]
    parts: tuple[Part, ...]


@dataclass(frozen=True)
class Request:
    system: str
    messages: tuple[Message, ...]
    """The first and the last are the user's, and each ends with text."""
    schema: Mapping[str, Any] | None
    """The JSON Schema to ask the provider to enforce, if any."""
    max_output_tokens: int
    cache: bool = False
    """Whether the request up to the end of its first message will soon be sent again, so that caching it pays."""
    stream: bool = False
    """Whether the call may be long, so that the reply should be streamed."""
    refused_fields: frozenset[str] = frozenset()
    """The fields that the server has refused, and that the adapter can do without."""
    shared_parts: int = 0
    """How many parts at the start of the first message every case shares, so that caching them pays."""
    after_record: int = 0
    """If another task soon asks about the same record: how many characters of the first message follow it."""
    choices: tuple[str, ...] = ()
    """If the reply must come with its token probabilities: the answers among which the model picks."""
    bounded_schema: Mapping[str, Any] | None = None
    """`schema` with bounds on its numbers, for an adapter that can enforce them. Most providers refuse some."""

    @property
    def parts(self) -> list[Part]:
        return [self.system, *(part for message in self.messages for part in message.parts)]

    def uncached(self) -> "Request":
        """For a request whose record will not be sent again in time."""
        return replace(self, cache=False, after_record=0)

    def to_json(self) -> str:
        """All that can change the reply. An image stands as its hash.

        Paid calls are found by this text, so a field that is added must be left out while it has its default.
        """
        messages = [
            {"role": role, "parts": [part if isinstance(part, str) else {"image": part.digest} for part in parts]}
            for role, parts in self.messages
        ]
        asked: dict[str, Any] = {"schema": self.schema, "max_output_tokens": self.max_output_tokens}
        if self.choices:
            asked["choices"] = self.choices
        return json.dumps({"system": self.system, "messages": messages} | asked)


@dataclass(frozen=True)
class Step:
    """One request, and what it is for.

    The purposes are `answer`, `review`, `synthesis` and `repair`; `ask`, for a predictor's own prompt; and
    `server_check` and `window_check`, whose replies are not read.
    """

    purpose: str
    request: Request
    coverage: Mapping[str, int] = field(default_factory=dict)
    """How much of the record it shows."""
    place: tuple[int, ...] = ()
    """Tells apart equal requests for one case and repetition, such as two repairs."""
    repaired_tokens: int = 0
    """For a repair: the input tokens of the request that it extends."""


Cause = Literal["credentials", "model", "quota", "account", "unreachable", "rate_limit", "overflow", "refusal"]


class ApiError(Exception):
    """A request that the provider turned down, and did not bill.

    The HTTP `status` and `headers` decide what happens next, unless the adapter knows the `cause` better.
    """

    def __init__(
        self,
        message: str,
        status: int | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        cause: Cause | None = None,
        wait: float | None = None,
        advice: str | None = None,
    ) -> None:
        """`advice` names the setting to change."""
        super().__init__(message)
        self.status = status
        self.headers = headers or {}
        self.cause = cause
        self.wait = wait
        self.advice = advice
        self.refused_field: str | None = None
        """A field that the adapter can do without, if it knows that this was the cause."""
        self.instead = "go without it"
        """What requests then do, in words for the user."""


FinishReason = Literal["complete", "refusal", "truncated", "overflow", "api_error"]


class Token(NamedTuple):
    """One token of a reply."""

    text: str
    logprob: float
    alternatives: Mapping[str, float]
    """The log-probabilities of the likeliest tokens at its place."""


@dataclass(frozen=True)
class Reply:
    text: str
    outcome: FinishReason
    """`overflow` means that the input did not fit; `api_error`, that the reply is no finished answer."""
    usage: Usage | None
    """The tokens that are billed. `None` if they are unknown."""
    model: str | None = None
    """The model that the provider says has answered."""
    reasoning: str = ""
    """The reasoning that came apart from the text."""
    billing: Billing = STANDARD_BILLING
    error: ApiError | None = None
    """An error that came inside an HTTP 200. With no usage and no output before it, the call counts as free."""
    has_begun: bool = False
    """Whether a stream had shown that the model was at work, though it gave no text."""
    tokens: Sequence[Token] = ()
    """For a request with `choices`."""


class Limits(NamedTuple):
    """The most that one request may hold."""

    input_tokens: int = 100_000
    images: int = 100
    bytes: int = 19_000_000
