"""Makes every statistical decision, from the other lists of the results. The report only words and draws them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from harness.stages.score.calibration import calibration_findings
from harness.stages.score.chance import SIGNIFICANCE_LEVEL, beats_chance
from harness.stages.score.failed_cases import failure_alarms
from harness.stages.score.frontier import costs_that_matter, undominated
from harness.stages.score.power import detectable
from harness.stages.score.verdicts import FEW_EVENTS, FEWEST_RESAMPLES, verdict
from harness.store.leaderboards import FEWEST_EVENTS, MISORDERED, Leaderboard
from harness.store.records.decisions import Caution, CautionKind, Rank
from harness.store.records.fields import Record, grouped
from harness.store.records.scores import AddedValue, Comparison, RepetitionScore


def with_decisions(results: Record) -> dict[str, Any]:
    """The results with `ranks`, `verdicts`, `cautions`, `calibration` and `failures_decide`, and each `clear`.

    A release keeps the whole study's `clear` and `beats_chance`, which allow for the models that have since withdrawn.
    """
    decided = dict(results)
    is_release = results.get("released", False) and "ranks" in results  # one made before 0.3 saved no decisions
    decided["alarms"] = [alarm for alarm in results.get("alarms", ()) if alarm["kind"] != "failures_decide"]
    misordered = {_entry(alarm) for alarm in decided["alarms"] if alarm["kind"] in MISORDERED}
    decided["comparisons"] = []
    for pair in results["comparisons"]:
        clear = pair["clear"] if is_release else is_clear(pair)
        sides = _entry(pair), (pair["task"], pair["baseline_evidence"], pair["baseline"])
        decided["comparisons"].append({**pair, "clear": clear and misordered.isdisjoint(sides)})
    decided["repetitions"] = [{**point, "enough": False} for point in results.get("repetitions", ())]
    if not is_release:
        tests = results.get("added_value", ())
        decided["added_value"] = [{**test, "clear": _adds_clearly(test, len(tests))} for test in tests]
    boards = Leaderboard.all_of(decided)
    decided["calibration"] = []
    for board in boards:
        board.records["calibration"][:] = calibration_findings(board)
        decided["calibration"] += board.records["calibration"]
        for point in _enough_repetitions(board):
            point["enough"] = True
        board.records["ranks"][:] = list(_ranks(board, is_release=is_release))
        raised = list(failure_alarms(board))
        board.records["alarms"] += raised
        decided["alarms"] += raised
    decided["ranks"] = [rank for board in boards for rank in board.records["ranks"]]
    decided["verdicts"] = [verdict(board) for board in boards]
    decided["detectable"] = [record for board in boards for record in detectable(board)]
    decided["cautions"] = [caution for board in boards for caution in _cautions(board)]
    return decided


def _entry(record: Record) -> tuple[str, str, str]:
    return record["task"], record["evidence"], record["model"]


def is_clear(pair: Comparison) -> bool:
    """Whether the adjusted interval excludes zero, on enough events for the bootstrap to mean something."""
    low = pair["adjusted_low"]
    high = pair["adjusted_high"]
    if low is None or high is None or (pair["events"] or 0) < FEWEST_EVENTS:
        return False
    return low > 0 or high < 0


def _adds_clearly(test: AddedValue, tests: int) -> bool:
    return test["p_value"] is not None and test["p_value"] * tests <= SIGNIFICANCE_LEVEL


def _ranks(board: Leaderboard, *, is_release: bool) -> Iterator[Rank]:
    rows = board.contenders
    if not rows:
        return
    scores = board.sign * np.array([[row.score["value"]] for row in rows], dtype=float)
    costs = np.array([row.cost for row in rows], dtype=float)
    on_cost = undominated(scores, costs_that_matter(costs))
    on_time = undominated(scores, np.array([row.seconds for row in rows], dtype=float))
    for position, row in enumerate(rows):
        yield {
            **board.tags,
            "model": row.model,
            "rank": position + 1,
            "beats_chance": board.beats_chance(row.model) if is_release else beats_chance(board, row),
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
