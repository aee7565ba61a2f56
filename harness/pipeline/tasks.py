"""The tasks that a study names, with the keys that the study and its data lay over them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.config.kit import kit_at
from harness.config.plugin_specs import DataSpec
from harness.config.study import Study, is_task_file
from harness.config.task import Task, task_values
from harness.errors import InputError
from harness.inputs.settings import validate
from harness.inputs.yaml_files import is_whole_task, merge, with_lower_keys
from harness.pipeline.kit_tasks import tasks_of_kit
from harness.plugin.registry import Registry
from harness.plugin.source_choice import advice_on, named_source

OUTCOME = "{outcome}"
"""In a title or a question, it stands for `outcome.name`."""


def resolve_tasks(study: Study, registry: Registry) -> list[Task]:
    kit = kit_at(study.data)
    if kit:
        return tasks_of_kit(kit, study, registry)
    tasks = [_resolve(given, study, registry) for given in study.task or [{}]]
    names = [task.name.casefold() for task in tasks]
    for task in tasks:
        if names.count(task.name.casefold()) > 1:
            raise InputError(f"two tasks are named {task.name!r}; give one of them its own 'name'")
    return tasks


def resolve_again(study: Study, saved: list[Task], registry: Registry) -> list[Task]:
    """For a later stage, which may score to another horizon than the one that the `saved` tasks took from `scoring`."""
    scoring = study.scoring.model_copy(update={"horizon_days": saved[0].horizon_days})
    return resolve_tasks(study.model_copy(update={"scoring": scoring}), registry)


def names_a_task(given: Mapping[str, Any]) -> bool:
    """Data may come with a default task."""
    return bool(given.get("task")) or given.get("data") is not None


def _resolve(given: str | Path | Mapping[str, Any], study: Study, registry: Registry) -> Task:
    """A task's own keys come first, then those of its data's source, and last the study's."""
    overrides = with_lower_keys(given) if isinstance(given, Mapping) else {"use": given}
    folder = Path(overrides.pop("relative_to", Path.cwd()))
    use = overrides.pop("use", None)
    if use is None and not is_whole_task(overrides):
        use = _default_task(study.data, registry)
    values, where = ({"name": "task"}, "task") if use is None else _values_of(use, folder, registry)
    if overrides and use is not None:
        where = f"task {values['name']}"
    overrides = _with_paths_from(overrides, folder)
    task = validate(Task, merge(values, overrides), where)

    keys = _keys_of_source(task.data_in(study), registry)
    if keys.pop("use", None):
        if values.get("horizon_days") is not None:
            keys.pop("horizon_days", None)
        elif study.scoring.horizon_days:  # so that predictors give their risks by that day
            keys["horizon_days"] = study.scoring.horizon_days
        task = validate(Task, merge(merge(values, keys), overrides), where)
    worded = {key: getattr(task, key).replace(OUTCOME, task.outcome.name) for key in ("title", "question")}
    return task.model_copy(update=worded)


def _values_of(use: object, folder: Path, registry: Registry) -> tuple[dict[str, Any], str]:
    """A task file's keys, and its path."""
    if not isinstance(use, str | Path):
        raise InputError("task: use must be a task's name, or the path of its file")
    if is_task_file(use):
        path = Path(use).expanduser() if folder == Path.cwd() else folder / Path(use).expanduser()
        return task_values(path), str(path)
    path = registry.find("task", str(use))
    return task_values(path, str(use).lower()), str(path)


def _with_paths_from(overrides: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Models and data that the study gives a task are read from the study's folder."""
    own = {key: overrides[key] for key in ("models",) if key in overrides}
    data = overrides.get("data")
    if data is not None and not (isinstance(data, Mapping) and "use" not in data):
        own["data"] = data
    return overrides | Task.with_paths_from(own, folder)


def _keys_of_source(data: DataSpec, registry: Registry) -> dict[str, Any]:
    source = named_source(data, registry)
    return source.task_keys(with_lower_keys(data.options)) if source else {}


def _default_task(data: DataSpec, registry: Registry) -> str:
    name: str | None = _keys_of_source(data, registry).get("use")
    if name:
        return name
    advice = advice_on(data, registry) if data.use else None
    known = ", ".join(item.name for item in registry.serving("task"))
    raise InputError(advice or f"give a task, as in task=NAME or task=FILE.yaml; the names are {known}")
