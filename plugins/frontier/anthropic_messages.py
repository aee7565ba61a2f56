"""`anthropic/MODEL`: the Messages API, at Anthropic, Bedrock, Vertex or Azure Foundry."""

from typing import Any, Literal

import harness

from .shared import client_settings, credentials_fault, deployment_of, encoded, from_environment, nested_field

_FINISH_REASONS: dict[str, harness.FinishReason] = {
    "end_turn": "complete",
    "schema_enforcement_failed": "complete",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refusal",
}
# By cloud: its id in genai-prices, the megabytes of one request, and the variables that say where it is.
_CLOUDS = {
    None: ("anthropic", 120, ["ANTHROPIC_BASE_URL"]),
    "azure": ("azure", 30, ["ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE"]),
    "bedrock": ("aws", 19, ["ANTHROPIC_BEDROCK_BASE_URL", "AWS_REGION"]),
    "vertex": ("google", 28, ["ANTHROPIC_VERTEX_BASE_URL", "CLOUD_ML_REGION"]),
}


class Anthropic(harness.LanguageModel):
    """Anthropic's models, such as anthropic/claude-opus-5. Needs ANTHROPIC_API_KEY."""

    answers_version = 1

    class Options(harness.LanguageModel.Options):
        cloud: Literal["azure", "bedrock", "vertex"] | None = None
        """Reach the model through this cloud."""
        deployment: str | None = None
        """The cloud's name for the model, if it differs."""
        region: str | None = None
        """The cloud's region."""
        project: str | None = None
        """For Vertex."""

    wire_version = "1"
    key_variables = ("ANTHROPIC_API_KEY",)
    client: Any

    def __init__(self) -> None:
        self._provider, megabytes, self._variables = _CLOUDS[self.options.cloud]
        self.provider_limits = harness.Limits(input_tokens=180_000, images=600, bytes=megabytes * 10**6)

    @property
    def provider(self) -> str:
        return self._provider

    @property
    def alias(self) -> str | None:
        return deployment_of(self)

    @property
    def endpoint(self) -> str:
        return self.options.base_url or from_environment(*self._variables)

    def connect(self) -> None:
        import anthropic

        options = self.options
        # Its traces can hold the prompt.
        settings = client_settings(base_url=options.base_url, open_telemetry={"traces": False})
        if options.cloud == "azure":
            self.client = anthropic.AsyncAnthropicFoundry(api_key=self.key("ANTHROPIC_FOUNDRY_API_KEY"), **settings)
        elif options.cloud == "bedrock":
            key = self.key("AWS_BEARER_TOKEN_BEDROCK", required=False)
            self.client = anthropic.AsyncAnthropicBedrock(api_key=key, aws_region=options.region, **settings)
        elif options.cloud == "vertex":
            token = self.key("GOOGLE_OAUTH_ACCESS_TOKEN", required=False)
            settings |= {k: v for k, v in {"region": options.region, "project_id": options.project}.items() if v}
            self.client = anthropic.AsyncAnthropicVertex(access_token=token, **settings)
        else:
            self.client = anthropic.AsyncAnthropic(api_key=self.key(), **settings)

    async def send(self, request: harness.Request) -> harness.Reply:
        turns: list[Any] = [{"role": role, "content": list(map(_block, parts))} for role, parts in request.messages]
        if request.cache:
            turns[0]["content"][-1]["cache_control"] = {"type": "ephemeral"}
        config = {"effort": self.options.effort} if self.options.effort else {}
        if request.schema:
            config["format"] = {"type": "json_schema", "schema": request.schema}
        response = await self.client.messages.with_raw_response.create(
            model=self.options.deployment or self.model,
            system=request.system,
            messages=turns,
            max_tokens=request.max_output_tokens,
            **({"output_config": config} if config else {}),
        )
        await response.http_response.aread()
        return _reply(response.http_response.json())

    def explain(self, error: Exception) -> harness.ApiError | None:
        from anthropic import APIStatusError

        if not isinstance(error, APIStatusError):
            return credentials_fault(error)
        message = str(error.api_message or nested_field(error.body, "message") or error.message)
        answer = harness.ApiError(message, error.status_code, error.response.headers)
        if "spend_limit" in (error.error_code or "") or "credit balance" in message or "usage limits" in message:
            answer.cause = "quota"
        elif "model identifier is invalid" in message:
            answer.cause = "model"
        return answer

    async def disconnect(self) -> None:
        await self.client.close()


def _block(part: str | harness.Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image", "source": {"type": "base64", "media_type": part.media_type, "data": encoded(part)}}


def _reply(body: Any) -> harness.Reply:
    counts = nested_field(body, "usage")
    stop = str(nested_field(body, "stop_reason"))
    fresh, read, write = (
        nested_field(counts, f"{name}input_tokens") for name in ("", "cache_read_", "cache_creation_")
    )
    usage = harness.Usage.reported(
        input=None if fresh is None else fresh + (read or 0) + (write or 0),
        read=read,
        write=write,
        output=nested_field(counts, "output_tokens"),
        reasoning=nested_field(counts, "output_tokens_details", "thinking_tokens"),
    )
    blocks = [] if stop == "schema_enforcement_failed" else nested_field(body, "content") or []  # unusable, so repaired
    text = "".join(str(nested_field(block, "text") or "") for block in blocks if nested_field(block, "type") == "text")
    return harness.Reply(text, _FINISH_REASONS.get(stop, "api_error"), usage, nested_field(body, "model"))
