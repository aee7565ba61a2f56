"""Whether each model's risks are clearly wrong in size, from the metrics that say what they calibrate."""

from collections.abc import Iterator
from typing import Literal

from harness.store.leaderboards import FEWEST_EVENTS, Leaderboard
from harness.store.records.decisions import CalibrationFinding
from harness.store.records.scores import Score

WIDENING = 2.241 / 1.96
"""Of a 95% interval, to allow for two tests of each model."""
HARMLESS = {"level": 1.1, "spread": 1.25}
"""A ratio within this factor of 1 is not called wrong, however sure it is."""


def calibration_findings(board: Leaderboard) -> Iterator[CalibrationFinding]:
    """From each model's accepted cases. A mean of tasks has none, since their errors could cancel."""
    if board.is_headline:
        return
    ratios = {
        (score["model"], board.metrics[score["metric"]].get("calibrates")): score
        for score in board.records["scores"]
        if (score["view"], score["group"], score["share"]) == ("accepted", "all", 1) and score["value"] is not None
    }
    for row in board.rows:
        level = ratios.get((row.model, "level"))
        spread = ratios.get((row.model, "spread"))
        if level or spread:
            yield {
                **board.tags,
                "model": row.model,
                "level": _side(level, HARMLESS["level"]),
                "spread": _side(spread, HARMLESS["spread"]),
            }


def is_miscalibrated(board: Leaderboard, model: str) -> bool:
    """On this leaderboard, or on one that it covers."""
    findings = [finding for finding in board.records["calibration"] if finding["model"] == model]
    is_wrong_here = any({finding["level"], finding["spread"]} & {"below", "above"} for finding in findings)
    return is_wrong_here or any(is_miscalibrated(part, model) for part in board.parts)


def _side(score: Score | None, harmless: float) -> Literal["below", "above", "unclear"] | None:
    if score is None or score["value"] is None or score["low"] is None or score["high"] is None:
        return None
    if (score["events"] or FEWEST_EVENTS) < FEWEST_EVENTS:  # a release does not show the count
        return None
    value = score["value"]
    if value < 1 / harmless and value + WIDENING * (score["high"] - value) < 1:
        return "below"
    if value > harmless and value + WIDENING * (score["low"] - value) > 1:
        return "above"
    return "unclear"
