"""Where a leaderboard's first model stands: against chance, and against each of the others."""

from dataclasses import dataclass

from .boards import FEWEST_EVENTS, Board, Record, Row, is_clear

LEVEL = 0.05


@dataclass(frozen=True)
class Standing:
    best: Row
    cheapest: Row | None
    """Among it and those close to it, if one is much the cheapest."""
    level: list[str]
    """It, and those with the same score."""
    beaten: list[str]
    close: list[str]
    """Compared with it, and not clearly worse."""
    uncompared: list[str]


def standing(board: Board) -> Standing:
    best, *others = board.contenders
    pairs = [pair for pair in board.comparisons if pair["difference"] is not None]
    clear = {pair["baseline"]: is_clear(pair) for pair in pairs if pair["model"] == best.model}
    clear |= {pair["model"]: is_clear(pair) for pair in pairs if pair["baseline"] == best.model}
    beaten, close, uncompared = ([row for row in others if clear.get(row.model) is v] for v in (True, False, None))

    rivals = [best] * (beats_chance(board, best) is not False) + [row for row in close if beats_chance(board, row)]
    cheapest = None
    if len(rivals) > 1 and all(row.cost is not None and not row.execution.get("unknown_cost_calls") for row in rivals):
        first, second, *_ = sorted(rivals, key=lambda row: row.cost or 0)
        # Measured time varies from run to run, so a small gap in cost is no finding.
        cheapest = first if 2 * (first.cost or 0) <= (second.cost or 0) > 0 else None
    level = [row for row in board.contenders if row.score["value"] == best.score["value"]]
    names = ([row.model for row in rows] for rows in (level, beaten, close, uncompared))
    return Standing(best, cheapest, *names)


def null_of(board: Board, row: Row) -> Record | None:
    return next(iter(board.ranked("permutations", model=row.model)), None)


def permutations_needed(board: Board) -> int:
    """The fewest whose smallest p allows for every model on the board."""
    return round(len(board.contenders) / LEVEL) - 1


def beats_chance(board: Board, row: Row) -> bool | None:
    """`None` if only permutations could tell, and there are too few or none.

    Among several models one may beat chance by luck, so the test allows for them all.
    """
    if board.mixes_cancers or (board.parts and board.conditional):  # only its tasks can tell
        found = {beats_chance(part, part.row(row.model)) for part in board.parts}
        return True if True in found else None if None in found else False
    chance, null, crossed = board.chance, null_of(board, row), board.conditional
    if null and (crossed or chance is None):
        if null["p_value"] * len(board.contenders) <= LEVEL + 1e-12:
            return True
        never_matched = round(null["p_value"] * (null["permutations"] + 1)) == 1
        return None if never_matched else False
    if chance is not None and not _interval_above(board, row.score, chance):
        return False
    return None if crossed else True


def despite_its_interval(board: Board, row: Row) -> str:
    """Why a score whose plain interval misses chance is not shown to beat it, as the end of a sentence. Else empty."""
    if board.mixes_cancers:
        return " in any one cancer"
    if board.chance is None or board.sign * (row.score["low" if board.sign > 0 else "high"] - board.chance) <= 0:
        return ""
    if board.events < FEWEST_EVENTS:
        return f", on so few {'events' if board.timed else 'patients'}"
    several = board.comparisons and board.comparisons[0]["family"] > 1
    return ", allowing for the number of comparisons" if several and not board.conditional else ""


def _interval_above(board: Board, score: Record, chance: float) -> bool:
    """The interval is widened as the differences' are."""
    if score["value"] is None or score["low"] is None or board.events < FEWEST_EVENTS:
        return False
    pair = next((pair for pair in board.comparisons if pair["sd"] and pair["adjusted_low"] is not None), None)
    widening = (pair["adjusted_high"] - pair["difference"]) / (1.96 * pair["sd"]) if pair else 1
    worst = score["value"] + widening * (score["low" if board.sign > 0 else "high"] - score["value"])
    return bool(board.sign * (worst - chance) > 0)
