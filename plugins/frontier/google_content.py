"""`google/MODEL`: Gemini's generateContent, at Google or on Vertex."""

import json
import re
from typing import Any, Literal
from urllib.parse import quote

from pydantic import Field

import harness

from .google_batches import GoogleBatches
from .request_options import TOP_LOGPROBS, SeededOptions, billing_in, read_tokens, sampling_fields, with_extras
from .shared import cache_points, credentials_fault, encoded, from_environment, http_client, nested_field
from .streams import Events, join_gemini, whole_body

_BLOCKED = re.compile(r"SAFETY|SPII|RECITATION|PROHIBITED|BLOCKLIST|LANGUAGE|MODEL_ARMOR|ESCALATION")
_FINISH_REASONS: dict[str, harness.FinishReason] = {
    "STOP": "complete",
    "MAX_TOKENS": "truncated",
    "CONTINUATION": "truncated",
}


class Google(harness.LanguageModel):
    """Google's models, such as google/gemini-3.8-flash. Needs GEMINI_API_KEY."""

    answers_version = 1

    class Options(SeededOptions):
        cloud: Literal["vertex"] | None = None
        """Reach the model through Vertex."""
        region: str | None = None
        """The cloud's region."""
        project: str | None = None
        """For Vertex."""
        api_version: str | None = Field(default=None, pattern=r"^\w+$")
        """The version in the path. Default: `v1`, or on Vertex the SDK's. LiteLLM's proxy needs `v1beta`."""

    wire_version = "1"
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    provider_limits = harness.Limits(input_tokens=900_000, images=3000, bytes=19_000_000)
    default_endpoint = "https://generativelanguage.googleapis.com"
    optional_fields = ("cache_control",)
    gives_logprobs = True
    client: Any

    @property
    def billing_asked(self) -> harness.Billing:
        return billing_in(self.options.service_tier)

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
        self._http = http_client()
        if self.options.cloud:
            self.client = self._vertex_client()
        elif from_environment("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE").lower() in ("1", "true"):
            raise harness.InputError(f"the environment asks for Vertex; give {self.use} the option cloud: vertex")
        else:
            self._http.headers["x-goog-api-key"] = self.key()

    def _vertex_client(self) -> Any:
        from google import genai
        from google.oauth2.credentials import Credentials

        options = self.options
        # With aiohttp the SDK would resend after a dropped connection, whatever its retry options say.
        http: Any = {"base_url": options.base_url, "retry_options": {"attempts": 1}, "httpx_async_client": self._http}
        if options.api_version:
            http["api_version"] = options.api_version
        token = self.key("GOOGLE_OAUTH_ACCESS_TOKEN", required=False)
        login: Any = {"project": options.project, "location": options.region}
        login["credentials"] = Credentials(token) if token else None  # type: ignore[no-untyped-call]
        return genai.Client(enterprise=True, http_options=http, **login)

    def build_body(self, request: harness.Request) -> dict[str, Any]:
        config: dict[str, Any] = {"maxOutputTokens": request.max_output_tokens, **sampling_fields(self, "topP")}
        if request.choices:
            config |= {"responseLogprobs": True, "logprobs": TOP_LOGPROBS}
        if request.schema:
            config |= {"responseMimeType": "application/json", "responseJsonSchema": request.schema}
        if self.options.effort:
            config["thinkingConfig"] = {"thinking_level": self.options.effort.upper()}
        if self.options.reasoning_summary:
            config.setdefault("thinkingConfig", {})["include_thoughts"] = True
        turns = [
            {"role": "user" if role == "user" else "model", "parts": list(map(_part, parts))}
            for role, parts in request.messages
        ]
        system = {"role": "user", "parts": [{"text": request.system}]}
        body: dict[str, Any] = {"contents": turns, "systemInstruction": system, "generationConfig": config}
        if not self.options.cloud:  # Vertex has neither switch
            body["store"] = False
            if not cache_points(request) and "cache_control" not in request.refused_fields:
                body["cacheControl"] = {"mode": "OFF"}
        return with_extras(body, self.options, "serviceTier")

    async def post(self, body: dict[str, Any], *, stream: bool) -> Any:
        """With a key it is a plain request, since the SDK's conversions would take longer than all the rest."""
        if self.options.cloud:
            return await self._post_to_vertex(body, stream=stream)
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        url = self._url(f"{self._model_path}:{method}")
        response = await self._http.send(self._http.build_request("POST", url, json=body), stream=True)
        if response.is_success:
            return await whole_body(response, join_gemini)
        await response.aread()
        raise self._rejection(response)

    @property
    def _model_path(self) -> str:
        return quote(self.model if self.model.startswith(("models/", "tunedModels/")) else f"models/{self.model}")

    def _url(self, path: str) -> str:
        return f"{self.address or self.default_endpoint}/{self.options.api_version or 'v1'}/{path}"

    async def _request(self, method: str, path: str, **content: Any) -> Any:
        response = await self._http.request(method, self._url(path), **content)
        if not response.is_success:
            raise self._rejection(response)
        return response.json() if response.content else {}

    async def _download(self, file: str) -> Any:
        """From the documented address, so that no redirect has to be followed with the key."""
        url = f"{self.address or self.default_endpoint}/download/v1beta/{file}:download"
        response = await self._http.get(url, params={"alt": "media"})
        if not response.is_success:
            raise self._rejection(response)
        return response

    def _rejection(self, response: Any) -> harness.ApiError:
        try:
            said = response.json()
        except ValueError:
            said = response.text
        error = nested_field(said, "error") or nested_field(said, 0, "error") or said
        answer = _read_error(nested_field(error, "message"), response.status_code, error, response.headers)
        if response.status_code in (404, 405) and self.is_third_party_server and not self.options.api_version:
            answer.advice = "a proxy may need api_version: v1beta"
        return answer

    async def _post_to_vertex(self, body: dict[str, Any], *, stream: bool) -> Any:
        config = {
            "automatic_continuation": False,  # it would resend and bill again, outside the budget
            "automatic_function_calling": {"disable": True},
            "http_options": {"extra_body": body},  # its contents replace the ones below
        }
        arguments = {"model": self.model, "contents": "-"}
        if stream:
            return await join_gemini(self._vertex_events(**arguments, config=config))
        config["should_return_http_response"] = True
        response = await self.client.aio.models.generate_content(**arguments, config=config)
        return json.loads(response.sdk_http_response.body)

    async def _vertex_events(self, **arguments: Any) -> Events:
        from google.genai.errors import APIError

        has_begun = False
        try:
            async for chunk in await self.client.aio.models.generate_content_stream(**arguments):
                has_begun = True
                yield chunk.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"sdk_http_response"})
        except APIError as error:
            if not has_begun:
                raise
            yield {"error": {"code": error.code, "message": error.message}}

    @property
    def has_batch_api(self) -> bool:
        return not self.options.cloud

    def batch_api(self) -> harness.BatchApi:
        return GoogleBatches(self._request, self._download, self._model_path, _read_error)

    def read_reply(self, body: Any) -> harness.Reply:
        candidate = nested_field(body, "candidates", 0)
        parts = nested_field(candidate, "content", "parts") or []
        text = "".join(part.get("text") or "" for part in parts if not part.get("thought"))
        finish = str(nested_field(candidate, "finishReason"))
        blocked = _BLOCKED.search(finish) or nested_field(body, "promptFeedback", "blockReason")
        error = nested_field(body, "error")
        return harness.Reply(
            text,
            "refusal" if blocked else _FINISH_REASONS.get(finish, "api_error"),
            _usage(nested_field(body, "usageMetadata"), has_text=bool(text)),
            nested_field(body, "modelVersion"),
            reasoning="".join(part.get("text") or "" for part in parts if part.get("thought")),
            error=_read_error(nested_field(error, "message"), nested_field(error, "code"), error) if error else None,
            has_begun=bool(nested_field(body, "has_begun")),
            billing=_billing(nested_field(body, "usageMetadata")),
            tokens=_tokens(nested_field(candidate, "logprobsResult")),
        )

    def explain(self, error: Exception) -> harness.ApiError | None:
        if not self.options.cloud:
            return None
        from google.genai.errors import APIError

        if not isinstance(error, APIError):
            return credentials_fault(error)
        return _read_error(error.message, error.code, error.details, getattr(error.response, "headers", None))

    async def disconnect(self) -> None:
        await self._http.aclose()


def _part(part: str | harness.Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"text": part}
    return {"inlineData": {"data": encoded(part), "mime_type": part.media_type}}


def _read_error(message: Any, status: Any, details: Any, headers: Any = None) -> harness.ApiError:
    details = json.dumps(details, default=str)
    delay = re.search(r'"retryDelay": "(\d+(?:\.\d+)?)s"', details)
    answer = harness.ApiError(str(message or details), status if isinstance(status, int) else None, headers)
    answer.wait = float(delay[1]) if delay else None
    if status == 429 and re.search(r"per.?day|daily", details, re.IGNORECASE):
        answer.cause = "quota"
    elif re.search("API_KEY_INVALID|API key not valid|FAILED_PRECONDITION", details):
        answer.cause = "credentials"
    return answer


def _billing(counts: Any) -> harness.Billing:
    """Vertex names the tier as a type of traffic."""
    on_vertex = {"ON_DEMAND_FLEX": "flex", "ON_DEMAND_PRIORITY": "priority"}.get(
        str(nested_field(counts, "trafficType"))
    )
    return billing_in(on_vertex or str(nested_field(counts, "serviceTier") or "standard").lower())


def _tokens(result: Any) -> list[harness.Token]:
    considered = [nested_field(step, "candidates") for step in nested_field(result, "topCandidates") or []]
    return read_tokens(nested_field(result, "chosenCandidates"), considered, "logProbability")


def _usage(counts: Any, *, has_text: bool) -> harness.Usage | None:
    prompt, tools, answer, thoughts, total = (
        nested_field(counts, f"{name}TokenCount") or 0
        for name in ("prompt", "toolUsePrompt", "candidates", "thoughts", "total")
    )
    output = max(answer + thoughts, total - prompt - tools)
    if has_text and output == thoughts:
        return None
    read = nested_field(counts, "cachedContentTokenCount")
    return harness.Usage.reported(input=prompt + tools, read=read, output=output, reasoning=thoughts)
