"""The figures that scorer plugins add to a leaderboard."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from ..privacy import describe
from ..registry import Registry
from ..scorer import Figure, Scorer
from .boards import Board, Record, boards_of

T = TypeVar("T")


def scorer_figures(board: Board, registry: Registry, use: Callable[[Figure], T]) -> tuple[list[T], list[str]]:
    """What `use` makes of each figure, and the faults. A fault costs only that scorer's figures."""
    made: list[T] = []
    seen: list[Figure] = []
    faults = []
    for item in [] if board.parts else registry.serving("scorer", board.task["kind"]):
        if item.value.figures.__func__ is Scorer.figures.__func__:  # type: ignore[attr-defined]
            continue
        copies = defaultdict(list, {name: list(map(dict, records)) for name, records in board.records.items()})
        try:
            for figure in item.value.figures(copies):
                if not isinstance(figure, Figure):
                    raise TypeError("figures must return a list of harness.Figure")
                if figure not in seen:  # scorers of one family inherit the same figures
                    seen.append(figure)
                    made.append(use(figure))
        except Exception as error:
            faults.append(f"The figures of {item.name} are missing or incomplete: {describe(error, [])}")
    return made, faults


def scorer_alarms(results: Record, registry: Registry) -> list[dict[str, Any]]:
    """The records of `alarms` in the results."""
    return [
        {"task": board.task["task"], "evidence": board.evidence, "alarm": alarm}
        for board in boards_of(results)
        for alarm in scorer_figures(board, registry, lambda figure: str(figure.alarm or ""))[0]
        if alarm
    ]
