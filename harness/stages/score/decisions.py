"""Makes every statistical decision, from the other lists of the results. The report only words and draws them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from harness.stages.score.calibration import calibration_findings, is_miscalibrated
from harness.stages.score.chance import SIGNIFICANCE_LEVEL, beats_chance, interval_is_above_chance, permutations_needed
from harness.stages.score.frontier import undominated
from harness.store.leaderboards import FEWEST_EVENTS, Leaderboard, Row
from harness.store.records import (
    AddedValue,
    Caution,
    CautionKind,
    Certainty,
    Comparison,
    Doubt,
    Rank,
    Record,
    RepetitionScore,
    Verdict,
    grouped,
)

FEW_EVENTS = 30
"""Below this many, the intervals are rough."""
FEWEST_RESAMPLES = 50
"""Below this many, the ends of an interval are themselves mostly luck."""
MIN_BEST_PROBABILITY = 0.95
"""A model that was not compared with every other must be first in this share of the resamples."""


def with_decisions(results: Record) -> dict[str, Any]:
    """The results with `ranks`, `verdicts`, `cautions` and `calibration`, and each `clear` and `enough`."""
    decided = dict(results)
    decided["comparisons"] = [{**pair, "clear": is_clear(pair)} for pair in results["comparisons"]]
    decided["repetitions"] = [{**point, "enough": False} for point in results.get("repetitions", ())]
    tests = results.get("added_value", ())
    decided["added_value"] = [{**test, "clear": _adds_clearly(test, len(tests))} for test in tests]
    boards = Leaderboard.all_of(decided)
    decided["calibration"] = []
    for board in boards:
        board.records["calibration"][:] = calibration_findings(board)
        decided["calibration"] += board.records["calibration"]
        for point in _enough_repetitions(board):
            point["enough"] = True
    decided["ranks"] = [rank for board in boards for rank in _ranks(board)]
    decided["verdicts"] = [verdict(board) for board in boards]
    decided["cautions"] = [caution for board in boards for caution in _cautions(board)]
    return decided


def is_clear(pair: Comparison) -> bool:
    """Whether the adjusted interval excludes zero, on enough events for the bootstrap to mean something."""
    low = pair["adjusted_low"]
    high = pair["adjusted_high"]
    if low is None or high is None or (pair["events"] or 0) < FEWEST_EVENTS:
        return False
    return low > 0 or high < 0


def _adds_clearly(test: AddedValue, tests: int) -> bool:
    return test["p_value"] is not None and test["p_value"] * tests <= SIGNIFICANCE_LEVEL


def verdict(board: Leaderboard) -> Verdict:
    """Where the first model stands against chance and against each other model, and so what to choose."""
    record: Verdict = {
        **board.tags,
        "choice": None,
        "no_choice": "no_score",
        "tied": [],
        "certainty": None,
        "doubts": [],
        "first": [],
        "beaten": [],
        "not_compared": [],
        "cheapest": None,
        "miscalibrated": [],
        "above_chance_unadjusted": False,
        "permutations_needed": 0,
    }
    if not board.contenders:
        return record
    best, *others = board.contenders
    is_beaten = _is_beaten_by(board, best)
    close = [row for row in others if is_beaten.get(row.model) is False]
    beats = beats_chance(board, best)
    record["first"] = [row.model for row in board.contenders if row.score["value"] == best.score["value"]]
    record["beaten"] = [row.model for row in others if is_beaten.get(row.model)]
    record["not_compared"] = [row.model for row in others if row.model not in is_beaten]
    record["tied"] = [row.model for row in board.contenders if row.model not in record["beaten"]]
    record["cheapest"] = _cheapest(board, best, close)
    named = dict.fromkeys([*record["first"], *filter(None, [record["cheapest"]])])
    record["miscalibrated"] = [model for model in named if is_miscalibrated(board, model)]
    record["above_chance_unadjusted"] = interval_is_above_chance(board, best.score, widening=1)
    record["permutations_needed"] = permutations_needed(board)
    if best.score["low"] is None:
        record["no_choice"] = "no_intervals"
    elif beats is False:
        record["no_choice"] = "not_above_chance"
    elif not others:
        record["no_choice"] = "only_model"
    else:
        is_alone = len(record["first"]) == 1
        record["choice"] = best.model if is_alone else None
        record["no_choice"] = None if is_alone else "same_score"
        record["doubts"] = _doubts(board, beats)
        record["certainty"] = _certainty(record, best, has_close_rival=bool(close))
    return record


def _is_beaten_by(board: Leaderboard, best: Row) -> dict[str, bool]:
    """For each model that was compared with the first: whether the difference is clear."""
    is_beaten = {}
    for pair in board.comparisons:
        if pair["difference"] is not None and best.model in (pair["model"], pair["baseline"]):
            other = pair["baseline"] if pair["model"] == best.model else pair["model"]
            is_beaten[other] = pair["clear"]
    return is_beaten


def _cheapest(board: Leaderboard, best: Row, close: list[Row]) -> str | None:
    rivals = [row for row in close if beats_chance(board, row)]
    if beats_chance(board, best) is not False:
        rivals.insert(0, best)
    costs = {row.model: row.cost for row in rivals if row.cost is not None}
    has_unknown_cost = len(costs) < len(rivals) or any(row.execution.get("unknown_cost_calls") for row in rivals)
    if len(rivals) < 2 or has_unknown_cost:
        return None
    first, second, *_ = sorted(costs, key=costs.__getitem__)
    # Measured time varies from run to run, so a small gap in cost is no finding.
    return first if costs[second] > 0 and 2 * costs[first] <= costs[second] else None


def _doubts(board: Leaderboard, beats: bool | None) -> list[Doubt]:
    applies: dict[Doubt, bool] = {
        "chance_unsettled": beats is None,
        "cross_validation": board.has_conditional_intervals and beats is True,
        "few_resamples": board.scoring["bootstrap"] < FEWEST_RESAMPLES,
        "few_events": board.events < FEW_EVENTS,
    }
    return [doubt for doubt in applies if applies[doubt]]


def _certainty(record: Verdict, best: Row, *, has_close_rival: bool) -> Certainty:
    if has_close_rival or "few_resamples" in record["doubts"] or "chance_unsettled" in record["doubts"]:
        return "not sure"
    if record["not_compared"]:
        is_mostly_first = (
            record["choice"] and (best.frontier_chances.get("best_probability") or 0) >= MIN_BEST_PROBABILITY
        )
        return "fairly sure" if is_mostly_first else "not sure"
    return "fairly sure" if record["doubts"] else "sure"


def _ranks(board: Leaderboard) -> Iterator[Rank]:
    rows = board.contenders
    if not rows:
        return
    scores = board.sign * np.array([[row.score["value"]] for row in rows], dtype=float)
    on_cost = undominated(scores, np.array([row.cost for row in rows], dtype=float))
    on_time = undominated(scores, np.array([row.seconds for row in rows], dtype=float))
    for position, row in enumerate(rows):
        yield {
            **board.tags,
            "model": row.model,
            "rank": position + 1,
            "beats_chance": beats_chance(board, row),
            "on_cost_frontier": bool(on_cost[position, 0] == 1),
            "on_time_frontier": bool(on_time[position, 0] == 1),
        }


def _enough_repetitions(board: Leaderboard) -> Iterator[RepetitionScore]:
    """For each model: the point with the fewest repetitions from which on none is clearly worse than all of them."""
    if board.events < FEWEST_EVENTS:
        return
    best_end = "difference_high" if board.sign > 0 else "difference_low"
    for model, unordered in grouped(board.ranked("repetitions"), "model").items():
        points = sorted(unordered, key=lambda point: point["repetitions"])
        fewer = points[:-1]
        if not fewer or any(point[best_end] is None for point in fewer) or board.row(model).all_failed:
            continue
        worse = [point["repetitions"] for point in fewer if board.sign * point[best_end] < 0]
        yield next(point for point in points if point["repetitions"] > max(worse, default=0))


def _cautions(board: Leaderboard) -> Iterator[Caution]:
    def caution(kind: CautionKind, model: str | None = None, count: int | None = None) -> Caution:
        return {**board.tags, "kind": kind, "model": model, "count": count}

    for row in board.rows:
        if row.execution.get("failed") or row.all_failed:
            yield caution("all_failed" if row.all_failed else "some_failed", row.model, row.execution["failed"])
    for row in board.rows:
        replied = row.execution.get("models_replied")
        if replied and row.execution["model_asked"] not in (None, replied):
            yield caution("other_model_replied", row.model)
        if row.execution.get("unknown_cost_calls") and not board.parts:
            yield caution("unknown_cost", row.model, row.execution["unknown_cost_calls"])
    if not board.scored:
        return
    if board.events < FEW_EVENTS:
        yield caution("too_few_events" if board.events < FEWEST_EVENTS else "few_events", count=board.events)
    inestimable = max(row.score["inestimable"] for row in board.scored)
    if inestimable:
        yield caution("inestimable_resamples", count=inestimable)
    resamples = board.scoring["bootstrap"]
    if 0 < resamples < FEWEST_RESAMPLES:
        yield caution("few_resamples", count=resamples)
    if board.has_conditional_intervals and resamples:
        yield caution("conditional_intervals")
