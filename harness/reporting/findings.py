"""What a leaderboard does and does not show, in plain sentences."""

from . import words
from .boards import FEWEST_EVENTS, Board, Row, is_clear
from .usage import usage_alarms

FEW_EVENTS = 30


def findings(board: Board) -> list[str]:
    contenders = [row for row in board.scored if not row.all_failed]
    if not contenders:
        reason = "every case failed" if board.scored else board.rows[0].score["reason"]
        if not board.rows[0].score["eligible"] and board.cohort.get("groups"):
            return ["No test patient has a single known class, so the models are not ranked."]
        return [f"No model has a score: {reason}."]
    best, score = contenders[0], contenders[0].score
    patients = words.plural(score["eligible"], "simulated patient" if board.cohort["simulated"] else "test patient")
    level = [row.model for row in contenders if row.score["value"] == score["value"]]
    if len(board.rows) == 1:
        opening = f"{best.model} scored"
    else:
        opening = f"{words.listed(level)} {'tied for first' if len(level) > 1 else 'ranked first'} with"
    opening = f"On {patients}, {opening} {board.metric['label']} {words.score(score['value'])}"
    if score["low"] is None:
        return [f"{opening}.", "There are no intervals, so nothing says how much of this is chance."]

    sentences = [f"{opening} (95% interval {words.interval(score['low'], score['high'])})."]
    if not _beats_chance(board, best):
        sentences.append("These data do not show that it is better than guessing.")
    pairs = [pair for pair in board.comparisons if pair["model"] == best.model and pair["difference"] is not None]
    pairs = [pair for pair in pairs if any(row.model == pair["baseline"] for row in contenders)]
    beaten = [pair["baseline"] for pair in pairs if is_clear(pair)]
    close = [pair["baseline"] for pair in pairs if not is_clear(pair)]
    if beaten:
        family = pairs[0]["family"]
        allowing = f", allowing for the {family:,} comparisons made" if family > 1 else ""
        sentences.append(f"It is better than {words.listed(beaten)}{allowing}.")
    if close:
        sentences.append(
            f"These data cannot tell it apart from {words.listed(close, 'or')}; that does not show they are equal."
        )
        rivals = [row for row in contenders if row.model in (best.model, *close) and _beats_chance(board, row)]
        costs = sorted((price, row.model) for row in rivals if (price := board.price(row)) is not None)
        # Measured time varies from run to run, so a small gap in cost is no finding.
        known = len(costs) == len(rivals) and not any(row.execution.get("unknown_cost_calls") for row in rivals)
        if known and len(costs) > 1 and 2 * costs[0][0] <= costs[1][0]:
            sentences.append(f"Of these, {costs[0][1]} costs least: {words.usd(costs[0][0])} {board.cost_unit[1]}.")
    return sentences


def alarms(board: Board) -> list[str]:
    """What a reader must not miss."""
    sentences = []
    for row in board.rows:
        if row.all_failed:
            first = row.failures[0]["first_error"] or row.failures[0]["kind"]
            sentences.append(f"{row.model} FAILED ON EVERY CASE. The first error: {first}")
        elif failed := row.execution.get("failed"):
            total = row.execution["predictions"]
            sentences.append(f"{row.model} failed on {failed:,} of {total:,} cases, which count against it.")
    sentences += usage_alarms(board)
    if not board.scored:
        return sentences
    score = board.scored[0].score
    if (events := score.get("events", board.cohort["test_events"])) < FEW_EVENTS:
        verdict = "too few to call any difference clear" if events < FEWEST_EVENTS else "so the intervals are rough"
        few = (
            words.plural(events, "event")
            if board.timed
            else f"{words.plural(events, 'patient')} outside the commonest class"
        )
        sentences.append(f"The scores rest on only {few}, {verdict}.")
    if lost := max(row.score["inestimable"] for row in board.scored):
        sentences.append(f"{words.plural(lost, 'resample')} had no score, and the intervals leave them out.")
    if board.task["cross_validated"]:
        sentences.append("Under cross-validation the intervals take the fitted models as given, and are too narrow.")
    return sentences


def _beats_chance(board: Board, row: Row) -> bool:
    """Among several models one may beat chance by luck, so its interval is widened as the differences' are."""
    chance, score = board.metric["chance"], row.score
    if chance is None or score["low"] is None:
        return chance is None
    if score.get("events", board.cohort["test_events"]) < FEWEST_EVENTS:
        return False
    pair = next((pair for pair in board.comparisons if pair["sd"] and pair["adjusted_low"] is not None), None)
    widening = (pair["adjusted_high"] - pair["difference"]) / (1.96 * pair["sd"]) if pair else 1
    worst = score["value"] + widening * (score["low" if board.sign > 0 else "high"] - score["value"])
    return bool(board.sign * (worst - chance) > 0)
