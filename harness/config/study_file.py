"""Reads a study's YAML file, and lays the user's other settings over it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.config.kit import with_kit_settings
from harness.config.model_objects import as_specs
from harness.config.study import REFERENCES, Study, is_task_file
from harness.inputs.settings import validate
from harness.inputs.yaml_files import merge, read_yaml

Settings = Mapping[str, Any]
"""A study's settings as the user gave them, before validation."""


_MODEL_KEYS = ("model", "add_model")


def gather(file: str | Path | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that the user gave: a study file, with overrides laid over it."""
    overrides = {key: as_specs(value) if key in _MODEL_KEYS else value for key, value in overrides.items()}
    if file is None:
        return with_kit_settings(overrides)
    values = read_yaml(Path(file))
    split = overrides.get("split")
    if isinstance(split, Mapping) and {"by", "folds"} & set(split):
        # Another design replaces the file's. Its shares and calibration stay.
        saved = values.get("split")
        design = ("development", "by", "folds", "repeats")
        if isinstance(saved, Mapping):
            values["split"] = {key: value for key, value in saved.items() if str(key).lower() not in design}
    values = _with_paths_from(validate(Study, values, str(file)), Path(file).parent.absolute())
    return with_kit_settings(merge(values, overrides))


def _with_paths_from(study: Study, folder: Path) -> dict[str, Any]:
    """A study file's own settings, with its paths read relative to `folder`."""
    values = study.model_dump(exclude_unset=True)
    values |= {name: getattr(study, name) for name in study.model_fields_set - set(values)}
    if study.task:
        values["task"] = [_task_from(task, folder) for task in study.task]
    if study.plugin:
        values["plugin"] = [folder / path.expanduser() for path in study.plugin]
    readable = values.get("blind", {}).get("readable")
    if readable:
        values["blind"]["readable"] = [folder / Path(path).expanduser() for path in readable]
    if study.out:
        values["out"] = folder / study.out.expanduser()
    if study.scoring.reference not in REFERENCES:
        values["scoring"]["reference"] = str(folder / Path(study.scoring.reference).expanduser())
    if study.add_model:
        values["add_model"] = [spec.model_dump(exclude_unset=True) for spec in study.add_model]
    for spec in [*values.get("model", []), *values.get("add_model", []), values.get("data", {})]:
        spec["relative_to"] = folder
    return values


def _task_from(task: str | Path | dict[str, Any], folder: Path) -> str | Path | dict[str, Any]:
    if isinstance(task, dict):
        return task | {"relative_to": folder}
    return folder / Path(task).expanduser() if is_task_file(task) else task
