"""How a stage tells whoever is watching how far it is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Shows nothing. The command line has its own."""

    @contextmanager
    def step(self, title: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """One piece of work. Call what it yields with each amount done."""
        yield lambda amount: None
