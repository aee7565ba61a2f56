"""`openai/MODEL`: the Responses API, at OpenAI, Azure or Bedrock."""

import math
import re
from typing import Any, Literal

import harness

from .openai_batches import OpenAIBatches
from .openai_client import POLICY, OpenAIClient, read_billing, read_error, read_usage
from .request_options import TOP_LOGPROBS, SamplingOptions, read_tokens, sampling_fields, with_extras
from .shared import (
    cache_points,
    client_settings,
    data_url,
    deployment_of,
    from_environment,
    http_client,
    marked_messages,
    nested_field,
)
from .streams import join_responses, whole_body

AZURE_IMAGES = 50


class OpenAI(OpenAIClient):
    """OpenAI's models, such as openai/gpt-5.6-sol. Needs OPENAI_API_KEY."""

    answers_version = 1

    class Options(SamplingOptions):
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
    default_endpoint = "https://api.openai.com/v1"
    optional_fields = ("stream", "prompt_cache_options", "prompt_cache_breakpoint")

    def __init__(self) -> None:
        if self.options.cloud == "azure":
            self.provider_limits = self.provider_limits._replace(images=AZURE_IMAGES)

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
        self.http = http_client()
        settings = client_settings(self.http)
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

    def build_body(self, request: harness.Request) -> dict[str, Any]:
        turns: list[dict[str, Any]] = [
            {"role": role, "content": list(map(self._block, parts)) if role == "user" else parts[0]}
            for role, parts in marked_messages(request)
        ]
        body: dict[str, Any] = {
            "model": self.options.deployment or self.model,
            "instructions": request.system,
            "input": turns,
            "max_output_tokens": request.max_output_tokens,
            "store": False,
        }
        version = re.search(r"gpt-(\d+)(?:\.(\d+))?", self.model)
        bills_cache_writes = version and (5, 6) <= (int(version[1]), int(version[2] or 0)) < (35, 0)
        if bills_cache_writes and request.refused_fields <= {"stream"}:
            body["prompt_cache_options"] = {"mode": "explicit"}
            for position in cache_points(request):
                turns[0]["content"][position]["prompt_cache_breakpoint"] = {"mode": "explicit"}
        if request.schema:
            body["text"] = {
                "format": {"type": "json_schema", "name": "reply", "strict": True, "schema": request.schema}
            }
        if self.options.effort:
            body["reasoning"] = {"effort": self.options.effort}
        if self.options.reasoning_summary:
            body.setdefault("reasoning", {})["summary"] = "auto"
        if request.choices:
            body |= {"include": ["message.output_text.logprobs"], "top_logprobs": TOP_LOGPROBS}
        return with_extras(body | sampling_fields(self), self.options)

    async def post(self, body: dict[str, Any], *, stream: bool) -> Any:
        return await whole_body(await self.post_to("/responses", body, stream=stream), join_responses)

    @property
    def has_batch_api(self) -> bool:
        return not self.options.cloud

    def batch_api(self) -> harness.BatchApi:
        return OpenAIBatches(self.client)

    def read_reply(self, body: Any) -> harness.Reply:
        items = nested_field(body, "output") or []
        messages = [item for item in items if nested_field(item, "type") == "message"]
        blocks = [block for item in messages[-1:] for block in nested_field(item, "content") or []]
        text = "".join(str(nested_field(block, "text") or nested_field(block, "refusal") or "") for block in blocks)
        thoughts = [
            str(nested_field(block, "text") or "")
            for item in items
            if nested_field(item, "type") == "reasoning"
            for block in item.get("content") or item.get("summary") or []
        ]
        error = nested_field(body, "error")
        reason = str(nested_field(body, "incomplete_details", "reason"))
        outcome: harness.FinishReason = "complete" if nested_field(body, "status") == "completed" else "api_error"
        if POLICY.search(reason) or any(nested_field(block, "type") == "refusal" for block in blocks):
            outcome = "refusal"
        elif "max_output_tokens" in reason:
            outcome = "truncated"
        return harness.Reply(
            text,
            outcome,
            read_usage(body, "input_tokens", "output_tokens"),
            nested_field(body, "model"),
            reasoning="\n".join(thoughts),
            billing=read_billing(body),
            error=read_error(error) if error else None,
            has_begun=bool(nested_field(body, "has_begun")),
            tokens=[token for block in blocks for token in read_tokens(nested_field(block, "logprobs"))],
        )

    def _block(self, part: str | harness.Image) -> dict[str, Any]:
        if isinstance(part, str):
            return {"type": "input_text", "text": part}
        return {"type": "input_image", "image_url": data_url(part), "detail": self.options.image_detail}
