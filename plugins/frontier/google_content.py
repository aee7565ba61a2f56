"""`google/MODEL`: Gemini's generateContent, at Google or on Vertex."""

import json
import re
from typing import Any, Literal

import harness

from .shared import credentials_fault, from_environment, http_client

_BLOCKED = re.compile(r"SAFETY|SPII|RECITATION|PROHIBITED|BLOCKLIST|LANGUAGE|MODEL_ARMOR|ESCALATION")
_FINISH_REASONS: dict[str, harness.FinishReason] = {
    "STOP": "complete",
    "MAX_TOKENS": "truncated",
    "CONTINUATION": "truncated",
}


class Google(harness.LanguageModel):
    """Google's models, such as google/gemini-3.8-flash. Needs GEMINI_API_KEY."""

    answers_version = 1

    class Options(harness.LanguageModel.Options):
        cloud: Literal["vertex"] | None = None
        """Reach the model through Vertex."""
        region: str | None = None
        """The cloud's region."""
        project: str | None = None
        """For Vertex."""

    wire_version = "1"
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    provider_limits = harness.Limits(input_tokens=900_000, images=3000, bytes=19_000_000)
    client: Any

    @property
    def provider(self) -> str:
        return "google"

    @property
    def endpoint(self) -> str:
        names = (
            ["GOOGLE_VERTEX_BASE_URL", "GOOGLE_CLOUD_LOCATION"] if self.options.cloud else ["GOOGLE_GEMINI_BASE_URL"]
        )
        return self.options.base_url or from_environment(*names)

    def connect(self) -> None:
        from google import genai
        from google.oauth2.credentials import Credentials

        options = self.options
        self._http = http_client()
        # With aiohttp the SDK would resend after a dropped connection, whatever its retry options say.
        http: Any = {"base_url": options.base_url, "retry_options": {"attempts": 1}, "httpx_async_client": self._http}
        if options.cloud:
            token = self.key("GOOGLE_OAUTH_ACCESS_TOKEN", required=False)
            login: Any = {"project": options.project, "location": options.region}
            login["credentials"] = Credentials(token) if token else None  # type: ignore[no-untyped-call]
        elif from_environment("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE").lower() in ("1", "true"):
            raise harness.InputError(f"the environment asks for Vertex; give {self.use} the option cloud: vertex")
        else:
            login = {"api_key": self.key()}
        self.client = genai.Client(enterprise=bool(options.cloud), http_options=http, **login)

    async def send(self, request: harness.Request) -> harness.Reply:
        config: dict[str, Any] = {
            "system_instruction": request.system,
            "max_output_tokens": request.max_output_tokens,
            "automatic_continuation": False,  # it would resend and bill again, outside the budget
            "automatic_function_calling": {"disable": True},
        }
        if not self.options.cloud:  # Vertex has neither switch
            config |= {"store": False} | ({} if request.cache else {"cache_control": {"mode": "OFF"}})
        if request.schema:
            config |= {"response_mime_type": "application/json", "response_json_schema": request.schema}
        if self.options.effort:
            config["thinking_config"] = {"thinking_level": self.options.effort}
        turns = [
            {"role": "user" if role == "user" else "model", "parts": list(map(_part, parts))}
            for role, parts in request.messages
        ]
        return _reply(await self.client.aio.models.generate_content(model=self.model, contents=turns, config=config))

    def explain(self, error: Exception) -> harness.ApiError | None:
        from google.genai.errors import APIError

        if not isinstance(error, APIError):
            return credentials_fault(error)
        details = json.dumps(error.details, default=str)
        delay = re.search(r'"retryDelay": "(\d+(?:\.\d+)?)s"', details)
        answer = harness.ApiError(str(error.message), error.code, getattr(error.response, "headers", None))
        answer.wait = float(delay[1]) if delay else None
        if error.code == 429 and re.search(r"per.?day|daily", details, re.IGNORECASE):
            answer.cause = "quota"
        elif re.search("API_KEY_INVALID|API key not valid|FAILED_PRECONDITION", details):
            answer.cause = "credentials"
        return answer

    async def disconnect(self) -> None:
        await self._http.aclose()


def _part(part: str | harness.Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"text": part}
    return {"inline_data": {"data": part.read(), "mime_type": part.media_type}}


def _reply(response: Any) -> harness.Reply:
    usage = None
    counts = response.usage_metadata
    if counts and counts.prompt_token_count:
        usage = harness.Usage.reported(
            input=counts.prompt_token_count + (counts.tool_use_prompt_token_count or 0),
            read=counts.cached_content_token_count,
            output=(counts.candidates_token_count or 0) + (counts.thoughts_token_count or 0),
            reasoning=counts.thoughts_token_count,
        )
    candidate = response.candidates[0] if response.candidates else None
    finish = candidate.finish_reason.value if candidate and candidate.finish_reason else ""
    blocked = _BLOCKED.search(finish) or (response.prompt_feedback and response.prompt_feedback.block_reason)
    parts = candidate.content.parts or [] if candidate and candidate.content else []
    text = "".join(part.text or "" for part in parts if not part.thought)
    if text and usage and not counts.candidates_token_count:
        usage = None
    outcome = "refusal" if blocked else _FINISH_REASONS.get(finish, "api_error")
    return harness.Reply(text, outcome, usage, response.model_version)
