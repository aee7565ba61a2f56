"""Which model to choose for one task and evidence condition, and how sure to be."""

from typing import NamedTuple

from . import words
from .boards import Board
from .findings import FEW_EVENTS
from .standing import beats_chance, standing

MOSTLY_FIRST = 0.95


class Verdict(NamedTuple):
    choice: str
    sureness: str
    """`Sure`, `Fairly sure` or `Not sure`. Empty if no model is chosen."""
    why: str

    def __str__(self) -> str:
        return f"{self.choice}. {self.sureness}: {self.why}." if self.sureness else f"{self.choice}: {self.why}."


def verdict(board: Board) -> Verdict:
    if not board.contenders:
        return Verdict("No choice", "", "no model has a score")
    if board.contenders[0].score["low"] is None:
        return Verdict("No choice", "", "there are no intervals")
    place = standing(board)
    best, beats = place.best, beats_chance(board, place.best)
    if beats is False:
        return Verdict("No choice", "", f"the first, {best.model}, is not shown to be better than guessing")
    if len(board.contenders) == 1:
        return Verdict("Nothing to compare", "", f"{best.model} is the only model with a score")

    level = [row.model for row in board.contenders if row.score["value"] == best.score["value"]]
    choice = f"Choose {words.listed(level, 'or')}"
    if place.cheapest and place.cheapest.model not in level:
        choice += f", or {place.cheapest.model} to spend less"
    first = best.chances.get("best_probability") if len(level) == 1 else None
    reasons = [] if first is None else [f"{best.model} is first in {words.percent(first)} of resamples"]
    if place.close:
        family = board.comparisons[0]["family"]
        luck = f"with {family:,} comparisons that can be luck, so " if family > 1 and (first or 0) >= 0.9 else ""
        reasons.append(f"{luck}{words.listed(place.close)} may be as good")
    elif place.beaten:
        reasons.append(f"it clearly beats {words.listed(place.beaten) if place.uncompared else 'every other model'}")
    if place.uncompared:
        reasons.append(f"it was not compared with {words.listed(place.uncompared, 'or')}")

    doubts = {
        "it is not yet shown to beat guessing": beats is None,
        "the intervals are too narrow under cross-validation": board.task["cross_validated"] and beats,
        f"there are few {'events' if board.timed else 'patients'}": board.events < FEW_EVENTS,
    }
    sureness = "Fairly sure" if place.uncompared or any(doubts.values()) else "Sure"
    if place.close or beats is None or (place.uncompared and (first or 0) < MOSTLY_FIRST):
        sureness = "Not sure"
    return Verdict(choice, sureness, "; ".join([*reasons, *(doubt for doubt, held in doubts.items() if held)]))
