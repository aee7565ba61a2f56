"""Fits one job's requests to what its server has shown that it accepts. The user is told of each change."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from harness.llm import rejections
from harness.llm.adapter import Adapter
from harness.llm.messages import ApiError, Request

LONG_OUTPUT_TOKENS = 21_333
"""By Anthropic's rule of 128,000 tokens an hour, a longer reply may take over ten minutes."""
LONG_TIMEOUT_SECONDS = 600
SLOW_CALL_SECONDS = 30
"""Half of the time after which common proxies close a silent connection."""


def output_within(window: int, wanted: int) -> int:
    """The longest reply to ask for, so that the window still has room for the prompt."""
    return wanted if wanted <= 0.75 * window else window // 2


class Adaptations:
    def __init__(self, model: Adapter, tell: Callable[[str], None]) -> None:
        self._model = model
        self._tell = tell
        self.max_output_tokens: int = model.options.max_output_tokens
        self._drops_schema = False
        self._schema_was_accepted = False
        self._refused_fields: frozenset[str] = frozenset()
        self._calls_are_slow = False

    def apply(self, request: Request, timeout: float | None) -> Request:
        output = min(request.max_output_tokens, self.max_output_tokens)
        stream = self._model.options.stream
        if stream is None:
            stream = self._calls_are_slow or output > LONG_OUTPUT_TOKENS or (timeout or 0) > LONG_TIMEOUT_SECONDS
        return replace(
            request,
            schema=None if self._drops_schema else request.schema,
            max_output_tokens=output,
            stream=stream and "stream" not in self._refused_fields,
            refused_fields=self._refused_fields,
        )

    def saved(self) -> dict[str, Any]:
        """As JSON values, for `restore`."""
        limits = {"max_output_tokens": self.max_output_tokens, "drops_schema": self._drops_schema}
        return limits | {"refused_fields": sorted(self._refused_fields)}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.max_output_tokens = min(self.max_output_tokens, saved["max_output_tokens"])
        self._drops_schema = saved["drops_schema"]
        self._refused_fields = frozenset(saved["refused_fields"])

    def note_call(self, seconds: float) -> None:
        self._calls_are_slow = self._calls_are_slow or seconds > SLOW_CALL_SECONDS

    def note_reply(self, request: Request) -> None:
        self._schema_was_accepted = self._schema_was_accepted or request.schema is not None

    def fit_window(self, window: int) -> int:
        """Lower the longest reply to suit the window, and return the room that is left for the prompt."""
        output = output_within(window, self._model.options.max_output_tokens)
        self._limit_output(output, f"the server's window is {window:,} tokens")
        return window - output

    def learn(self, error: ApiError, sent: Request) -> bool:
        """Adapt to a rejection, where that is safe. Returns whether the request would now be sent differently."""
        window = rejections.window(error)
        limit = rejections.output_limit(error)
        if window:
            self.fit_window(window)
        elif limit:
            self._limit_output(limit, "the server allows no longer reply")
        if window or limit:
            return self.max_output_tokens < sent.max_output_tokens

        # A schema that was accepted before is not the cause, and dropping it would ask the cases in two ways.
        if sent.schema and not self._schema_was_accepted and rejections.names_schema(error):
            self._drops_schema = True
            self._tell("the server does not enforce a schema, so only the prompt states it, as with structured: false")
            return True
        sent_fields = (name for name in self._model.optional_fields if sent.stream or not name.startswith("stream"))
        named = (
            name for name in sent_fields if name not in sent.refused_fields and rejections.names_field(error, name)
        )
        field = error.refused_field or next(named, None)
        if field is None or field in sent.refused_fields:
            return False
        self._refused_fields |= {field}
        self._tell(f"the server refuses {field}, so requests {error.instead}")
        return True

    def _limit_output(self, tokens: int, reason: str) -> None:
        if tokens < self.max_output_tokens:
            self.max_output_tokens = tokens
            self._tell(f"{reason}, so max_output_tokens is lowered to {tokens:,}")
