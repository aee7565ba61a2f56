"""`protocol.json` and `settings.json`: the study as it is saved, and as a later stage reads it back."""

import os
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any, Literal

from harness.api_keys import without_secrets
from harness.config.plugin_specs import DataSpec, ModelSpec, PluginSpec
from harness.config.study import COHORT_KEYS, REFERENCES, Scoring, Study, plugin_files
from harness.config.task import Task
from harness.hashing import fingerprint
from harness.inputs.frames import FRAME, is_frame
from harness.inputs.settings import validate
from harness.inputs.yaml_files import merge
from harness.store.folder import PROTOCOL, SETTINGS, RunFolder
from harness.store.upgrades import DEFAULT_CONVENTIONS, with_todays_conventions

TextState = Literal["simulated", "masked", "as given", "as asked before"]
"""What `prepare` did with a task's text: the values of `text` in the protocol."""
_PACKAGES = ("onco-harness", "numba", "numpy", "polars", "scikit-learn", "scikit-survival", "scipy")


def spec_fingerprint(spec: ModelSpec) -> str:
    """A hash of the model's name and options. It tells, without loading the plugin, if two stages had one model."""
    public = public_spec(spec)
    return fingerprint({key: public[key] for key in ("use", "include", "exclude", *spec.options) if key in public})


def attachment_name(spec: ModelSpec) -> str:
    """The file name of a model's attached table in the evidence. It is the same on any machine."""
    named = {key.lower(): Path(v).name if isinstance(v, str | Path) else None for key, v in spec.options.items()}
    others = {key.lower(): value for key, value in spec.options.items() if isinstance(value, int | float)}
    return fingerprint([spec.label, spec.use, named | others])


_version = cache(version)


def versions() -> dict[str, str]:
    return {"python": python_version()} | {name: _version(name) for name in _PACKAGES}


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
    values = spec.model_dump(exclude={"relative_to"}, exclude_defaults=True)
    if isinstance(spec, DataSpec) and spec.use:
        values["use"] = Path(spec.use).name
    as_given = ("use", "name", "include", "exclude")
    return {key: value if key in as_given else public_value(value, spec.relative_to) for key, value in values.items()}


def public_value(value: Any, folder: Path) -> Any:
    """One setting, likewise. Its paths are relative to `folder`."""
    if isinstance(value, dict):
        return {key: public_value(item, folder) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [public_value(item, folder) for item in value]
    if is_frame(value):
        return FRAME
    is_path = isinstance(value, str) and len(value) < 250 and os.path.exists(folder / value)  # noqa: PTH110
    if isinstance(value, Path) or is_path or (isinstance(value, str) and value.startswith(("/", "~/"))):
        return Path(value).name
    return without_secrets(value) if isinstance(value, str) else value


def save_settings(folder: RunFolder, study: Study, tasks: list[Task]) -> None:
    """Keep what later stages on this machine need and the protocol may not hold: plugin and option paths."""
    values = study.model_dump(exclude={"out", *COHORT_KEYS})
    values["plugin"] = plugin_files(study)
    values["blind"]["readable"] = [path.expanduser().absolute() for path in study.blind.readable]
    if study.scoring.reference not in REFERENCES:
        values["scoring"]["reference"] = Path(study.scoring.reference).expanduser().resolve()
    models = {task.name: [model.model_dump() for model in task.models] for task in tasks}
    folder.write(SETTINGS, {"study": values, "task_models": models, DEFAULT_CONVENTIONS: Scoring().conventions})


def read_saved_study(folder: RunFolder, given: Mapping[str, Any]) -> tuple[Study, Study, list[Task]]:
    """The study as it was saved, the same with the `given` settings laid over it, and the saved tasks."""
    protocol = folder.read(PROTOCOL)
    saved = folder.read(SETTINGS) if (folder / SETTINGS).exists() else {"study": {}, "task_models": {}}
    base = {key: value for key, value in protocol["study"].items() if key != "plugin"} | saved["study"]
    if not folder.is_frozen():
        base["scoring"] = with_todays_conventions(base["scoring"], saved)
    base["plugin"] = [path for path in base.get("plugin", []) if Path(path).exists()]
    tasks = [
        validate(Task, task | {"models": saved["task_models"].get(task["name"], task["models"])}, str(folder.path))
        for task in protocol["tasks"]
    ]
    return validate(Study, base, ""), validate(Study, merge(base, given), ""), tasks
