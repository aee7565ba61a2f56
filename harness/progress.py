"""How a stage reports its progress, and asks before it spends money."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any


@dataclass
class Tally:
    """How a step of predictions stands. The stage keeps it up to date, and a progress bar reads it."""

    done_before: int = 0
    """By earlier runs, so they say nothing about this one's pace."""
    failed: int = 0
    spend: Callable[[], tuple[float, float]] | None = None
    """If the step makes paid calls: gives what the run folder has spent by now, and its cap, in USD."""
    has_pace: bool = True
    """Whether what is done so far tells how long the rest will take."""


class Progress:
    """Shows nothing and agrees to nothing. The command line has a subclass that prints and asks."""

    @contextmanager
    def step(self, title: str, total: int | None = None, tally: Tally | None = None) -> Iterator[Callable[[int], None]]:
        """One piece of work. Call what it yields with each amount done."""
        yield lambda amount: None

    def note(self, message: str) -> None:
        """A line on how the work goes."""

    def confirm(self, estimates: Sequence[Mapping[str, Any]], most_usd: float) -> bool:
        """Whether a person agrees to this spend."""
        return False
