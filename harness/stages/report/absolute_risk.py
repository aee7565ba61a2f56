"""Whether each model's risks are right, and what it adds to the baseline, in sentences and tables."""

from harness.plugin.scorer import RANKING_VIEW
from harness.stages.report import words
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.tables import MOST_COLUMNS, Table, metric_name
from harness.store.records.fields import Record, grouped

_FRACTIONS = {
    "a tenth": 1 / 10,
    "a fifth": 1 / 5,
    "a quarter": 1 / 4,
    "a third": 1 / 3,
    "a half": 1 / 2,
    "two thirds": 2 / 3,
    "three quarters": 3 / 4,
}


def calibration_sentences(board: ShownLeaderboard) -> list[str]:
    """One for each model, if any of them has a finding."""
    findings = {finding["model"]: finding for finding in board.records["calibration"]}
    if not findings:
        return []
    sentences = [_sentence(board, findings[row.model]) for row in board.rows if row.model in findings]
    unjudged = [score for model, score in _ratios(board, "level").items() if model not in findings]
    return [*sentences, *map(_why_not_judged, unjudged)]


def _why_not_judged(score: Record) -> str:
    answered = score.get("evaluated") or 0
    has_failures = 0 < answered < (score.get("eligible") or 0)
    where = " on the cases that it answered" if has_failures else " on this"
    return f"{score['model']} is not judged{where}: {score['reason']}."


def miscalibration(board: ShownLeaderboard, model: str) -> str:
    """What is clearly wrong with this model's risks, as a clause: here, or on a leaderboard that this one covers."""
    for covered in _with_all_parts(board):
        for finding in covered.records["calibration"]:
            if finding["model"] == model and _faults(covered, finding):
                faults = " and ".join(_faults(covered, finding))
                return faults if covered is board else f"{faults} on {covered.task['task']}"
    return ""


def _with_all_parts(board: ShownLeaderboard) -> list[ShownLeaderboard]:
    """The leaderboard, then each of its parts, each followed by its own."""
    return [board, *(covered for part in board.parts for covered in _with_all_parts(part))]


def risk_table(board: ShownLeaderboard) -> Table:
    """A row for each metric of absolute risk, and a column for each of the best models that give one."""
    scores = [
        score | {"name": metric_name(board, score)}
        for score in board.records["scores"]
        if (score["group"], score["share"], score["view"]) == ("all", 1, _view_shown(board, score["metric"]))
    ]
    with_value = {score["model"] for score in scores if score["value"] is not None}
    models = [row.model for row in board.rows if row.model in with_value][:MOST_COLUMNS]
    table = []
    for name, own in grouped(scores, "name").items():
        by_model = {score["model"]: score for score in own}
        cells = {"Metric": name}
        for model in models:
            score = by_model.get(model, dict.fromkeys(["value", "low", "high"]))
            cells[f"{model} " if model in cells else model] = words.score(score["value"])
            if board.scoring["bootstrap"]:
                cells[f"{model}, {board.interval_name}"] = words.interval(score["low"], score["high"])
        table.append(cells)
    return table if models else []


def added_value_sentences(board: ShownLeaderboard) -> list[str]:
    tests = board.in_order([test for test in board.records["added_value"] if test["p_value"] is not None])
    adding = [test["model"] for test in tests if test["clear"]]
    others = [test["model"] for test in tests if not test["clear"]]
    sentences = []
    if adding:
        verb = "adds" if len(adding) == 1 else "each add"
        sentences.append(f"{words.listed(adding)} {verb} information that {board.baseline} lacks.")
    if others:
        sentences.append(f"These data do not show that {words.listed(others, 'or')} adds to {board.baseline}.")
    return sentences


def added_value_table(board: ShownLeaderboard) -> Table:
    def cells(test: Record) -> dict[str, str]:
        if test["p_value"] is None:
            return {"χ²": "none", "p": "none", "Adds": test["reason"]}
        p_value = "<0.001" if test["p_value"] < 0.001 else words.significant(test["p_value"])
        return {"χ²": f"{test['chi_squared']:,.2f}", "p": p_value, "Adds": "yes" if test["clear"] else "not shown"}

    tests = board.in_order(board.records["added_value"])
    return [{"Model": test["model"], "Patients": words.patients(test["patients"]), **cells(test)} for test in tests]


def _view_shown(board: ShownLeaderboard, name: str) -> str | None:
    metric = board.metrics[name]
    if not metric.get("absolute"):
        return None
    return "accepted" if metric["calibrates"] else RANKING_VIEW


def _ratios(board: ShownLeaderboard, aspect: str) -> dict[str, Record]:
    """By model: its score of this aspect of calibration, on its accepted cases."""
    return {
        score["model"]: score
        for score in board.records["scores"]
        if board.metrics[score["metric"]].get("calibrates") == aspect
        and (score["view"], score["group"], score["share"]) == ("accepted", "all", 1)
    }


def _sentence(board: ShownLeaderboard, finding: Record) -> str:
    model = finding["model"]
    said = " and ".join(_faults(board, finding))
    if not said:
        is_judged = finding["level"] or finding["spread"]
        said = "is not clearly miscalibrated" if is_judged else "has too few events or resamples to be judged"
    level = _ratios(board, "level").get(model, {})
    if level.get("observed") is not None:
        expected = _percent(level["expected"])
        said += f"; on average it predicts {expected}, and {_percent(level['observed'])} had the event"
        if level["evaluated"] < level["eligible"]:
            said += f", among the {level['evaluated']:,} patients whom it answered"
    return f"{model} {said}."


def _faults(board: ShownLeaderboard, finding: Record) -> list[str]:
    faults = []
    if finding["level"] in ("below", "above"):
        predicted_per_observed = 1 / _ratios(board, "level")[finding["model"]]["value"]
        verb = "overstates" if finding["level"] == "below" else "understates"
        faults.append(f"{verb} risk {_amount(predicted_per_observed)}")
    if finding["spread"] == "above":
        faults.append("gives risks that differ too little between patients")
    elif finding["spread"] == "below":
        is_reversed = _ratios(board, "spread")[finding["model"]]["high"] < 0
        faults.append(
            "gives higher risks to those who fare better" if is_reversed else "gives risks that are too extreme"
        )
    return faults


def _amount(ratio: float) -> str:
    if not 0.2 < ratio < 1.95:
        return f"{words.significant(max(ratio, 1 / ratio))}-fold"
    gap = abs(ratio - 1)
    nearest = min(_FRACTIONS, key=lambda name: abs(_FRACTIONS[name] - gap))
    return f"by {nearest}" if abs(_FRACTIONS[nearest] - gap) <= 0.03 else f"by {gap:.0%}"


def _percent(share: float) -> str:
    return f"{words.significant(100 * share)}%"
