"""`chat/MODEL`: Chat Completions, on any OpenAI-compatible server."""

import math
import re
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field

import harness

from .openai_responses import OpenAIClient, read_usage
from .shared import client_settings, data_url, nested_field

_FINISH_REASONS: dict[str, harness.FinishReason] = {"length": "truncated", "content_filter": "refusal"}
_FINISH_REASONS |= dict.fromkeys(["None", "error", "abort"], "api_error")  # servers have many words for a normal end


class Chat(OpenAIClient):
    """Any OpenAI-compatible server, such as vLLM, Ollama or llama.cpp. Needs base_url."""

    answers_version = 1

    class Options(harness.LanguageModel.Options):
        base_url: str
        """The server's address, such as `http://127.0.0.1:8000/v1`."""
        temperature: float | None = Field(default=None, ge=0, le=2)
        """Default: the server's."""

    wire_version = "1"
    key_variables = ("CHAT_API_KEY",)  # never OPENAI_API_KEY, which is not this server's to see

    def __init__(self) -> None:
        host = urlsplit(self.options.base_url).hostname or ""
        self.hosted = not re.fullmatch(r"localhost|::1|127(\.\d+){3}", host)

    def connect(self) -> None:
        import openai

        unsent = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project"], openai.omit)
        settings = client_settings(base_url=self.options.base_url, default_headers=unsent)
        self.client = openai.AsyncOpenAI(api_key=self.key(required=False) or "none", **settings)

    async def send(self, request: harness.Request) -> harness.Reply:
        turns = [{"role": "system", "content": request.system}]
        turns += [{"role": role, "content": _content(parts)} for role, parts in request.messages]
        more = {"temperature": self.options.temperature, "reasoning_effort": self.options.effort}
        if request.schema:
            schema = {"name": "reply", "strict": True, "schema": request.schema}
            more["response_format"] = {"type": "json_schema", "json_schema": schema}
        response = await self.client.chat.completions.with_raw_response.create(
            model=self.model,
            messages=turns,
            max_tokens=request.max_output_tokens,
            store=False,
            extra_body={name: value for name, value in more.items() if value is not None},
        )
        body = response.http_response.json()
        choice = nested_field(body, "choices", 0)
        usage = read_usage(body, "prompt_tokens", "completion_tokens")
        refusal = nested_field(choice, "message", "refusal")
        outcome = "refusal" if refusal else _FINISH_REASONS.get(str(nested_field(choice, "finish_reason")), "complete")
        if usage and not self.options.max_input_tokens and _was_cut(request, usage.input_tokens):
            outcome = "overflow"
        return harness.Reply(
            str(refusal or nested_field(choice, "message", "content") or ""),
            outcome,
            usage,
            nested_field(body, "model"),
        )


def _content(parts: tuple[str | harness.Image, ...]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": data_url(part)}}
        for part in parts
    ]


def _was_cut(request: harness.Request, tokens: int) -> bool:
    """Whether the server seems to have cut the prompt to its context silently: the count is then at a power of two."""
    window = 2 ** round(math.log2(tokens))
    characters = sum(len(part) for part in request.parts if isinstance(part, str))
    return bool(window >= 2048 and abs(tokens - window) <= 8 and characters > 3 * tokens)
