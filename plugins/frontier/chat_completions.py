"""`chat/MODEL`: Chat Completions, on any OpenAI-compatible server."""

import math
import re
from typing import Any
from urllib.parse import urlsplit

import harness

from .openai_client import OpenAIClient, read_billing, read_error, read_usage
from .request_options import TOP_LOGPROBS, SeededOptions, read_tokens, sampling_fields, with_extras
from .shared import client_settings, data_url, http_client, nested_field
from .streams import join_chat, whole_body

# Servers have many words for a normal end, so only the others are listed.
_FINISH_REASONS: dict[str, harness.FinishReason] = {
    **dict.fromkeys(["length", "model_length"], "truncated"),
    **dict.fromkeys(["content_filter", "refusal"], "refusal"),
    **dict.fromkeys(["error", "abort", "insufficient_system_resource"], "api_error"),
}
_STORES_BY_DEFAULT = re.compile(r"(.+\.)?(openai\.com|azure\.com)")
_NO_SYSTEM_ROLE = re.compile(
    r"system role (is )?not supported|roles must alternate user|developer instruction is not enabled", re.IGNORECASE
)
"""As the chat templates of Gemma and of early Mistral models say it, and Google for Gemma."""


class Chat(OpenAIClient):
    """Any OpenAI-compatible server, such as vLLM, Ollama or llama.cpp. Needs base_url."""

    answers_version = 1

    class Options(SeededOptions):
        base_url: str
        """The server's address, such as `http://127.0.0.1:8000/v1`."""

    wire_version = "1"
    key_variables = ("CHAT_API_KEY",)  # never OPENAI_API_KEY, which is not this server's to see
    optional_fields = ("stream_options", "stream")

    def __init__(self) -> None:
        self._host = urlsplit(self.options.base_url).hostname or ""
        self.hosted = not re.fullmatch(r"localhost|::1|127(\.\d+){3}", self._host)

    def connect(self) -> None:
        import openai

        self.http = http_client()
        unsent = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project"], openai.omit)
        settings = client_settings(self.http, base_url=self.options.base_url, default_headers=unsent)
        self.client = openai.AsyncOpenAI(api_key=self.key(required=False) or "none", **settings)

    def build_body(self, request: harness.Request) -> dict[str, Any]:
        turns = [{"role": "system", "content": request.system}]
        turns += [{"role": role, "content": _content(parts)} for role, parts in request.messages]
        _, first = request.messages[0]
        if request.shared_parts and all(isinstance(part, str) for part in first):  # text-only servers refuse a list
            turns[1]["content"] = "\n".join(map(str, first))
        if "system" in request.refused_fields:
            turns = _without_system_role(turns)
        limit = "max_completion_tokens" if "max_tokens" in request.refused_fields else "max_tokens"
        body: dict[str, Any] = {"model": self.model, "messages": turns, limit: request.max_output_tokens}
        if _STORES_BY_DEFAULT.fullmatch(self._host):  # other servers have no such field, and some refuse it
            body["store"] = False
        if request.choices:  # even spaces that were drawn at random before the answer would move its probability
            body |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS, "temperature": 0}
        body |= sampling_fields(self)
        if self.options.effort:
            body["reasoning_effort"] = self.options.effort
        if request.schema:
            schema = {"name": "reply", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if request.stream and "stream_options" not in request.refused_fields:
            body["stream_options"] = {"include_usage": True}
        return with_extras(body, self.options)

    async def post(self, body: dict[str, Any], *, stream: bool) -> Any:
        return await whole_body(await self.post_to("/chat/completions", body, stream=stream), join_chat)

    def read_reply(self, body: Any) -> harness.Reply:
        choice = nested_field(body, "choices", 0)
        message = nested_field(choice, "message")
        text, thoughts = _text_and_thoughts(nested_field(message, "content"))
        reasoning = nested_field(message, "reasoning_content") or nested_field(message, "reasoning") or thoughts
        refusal = nested_field(message, "refusal")
        usage = read_usage(body, "prompt_tokens", "completion_tokens")
        error = nested_field(body, "error") or nested_field(choice, "error")
        if nested_field(body, "object") == "error":
            error = body
        finish = str(nested_field(choice, "finish_reason")).partition(":")[0]
        outcome = "refusal" if refusal else _FINISH_REASONS.get(finish, "complete")
        generated_nothing = not (text or reasoning or (usage and usage.output_tokens))
        if error or (outcome == "complete" and generated_nothing):
            outcome = "api_error"
        return harness.Reply(
            str(refusal or text),
            outcome,
            usage,
            nested_field(body, "model"),
            reasoning=str(reasoning),
            billing=read_billing(body)._replace(charged_usd=self._charged_usd(nested_field(body, "usage"))),
            error=read_error(error) if error else None,
            tokens=read_tokens(nested_field(choice, "logprobs", "content")),
        )

    def explain(self, error: Exception) -> harness.ApiError | None:
        answer = super().explain(error)
        if answer and re.search(r"use .?max_completion_tokens.? instead", str(answer), re.IGNORECASE):
            answer.refused_field = "max_tokens"
            answer.instead = "give the limit as max_completion_tokens"
        elif answer and _NO_SYSTEM_ROLE.search(str(answer)):
            answer.refused_field = "system"
            answer.instead = "put the system prompt in the first message"
        return answer

    def _charged_usd(self, counts: Any) -> float | None:
        """OpenRouter's price depends on the provider that it picks, so it states the cost."""
        cost = nested_field(counts, "cost")
        if not self._host.endswith("openrouter.ai") or not isinstance(cost, int | float):
            return None
        upstream = nested_field(counts, "cost_details", "upstream_inference_cost") if counts.get("is_byok") else 0
        total = float(cost + (upstream or 0))
        return total if 0 <= total < math.inf else None


def _content(parts: tuple[str | harness.Image, ...]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": data_url(part)}}
        for part in parts
    ]


def _without_system_role(turns: list[dict[str, Any]]) -> list[dict[str, Any]]:
    system, first, *others = turns
    if isinstance(first["content"], str):
        content: Any = f"{system['content']}\n\n{first['content']}"
    else:
        content = [{"type": "text", "text": system["content"]}, *first["content"]]
    return [first | {"content": content}, *others]


def _text_and_thoughts(content: Any) -> tuple[str, str]:
    """Mistral gives a list of blocks, with the reasoning among them."""
    texts = []
    thoughts = []
    for block in content if isinstance(content, list) else [content or ""]:
        if nested_field(block, "type") == "thinking":
            thoughts.append(_text_and_thoughts(nested_field(block, "thinking"))[0])
        else:
            texts.append(block if isinstance(block, str) else str(nested_field(block, "text") or ""))
    return "".join(texts), "".join(thoughts)
