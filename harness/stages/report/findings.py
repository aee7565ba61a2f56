"""What a leaderboard does and does not show, in plain sentences."""

from collections.abc import Iterator

from harness.stages.report import words
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.verdict_text import close_rivals, names_close_rivals, why_not_above_chance


def findings(board: ShownLeaderboard, *, beside_verdict: bool = False) -> list[str]:
    """`beside_verdict` leaves out what the verdict's own sentence says."""
    if not board.contenders:
        if not board.rows[0].score["eligible"] and board.cohort.get("groups"):
            return [f"No {words.tested(board.cohort)} patient has a single known class, so the models are not ranked."]
        return [f"No model has a score: {'every case failed' if board.scored else board.rows[0].score['reason']}."]
    best = board.contenders[0]
    score = best.score
    first = board.verdict["first"]
    whose = "simulated" if board.cohort["simulated"] else words.tested(board.cohort)
    patients = words.plural(score["eligible"], f"{whose} patient")
    if board.is_sampled:
        patients = f"a weighted sample of {patients}"
    if len(board.rows) == 1:
        who = f"{best.model} scored"
    else:
        who = f"{words.listed(first)} {'tied for first' if len(first) > 1 else 'ranked first'} with"
    mean = "a mean " if board.is_headline else ""
    opening = f"On {patients}, {who} {mean}{board.metric['label']} {words.score(score['value'])}"
    if score["low"] is None:
        return [f"{opening}.", "There are no intervals, so nothing says how much of this is chance."]
    return [
        f"{opening} ({board.interval_name} {words.interval(score['low'], score['high'])}).",
        *_against_chance(board, best.model, beside_verdict),
        *_against_others(board, best.model, beside_verdict),
        *_against_baseline(board),
        *(
            f"On {part.task['task']} alone, {part.contenders[0].model} ranked first."
            for part in board.parts
            if part.contenders and part.contenders[0].model not in first
        ),
    ]


def _against_chance(board: ShownLeaderboard, best: str, beside_verdict: bool) -> Iterator[str]:
    beats = board.beats_chance(best)
    test = board.permutation_test(best)
    if test:
        p_value = f"p = {words.significant(test['p_value'])} from {words.plural(test['permutations'], 'permutation')}"
        so = ", so it is better than guessing" if beats and test["p_value"] <= 0.05 else ""
        yield f"With shuffled labels it scores {words.score(test['null_mean'])} on average{so} ({p_value})."
    verdict_says_so = beside_verdict and board.verdict["no_choice"] == "not_above_chance"
    if beats is False and not verdict_says_so:
        yield f"These data do not show that it is better than guessing{why_not_above_chance(board)}."
    elif beats is None:
        needed = board.verdict["permutations_needed"]
        yield f"Whether it is better than guessing is not settled: that takes permutations={needed} or more."
    if board.pools_tasks:
        yield "Patients with different cancers are compared too, so even a guess that suits each cancer earns credit."


def _against_others(board: ShownLeaderboard, best: str, beside_verdict: bool) -> Iterator[str]:
    verdict = board.verdict
    is_alone = len(verdict["first"]) == 1
    it = "it" if is_alone else best
    subject = "It" if is_alone else best
    if verdict["beaten"] and best not in [*board.alarmed("too_good"), *board.alarmed("memorised")]:
        family = board.comparisons[0]["family"]
        allowing = f", allowing for the {family:,} comparisons made" if family > 1 else ""
        opening = f"As fitted here, {it}" if board.has_conditional_intervals else subject
        yield f"{opening} is better than {words.listed(verdict['beaten'])}{allowing}."
    in_doubt = [*board.misordered(), *board.alarmed("failures_decide")]  # their alarms say why
    close = [] if best in in_doubt else [model for model in close_rivals(verdict) if model not in in_doubt]
    verdict_says_so = beside_verdict and names_close_rivals(verdict)
    if close and not verdict_says_so:
        yield f"These data cannot tell {it} apart from {words.listed(close, 'or')}; that does not show they are equal."
    cheapest = verdict["cheapest"]
    if cheapest and not verdict_says_so:
        yield f"Of these, {cheapest} costs least: {board.price_in_words(board.row(cheapest))} {board.cost_unit[1]}."
        if cheapest != best:
            subject = best
    if verdict["not_compared"]:
        yield f"{subject} was not compared with {words.listed(verdict['not_compared'], 'or')}."


def _against_baseline(board: ShownLeaderboard) -> Iterator[str]:
    """Nothing if the baseline is first, since `_against_others` has then said it all."""
    if board.baseline in (None, board.contenders[0].model) or len(board.comparisons) < 2:
        return

    def is_judged(model: str) -> bool:
        return model not in board.misordered()

    sides: dict[str, list[str]] = {"clearly better": [], "not clearly different": [], "clearly worse": []}
    for pair in board.comparisons:
        if pair["difference"] is not None and is_judged(pair["model"]) and is_judged(pair["baseline"]):
            side = "clearly better" if board.sign * pair["difference"] > 0 else "clearly worse"
            sides[side if pair["clear"] else "not clearly different"].append(pair["model"])
    clauses = [
        f"{words.listed(models)} {'is' if len(models) == 1 else 'are'} {side}"
        for side, models in sides.items()
        if models
    ]
    counted = ", with failures counted" if any(row.execution.get("failed") for row in board.rows) else ""
    if clauses:
        yield f"Against the baseline, {board.baseline}{counted}: {'; '.join(clauses)}."
