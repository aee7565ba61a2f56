"""A leaderboard's verdict in words: which model to choose, and how sure to be."""

from collections.abc import Iterator
from typing import NamedTuple

from harness.stages.report import words
from harness.stages.report.absolute_risk import miscalibration
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.store.records.decisions import Verdict


class VerdictText(NamedTuple):
    choice: str
    """It may begin with a model's name, so its case must be kept."""
    sureness: str
    """`Sure`, `Fairly sure` or `Not sure`. Empty if no model is chosen."""
    why: str
    """Without a `sureness`, it never begins with a model's name, and can be given a capital."""

    def __str__(self) -> str:
        return f"{self.choice}. {self.sureness}: {self.why}." if self.sureness else f"{self.choice}: {self.why}."


def verdict_text(board: ShownLeaderboard) -> VerdictText:
    verdict = board.verdict
    if verdict["choice"]:
        text = _choice(board)
    elif verdict["no_choice"] in ("too_close", "same_score"):
        text = _too_close(board)
    else:
        text = _no_choice(board)
    faults = [f"{model} {miscalibration(board, model)}" for model in verdict["miscalibrated"]]
    if faults and not verdict["flagged"]:
        return text._replace(why=f"{text.why}. But {'; '.join(faults)}")
    return text


def _choice(board: ShownLeaderboard) -> VerdictText:
    verdict = board.verdict
    choice = f"Choose {verdict['choice']}"
    if verdict["cheapest"]:
        choice += ", which costs less"
        reasons = [f"{_cannot_be_told_apart(board)}, and {_lead(board)}", *_not_compared(verdict)]
    else:
        reasons = [*_why_best(board), *_not_compared(verdict)]
    return VerdictText(choice, words.capital(verdict["certainty"] or ""), "; ".join([*reasons, *_doubts(board)]))


def _too_close(board: ShownLeaderboard) -> VerdictText:
    verdict = board.verdict
    best = board.contenders[0].model
    if not close_rivals(verdict):
        advice = "score again without a baseline to compare them"
        return VerdictText("No choice", "", "; ".join([f"the first is {best}", *_not_compared(verdict), advice]))
    reasons = [_lead(board)]
    if verdict["beaten"]:
        reasons.append(f"{best} clearly beats {words.listed(verdict['beaten'])}")
    reasons += _not_compared(verdict)
    return VerdictText(_cannot_be_told_apart(board), "", "; ".join([*reasons, *_doubts(board)]))


def _cannot_be_told_apart(board: ShownLeaderboard) -> str:
    best = board.contenders[0].model
    close = close_rivals(board.verdict)
    if len(close) == 1:
        return f"{best} and {close[0]} cannot be told apart"
    return f"{best} cannot be told apart from {words.listed(close, 'or')}"  # the others may differ among themselves


def _lead(board: ShownLeaderboard) -> str:
    """Of the first model over its nearest rival; and if the interval excludes zero, why that is not enough."""
    best = board.contenders[0].model
    rival = close_rivals(board.verdict)[0]
    pair = next(pair for pair in board.comparisons if {pair["model"], pair["baseline"]} == {best, rival})
    if not pair["difference"]:
        return "they have the same score" if len(close_rivals(board.verdict)) == 1 else "the first two tie"
    lead = f"the lead of {best} over {rival} is {words.score(abs(pair['difference']))}"
    if pair["low"] is None or pair["high"] is None:
        return lead
    direction = 1 if pair["difference"] > 0 else -1
    low, high = sorted([direction * pair["low"], direction * pair["high"]])
    lead += f" ({words.interval(low, high, signed=True)})"
    if low <= 0:
        return lead
    if pair["clear"]:
        return f"{lead}, but is not clear on the cases that each answered"
    if pair["family"] > 1 and not _has_too_few_events(board):
        return f"{lead}, which among {pair['family']:,} comparisons can be luck"
    return f"{lead}, which on so few {board.label_type.wording.event}s can be luck"


def _why_best(board: ShownLeaderboard) -> Iterator[str]:
    verdict = board.verdict
    best = board.contenders[0]
    share_first = best.frontier_chances.get("best_probability")
    if share_first is not None:
        yield f"{best.model} is first in {words.percent(share_first)} of resamples"
    if verdict["beaten"]:
        yield f"it clearly beats {words.listed(verdict['beaten']) if verdict['not_compared'] else 'every other model'}"


def _not_compared(verdict: Verdict) -> Iterator[str]:
    models = verdict["not_compared"]
    if models:
        yield f"{models[0]} was not compared" if len(models) == 1 else "the rest were not compared"


def _doubts(board: ShownLeaderboard) -> list[str]:
    narrowness = "too narrow" if board.has_conditional_intervals else "approximate"
    sentences = {
        "near_perfect": "so high a score is also what a model that has seen these patients gets",
        "suspect_field": "a field may give the outcome away",
        "dependent_censoring": "the order depends on how censoring is allowed for",
        "unchecked_failures": "this metric cannot show whether failures decide the order",
        "chance_unsettled": f"{board.verdict['first'][0]} is not yet shown to beat guessing",
        "cross_validation": f"the intervals are {narrowness} under cross-validation",
        "few_resamples": "there are few resamples",
        "few_events": f"there are few {board.label_type.wording.event}s",
    }
    return [sentences[doubt] for doubt in board.verdict["doubts"]]


def _has_too_few_events(board: ShownLeaderboard) -> bool:
    return any(caution["kind"] == "too_few_events" for caution in board.records["cautions"])


def close_rivals(verdict: Verdict) -> list[str]:
    """The models that were compared with the first, and are not clearly worse."""
    return [model for model in verdict["tied"][1:] if model not in verdict["not_compared"]]


def names_close_rivals(verdict: Verdict) -> bool:
    """Whether the verdict's sentence says which models cannot be told apart."""
    return bool(verdict["cheapest"]) if verdict["choice"] else verdict["no_choice"] in ("too_close", "same_score")


def why_not_above_chance(board: ShownLeaderboard) -> str:
    """If the first model's plain interval misses chance: why that is not enough, as the end of a sentence."""
    if board.pools_tasks:
        return " in any one cancer"
    if not board.verdict["above_chance_unadjusted"]:
        return _with_failures_counted(board)
    if _has_too_few_events(board):
        return f", on so few {board.label_type.wording.event}s"
    has_several = board.comparisons and board.comparisons[0]["family"] > 1
    return ", allowing for the number of comparisons" if has_several and not board.has_conditional_intervals else ""


def _with_failures_counted(board: ShownLeaderboard) -> str:
    """Failures can sink a model whose answers are far better than guesses."""
    best = board.contenders[0]
    wanted = {"model": best.model, "metric": board.task["ranking"], "view": "accepted", "group": "all", "share": 1}
    answered = next((score["value"] for score in board.records["scores"] if wanted.items() <= score.items()), None)
    if not best.execution.get("failed") or answered is None:
        return ""
    return f" once its failures count; on the cases that it answered, it scores {words.score(answered)}"


def _no_choice(board: ShownLeaderboard) -> VerdictText:
    reason = board.verdict["no_choice"]
    if reason == "no_score":
        return VerdictText("No choice", "", "no model has a score")
    if reason == "no_intervals":
        return VerdictText("No choice", "", "there are no intervals")
    best = board.verdict["first"][0]
    flagged = words.listed(board.verdict["flagged"])
    alarms = {
        "too_good": f"the score of {flagged} is too good to be believed",
        "memorised": f"the outcomes of these patients may be known to {flagged}",
        "reversed": f"the answers of {flagged} seem to be reversed, and cannot be judged until that is fixed",
        "mixed_scales": f"the answers of {flagged} are not on one scale across the tasks",
        "failures_decide": f"failures decide the order, and but for them {flagged} may be as good as {best} or better",
    }
    if reason in alarms:
        return VerdictText("No choice", "", alarms[reason])
    if reason == "withdrawn":
        why = f"{words.plural(board.withdrawn, 'model')} withdrew, and may be better or worse than those shown"
        if board.verdict["beaten"]:
            why += f"; {best} clearly beats {words.listed(board.verdict['beaten'])}"
        return VerdictText("No choice", "", why)
    if reason == "not_above_chance":
        why = f"the first, {best}, is not shown to be better than guessing{why_not_above_chance(board)}"
        return VerdictText("No choice", "", why)
    only = "that answered" if any(row.all_failed for row in board.rows) else "with a score"
    return VerdictText("Nothing to compare", "", f"{best} is the only model {only}")
