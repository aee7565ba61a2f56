"""The alarms `reversed` and `too_good`: scores that a fault explains better than a model's skill does.

Both read only the results, so a release raises them again from what it shows.
"""

from collections.abc import Iterator
from typing import NamedTuple

from scipy.special import ndtri, stdtrit

from harness.outcomes.labels import label_type_of
from harness.plugin.registry import Registry
from harness.store.leaderboards import FEWEST_EVENTS, Leaderboard, Row
from harness.store.records.decisions import Alarm
from harness.store.records.scores import Score

FALSE_REVERSAL_RATE = 0.005
"""The nominal chance that any model in a study is called reversed, if they all guess."""
REVERSED_SKILL = -0.1
"""A concordance of 0.45. Pooling folds puts a model that guesses a little below 0.5."""
PERFECT_FORECAST_SKILL = 0.9
"""A concordance of 0.95."""
PERFECT_CLASSIFIER_SKILL = 0.96
"""An AUC of 0.98."""
NEAR_PERFECT_SKILL = 0.8
"""A concordance or an AUC of 0.9."""
FLAWLESS_SKILL = 0.99
"""A concordance or an AUC of 0.995."""
IMPLAUSIBLE_LEAD = 0.3
"""A concordance higher by 0.15. A model that knows most of the outcomes, but not all, leads by more."""
ENOUGH_EVENTS = 30
"""With this many, luck does not lift an honest model to an almost perfect score."""


class Skill(NamedTuple):
    """A model's score on the cases that it answered, rescaled so that guessing is 0 and a perfect model 1."""

    value: float
    low: float
    high: float
    events: float
    in_words: str
    """The score on its own scale."""


def implausible_scores(boards: list[Leaderboard], registry: Registry) -> Iterator[Alarm]:
    """`boards` are those of every task in the study."""
    models_in_study = sum(len(board.rows) for board in boards)
    for board in boards:
        skills = _skills(board, registry)
        label_type = label_type_of(board.task["kind"])
        for model, skill in skills.items():
            others = [other for name, other in skills.items() if name != model]
            if is_reversed(skill, models_in_study):
                alarm = (
                    f"{model} seems to be reversed: its {skill.in_words}, clearly worse than guessing. "
                    f"{label_type.wording.reversal}"
                )
                yield {**board.tags, "kind": "reversed", "model": model, "alarm": alarm}
            elif is_too_good(skill, others, is_forecast=label_type.is_censored):
                alone = "" if label_type.is_censored else ", and no other model comes near"
                alarm = (
                    f"{model} is too good to be believed: its {skill.in_words}{alone}. "
                    "Check that it has not seen these patients' outcomes, in its training data or in the evidence."
                )
                yield {**board.tags, "kind": "too_good", "model": model, "alarm": alarm}


def is_reversed(skill: Skill, models_in_study: int) -> bool:
    """Whether it is materially below chance, by an interval that allows for every model in the study."""
    widening = stdtrit(skill.events - 1, 1 - FALSE_REVERSAL_RATE / models_in_study) / ndtri(0.975)
    highest = skill.value + widening * (skill.high - skill.value)
    return bool(skill.value <= REVERSED_SKILL and highest < 0)


def is_too_good(skill: Skill, others: list[Skill], *, is_forecast: bool) -> bool:
    """Nobody foresees the time of an event almost perfectly. A class can be plain from the evidence, as a subtype is.

    So a classifier is doubted only if the other models show that the task is hard. One that guesses shows nothing.
    """
    # An interval that reaches the perfect score is wide by rule, so by itself it would let a lookup pass.
    if skill.low < NEAR_PERFECT_SKILL and skill.events < ENOUGH_EVENTS and skill.value < FLAWLESS_SKILL:
        return False
    if is_forecast:
        rivals = [other.value for other in others if other.low > 0]
        is_far_ahead = bool(rivals) and skill.value - max(rivals) >= IMPLAUSIBLE_LEAD
        return skill.value >= PERFECT_FORECAST_SKILL or (is_far_ahead and skill.low >= NEAR_PERFECT_SKILL)
    has_real_rival = len(others) > 1 or any(other.low > 0 for other in others)
    is_alone = all(abs(other.value) < NEAR_PERFECT_SKILL for other in others)
    return skill.value >= PERFECT_CLASSIFIER_SKILL and has_real_rival and is_alone


def is_unchecked_and_near_perfect(board: Leaderboard, row: Row) -> bool:
    """Whether it scores as a lookup of the classes would, and was not fitted here on other patients.

    The other models cannot always show that a task is hard, so such a score need not raise `too_good`.
    """
    said_to_be_fitted = any(each["fitted"] for each in board.records["model_settings"] if each["model"] == row.model)
    if board.chance is None or board.sign < 0 or row.execution.get("fit_seconds") or said_to_be_fitted:
        return False
    return board.chance + PERFECT_CLASSIFIER_SKILL * (1 - board.chance) <= (row.score["value"] or 0) <= 1


def _skills(board: Leaderboard, registry: Registry) -> dict[str, Skill]:
    """By model, on the ranking metric or else the first whose scorer says what chance and perfection score."""
    scorers = {item.name: item.value for item in registry.serving("scorer", board.task["kind"])}
    scores = [score for score in board.records["scores"] if (score["group"], score["share"]) == ("all", 1)]
    for metric in dict.fromkeys([board.task["ranking"], *(score["metric"] for score in scores)]):
        scorer = scorers.get(metric)
        if scorer and scorer.chance is not None and scorer.perfect is not None:
            by_view = {(score["model"], score["view"]): score for score in scores if score["metric"] == metric}
            skills = {}
            for row in board.rows:
                accepted = by_view.get((row.model, "accepted"))
                whole = by_view.get((row.model, "penalised"), accepted)
                skill = _skill(board, accepted, whole, scorer.chance, scorer.perfect) if accepted and whole else None
                if skill:
                    skills[row.model] = skill
            return skills
    return {}


def _skill(board: Leaderboard, accepted: Score, whole: Score, chance: float, perfect: float) -> Skill | None:
    """`None` without an interval, or on too few events."""
    value, low, high = accepted["value"], accepted["low"], accepted["high"]
    if value is None or low is None or high is None:
        return None
    # A release withholds the events among the accepted cases, so they are estimated from those among all.
    events = (whole["events"] or 0) * accepted["evaluated"] / accepted["eligible"]
    if events < FEWEST_EVENTS:
        return None
    rescaled = [(number - chance) / (perfect - chance) for number in (value, low, high)]
    in_words = f"{board.metrics[accepted['metric']]['label']} is {value:.3f}".replace(" -", " −")
    if accepted["evaluated"] < accepted["eligible"]:
        in_words += " on the cases that it answered"
    return Skill(rescaled[0], min(rescaled[1:]), max(rescaled[1:]), events, in_words)
