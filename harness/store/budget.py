"""The cap on a run folder's API spend. `llm/calls.py` works out how much each call must reserve."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

from harness.errors import BudgetReached, Stopped
from harness.store.calls_in_flight import CallsInFlight
from harness.store.ledger import Ledger


class Budget:
    """The cap on a run folder's API spend. A call reserves the most that it can cost, until its cost is known."""

    def __init__(self, cap: float, ledger: Ledger) -> None:
        self.cap = cap
        spend = ledger.spend()
        self.spent = spend["api_cost_usd"]
        self.committed = committed(spend)
        """What is spent, and what is held for calls in flight or of unknown cost."""
        self._in_flight = 0
        self._attempts_holding = 0
        self._settled = asyncio.Event()

    async def reserve(self, usd: float, check: Callable[[], None]) -> None:
        """Wait until `usd` fits under the cap, or stop if it never will."""
        await self._wait_for_room(usd, check, lambda: self._in_flight)  # an attempt may be waiting for this call
        self.committed += usd
        self._in_flight += 1

    def settle(self, reserved: float, cost: float | None) -> None:
        self.committed += 0 if cost is None else cost - reserved
        self.spent += cost or 0
        self._in_flight -= 1
        self._settled.set()

    def add(self, usd: float) -> None:
        """Spend that a predictor reports itself, or that a batch's reply shows."""
        self.spent += usd
        self.committed += usd

    @property
    def room(self) -> float:
        return self.cap - self.committed

    def hold(self, usd: float) -> None:
        """For a batch, which must fit the `room`. It outlasts this process, as calls of unknown cost in the ledger."""
        self.committed += usd

    def release(self, usd: float) -> None:
        self.committed -= usd

    @asynccontextmanager
    async def holding(self, usd: float, check: Callable[[], None]) -> AsyncIterator[None]:
        """Reserve what an attempt may spend by itself, until it ends. What it reports goes to `add`."""
        await self._wait_for_room(usd, check, lambda: self._in_flight + self._attempts_holding)
        self.committed += usd
        self._attempts_holding += 1
        try:
            yield
        finally:
            self.committed -= usd
            self._attempts_holding -= 1
            self._settled.set()

    async def _wait_for_room(self, usd: float, check: Callable[[], None], unsettled: Callable[[], int]) -> None:
        check()
        while usd and self.committed + usd > self.cap:
            if not unsettled():
                self.stop(usd)
            self._settled.clear()
            await self._settled.wait()
            check()

    def stop(self, usd: float) -> NoReturn:
        raise BudgetReached(
            f"the budget of ${self.cap:,.2f} is reached: ${self.committed:,.2f} is spent or held for calls of unknown "
            f"cost, and the next call could cost up to ${usd:,.2f}. Raise budget= to go on."
        )


def committed(spend: Mapping[str, Any]) -> float:
    """What counts against the cap, from `Ledger.spend`."""
    return float(spend["api_cost_usd"] + spend["unknown_cost_limit_usd"])


@dataclass
class Account:
    """The ledger and the budget, as one job's model calls use them."""

    job: int
    ledger: Ledger
    budget: Budget
    concurrency: int
    warn: Callable[[str], None]
    stopped: Stopped | None = None
    replies: int = 0
    """How many of its calls have been answered."""
    throttles: dict[str, Any] = field(default_factory=dict)
    """By model and endpoint. Jobs that run side by side share them, as they share the provider's rate limit."""
    calls_in_flight: CallsInFlight = field(default_factory=CallsInFlight)
    """Jobs that run side by side share them too."""
    study_jobs: frozenset[int] = frozenset()
    """The jobs of all the study's models, this one among them."""

    def check(self) -> None:
        """Once the run is stopping, calls in flight finish but no other starts."""
        if self.stopped:
            raise self.stopped


CURRENT_ACCOUNT: ContextVar[Account] = ContextVar("account")
"""Set while a job's predictions are made."""
