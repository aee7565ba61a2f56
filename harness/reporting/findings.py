"""What a leaderboard does and does not show, in plain sentences."""

from collections.abc import Iterator

from . import words
from .boards import FEWEST_EVENTS, FEWEST_RESAMPLES, Board, Row, is_clear
from .standing import Standing, beats_chance, despite_its_interval, null_of, permutations_needed, standing
from .usage import usage_alarms

FEW_EVENTS = 30
RARER = "outside the commonest class"


def findings(board: Board) -> list[str]:
    if not board.contenders:
        if not board.rows[0].score["eligible"] and board.cohort.get("groups"):
            return ["No test patient has a single known class, so the models are not ranked."]
        return [f"No model has a score: {'every case failed' if board.scored else board.rows[0].score['reason']}."]
    place = standing(board)
    best, score, level = place.best, place.best.score, place.level
    patients = words.plural(score["eligible"], "simulated patient" if board.cohort["simulated"] else "test patient")
    if len(board.rows) == 1:
        opening = f"{best.model} scored"
    else:
        opening = f"{words.listed(level)} {'tied for first' if len(level) > 1 else 'ranked first'} with"
    mean = "a mean " if board.is_headline else ""
    opening = f"On {patients}, {opening} {mean}{board.metric['label']} {words.score(score['value'])}"
    if score["low"] is None:
        return [f"{opening}.", "There are no intervals, so nothing says how much of this is chance."]
    return [
        f"{opening} ({board.interval} {words.interval(score['low'], score['high'])}).",
        *_against_chance(board, best),
        *_against_others(board, place),
        *_against_baseline(board),
        *(
            f"On {part.task['task']} alone, {part.contenders[0].model} ranked first."
            for part in board.parts
            if part.contenders and part.contenders[0].model not in level
        ),
    ]


def _against_chance(board: Board, best: Row) -> Iterator[str]:
    beats, needed = beats_chance(board, best), permutations_needed(board)
    if null := null_of(board, best):
        test = f"p = {words.significant(null['p_value'])} from {words.plural(null['permutations'], 'permutation')}"
        so = ", so it is better than guessing" if beats and null["p_value"] <= 0.05 else ""
        yield f"With shuffled labels it scores {words.score(null['null_mean'])} on average{so} ({test})."
    if beats is False:
        yield f"These data do not show that it is better than guessing{despite_its_interval(board, best)}."
    elif beats is None:
        yield f"Whether it is better than guessing is not settled: that takes permutations={needed} or more."
    if board.mixes_cancers:
        yield "Patients with different cancers are compared too, so even a guess that suits each cancer earns credit."


def _against_others(board: Board, place: Standing) -> Iterator[str]:
    it = place.best.model if len(place.level) > 1 else "it"
    opening = "It" if it == "it" else it
    if place.beaten:
        family = board.comparisons[0]["family"]
        allowing = f", allowing for the {family:,} comparisons made" if family > 1 else ""
        given = f"As fitted here, {it}" if board.conditional else opening
        yield f"{given} is better than {words.listed(place.beaten)}{allowing}."
    if place.close:
        close = words.listed(place.close, "or")
        yield f"These data cannot tell {it} apart from {close}; that does not show they are equal."
    if row := place.cheapest:
        yield f"Of these, {row.model} costs least: {board.price_in_words(row)} {board.cost_unit[1]}."
        opening = opening if row is place.best else place.best.model
    if place.uncompared:
        yield f"{opening} was not compared with {words.listed(place.uncompared, 'or')}."


def _against_baseline(board: Board) -> Iterator[str]:
    """If the baseline leads, all this has been said."""
    if board.baseline in (None, board.contenders[0].model) or len(board.comparisons) < 2:
        return
    sides: dict[str, list[str]] = {"clearly better": [], "not clearly different": [], "clearly worse": []}
    for pair in (pair for pair in board.comparisons if pair["difference"] is not None):
        side = "clearly better" if board.sign * pair["difference"] > 0 else "clearly worse"
        sides[side if is_clear(pair) else "not clearly different"].append(pair["model"])
    if said := [f"{words.listed(m)} {'is' if len(m) == 1 else 'are'} {side}" for side, m in sides.items() if m]:
        yield f"Against the baseline, {board.baseline}: {'; '.join(said)}."


def failure_alarms(board: Board) -> list[str]:
    sentences = []
    for row in board.rows:
        if row.all_failed:
            first = next((failure["first_error"] or failure["kind"] for failure in row.failures), "not shown")
            sentences.append(f"{row.model} FAILED ON EVERY CASE. The first error: {first}")
        elif failed := row.execution.get("failed"):
            total = row.execution["predictions"]
            sentences.append(f"{row.model} failed on {failed:,} of {total:,} cases, which count against it.")
    return sentences


def alarms(board: Board) -> list[str]:
    """What a reader must not miss."""
    sentences = [*failure_alarms(board), *usage_alarms(board)]
    if not board.scored:
        return sentences
    resamples = board.scoring["bootstrap"]
    if (events := board.events) < FEW_EVENTS:
        rough = "so the intervals are rough" if resamples else "so they are rough"
        verdict = "too few to call any difference clear" if events < FEWEST_EVENTS else rough
        few = words.plural(events, "event") if board.timed else f"{words.plural(events, 'patient')} {RARER}"
        sentences.append(f"The scores rest on only {few}, {verdict}.")
    if lost := max(row.score["inestimable"] for row in board.scored):
        sentences.append(f"{words.plural(lost, 'resample')} had no score, and the intervals leave them out.")
    if 0 < resamples < FEWEST_RESAMPLES:
        sentences.append(f"With only {words.plural(resamples, 'resample')}, the intervals cannot be relied on.")
    if board.conditional and resamples:
        sentences.append("Under cross-validation the intervals are conditional on the fitted models, and too narrow.")
    return sentences
