"""`openai/MODEL`: the Responses API, at OpenAI, Azure or Bedrock."""

import math
import re
from typing import Any, Literal

import harness

from .shared import client_settings, credentials_fault, data_url, deployment_of, from_environment, nested_field

_QUOTA = re.compile(r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_exceeded|billing_")
_POLICY = re.compile(r"content_filter|policy|invalid_prompt")


class OpenAIClient(harness.LanguageModel):
    """What `openai/` and `chat/` share: the SDK's client and its errors."""

    client: Any

    def explain(self, error: Exception) -> harness.ApiError | None:
        from openai import APIStatusError

        if not isinstance(error, APIStatusError):
            return credentials_fault(error)
        code = f"{error.type} {error.code}"
        message = str(nested_field(error.body, "message") or error.message)
        answer = harness.ApiError(message, error.status_code, error.response.headers)
        if _QUOTA.search(code):
            answer.cause = "quota"
        elif _POLICY.search(code):
            answer.cause = "refusal"
        elif "model_not_found" in code:
            answer.cause = "model"
        elif "context_length" in code or "context_size" in code:
            answer.cause = "overflow"
        elif error.status_code == 503 and "loading model" in message.lower():
            answer.cause = "unreachable"
        return answer

    async def disconnect(self) -> None:
        await self.client.close()


class OpenAI(OpenAIClient):
    """OpenAI's models, such as openai/gpt-5.6-sol. Needs OPENAI_API_KEY."""

    answers_version = 1

    class Options(harness.LanguageModel.Options):
        cloud: Literal["azure", "bedrock"] | None = None
        """Reach the model through this cloud."""
        deployment: str | None = None
        """The cloud's name for the model, if it differs."""
        api_version: str | None = None
        """For Azure."""
        region: str | None = None
        """The cloud's region."""
        image_detail: Literal["low", "high", "auto"] = "high"
        """How finely images are read."""

    wire_version = "1"
    key_variables = ("OPENAI_API_KEY",)
    provider_limits = harness.Limits(input_tokens=100_000, images=1500, bytes=45_000_000)

    @property
    def provider(self) -> str:
        return {"azure": "azure", "bedrock": "aws"}.get(self.options.cloud, "openai")

    @property
    def alias(self) -> str | None:
        return deployment_of(self)

    @property
    def endpoint(self) -> str:
        variables = {"azure": ["AZURE_OPENAI_ENDPOINT"], "aws": ["AWS_BEDROCK_BASE_URL", "AWS_REGION"]}
        return self.options.base_url or from_environment(*variables.get(self.provider, ["OPENAI_BASE_URL"]))

    def image_tokens(self, image: harness.Image) -> int:
        return max(1500, math.ceil(1.25 * math.ceil(image.width / 32) * math.ceil(image.height / 32)))

    def connect(self) -> None:
        import openai

        options = self.options
        settings = client_settings()
        if options.cloud == "azure":
            key = self.key("AZURE_OPENAI_API_KEY", required=not from_environment("AZURE_OPENAI_AD_TOKEN"))
            settings |= {"azure_endpoint": options.base_url, "api_version": options.api_version}
            self.client = openai.AsyncAzureOpenAI(api_key=key, **settings)
        elif options.cloud == "bedrock":
            key = self.key("AWS_BEARER_TOKEN_BEDROCK", required=False)
            settings |= {"base_url": options.base_url, "aws_region": options.region}
            self.client = openai.AsyncBedrockOpenAI(api_key=key, **settings)
        else:
            self.client = openai.AsyncOpenAI(api_key=self.key(), base_url=options.base_url, **settings)

    async def send(self, request: harness.Request) -> harness.Reply:
        turns: list[dict[str, Any]] = [
            {"role": role, "content": list(map(self._block, parts)) if role == "user" else parts[0]}
            for role, parts in request.messages
        ]
        more: dict[str, Any] = {}
        version = re.search(r"gpt-(\d+)(?:\.(\d+))?", self.model)
        if version and (5, 6) <= (int(version[1]), int(version[2] or 0)) < (35, 0):  # these bill for cache writes
            more["prompt_cache_options"] = {"mode": "explicit"}
            if request.cache:
                turns[0]["content"][-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
        if request.schema:
            more["text"] = {
                "format": {"type": "json_schema", "name": "reply", "strict": True, "schema": request.schema}
            }
        if self.options.effort:
            more["reasoning"] = {"effort": self.options.effort}
        response = await self.client.responses.with_raw_response.create(
            model=self.options.deployment or self.model,
            instructions=request.system,
            max_output_tokens=request.max_output_tokens,
            store=False,
            extra_body={"input": turns, **more},  # already in wire form; the SDK's own pass over it is slow
        )
        return _reply(response.http_response.json())

    def _block(self, part: str | harness.Image) -> dict[str, Any]:
        if isinstance(part, str):
            return {"type": "input_text", "text": part}
        return {"type": "input_image", "image_url": data_url(part), "detail": self.options.image_detail}


def read_usage(body: Any, input: str, output: str) -> harness.Usage | None:
    """Responses and Chat Completions report the same counts, under their own names for input and output."""
    counts = nested_field(body, "usage")
    return harness.Usage.reported(
        input=nested_field(counts, input),
        read=nested_field(counts, f"{input}_details", "cached_tokens"),
        write=nested_field(counts, f"{input}_details", "cache_write_tokens"),
        output=nested_field(counts, output),
        reasoning=nested_field(counts, f"{output}_details", "reasoning_tokens"),
    )


def _reply(body: Any) -> harness.Reply:
    messages = [item for item in nested_field(body, "output") or [] if nested_field(item, "type") == "message"]
    blocks = [block for item in messages[-1:] for block in nested_field(item, "content") or []]
    text = "".join(str(nested_field(block, "text") or nested_field(block, "refusal") or "") for block in blocks)
    reason = f"{nested_field(body, 'incomplete_details', 'reason')} {nested_field(body, 'error', 'code')}"
    usage = read_usage(body, "input_tokens", "output_tokens")
    if usage is None and (_QUOTA.search(reason) or "rate_limit" in reason):  # the account's fault, inside a 200
        cause: Any = "quota" if _QUOTA.search(reason) else "rate_limit"
        raise harness.ApiError(str(nested_field(body, "error", "message") or cause), cause=cause)
    outcome: harness.FinishReason = "complete" if nested_field(body, "status") == "completed" else "api_error"
    if _POLICY.search(reason) or any(nested_field(block, "type") == "refusal" for block in blocks):
        outcome = "refusal"
    elif "max_output_tokens" in reason:
        outcome = "truncated"
    return harness.Reply(text, outcome, usage, nested_field(body, "model"))
