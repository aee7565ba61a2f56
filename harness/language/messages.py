"""What passes between the workflow and a provider's adapter."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ..image import Image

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
    """Whether all up to the end of the first message is about to be sent again. If not, write no cache."""

    @property
    def parts(self) -> list[Part]:
        return [self.system, *(part for message in self.messages for part in message.parts)]

    def to_json(self) -> str:
        """All that can change the reply. An image stands as its hash."""
        messages = [
            {"role": role, "parts": [part if isinstance(part, str) else {"image": part.digest} for part in parts]}
            for role, parts in self.messages
        ]
        asked = {"schema": self.schema, "max_output_tokens": self.max_output_tokens}
        return json.dumps({"system": self.system, "messages": messages} | asked)


class Usage(NamedTuple):
    input_tokens: int
    """The whole input, with the tokens read from and written to the cache."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    """All that is billed as output, with reasoning."""
    reasoning_tokens: int = 0

    @classmethod
    def reported(cls, *, input: Any, output: Any, read: Any = 0, write: Any = 0, reasoning: Any = 0) -> "Usage | None":
        """Usage from counts that may be absent. Without a sound input and output count, the cost is unknown."""
        counts = [input, read or 0, write or 0, output, reasoning or 0]
        if not all(type(count) is int and 0 <= count < 2**40 for count in counts):
            return None
        return cls(*counts) if input >= max(1, counts[1] + counts[2]) else None


Outcome = Literal["complete", "refusal", "truncated", "overflow", "api_error"]


@dataclass(frozen=True)
class Reply:
    text: str
    outcome: Outcome
    """`overflow` means that the input did not fit; `api_error`, that the reply is no finished answer."""
    usage: Usage | None
    model: str | None = None
    """The model that the provider says has answered."""


Cause = Literal["credentials", "model", "quota", "unreachable", "rate_limit", "overflow", "refusal"]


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
    ) -> None:
        super().__init__(message)
        self.status, self.headers, self.cause, self.wait = status, headers or {}, cause, wait


class Limits(NamedTuple):
    """The most that one request may hold."""

    input_tokens: int = 100_000
    images: int = 100
    bytes: int = 19_000_000
