"""Collects the figures and alarms that scorer plugins add to a leaderboard."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from harness.plugin.error_messages import describe_error
from harness.plugin.registry import Registry
from harness.plugin.scorer import Figure, Scorer

T = TypeVar("T")


def scorer_figures(
    kind: str, lists: Mapping[str, Sequence[Mapping[str, Any]]], registry: Registry, use: Callable[[Figure], T]
) -> tuple[list[T], list[str]]:
    """The result of `use` on each figure, and a message for each scorer that raised. The others are unaffected."""
    made: list[T] = []
    seen: list[Figure] = []
    faults = []
    for item in registry.serving("scorer", kind):
        if item.value.figures.__func__ is Scorer.figures.__func__:  # type: ignore[attr-defined]
            continue
        copies = defaultdict(list, {name: list(map(dict, records)) for name, records in lists.items()})
        try:
            for figure in item.value.figures(copies):
                if not isinstance(figure, Figure):
                    raise TypeError("figures must return a list of harness.Figure")
                if figure not in seen:  # scorers of one family inherit the same figures
                    seen.append(figure)
                    made.append(use(figure))
        except Exception as error:
            faults.append(f"The figures of {item.name} are missing or incomplete: {describe_error(error, [])}")
    return made, faults


def scorer_alarms(results: Mapping[str, Any], registry: Registry) -> list[dict[str, Any]]:
    """The records of `alarms` that scorers' figures raise."""
    lists = {name: records for name, records in results.items() if isinstance(records, list)}
    kinds = {task["task"]: task["kind"] for task in results["tasks"]}
    alarms = []
    for task, evidence in dict.fromkeys((s["task"], s["evidence"]) for s in results["scores"] if s["task"] in kinds):
        records = {
            name: [r for r in records if (r.get("task", task), r.get("evidence", evidence)) == (task, evidence)]
            for name, records in lists.items()
        }
        for alarm in filter(None, scorer_figures(kinds[task], records, registry, attrgetter("alarm"))[0]):
            alarms.append({"task": task, "evidence": evidence, "kind": "scorer", "model": None, "alarm": str(alarm)})
    return alarms
