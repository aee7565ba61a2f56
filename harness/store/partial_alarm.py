"""The alarm that marks the results of a run that has not ended."""

from collections.abc import Mapping
from typing import Any

PARTIAL = "partial"
"""Its `kind`."""


def has_partial_alarm(record: Mapping[str, Any]) -> bool:
    """`record` is a cohort's, a leaderboard's, or the whole of `results.json`."""
    return any(alarm["kind"] == PARTIAL for alarm in record.get("alarms", ()))
