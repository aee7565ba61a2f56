"""How a stage reports its progress, and asks before it spends money."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any


class Progress:
    """Shows nothing and agrees to nothing. The command line has a subclass that prints and asks."""

    @contextmanager
    def step(self, title: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """One piece of work. Call what it yields with each amount done."""
        yield lambda amount: None

    def confirm(self, estimates: Sequence[Mapping[str, Any]], most_usd: float) -> bool:
        """Whether a person agrees to this spend."""
        return False
