"""Puts each provider's stream of events together into the form of its whole reply.

A stream can close early without any error, so only its own last event gives the reply an end.
"""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from .shared import nested_field

Events = AsyncIterator[Any]


async def whole_body(response: Any, join: Callable[[Events], Awaitable[Any]]) -> Any:
    """The JSON of an HTTP response. A server may answer in either form, whichever was asked for."""
    try:
        if "text/event-stream" in response.headers.get("content-type", ""):
            return await join(_events(response))
        await response.aread()
        return response.json()
    finally:
        await response.aclose()


async def _events(response: Any) -> Events:
    import httpx2

    async for event in httpx2.EventSource(response, max_event_size=None):
        if event.data.strip() not in ("", "[DONE]"):
            yield json.loads(event.data)


async def join_chat(events: Events) -> dict[str, Any]:
    body: dict[str, Any] = {}
    pieces: dict[str, list[Any]] = {"content": [], "reasoning": [], "reasoning_content": [], "refusal": []}
    tokens: list[Any] = []
    choice: dict[str, Any] = {"finish_reason": "error", "logprobs": {"content": tokens}}
    async for event in events:
        body |= {name: event[name] for name in ("model", "usage", "error", "service_tier") if event.get(name)}
        change = nested_field(event, "choices", 0) or {}
        choice |= {name: change[name] for name in ("finish_reason", "error") if change.get(name)}
        tokens += nested_field(change, "logprobs", "content") or []
        for name, found in pieces.items():
            piece = nested_field(change, "delta", name)
            if piece:
                found.append(piece)
    blocks = [block for piece in pieces.pop("content") for block in (piece if isinstance(piece, list) else [piece])]
    message = {name: "".join(map(str, found)) for name, found in pieces.items()} | {"content": blocks}
    return body | {"choices": [choice | {"message": message}]}


async def join_responses(events: Events) -> dict[str, Any]:
    body: dict[str, Any] = {}
    has_begun = False
    thoughts: list[str] = []
    async for event in events:
        if event.get("type") in ("response.completed", "response.incomplete", "response.failed"):
            body = event["response"]
        elif event.get("type") == "error" or event.get("error"):
            body = {"error": event.get("error") or event}
        elif event.get("type") == "response.output_item.added":
            has_begun = True
        elif event.get("type") in ("response.reasoning_text.delta", "response.reasoning_summary_text.delta"):
            thoughts.append(str(event.get("delta") or ""))
    if thoughts and not body.get("output"):  # the stream broke off, or failed
        body["output"] = [{"type": "reasoning", "content": [{"text": "".join(thoughts)}]}]
    return body | {"has_begun": has_begun}


async def join_messages(events: Events) -> dict[str, Any]:
    body: dict[str, Any] = {}
    usage: dict[str, Any] = {}
    pieces: dict[str, list[str]] = {"thinking": [], "text": []}
    has_begun = False
    async for event in events:
        kind = event.get("type")
        if kind == "message_start":
            has_begun = True
            body["model"] = nested_field(event, "message", "model")
            usage |= nested_field(event, "message", "usage") or {}
        elif kind in ("content_block_start", "content_block_delta"):
            for name, found in pieces.items():
                found.append(nested_field(event.get("delta") or event.get("content_block"), name) or "")
        elif kind == "message_delta":  # only now are the counts final
            usage |= {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
            body |= {**event["delta"], "usage": usage}
        elif kind == "error":
            body["error"] = event.get("error")
    content = [{"type": name, name: "".join(found)} for name, found in pieces.items() if any(found)]
    return body | {"content": content, "has_begun": has_begun}


async def join_gemini(events: Events) -> dict[str, Any]:
    body: dict[str, Any] = {}
    parts: list[Any] = []
    tokens: dict[str, list[Any]] = {"chosenCandidates": [], "topCandidates": []}
    finish = None
    async for event in events:
        body |= event
        parts += nested_field(event, "candidates", 0, "content", "parts") or []
        finish = nested_field(event, "candidates", 0, "finishReason") or finish
        for name, found in tokens.items():
            found += nested_field(event, "candidates", 0, "logprobsResult", name) or []
    if not finish and "promptFeedback" not in body:  # the counts so far are not the bill
        body["has_begun"] = body.pop("usageMetadata", None) is not None
    return body | {"candidates": [{"content": {"parts": parts}, "finishReason": finish, "logprobsResult": tokens}]}
