"""`anthropic/MODEL`: the Messages API, at Anthropic, Bedrock, Vertex or Azure Foundry."""

import re
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, Literal

from pydantic import Field, model_validator

import harness

from .anthropic_batches import AnthropicBatches
from .request_options import BodyOptions, with_extras
from .server_window import ask_for_window
from .shared import (
    cache_points,
    client_settings,
    credentials_fault,
    deployment_of,
    encoded,
    from_environment,
    http_client,
    marked_messages,
    nested_field,
)
from .streams import join_messages, whole_body

_FINISH_REASONS: dict[str, harness.FinishReason] = {
    "end_turn": "complete",
    "stop_sequence": "complete",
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
_THINKS_ONLY_IF_ASKED = re.compile(r"opus-4[-.][678]|sonnet-4[-.]6")
_BEFORE_THINKING_BY_DEFAULT = re.compile(r"claude-3|(opus|sonnet|haiku)-4")
_BEFORE_REGIONAL_PRICES = re.compile(r"claude-3|claude-(opus|sonnet)-4(-[01])?($|[-@]20)")
_REGIONAL_SURCHARGE = 1.1
_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")
"""A refusal before any output is billed only in these categories."""
_ACCOUNT_ERRORS = {
    "organization_on_hold": "Anthropic's console says how to appeal",
    "inference_geo_required": "set the workspace's default inference geo in Anthropic's console",
}
_STATUS_IN_STREAM = {"overloaded_error": 529, "rate_limit_error": 429, "invalid_request_error": 400}


class Anthropic(harness.LanguageModel):
    """Anthropic's models, such as anthropic/claude-opus-5. Needs ANTHROPIC_API_KEY."""

    answers_version = 1

    class Options(BodyOptions):
        cloud: Literal["azure", "bedrock", "vertex"] | None = None
        """Reach the model through this cloud."""
        deployment: str | None = None
        """The cloud's name for the model, if it differs."""
        region: str | None = None
        """The cloud's region."""
        project: str | None = None
        """For Vertex."""
        service_tier: Literal["auto", "standard_only"] | None = Field(default=None, exclude=True)
        """Whether to use priority capacity that the account has bought."""

        @model_validator(mode="before")
        @classmethod
        def _has_no_sampling(cls, values: Any) -> Any:
            for name in ("temperature", "top_p", "seed"):
                if isinstance(values, Mapping) and name in values and name not in cls.model_fields:
                    raise ValueError(f"the Messages API has no {name}. For a server that does, put it in extra_body")
            return values

    wire_version = "1"
    key_variables = ("ANTHROPIC_API_KEY",)
    default_endpoint = "https://api.anthropic.com"
    optional_fields = ("stream", "cache_control")
    client: Any

    def __init__(self) -> None:
        self._provider, megabytes, self._variables = _CLOUDS[self.options.cloud]
        self._bytes = megabytes * 10**6
        is_vertex = self.options.cloud == "vertex"
        self._vertex_region = (self.options.region or from_environment("CLOUD_ML_REGION")) if is_vertex else ""
        if self._vertex_region not in ("", "global") and not _BEFORE_REGIONAL_PRICES.search(self.model):
            self.surcharge = _REGIONAL_SURCHARGE

    @property
    def provider_limits(self) -> harness.Limits:  # type: ignore[override]
        images = 600 if (self.listed_window or 0) > 200_000 else 100
        return harness.Limits(input_tokens=180_000, images=images, bytes=self._bytes)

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
        self._http = http_client()
        # Its traces can hold the prompt.
        settings = client_settings(self._http, base_url=options.base_url, open_telemetry={"traces": False})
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

    async def server_window(self) -> int | None:
        return await ask_for_window(self._http, self.address, self.model, self.key(required=False))

    def build_body(self, request: harness.Request) -> dict[str, Any]:
        messages = marked_messages(request)
        turns: list[Any] = [{"role": role, "content": list(map(_block, parts))} for role, parts in messages]
        if "cache_control" not in request.refused_fields:
            for position in cache_points(request):
                turns[0]["content"][position]["cache_control"] = {"type": "ephemeral"}
        body: dict[str, Any] = {
            "model": self.options.deployment or self.model,
            "system": request.system,
            "messages": turns,
            "max_tokens": request.max_output_tokens,
        }
        config: dict[str, Any] = {}
        if self.options.effort:
            config["effort"] = self.options.effort
            if _THINKS_ONLY_IF_ASKED.search(self.model):
                body["thinking"] = {"type": "adaptive"}
        thinks = "thinking" in body or not _BEFORE_THINKING_BY_DEFAULT.search(self.model)
        if self.options.reasoning_summary and thinks:  # it must not turn thinking on, which would change the answers
            body["thinking"] = {"type": "adaptive", "display": "summarized"}
        if request.schema:
            config["format"] = {"type": "json_schema", "schema": request.schema}
        return with_extras(body | {"output_config": config} if config else body, self.options)

    async def post(self, body: dict[str, Any], *, stream: bool) -> Any:
        is_bedrock = self.options.cloud == "bedrock"
        stream = stream and (not is_bedrock or find_spec("botocore") is not None)  # it decodes Bedrock's streams
        named = {"model": body["model"], "max_tokens": body["max_tokens"], "messages": []}
        if stream:
            named["stream"] = True
        # The body is in wire form already, and the SDK's own pass over its arguments is slow.
        rest = {name: value for name, value in body.items() if name != "model"}
        raw = await self.client.messages.with_raw_response.create(**named, extra_body=rest)
        if stream and is_bedrock:
            async with await raw.parse() as events:
                return await join_messages(event.to_dict() async for event in events)
        return await whole_body(raw.http_response, join_messages)

    @property
    def has_batch_api(self) -> bool:
        return not self.options.cloud

    def batch_api(self) -> harness.BatchApi:
        return AnthropicBatches(self.client, self._read_error)

    def read_reply(self, body: Any) -> harness.Reply:
        stop = str(nested_field(body, "stop_reason"))
        blocks = nested_field(body, "content") or []
        text, reasoning = (
            "".join(str(block.get(kind) or "") for block in blocks if nested_field(block, "type") == kind)
            for kind in ("text", "thinking")
        )
        usage = _usage(nested_field(body, "usage"))
        is_refused_at_once = stop == "refusal" and not (text or reasoning or (usage and usage.output_tokens))
        if is_refused_at_once and nested_field(body, "stop_details", "category") not in _BILLED_REFUSALS:
            usage = harness.Usage(0)
        is_in_us_only = nested_field(body, "usage", "inference_geo") == "us" and not self.options.cloud
        error = nested_field(body, "error")
        return harness.Reply(
            "" if stop == "schema_enforcement_failed" else text,  # unusable, so it is repaired
            _FINISH_REASONS.get(stop, "api_error"),
            usage,
            nested_field(body, "model"),
            reasoning=reasoning,
            billing=harness.Billing(surcharge=_REGIONAL_SURCHARGE if is_in_us_only else 1.0),
            error=self._read_error(error) if error else None,
            has_begun=bool(nested_field(body, "has_begun")),
        )

    def explain(self, error: Exception) -> harness.ApiError | None:
        from anthropic import APIStatusError

        if not isinstance(error, APIStatusError):
            return credentials_fault(error)
        if error.status_code < 400:  # in the middle of a stream, so it may be billed
            return None
        body = nested_field(error.body, 0) or error.body  # Vertex may send a list
        said = nested_field(body, "error") or body or error.message
        return self._read_error(said, error.status_code, error.response.headers)

    def _read_error(
        self, error: Any, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> harness.ApiError:
        message = str(nested_field(error, "message") or error)
        code = str(nested_field(error, "details", "error_code"))
        answer = harness.ApiError(message, status or _STATUS_IN_STREAM.get(str(nested_field(error, "type"))), headers)
        if "spend_limit" in code or "credit balance" in message or "usage limits" in message:
            answer.cause = "quota"
        elif code in _ACCOUNT_ERRORS:
            answer.cause = "account"
            answer.advice = _ACCOUNT_ERRORS[code]
        elif "model identifier is invalid" in message or "not servable in region" in message or status == 404:
            answer.cause = "model"
            if self._vertex_region not in ("", "global", "us", "eu"):
                answer.advice = "single regions serve only Sonnet 4.6 and earlier, so give region: eu, us or global"
        return answer

    async def disconnect(self) -> None:
        await self.client.close()


def _block(part: str | harness.Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image", "source": {"type": "base64", "media_type": part.media_type, "data": encoded(part)}}


def _usage(counts: Any) -> harness.Usage | None:
    fresh, read, write = (
        nested_field(counts, f"{name}input_tokens") for name in ("", "cache_read_", "cache_creation_")
    )
    return harness.Usage.reported(
        input=None if fresh is None else fresh + (read or 0) + (write or 0),
        read=read,
        write=write,
        output=nested_field(counts, "output_tokens"),
        reasoning=nested_field(counts, "output_tokens_details", "thinking_tokens"),
    )
