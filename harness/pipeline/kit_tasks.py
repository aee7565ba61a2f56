"""The tasks of a study whose data are a kit."""

from collections.abc import Mapping
from typing import Any

from harness.config.kit import Kit, KitTask
from harness.config.study import Study
from harness.config.task import Task, task_values
from harness.errors import InputError, unknown_name
from harness.inputs.settings import validate
from harness.inputs.yaml_files import merge, with_lower_keys
from harness.plugin.registry import Registry

_CHANGEABLE = ("title", "question", "horizon_days", "fallback_days", "ranking", "metrics", "alpha", "models")


def tasks_of_kit(kit: Kit, study: Study, registry: Registry) -> list[Task]:
    """All of them, unless the study names some. It may change how they are worded and scored."""
    if study.data.options:
        raise InputError(f"data.{min(study.data.options)} has no effect on a kit; leave it out")
    in_kit = {name: task for name, (task, _) in kit.tasks().items()}
    tasks = {}
    for given in study.task or [{}]:
        changes = with_lower_keys(given) if isinstance(given, Mapping) else {"use": str(given)}
        changes.pop("relative_to", None)
        chosen = changes.pop("use", None)
        if chosen is not None and chosen not in in_kit:
            raise InputError(f"{kit.path}: {unknown_name('task', str(chosen), in_kit)}")
        fixed = sorted(changes.keys() - set(_CHANGEABLE))
        if fixed:
            raise InputError(f"task.{fixed[0]} has no effect on a kit, which takes {', '.join(_CHANGEABLE)}")
        for name in [chosen] if chosen else in_kit:
            tasks[name] = validate(Task, merge(_keys_of(in_kit[name], registry), changes), f"task {name}")
    return list(tasks.values())


def _keys_of(task: KitTask, registry: Registry) -> dict[str, Any]:
    """The kit has its patients and labels already, so the codes here select nothing."""
    scorers = registry.serving("scorer", task.kind)
    default_ranking = next(item.name for item in scorers if item.value.ranks_by_default)
    outcome = {
        "kind": task.kind,
        "name": task.outcome,
        "classes": task.classes,
        "label": ["LABEL"] if task.classes else [],
    }
    return {
        "name": task.task,
        "title": task.title,
        "question": task.question,
        "population": {"diagnosis": "*"},
        "outcome": outcome,
        "horizon_days": task.horizon_days,
        "ranking": task.ranking if task.ranking in [item.name for item in scorers] else default_ranking,
        "models": _default_models(task, registry),
    }


def _default_models(task: KitTask, registry: Registry) -> list[Any]:
    """Those of the installed task of that name, if there is one."""
    paths = [item.value for item in registry.serving("task") if item.name == task.task]
    return list(task_values(paths[0]).get("models") or []) if paths else []
