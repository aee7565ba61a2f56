"""Lowers concurrency on a rate limit, and raises it again as calls succeed."""

import asyncio


class Throttle:
    def __init__(self, highest_limit: int, *, serial_until_first_reply: bool = False) -> None:
        self._alone = serial_until_first_reply
        self._highest_limit = highest_limit
        self._limit = float(highest_limit)
        self._active = 0
        self._cuts = 0
        self._freed = asyncio.Event()

    async def enter(self) -> int:
        """Wait for a slot. Give the ticket back to `leave`."""
        while self._active >= (1 if self._alone else int(self._limit)):
            self._freed.clear()
            await self._freed.wait()
        self._active += 1
        return self._cuts

    def leave(self, ticket: int, *, answered: bool, rate_limited: bool) -> None:
        if rate_limited and ticket == self._cuts:  # a call that was sent before the last cut is no reason for another
            self._limit = max(1.0, min(self._limit, self._active) / 2)
            self._cuts += 1
        elif answered:
            self._alone = False
            self._limit = min(self._highest_limit, self._limit + self._limit**-0.5)
        self._active -= 1
        self._freed.set()
