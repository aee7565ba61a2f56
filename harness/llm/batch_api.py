"""What an adapter says about its provider's batch API. The engine journals, budgets, waits and recovers."""

from collections.abc import AsyncIterator, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from harness.llm.messages import ApiError


class BatchStatus(NamedTuple):
    state: Literal["running", "completed", "expired", "cancelled", "failed"]
    answered: int = 0
    """How many of its requests the provider has answered and billed so far."""
    error: ApiError | None = None
    """Why it has `failed` as a whole. The cause `rate_limit` means that the account's queue has no room for it."""
    details: Any = None
    """Whatever `results` needs."""


class BatchApi:
    """Its methods raise what the adapter's `post` would, and never retry by themselves.

    A `token` is the engine's own name for a batch: 24 letters and digits, saved before anything is sent.
    """

    max_requests: ClassVar[int]
    max_bytes: ClassVar[int]
    """Of one batch's lines, as JSON."""
    keeps_token: ClassVar[bool] = True
    """Whether `find` is sure of a batch. If not, the engine waits for each one's end, and looks at its ids."""

    def line(self, id: str, body: dict[str, Any]) -> dict[str, Any]:
        """One request of a batch, from what `build_body` gave."""
        raise NotImplementedError

    async def check(self) -> None:
        """Make a free request that only a server with this API answers."""
        raise NotImplementedError

    async def upload(self, token: str, lines: Sequence[dict[str, Any]]) -> str | None:
        """Store the lines, if that is a step of its own, and return their id. Nothing may be billed yet."""
        return None

    async def create(self, token: str, lines: Sequence[dict[str, Any]], upload: str | None) -> str:
        """Start the batch, and return its id."""
        raise NotImplementedError

    def find(self, token: str, requests: int, since: float) -> AsyncIterator[str]:
        """The ids of the batches that may be this one, whose `create` gave no answer. None is older than `since`."""
        raise NotImplementedError

    async def status(self, id: str) -> BatchStatus:
        raise NotImplementedError

    def results(self, id: str, status: BatchStatus) -> AsyncIterator[tuple[str, Any]]:
        """Of a batch that has ended: each request's id, with a body for `read_reply` or an `ApiError`.

        A request that was never run has `None`, or is left out.
        """
        raise NotImplementedError

    async def delete(self, token: str, upload: str | None, id: str | None) -> None:
        """Remove all that the provider stores of it, even if some is gone already.

        With no `id`, there is no batch. With no `upload`, one may still have arrived.
        """
        raise NotImplementedError
