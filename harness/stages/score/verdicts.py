"""Which model to choose on a leaderboard, if the data single one out, and how sure to be."""

import math

from harness.stages.score.calibration import is_miscalibrated
from harness.stages.score.chance import interval_is_above_chance, permutations_needed
from harness.stages.score.failed_cases import any_failed, has_accepted_view, leads_on_answers, pair_of
from harness.stages.score.implausible_scores import is_unchecked_and_near_perfect
from harness.store.leaderboards import NEGLIGIBLE_COST_USD, Leaderboard, Row
from harness.store.records.decisions import Certainty, Doubt, NoChoice, Verdict
from harness.store.upgrades import saved_conventions

FEW_EVENTS = 30
"""Below this many, the intervals are rough."""
FEWEST_RESAMPLES = 50
"""Below this many, the ends of an interval are themselves mostly luck."""
MIN_BEST_PROBABILITY = 0.975
"""A model that was not compared with every other must be first in this share of the resamples."""

_ALARMS_AGAINST_A_CHOICE: tuple[NoChoice, ...] = (
    "too_good",
    "memorised",
    "reversed",
    "mixed_scales",
    "failures_decide",
)
"""The gravest first. Each means that some model's score is not a measure of how well it predicts."""
_GRAVE_DOUBTS: set[Doubt] = {
    "near_perfect",
    "chance_unsettled",
    "few_resamples",
    "unchecked_failures",
    "suspect_field",
    "dependent_censoring",
}


def verdict(board: Leaderboard) -> Verdict:
    """Where the first model stands against chance and against each other model. The board must have its `ranks`."""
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
        "flagged": [],
        "cheapest": None,
        "costs_matter": any((row.cost or 0) >= NEGLIGIBLE_COST_USD or _has_unpriced_calls(row) for row in board.rows),
        "miscalibrated": [],
        "above_chance_unadjusted": False,
        "permutations_needed": 0,
    }
    if not board.contenders:
        return record
    best, *others = board.contenders
    is_beaten = _is_beaten_by(board, best)
    record["first"] = [row.model for row in board.contenders if row.score["value"] == best.score["value"]]
    record["beaten"] = [row.model for row in others if is_beaten.get(row.model)]
    record["not_compared"] = [row.model for row in others if row.model not in is_beaten]
    record["tied"] = [row.model for row in board.contenders if row.model not in record["beaten"]]
    record["above_chance_unadjusted"] = interval_is_above_chance(board, best.score, widening=1)
    record["permutations_needed"] = permutations_needed(board)
    record["no_choice"] = _obstacle(board)
    if record["no_choice"]:
        record["flagged"] = board.alarmed(record["no_choice"])
    else:
        _choose(record, board, close=[row for row in others if is_beaten.get(row.model) is False])
    named = dict.fromkeys([*record["first"], *filter(None, [record["cheapest"]])])
    record["miscalibrated"] = [model for model in named if is_miscalibrated(board, model)]
    return record


def _is_beaten_by(board: Leaderboard, best: Row) -> dict[str, bool]:
    """For each model that was compared with the first: whether it is clearly worse, with and without its failures."""
    is_beaten = {}
    for rival in board.contenders[1:]:
        pair = pair_of(board.comparisons, best, rival)
        if pair:
            is_beaten[rival.model] = pair["clear"] and leads_on_answers(board, best, rival)
    return is_beaten


def _obstacle(board: Leaderboard) -> NoChoice | None:
    """Why no model can be chosen, however far ahead the first is."""
    best, *others = board.contenders
    for kind in _ALARMS_AGAINST_A_CHOICE:
        if board.alarmed(kind):
            return kind
    if best.score["low"] is None:
        return "no_intervals"
    if board.beats_chance(best.model) is False:
        return "not_above_chance"
    if board.withdrawn:  # whatever it scored, so that the verdict does not give that away
        return "withdrawn"
    return None if others else "only_model"


def _choose(record: Verdict, board: Leaderboard, close: list[Row]) -> None:
    """The first model if it is shown to be the best. Else the cheapest of those that may be, if that saves enough."""
    best = board.contenders[0]
    record["doubts"] = _doubts(board)
    record["cheapest"] = _cheapest(board, best, close)
    if not close and _leads_those_not_compared(board, record["not_compared"]):
        record["choice"] = best.model
        record["certainty"] = _certainty(record)
        return
    record["certainty"] = "not sure"
    record["choice"] = record["cheapest"]
    if not record["choice"]:
        record["no_choice"] = "same_score" if len(record["first"]) > 1 else "too_close"


def _leads_those_not_compared(board: Leaderboard, models: list[str]) -> bool:
    best = board.contenders[0]
    is_mostly_first = (best.frontier_chances.get("best_probability") or 0) >= MIN_BEST_PROBABILITY
    return all(is_mostly_first and leads_on_answers(board, best, board.row(model)) for model in models)


def _cheapest(board: Leaderboard, best: Row, close: list[Row]) -> str | None:
    rivals = [best, *(row for row in close if board.beats_chance(row.model))]
    costs = {row.model: row.cost for row in rivals if row.cost is not None}
    if len(rivals) < 2 or len(costs) < len(rivals):
        return None
    if any(map(_has_unpriced_calls, rivals)) and not saved_conventions(board.scoring).bounds_unknown_costs:
        return None
    first, second, *_ = sorted(costs, key=costs.__getitem__)
    at_most = costs[first] + _unknown_cost_limit(board.row(first))
    at_least = costs[second]
    # Measured time varies from run to run, so the saving must be large both as a ratio and as a sum.
    saves_enough = 2 * at_most <= at_least and at_least - at_most >= NEGLIGIBLE_COST_USD
    return first if saves_enough else None


def _unknown_cost_limit(row: Row) -> float:
    """The most that calls of unknown cost, such as those in flight at a stop, can add to the cost per prediction."""
    if not _has_unpriced_calls(row):
        return 0
    reserved = row.execution.get("unknown_cost_limit_usd")
    return float(reserved / row.execution["predictions"]) if reserved else math.inf


def _has_unpriced_calls(row: Row) -> bool:
    return bool(row.execution.get("unknown_cost_calls"))


def _doubts(board: Leaderboard) -> list[Doubt]:
    beats = board.beats_chance(board.contenders[0].model)
    alarms = _alarm_kinds(board)
    applies: dict[Doubt, bool] = {
        "near_perfect": is_unchecked_and_near_perfect(board, board.contenders[0]),
        "suspect_field": "suspect_field" in alarms,
        "dependent_censoring": "dependent_censoring" in alarms,
        "unchecked_failures": any_failed(*board.contenders) and not has_accepted_view(board),
        "chance_unsettled": beats is None,
        "cross_validation": board.cross_validates_fits and beats is True,
        "few_resamples": board.scoring["bootstrap"] < FEWEST_RESAMPLES,
        "few_events": board.events < FEW_EVENTS,
    }
    return [doubt for doubt in applies if applies[doubt]]


def _alarm_kinds(board: Leaderboard) -> set[str]:
    """With those of the tasks that a summary covers."""
    own = {alarm["kind"] for alarm in board.records["alarms"]}
    return own.union(*map(_alarm_kinds, board.parts))


def _certainty(record: Verdict) -> Certainty:
    if _GRAVE_DOUBTS.intersection(record["doubts"]):
        return "not sure"
    return "fairly sure" if record["doubts"] or record["not_compared"] else "sure"
