"""Which model to choose for one task and evidence condition, and how sure to be."""

from typing import NamedTuple

from . import words
from .boards import FEWEST_RESAMPLES, Board
from .findings import FEW_EVENTS
from .standing import beats_chance, despite_its_interval, standing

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
        why = f"the first, {best.model}, is not shown to be better than guessing{despite_its_interval(board, best)}"
        return Verdict("No choice", "", why)
    if len(board.contenders) == 1:
        only = "that answered" if any(row.all_failed for row in board.rows) else "with a score"
        return Verdict("Nothing to compare", "", f"{best.model} is the only model {only}")

    level = place.level
    choice = f"Choose {words.listed(level, 'or')}"
    if place.cheapest and place.cheapest.model not in level:
        choice += f", or {place.cheapest.model} to spend less"
    first = best.chances.get("best_probability") if len(level) == 1 else None
    reasons = [] if first is None else [f"{best.model} is first in {words.percent(first)} of resamples"]
    if len(level) > 1:
        reasons.append("they have the same score")
    close, uncompared = ([name for name in names if name not in level] for names in (place.close, place.uncompared))
    if close:
        family = board.comparisons[0]["family"]
        luck = (
            f"among {family:,} comparisons such a lead can be luck, so " if family > 1 and (first or 0) >= 0.9 else ""
        )
        reasons.append(f"{luck}{words.listed(close)} may be as good")
    elif place.beaten and len(level) == 1:
        reasons.append(f"it clearly beats {words.listed(place.beaten) if uncompared else 'every other model'}")
    if uncompared:
        reasons.append(f"{uncompared[0]} was not compared" if len(uncompared) == 1 else "the rest were not compared")

    rough = board.scoring["bootstrap"] < FEWEST_RESAMPLES
    doubts = {
        f"{best.model} is not yet shown to beat guessing": beats is None,
        "the intervals are too narrow under cross-validation": board.conditional and beats,
        "there are few resamples": rough,
        f"there are few {'events' if board.timed else 'patients'}": board.events < FEW_EVENTS,
    }
    sureness = "Fairly sure" if place.uncompared or any(doubts.values()) else "Sure"
    if place.close or rough or beats is None or (place.uncompared and (first or 0) < MOSTLY_FIRST):
        sureness = "Not sure"
    return Verdict(choice, sureness, "; ".join([*reasons, *(doubt for doubt, held in doubts.items() if held)]))
