"""Gemini's batch API. Requests go inline. Replies come inline or in a file, as the provider chooses."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import harness

from .shared import json_lines, nested_field

_STATUS = {3: 400, 9: 400, 11: 400, 16: 401, 7: 403, 5: 404, 8: 429, 14: 503, 4: 504}
"""What an ordinary call would have had, by the code of google.rpc."""
_ENDINGS: dict[str, Any] = {
    "SUCCEEDED": "completed",
    "PARTIALLY_SUCCEEDED": "completed",
    "EXPIRED": "expired",
    "CANCELLED": "cancelled",
    "FAILED": "failed",
}


class GoogleBatches(harness.BatchApi):
    max_requests = 100_000
    max_bytes = 19_500_000

    def __init__(
        self,
        request: Callable[..., Awaitable[Any]],
        download: Callable[[str], Awaitable[Any]],
        model: str,
        read_error: Callable[[Any, int, Any], harness.ApiError],
    ) -> None:
        """`request(method, path, ...)` returns a reply's JSON, `download(file)` a response; `model` is a path."""
        self._request = request
        self._download = download
        self._model = model
        self._read_error = read_error
        self._result_files: dict[str, str | None] = {}
        """By batch that has ended. It spares `delete` a second download of inline replies."""

    def line(self, id: str, body: dict[str, Any]) -> dict[str, Any]:
        return {"request": body, "metadata": {"key": id}}

    async def check(self) -> None:
        await self._request("GET", "batches", params={"pageSize": 1})

    async def create(self, token: str, lines: Sequence[dict[str, Any]], upload: str | None) -> str:
        batch = {"displayName": token, "inputConfig": {"requests": {"requests": lines}}}
        return str((await self._request("POST", f"{self._model}:batchGenerateContent", json={"batch": batch}))["name"])

    async def find(self, token: str, requests: int, since: float) -> AsyncIterator[str]:
        query: dict[str, Any] = {"pageSize": 100}
        while True:
            page = await self._request("GET", "batches", params=query)
            for batch in page.get("operations") or []:
                if nested_field(batch, "metadata", "displayName") == token:
                    yield batch["name"]
            if not page.get("nextPageToken"):
                return
            query["pageToken"] = page["nextPageToken"]

    async def status(self, id: str) -> harness.BatchStatus:
        batch = await self._request("GET", id)
        about = batch["metadata"]
        state = _ENDINGS.get(str(about.get("state")).partition("_STATE_")[2], "running")
        answered = int(nested_field(about, "batchStats", "successfulRequestCount") or 0)
        error = self._error(batch["error"]) if batch.get("error") else None
        if error and error.status == 429 and not error.cause:
            error.cause = "rate_limit"
        output = about.get("output") or batch.get("response")
        if state != "running":
            self._result_files[id] = nested_field(output, "responsesFile")
        return harness.BatchStatus(state, answered, error, output)

    async def results(self, id: str, status: harness.BatchStatus) -> AsyncIterator[tuple[str, Any]]:
        async for line in self._lines(status.details):
            key = str(line.get("key") or nested_field(line, "metadata", "key"))
            if line.get("error"):
                yield key, self._error(line["error"])
            elif line.get("response") is not None:
                yield key, line["response"]

    async def _lines(self, output: Any) -> AsyncIterator[dict[str, Any]]:
        for line in nested_field(output, "inlinedResponses", "inlinedResponses") or []:
            yield line
        file = nested_field(output, "responsesFile")
        if file:
            async for line in json_lines(await self._download(file)):
                yield line

    async def delete(self, token: str, upload: str | None, id: str | None) -> None:
        """The file of replies goes first, since only its batch knows its name."""
        if not id:
            return
        if id not in self._result_files:
            with _unless_gone():
                await self.status(id)
        file = self._result_files.get(id)
        try:
            if file:
                with _unless_gone():
                    await self._request("DELETE", file)
        except harness.ApiError as error:
            if error.status in (400, 403):  # it will never go, and must not keep the requests there too
                await self._request("DELETE", id)
            raise
        with _unless_gone():
            await self._request("DELETE", id)

    def _error(self, error: Any) -> harness.ApiError:
        return self._read_error(nested_field(error, "message"), _STATUS.get(nested_field(error, "code"), 500), error)


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except harness.ApiError as error:
        if error.status != 404:
            raise
