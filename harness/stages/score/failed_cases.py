"""Whether the first model leads by its answers, or only because another failed on some cases.

A failure earns nothing in the view that ranks, so failing on 5% of the cases costs a concordance of 0.75 about 0.07.
That is more than most models differ by. The accepted view, in which each has only the cases that it answered, tells.
"""

from collections.abc import Iterator
from typing import Any

from harness.store.leaderboards import Leaderboard, Row
from harness.store.records.decisions import Alarm
from harness.store.records.scores import Comparison

_TAGS = ("metric", "view", "group", "share")


def has_accepted_view(board: Leaderboard) -> bool:
    return bool(_accepted(board, "scores"))


def any_failed(*rows: Row) -> bool:
    return any(row.execution.get("failed") for row in rows)


def leads_on_answers(board: Leaderboard, best: Row, rival: Row) -> bool:
    """Whether the accepted view also shows `best` to be clearly better. True if there is no such view to differ."""
    if not any_failed(best, rival) or not has_accepted_view(board):
        return True
    lead = _accepted_lead(board, best, rival)
    if lead is None or lead <= 0:
        return False
    pair = pair_of(_accepted(board, "comparisons"), best, rival)
    if pair:
        return pair["clear"]
    # With a baseline, these two were not compared. Intervals that do not overlap are the stricter test.
    scores = {score["model"]: score for score in _accepted(board, "scores")}
    higher, lower = (best, rival) if board.sign > 0 else (rival, best)
    low = scores[higher.model]["low"]
    high = scores[lower.model]["high"]
    return low is not None and high is not None and bool(low > high)


def failure_alarms(board: Leaderboard) -> Iterator[Alarm]:
    """`failures_decide`, for each model that is behind the first because of failed cases."""
    if not board.contenders or not has_accepted_view(board):
        return
    best, *others = board.contenders
    scores = {score["model"]: score["value"] for score in _accepted(board, "scores")}
    for rival in others:
        if not _failures_decide(board, best, rival):
            continue
        failing = rival if any_failed(rival) else best
        counts = f"{failing.execution['failed']:,} of {failing.execution['predictions']:,}"
        alarm = f"Failures decide the order of {best.model} and {rival.model}: {failing.model} failed on {counts} cases"
        if scores[best.model] is not None and scores[rival.model] is not None:
            label = board.metric["label"]
            both = f"{scores[rival.model]:.3f} for {rival.model} and {scores[best.model]:.3f} for {best.model}"
            alarm += f". On the cases that each answered, {label} is {both}"
        yield {**board.tags, "kind": "failures_decide", "model": rival.model, "alarm": f"{alarm}."}


def pair_of(pairs: list[Comparison], one: Row, other: Row) -> Comparison | None:
    """The comparison of these two models, either way round, if it has a value."""
    for pair in pairs:
        if {pair["model"], pair["baseline"]} == {one.model, other.model} and pair["difference"] is not None:
            return pair
    return None


def _failures_decide(board: Leaderboard, best: Row, rival: Row) -> bool:
    """The accepted view turns the order round; or it takes away most of a clear lead, and leaves no clear one."""
    if leads_on_answers(board, best, rival):
        return False
    accepted_lead = _accepted_lead(board, best, rival)
    if accepted_lead is None or accepted_lead < 0:
        return True
    pair = pair_of(board.comparisons, best, rival)
    lead = abs((best.score["value"] or 0) - (rival.score["value"] or 0))
    return (pair is None or pair["clear"]) and accepted_lead < lead / 2


def _accepted_lead(board: Leaderboard, best: Row, rival: Row) -> float | None:
    """By how much `best` is better in the accepted view."""
    values = {score["model"]: score["value"] for score in _accepted(board, "scores")}
    if values[best.model] is None or values[rival.model] is None:
        return None
    return float(board.sign * (values[best.model] - values[rival.model]))


def _accepted(board: Leaderboard, list_name: str) -> list[Any]:
    """The leaderboard's scores or comparisons, in the accepted view."""
    wanted = board.task["ranking"], "accepted", "all", 1, board.evidence
    return [
        record
        for record in board.records[list_name]
        if wanted == (*(record[tag] for tag in _TAGS), record.get("baseline_evidence", board.evidence))
    ]
