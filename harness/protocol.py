"""`protocol.json`, and how a later stage takes up the settings of an earlier one."""

import hashlib
import json
import os
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

from .errors import InputError
from .folder import PROTOCOL, SETTINGS, RunFolder
from .inputs.settings import validate
from .inputs.yaml_files import merge
from .privacy import without_secrets
from .registry import Registry
from .study import REFERENCES, DataSpec, ModelSpec, PluginSpec, Study, is_task_file
from .task import Task, read_task

COHORT_KEYS = (
    "task",
    "data",
    "evidence",
    "images",
    "split",
    "lines",
    "audit",
    "subgroups",
    "permutations",
    "limit",
    "seed",
)
"""What `prepare` fixes."""
_PACKAGES = ("onco-harness", "numba", "numpy", "polars", "scikit-learn", "scikit-survival", "scipy")


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


def spec_fingerprint(spec: ModelSpec) -> str:
    """Tells, without loading the plugin, whether two stages were given the same model."""
    public = _public(spec)
    return fingerprint({key: public[key] for key in ("use", *spec.options) if key in public})


def attachment_name(spec: ModelSpec) -> str:
    return fingerprint([spec.label, spec_fingerprint(spec)])


def versions() -> dict[str, str]:
    return {"python": python_version()} | {name: version(name) for name in _PACKAGES}


def resolve_tasks(study: Study, registry: Registry) -> list[Task]:
    if not study.task:
        known = ", ".join(item.name for item in registry.serving("task"))
        raise InputError(f"give a task, as in task=NAME or task=FILE.yaml; the names are {known}")
    tasks = [
        read_task(Path(task).expanduser())
        if is_task_file(task)
        else read_task(registry.find("task", str(task)), str(task).lower())
        for task in study.task
    ]
    names = [task.name.casefold() for task in tasks]
    for task in tasks:
        if names.count(task.name.casefold()) > 1:
            raise InputError(f"two tasks are named {task.name!r}; change 'name' in one of the files")
    return tasks


def run_folder(study: Study, tasks: list[Task]) -> RunFolder:
    default = Path("runs", "+".join(task.name for task in tasks)[:200])
    return RunFolder((study.out or default).expanduser())


def public_study(study: Study, tasks: list[Task]) -> dict[str, Any]:
    values = study.model_dump(mode="json", exclude={"data", "model", "out", "plugin", "task"})
    if study.scoring.reference not in REFERENCES:
        values["scoring"]["reference"] = Path(study.scoring.reference).name
    return {
        "task": [task.name for task in tasks],
        "data": _public(study.data),
        "plugin": [path.name for path in study.plugin],
        "model": [_public(model) for model in study.model],
        **values,
    }


def public_task(task: Task) -> dict[str, Any]:
    values = task.model_dump(mode="json", exclude={"data", "models"})
    return values | {"data": _public(task.data), "models": [_public(model) for model in task.models]}


def _public(spec: PluginSpec) -> Any:
    """A plugin's settings, with each path cut to its last part and no credentials in an address."""

    def cut(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: cut(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [cut(item) for item in value]
        is_path = isinstance(value, str) and len(value) < 250 and os.path.exists(spec.relative_to / value)  # noqa: PTH110
        if isinstance(value, Path) or is_path or (isinstance(value, str) and value.startswith(("/", "~/"))):
            return Path(value).name
        return without_secrets(value) if isinstance(value, str) else value

    values = spec.model_dump(exclude={"relative_to"}, exclude_defaults=True)
    if isinstance(spec, DataSpec) and spec.use:
        values["use"] = Path(spec.use).name
    return {key: value if key in ("use", "name") else cut(value) for key, value in values.items()}


def save_settings(folder: RunFolder, study: Study, tasks: list[Task]) -> None:
    """Keep what later stages on this machine need and the protocol may not hold: plugin and option paths."""
    values = study.model_dump(exclude={"out", *COHORT_KEYS})
    values["plugin"] = [path.expanduser().resolve() for path in study.plugin]
    if study.scoring.reference not in REFERENCES:
        values["scoring"]["reference"] = Path(study.scoring.reference).expanduser().resolve()
    models = {task.name: [model.model_dump() for model in task.models] for task in tasks}
    folder.write(SETTINGS, {"study": values, "task_models": models})


def reopen(given: Mapping[str, Any]) -> tuple[RunFolder, Study, list[Task], Registry]:
    """The folder, study and tasks for a stage after `prepare`: as saved, with `given` laid over them."""
    asked = validate(Study, {key: value for key, value in given.items() if key != "model"}, "")
    if asked.out is None and not asked.task:
        raise InputError("give the run folder, as in out=runs/NAME, or the task or study file that made it")
    asked_tasks = resolve_tasks(asked, Registry(asked.plugin)) if asked.out is None else []
    folder = run_folder(asked, asked_tasks)
    protocol = folder.read(PROTOCOL)
    saved = folder.read(SETTINGS) if (folder / SETTINGS).exists() else {"study": {}, "task_models": {}}

    base = {key: value for key, value in protocol["study"].items() if key != "plugin"} | saved["study"]
    base["plugin"] = [path for path in base.get("plugin", []) if Path(path).exists()]
    study = validate(Study, merge(base, given), "")
    registry = Registry(study.plugin)
    tasks = [
        validate(Task, task | {"models": saved["task_models"].get(task["name"], task["models"])}, str(folder.path))
        for task in protocol["tasks"]
    ]

    if asked.task and not asked_tasks:
        asked_tasks = resolve_tasks(asked, registry)
    # Both sides pass through today's models, since a folder of an earlier release lacks the newer settings.
    now, then = public_study(study, asked_tasks or tasks), public_study(validate(Study, base, ""), tasks)
    changed = [key for key in COHORT_KEYS if key in given and now[key] != then[key]]
    if asked_tasks and not _same_tasks(asked_tasks, protocol["tasks"]):
        changed.append("task")
    if changed:
        raise InputError(f"{folder.path} was prepared with another {changed[0]}; run 'harness prepare' again")
    return folder, study, tasks, registry


def _same_tasks(asked: list[Task], saved: list[dict[str, Any]]) -> bool:
    """Whether they agree in every key that was saved."""
    current = [public_task(validate(Task, task, "")) for task in saved]
    return len(asked) == len(saved) and all(
        public_task(task)[key] == now[key]
        for task, now, then in zip(asked, current, saved, strict=True)
        for key in then
    )
