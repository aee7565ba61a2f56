"""The calls that are being bought now. The ledger has no reply to them yet, so another job would buy them again."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class CallsInFlight:
    def __init__(self) -> None:
        self._ends: dict[str, asyncio.Event] = {}
        """By the call's key."""

    def __contains__(self, key: str) -> bool:
        return key in self._ends

    async def wait_for(self, key: str) -> None:
        """Until the call has ended, with or without a reply."""
        await self._ends[key].wait()

    @contextmanager
    def buying(self, key: str) -> Iterator[None]:
        self._ends[key] = asyncio.Event()
        try:
            yield
        finally:
            self._ends.pop(key).set()
