"""What the SDKs have in common."""

import base64
import json
import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any
from urllib.request import getproxies

import harness

_CHATTY = ("anthropic._base_client", "openai._base_client", "google_genai", "httpcore2", "botocore")
_NEVER_PROXIED = ("all://localhost", "all://127.0.0.1", "all://127.0.0.0/8", "all://[::1]")
"""A model on this machine gets text that may not leave it."""
_CREDENTIAL_LIBRARIES = ("google.auth", "botocore", "boto3")


def http_client() -> Any:
    """A client whose deadline is the engine's, and whose long silent calls a NAT does not drop."""
    import httpx2

    for name in _CHATTY:  # at DEBUG these log prompts or headers
        logging.getLogger(name).setLevel(max(logging.INFO, logging.getLogger(name).level))
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
    keepalive = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
    if hasattr(socket, "TCP_KEEPIDLE"):
        keepalive.append((socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60))
    # A transport of our own would bypass the proxy that the environment names.
    proxied = {"http", "https", "all"} & set(getproxies())
    transport = None if proxied else httpx2.AsyncHTTPTransport(limits=limits, socket_options=keepalive)
    timeout = httpx2.Timeout(None, connect=10)
    return httpx2.AsyncClient(transport=transport, mounts=dict.fromkeys(_NEVER_PROXIED), limits=limits, timeout=timeout)


def client_settings(client: Any, **more: Any) -> dict[str, Any]:
    """For the OpenAI and Anthropic clients. A stated timeout also lifts Anthropic's cap on `max_tokens`."""
    return {"http_client": client, "timeout": client.timeout, "max_retries": 0, **more}


def cache_points(request: harness.Request) -> list[int]:
    """In the first of `marked_messages`, the parts up to which the provider should cache the prompt."""
    after_examples = [request.shared_parts - 1] if request.shared_parts else []
    after_record = [-2] if request.after_record else []
    after_question = [-1] if request.cache else []
    return [*after_examples, *after_record, *after_question]


def marked_messages(request: harness.Request) -> list[tuple[str, tuple[str | harness.Image, ...]]]:
    """The messages, with a part ending at each point to cache."""
    (role, (*parts, text)), *others = request.messages
    if not request.after_record:
        return list(request.messages)
    assert isinstance(text, str)
    return [(role, (*parts, text[: -request.after_record], text[-request.after_record :])), *others]


def deployment_of(model: harness.LanguageModel) -> str | None:
    """On Azure even a model's own name is that of a deployment, which may stand for another model."""
    return model.options.deployment or (model.model if model.options.cloud == "azure" else None)


def from_environment(*names: str) -> str:
    return " ".join(filter(None, map(os.environ.get, names)))


def encoded(image: harness.Image) -> str:
    return base64.b64encode(image.read()).decode()


def data_url(image: harness.Image) -> str:
    return f"data:{image.media_type};base64,{encoded(image)}"


def nested_field(value: Any, *keys: str | int) -> Any:
    """A nested field of a reply, or `None`. It never raises, so that a malformed reply's usage is still counted."""
    for key in keys:
        try:
            value = value[key]
        except (LookupError, TypeError):
            return None
    return value


async def json_lines(response: Any) -> AsyncIterator[dict[str, Any]]:
    """The readable objects of a JSONL download. Only a line feed ends one, since its text may hold other breaks."""
    rest = b""
    async for chunk in response.aiter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in filter(None, map(_json_object, lines)):
            yield line
    for line in filter(None, [_json_object(rest)]):
        yield line


def _json_object(line: bytes) -> dict[str, Any] | None:
    with suppress(ValueError):
        found = json.loads(line)
        return found if isinstance(found, dict) else None
    return None


def credentials_fault(error: Exception) -> harness.ApiError | None:
    """A cloud's own library could not find or refresh credentials, or is not installed."""
    for cause in (error, error.__cause__):
        if isinstance(cause, ImportError) or type(cause).__module__.startswith(_CREDENTIAL_LIBRARIES):
            return harness.ApiError(str(cause), cause="credentials")
    if isinstance(error, RuntimeError) and "could not resolve" in str(error).lower():
        return harness.ApiError(str(error), cause="credentials")
    return None
