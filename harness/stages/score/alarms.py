"""The signs that a leaderboard may mislead: `alarms` in the results."""

from collections.abc import Iterator

from harness.plugin.registry import Registry
from harness.plugin.scorer_figures import scorer_alarms
from harness.store.leaderboards import Leaderboard
from harness.store.records import Alarm, Record


def alarms_of(results: Record, registry: Registry) -> list[Record]:
    return [*_cohort_alarms(results), *scorer_alarms(results, registry)]


def _cohort_alarms(results: Record) -> Iterator[Alarm]:
    for board in Leaderboard.all_of(results):
        for found in board.cohort.get("alarms", ()):
            yield {**board.tags, "kind": found["kind"], "model": None, "alarm": found["alarm"]}
