"""Measures each attempt's share of the machine's time, when several attempts run at once."""

import time


class MachineClock:
    """Divides time between the attempts in flight, so that their shares add up to the time that passed."""

    def __init__(self) -> None:
        self._active = 0
        self._share = 0.0
        self._since = 0.0

    def tick(self, change: int) -> float:
        """Note that an attempt starts (1) or ends (-1). Its share is the difference of its two readings."""
        now = time.perf_counter()
        if self._active:
            self._share += (now - self._since) / self._active
        self._active = self._active + change
        self._since = now
        return self._share
