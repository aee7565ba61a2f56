"""Whether a model is shown to be better than guessing."""

from scipy.special import ndtri, stdtrit

from harness.store.leaderboards import FEWEST_EVENTS, Leaderboard, Row
from harness.store.records.scores import Score

SIGNIFICANCE_LEVEL = 0.05


def beats_chance(board: Leaderboard, row: Row) -> bool | None:
    """`None` if only permutations could tell, and there are too few or none.

    Among several models one may beat chance by luck, so the test allows for them all.
    """
    is_conditional = board.has_conditional_intervals
    if board.pools_tasks or (board.parts and is_conditional):  # only its tasks can tell
        by_task = {beats_chance(part, part.row(row.model)) for part in board.parts}
        if True in by_task:
            return True
        return None if None in by_task else False
    test = board.permutation_test(row.model)
    if test and (board.cross_validates_fits or board.metric["chance"] is None):
        if test["p_value"] * len(board.contenders) <= SIGNIFICANCE_LEVEL + 1e-12:
            return True
        is_smallest_possible_p = round(test["p_value"] * (test["permutations"] + 1)) == 1
        if not is_smallest_possible_p:
            return False
        if is_conditional or board.chance is None:
            return None
    if board.chance is not None:
        is_above = interval_is_above_chance(board, row.score, _adjustment(board))
        if board.events < FEWEST_EVENTS or not is_above:
            return False
    return None if is_conditional else True


def permutations_needed(board: Leaderboard) -> int:
    """The fewest whose smallest p-value allows for every model on the leaderboard."""
    return round((len(board.contenders) + board.withdrawn) / SIGNIFICANCE_LEVEL) - 1


def interval_is_above_chance(board: Leaderboard, score: Score, widening: float) -> bool:
    """Whether the interval, widened by this factor around the value, is wholly better than chance."""
    value = score["value"]
    worse_end = score["low"] if board.sign > 0 else score["high"]
    if value is None or worse_end is None or board.chance is None:
        return False
    widened_end = worse_end + (widening - 1) * (worse_end - value)
    return board.sign * (widened_end - board.chance) > 0


def _adjustment(board: Leaderboard) -> float:
    """How many times wider than a plain interval the differences' adjusted intervals are."""
    if not board.comparisons:
        return 1
    return float(stdtrit(board.events - 1, 1 - 0.025 / board.comparisons[0]["family"]) / ndtri(0.975))
