"""Anthropic's Message Batches API. A batch has no name of ours, so a lost one is known only by its time and size."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, suppress
from typing import Any

import harness

from .shared import json_lines, nested_field

_STATUS = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}
"""What an ordinary call would have had, by the type of an item's error."""


class AnthropicBatches(harness.BatchApi):
    max_requests = 100_000
    max_bytes = 128_000_000  # half of the provider's limit, since a batch is built in memory
    keeps_token = False

    def __init__(self, client: Any, read_error: Callable[[Any, int], harness.ApiError]) -> None:
        self._client = client
        self._batches = client.messages.batches
        self._read_error = read_error

    def line(self, id: str, body: dict[str, Any]) -> dict[str, Any]:
        return {"custom_id": id, "params": body}

    async def check(self) -> None:
        await self._batches.list(limit=1)

    async def create(self, token: str, lines: Sequence[dict[str, Any]], upload: str | None) -> str:
        return str((await self._batches.create(requests=lines)).id)

    async def find(self, token: str, requests: int, since: float) -> AsyncIterator[str]:
        async for batch in self._batches.list(limit=1000):  # newest first
            if batch.created_at.timestamp() < since:
                return
            if sum(batch.request_counts.to_dict().values()) == requests:
                yield batch.id

    async def status(self, id: str) -> harness.BatchStatus:
        batch = await self._batches.retrieve(id)
        counts = batch.request_counts
        if batch.processing_status != "ended":
            return harness.BatchStatus("running", counts.succeeded)
        if counts.canceled:
            return harness.BatchStatus("cancelled", counts.succeeded)
        return harness.BatchStatus("expired" if counts.expired else "completed", counts.succeeded)

    async def results(self, id: str, status: harness.BatchStatus) -> AsyncIterator[tuple[str, Any]]:
        """Not from the batch's `results_url`, which would take the key past a proxy that the study names."""
        import httpx2

        path = f"/v1/messages/batches/{id}/results"
        options = {"headers": {"Accept": "application/binary"}}
        async with aclosing(
            await self._client.get(path, cast_to=httpx2.Response, options=options, stream=True)
        ) as reply:
            async for line in json_lines(reply):
                kind = nested_field(line, "result", "type")
                if kind == "succeeded":
                    yield str(line.get("custom_id")), nested_field(line, "result", "message") or {}
                elif kind == "errored":
                    error = nested_field(line, "result", "error", "error")
                    http_status = _STATUS.get(str(nested_field(error, "type")), 500)
                    yield str(line.get("custom_id")), self._read_error(error, http_status)
                else:
                    yield str(line.get("custom_id")), None

    async def delete(self, token: str, upload: str | None, id: str | None) -> None:
        from anthropic import NotFoundError

        if id:
            with suppress(NotFoundError):
                await self._batches.delete(id)
