"""The requests, replies and errors that pass between the engine and a provider's adapter."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from harness.plugin.api_use import Usage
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


FinishReason = Literal["complete", "refusal", "truncated", "overflow", "api_error"]


@dataclass(frozen=True)
class Reply:
    text: str
    outcome: FinishReason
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
        self.status = status
        self.headers = headers or {}
        self.cause = cause
        self.wait = wait


class Limits(NamedTuple):
    """The most that one request may hold."""

    input_tokens: int = 100_000
    images: int = 100
    bytes: int = 19_000_000
