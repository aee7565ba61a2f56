"""A leaderboard's verdict in words: which model to choose, and how sure to be."""

from collections.abc import Iterator
from typing import NamedTuple

from harness.stages.report import words
from harness.stages.report.absolute_risk import miscalibration
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.store.records import Verdict


class VerdictText(NamedTuple):
    choice: str
    sureness: str
    """`Sure`, `Fairly sure` or `Not sure`. Empty if no model is chosen."""
    why: str

    def __str__(self) -> str:
        return f"{self.choice}. {self.sureness}: {self.why}." if self.sureness else f"{self.choice}: {self.why}."


def verdict_text(board: ShownLeaderboard) -> VerdictText:
    text = _choice(board) if board.verdict["certainty"] else _no_choice(board)
    faults = [f"{model} {miscalibration(board, model)}" for model in board.verdict.get("miscalibrated", ())]
    return text._replace(why=f"{text.why}. But {'; '.join(faults)}") if faults else text


def _choice(board: ShownLeaderboard) -> VerdictText:
    verdict = board.verdict
    choice = f"Choose {words.listed(verdict['first'], 'or')}"
    if verdict["cheapest"] and verdict["cheapest"] not in verdict["first"]:
        choice += f", or {verdict['cheapest']} to spend less"
    doubts = {
        "chance_unsettled": f"{verdict['first'][0]} is not yet shown to beat guessing",
        "cross_validation": "the intervals are too narrow under cross-validation",
        "few_resamples": "there are few resamples",
        "few_events": f"there are few {board.label_type.wording.event}s",
    }
    reasons = [*_reasons(board), *(doubts[doubt] for doubt in verdict["doubts"])]
    return VerdictText(choice, words.capital(verdict["certainty"] or ""), "; ".join(reasons))


def close_rivals(verdict: Verdict) -> list[str]:
    """The models that were compared with the first, and are not clearly worse."""
    return [model for model in verdict["tied"][1:] if model not in verdict["not_compared"]]


def why_not_above_chance(board: ShownLeaderboard) -> str:
    """If the first model's plain interval misses chance: why that is not enough, as the end of a sentence."""
    if board.pools_tasks:
        return " in any one cancer"
    if not board.verdict["above_chance_unadjusted"]:
        return ""
    if any(caution["kind"] == "too_few_events" for caution in board.records["cautions"]):
        return f", on so few {board.label_type.wording.event}s"
    has_several = board.comparisons and board.comparisons[0]["family"] > 1
    return ", allowing for the number of comparisons" if has_several and not board.has_conditional_intervals else ""


def _no_choice(board: ShownLeaderboard) -> VerdictText:
    reason = board.verdict["no_choice"]
    if reason == "no_score":
        return VerdictText("No choice", "", "no model has a score")
    if reason == "no_intervals":
        return VerdictText("No choice", "", "there are no intervals")
    best = board.verdict["first"][0]
    if reason == "not_above_chance":
        why = f"the first, {best}, is not shown to be better than guessing{why_not_above_chance(board)}"
        return VerdictText("No choice", "", why)
    only = "that answered" if any(row.all_failed for row in board.rows) else "with a score"
    return VerdictText("Nothing to compare", "", f"{best} is the only model {only}")


def _reasons(board: ShownLeaderboard) -> Iterator[str]:
    verdict = board.verdict
    best = board.contenders[0]
    share_first = best.frontier_chances.get("best_probability") if verdict["choice"] else None
    if share_first is not None:
        yield f"{best.model} is first in {words.percent(share_first)} of resamples"
    if len(verdict["first"]) > 1:
        yield "they have the same score"
    close = [model for model in close_rivals(verdict) if model not in verdict["first"]]
    not_compared = [model for model in verdict["not_compared"] if model not in verdict["first"]]
    if close:
        family = board.comparisons[0]["family"]
        looks_decisive = family > 1 and (share_first or 0) >= 0.9
        luck = f"among {family:,} comparisons such a lead can be luck, so " if looks_decisive else ""
        yield f"{luck}{words.listed(close)} may be as good"
    elif verdict["beaten"] and verdict["choice"]:
        yield f"it clearly beats {words.listed(verdict['beaten']) if not_compared else 'every other model'}"
    if not_compared:
        yield f"{not_compared[0]} was not compared" if len(not_compared) == 1 else "the rest were not compared"
