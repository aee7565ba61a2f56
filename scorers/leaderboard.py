"""Which of the results' scores a figure ranks its models by."""

from collections.abc import Mapping
from typing import Any


def leaderboard(records: Mapping[str, list[dict[str, Any]]], metric: str) -> list[dict[str, Any]]:
    """Each model's score on all test subjects, with failures penalised and the whole development split."""
    wanted = {"metric": metric, "view": "penalised", "group": "all", "share": 1}.items()
    return [score for score in records.get("scores", []) if wanted <= score.items()]
