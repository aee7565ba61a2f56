"""A leaderboard's cautions in words."""

from harness.stages.report import words
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.store.leaderboards import Row
from harness.store.records.decisions import Caution, CautionKind

_FAILURES = ("all_failed", "some_failed")


def caution_sentences(board: ShownLeaderboard) -> list[str]:
    return [_sentence(board, caution) for caution in board.records["cautions"]]


def failure_sentences(board: ShownLeaderboard) -> list[str]:
    return [_sentence(board, caution) for caution in board.records["cautions"] if caution["kind"] in _FAILURES]


def _sentence(board: ShownLeaderboard, caution: Caution) -> str:
    kind = caution["kind"]
    count = caution["count"] or 0
    if caution["model"] is not None:
        return _about_model(board.row(caution["model"]), kind, count)
    if kind == "inestimable_resamples":
        return f"{words.plural(count, 'resample')} had no score, and the intervals leave them out."
    if kind == "few_resamples":
        return f"With only {words.plural(count, 'resample')}, the intervals cannot be relied on."
    if kind == "conditional_intervals":
        return "Under cross-validation the intervals are conditional on the fitted models, and too narrow."
    consequence = "so the intervals are rough" if board.scoring["bootstrap"] else "so they are rough"
    if kind == "too_few_events":
        consequence = "too few to call any difference clear"
    wording = board.label_type.wording
    return f"The scores rest on only {words.plural(count, wording.event)}{wording.event_qualifier}, {consequence}."


def _about_model(row: Row, kind: CautionKind, count: int) -> str:
    execution = row.execution
    if kind == "all_failed":
        first = next((failure["first_error"] or failure["kind"] for failure in row.failures), "not shown")
        return f"{row.model} FAILED ON EVERY CASE. The first error: {first}"
    if kind == "some_failed":
        return f"{row.model} failed on {count:,} of {execution['predictions']:,} cases, which count against it."
    if kind == "other_model_replied":
        return f"{row.model} asked for {execution['model_asked']}, but {execution['models_replied']} replied."
    most = words.usd(execution["unknown_cost_limit_usd"])
    return f"The cost of {words.plural(count, 'call')} to {row.model} is unknown: at most {most}."
