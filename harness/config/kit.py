"""A development kit, as `harness kit` writes it, given as a study's `data`."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from harness.config.plugin_specs import DataSpec
from harness.config.study import CONDITIONS
from harness.config.task import ClassName
from harness.errors import InputError
from harness.inputs.settings import Positive, validate
from harness.outcomes.labels import Kind

TASK_FILE = "task.json"
_FIXED_BY_THE_CUSTODIAN = ("audit", "images", "lines", "mask", "subgroups")


class KitTask(BaseModel):
    """`task.json`. Kits of release 0.2 lack the fields that have defaults."""

    task: str
    question: str
    kind: Kind
    horizon_days: Positive | None
    classes: list[ClassName]
    title: str = ""
    outcome: str = "the outcome"
    ranking: str | None = None
    cuts_days: list[Positive] = []
    simulated: bool = False


@dataclass(frozen=True)
class Kit:
    path: Path
    """The whole kit, or one task's folder in it."""
    folders: list[Path]
    """Of its tasks."""

    def tasks(self) -> dict[str, tuple[KitTask, Path]]:
        """By name, each with its folder."""
        found = [(_read_task(folder / TASK_FILE), folder) for folder in self.folders]
        return {task.task: (task, folder) for task, folder in found}

    def conditions(self) -> list[str]:
        return [name for name in CONDITIONS if all((folder / name).is_dir() for folder in self.folders)]


def kit_at(data: DataSpec) -> Kit | None:
    path = data.relative_to / os.path.expanduser(data.use or "")  # noqa: PTH111 (this one never raises)
    if not data.use or data.frame is not None or not os.path.isdir(path):  # noqa: PTH112 (nor does this)
        return None
    files = [*path.glob(TASK_FILE), *sorted(path.glob(f"*/{TASK_FILE}"))]
    folders = [file.parent for file in files if any(file.parent.glob("*/cases.csv"))]
    return Kit(path, folders) if folders else None


def with_kit_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """If the data are a kit: its evidence conditions by default, and `evaluate=development`."""
    data = given.get("data")
    use = data.get("use") if isinstance(data, Mapping) else data
    kit = kit_at(validate(DataSpec, data, "data")) if isinstance(use, str | Path) else None
    if kit is None:
        return dict(given)
    if given.get("evaluate", "development") != "development":
        raise InputError(f"evaluate: {kit.path} is a kit, which has only development patients")
    for key in _FIXED_BY_THE_CUSTODIAN:
        if given.get(key) is not None:
            raise InputError(f"{key} has no effect on a kit, whose evidence is already prepared; leave it out")
    return {"evidence": kit.conditions(), **given, "evaluate": "development"}


def _read_task(path: Path) -> KitTask:
    try:
        values = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    return validate(KitTask, values, str(path))
