"""What `openai/` and `chat/` share: the SDK's client, and the form of errors and of token counts."""

import re
from collections.abc import Mapping
from typing import Any

import harness

from .request_options import billing_in
from .server_window import ask_for_window
from .shared import credentials_fault, nested_field

POLICY = re.compile(r"content_filter|(content|bio|cyber|usage)_?policy|invalid_prompt", re.IGNORECASE)
_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_exceeded|billing_|budget_exceeded"
)
_MODERATED = re.compile(r"content exists risk|input was flagged|ContentPolicyViolation", re.IGNORECASE)


class OpenAIClient(harness.LanguageModel):
    client: Any
    http: Any
    gives_logprobs = True

    @property
    def billing_asked(self) -> harness.Billing:
        return billing_in(self.options.service_tier)

    async def post_to(self, path: str, body: dict[str, Any], *, stream: bool) -> Any:
        """The HTTP response. The SDK's typed methods are slow, and the body is in wire form already."""
        import httpx2

        body = body | {"stream": True} if stream else body
        options = {"security": {"bearer_auth": True}}  # never an admin key from the environment
        return await self.client.post(path, body=body, cast_to=httpx2.Response, options=options, stream=stream)

    def explain(self, error: Exception) -> harness.ApiError | None:
        from openai import APIStatusError

        if not isinstance(error, APIStatusError):
            return credentials_fault(error)
        return read_error(error.body or error.message, error.status_code, error.response.headers)

    async def server_window(self) -> int | None:
        return await ask_for_window(self.http, self.address, self.model, self.key(required=False))

    async def disconnect(self) -> None:
        await self.client.close()


def read_error(error: Any, status: int | None = None, headers: Mapping[str, str] | None = None) -> harness.ApiError:
    """An error object. Inside an HTTP 200 it has no `status`, unless its `code` is one."""
    error = nested_field(error, 0, "error") or error  # Gemini's endpoint sends a list
    code = f"{nested_field(error, 'type')} {nested_field(error, 'code')}"
    message = str(nested_field(error, "message") or nested_field(error, "detail") or error)
    upstream = nested_field(error, "metadata", "raw")  # OpenRouter's own message says only that there was an error
    if upstream:
        message += f": {upstream}"
    stated = re.search(r" ([45]\d\d)$", code)
    answer = harness.ApiError(message, status or (int(stated[1]) if stated else None), headers)
    is_rate_limit_in_words = not answer.status and re.search("rate.limit", f"{code} {message}", re.IGNORECASE)
    has_too_much_in_flight = answer.status == 402 and "retry-after" in answer.headers  # at OpenRouter
    if _QUOTA.search(code):
        answer.cause = "quota"
    elif POLICY.search(code) or _MODERATED.search(message) or nested_field(error, "metadata", "flagged_input"):
        answer.cause = "refusal"
    elif "model_not_found" in code or "invalid_model" in code:
        answer.cause = "model"
    elif "context_length" in code or "context_size" in code:
        answer.cause = "overflow"
    elif answer.status == 503 and "loading model" in message.lower():
        answer.cause = "unreachable"
    elif is_rate_limit_in_words or has_too_much_in_flight:
        answer.cause = "rate_limit"
    return answer


def read_usage(body: Any, input: str, output: str) -> harness.Usage | None:
    """Responses and Chat Completions report the same counts, under their own names for input and output.

    xAI counts reasoning beside the output, and Gemini's endpoint only in the total.
    """
    counts = nested_field(body, "usage")
    usage = harness.Usage.reported(
        input=nested_field(counts, input),
        read=nested_field(counts, f"{input}_details", "cached_tokens")
        or nested_field(counts, "prompt_cache_hit_tokens"),
        write=nested_field(counts, f"{input}_details", "cache_write_tokens")
        or nested_field(counts, "cache_creation_input_tokens"),
        output=nested_field(counts, output),
        reasoning=nested_field(counts, f"{output}_details", "reasoning_tokens")
        or nested_field(counts, "reasoning_tokens"),
    )
    if usage is None:
        return None
    total = counts.get("total_tokens")
    uncounted = total - usage.input_tokens - usage.output_tokens if type(total) is int and total < 2**40 else 0
    if uncounted <= 0:
        uncounted = usage.reasoning_tokens if usage.reasoning_tokens > usage.output_tokens else 0
    return usage._replace(
        output_tokens=usage.output_tokens + uncounted, reasoning_tokens=max(usage.reasoning_tokens, uncounted)
    )


def read_billing(body: Any) -> harness.Billing:
    return billing_in(nested_field(body, "service_tier"))
