"""`protocol.json`, and how a later stage takes up the settings of an earlier one."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

from .errors import InputError
from .folder import FROZEN, PROTOCOL, SETTINGS, RunFolder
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
    public = public_spec(spec)
    return fingerprint({key: public[key] for key in ("use", *spec.options) if key in public})


def attachment_name(spec: ModelSpec) -> str:
    """The same on any machine, wherever the attached file lies and whether or not it is there."""
    named = {key.lower(): Path(v).name if isinstance(v, str | Path) else None for key, v in spec.options.items()}
    others = {key.lower(): value for key, value in spec.options.items() if isinstance(value, int | float)}
    return fingerprint([spec.label, spec.use, named | others])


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
    values["blind"]["readable"] = [path.name for path in study.blind.readable]
    return {
        "task": [task.name for task in tasks],
        "data": public_spec(study.data),
        "plugin": [path.name for path in study.plugin],
        "model": [public_spec(model) for model in study.model],
        **values,
    }


def public_task(task: Task) -> dict[str, Any]:
    values = task.model_dump(mode="json", exclude={"data", "models"})
    return values | {"data": public_spec(task.data), "models": [public_spec(model) for model in task.models]}


def public_spec(spec: PluginSpec) -> Any:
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
    values["plugin"] = plugin_files(study)
    values["blind"]["readable"] = [path.expanduser().absolute() for path in study.blind.readable]
    if study.scoring.reference not in REFERENCES:
        values["scoring"]["reference"] = Path(study.scoring.reference).expanduser().resolve()
    models = {task.name: [model.model_dump() for model in task.models] for task in tasks}
    folder.write(SETTINGS, {"study": values, "task_models": models})


def plugin_files(study: Study) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(path.expanduser().resolve() for path in study.plugin))


def trusted_registry(study: Study) -> Registry:
    """Without the plugin files that a blind study may load only in a sandbox."""
    return Registry(file for file in plugin_files(study) if file.name in study.blind.trusted)


def locate(given: Mapping[str, Any], registry: Callable[[Study], Registry]) -> RunFolder:
    asked = _without_models(given)
    if asked.out is None and not asked.task:
        raise InputError("give the run folder, as in out=runs/NAME, or the task or study file that made it")
    return run_folder(asked, [] if asked.out else resolve_tasks(asked, registry(asked)))


def frozen_folder(given: Mapping[str, Any]) -> RunFolder | None:
    """The study's folder, if it is frozen. This is settled before any untrusted plugin file is imported."""
    if given.get("out") or any(Path("runs").glob(f"*/{FROZEN}")):
        with suppress(InputError):  # an ordinary run will say what is wrong
            where = {key: value for key, value in given.items() if key == "out" or not given.get("out")}
            return folder if (folder := locate(where, trusted_registry)).is_frozen() else None
    return None


def take_up(folder: RunFolder, given: Mapping[str, Any]) -> tuple[Study, Study, list[Task]]:
    """The study as saved, the same with `given` laid over it, and the saved tasks."""
    protocol = folder.read(PROTOCOL)
    saved = folder.read(SETTINGS) if (folder / SETTINGS).exists() else {"study": {}, "task_models": {}}
    base = {key: value for key, value in protocol["study"].items() if key != "plugin"} | saved["study"]
    base["plugin"] = [path for path in base.get("plugin", []) if Path(path).exists()]
    tasks = [
        validate(Task, task | {"models": saved["task_models"].get(task["name"], task["models"])}, str(folder.path))
        for task in protocol["tasks"]
    ]
    return validate(Study, base, ""), validate(Study, merge(base, given), ""), tasks


def reopen(given: Mapping[str, Any], *, trusted_only: bool = False) -> tuple[RunFolder, Study, list[Task], Registry]:
    """The folder, study and tasks for a stage after `prepare`: as saved, with `given` laid over them."""
    frozen = frozen_folder(given)
    load = trusted_registry if frozen or trusted_only else lambda study: Registry(study.plugin)
    folder = frozen or locate(given, load)
    saved, study, tasks = take_up(folder, given)
    registry = load(study)
    asked_tasks = resolve_tasks(study, registry) if given.get("task") else []
    # Both sides pass through today's models, since a folder of an earlier release lacks the newer settings.
    now, then = public_study(study, asked_tasks or tasks), public_study(saved, tasks)
    changed = [key for key in COHORT_KEYS if key in given and now[key] != then[key]]
    if asked_tasks and not _same_tasks(asked_tasks, folder.read(PROTOCOL)["tasks"], frozen=bool(frozen)):
        changed.append("task")
    if changed:
        raise InputError(f"{folder.path} was prepared with another {changed[0]}; run 'harness prepare' again")
    return folder, study, tasks, registry


def _without_models(given: Mapping[str, Any]) -> Study:
    """They may be given only in part, to be laid over those that were saved."""
    return validate(Study, {key: value for key, value in given.items() if key != "model"}, "")


def _same_tasks(asked: list[Task], saved: list[dict[str, Any]], *, frozen: bool) -> bool:
    """Whether they agree in every key that was saved. A frozen study keeps no default model that it does not run."""
    current = [public_task(validate(Task, task, "")) for task in saved]
    return len(asked) == len(saved) and all(
        public_task(task)[key] == now[key]
        for task, now, then in zip(asked, current, saved, strict=True)
        for key in then
        if not (frozen and key == "models")
    )
