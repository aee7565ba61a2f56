"""OpenAI's batch API: a file of requests goes in, and a file of replies and one of errors come out."""

import json
from collections.abc import AsyncIterator, Awaitable, Sequence
from typing import Any

import harness

from .openai_client import read_error
from .shared import json_lines, nested_field

_ENDPOINT = "/v1/responses"
_ENDINGS = ("completed", "expired", "cancelled", "failed")
_NEVER_RUN = ("batch_expired", "batch_cancelled")
_INPUT_SECONDS = 3 * 86_400
"""The provider itself deletes the requests after this long, in case the batch is never collected."""
_TOKEN = "onco_harness"


class OpenAIBatches(harness.BatchApi):
    max_requests = 50_000
    max_bytes = 100_000_000  # half of the provider's limit, since a batch is built in memory

    def __init__(self, client: Any) -> None:
        self._client = client

    def line(self, id: str, body: dict[str, Any]) -> dict[str, Any]:
        return {"custom_id": id, "method": "POST", "url": _ENDPOINT, "body": body}

    async def check(self) -> None:
        await self._client.batches.list(limit=1)

    async def upload(self, token: str, lines: Sequence[dict[str, Any]]) -> str:
        content = "".join(f"{json.dumps(line)}\n" for line in lines).encode()
        expiry = {"anchor": "created_at", "seconds": _INPUT_SECONDS}
        file = await self._client.files.create(file=(f"{token}.jsonl", content), purpose="batch", expires_after=expiry)
        return str(file.id)

    async def create(self, token: str, lines: Sequence[dict[str, Any]], upload: str | None) -> str:
        terms = {"endpoint": _ENDPOINT, "completion_window": "24h", "metadata": {_TOKEN: token}}
        return str((await self._client.batches.create(input_file_id=upload, **terms)).id)

    async def find(self, token: str, requests: int, since: float) -> AsyncIterator[str]:
        async for batch in self._client.batches.list(limit=100):  # its order is not documented, so all are read
            if nested_field(batch.metadata, _TOKEN) == token:
                yield batch.id

    async def status(self, id: str) -> harness.BatchStatus:
        batch = (await self._client.batches.retrieve(id)).to_dict(warnings=False)
        state: Any = batch["status"] if batch["status"] in _ENDINGS else "running"
        said = nested_field(batch, "errors", "data", 0)
        error = read_error(said) if said else None
        if error and nested_field(said, "code") == "token_limit_exceeded":
            error.cause = "rate_limit"
        files = [batch[name] for name in ("output_file_id", "error_file_id") if batch.get(name)]
        return harness.BatchStatus(state, nested_field(batch, "request_counts", "completed") or 0, error, files)

    async def results(self, id: str, status: harness.BatchStatus) -> AsyncIterator[tuple[str, Any]]:
        for file in status.details:
            async with self._client.files.with_streaming_response.content(file) as response:
                async for line in json_lines(response.http_response):
                    yield str(line.get("custom_id")), _result(line)

    async def delete(self, token: str, upload: str | None, id: str | None) -> None:
        """The batch object itself cannot be deleted. It holds no request or reply."""
        files = [upload]
        if upload is None:
            stored = self._client.files.list(purpose="batch")
            files = [file.id async for file in stored if file.filename == f"{token}.jsonl"]
        status = await _unless_gone(self.status(id)) if id else None
        for file in [*files, *(status.details if status else ())]:
            await _unless_gone(self._client.files.delete(file))


def _result(line: dict[str, Any]) -> Any:
    status = nested_field(line, "response", "status_code")
    body = nested_field(line, "response", "body")
    if status == 200:
        return body or {}
    error = line.get("error") or nested_field(body, "error") or body
    return None if nested_field(error, "code") in _NEVER_RUN else read_error(error, status)


async def _unless_gone(request: Awaitable[Any]) -> Any:
    from openai import NotFoundError

    try:
        return await request
    except NotFoundError:
        return None
