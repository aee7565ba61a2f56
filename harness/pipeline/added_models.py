"""`add_model=`: more models for a prepared folder. It needs neither the source data nor the finished models."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from harness.config.plugin_specs import ModelSpec
from harness.config.study import MAX_MODELS, Study, plugin_files
from harness.config.study_file import Settings
from harness.config.task import Task
from harness.errors import InputError
from harness.files import link_or_copy
from harness.inputs.settings import validate
from harness.pipeline.locate import locate, reopen
from harness.pipeline.tasks import names_a_task
from harness.plugin.registry import Registry
from harness.store.as_written import study_as_written
from harness.store.folder import PROTOCOL, RunFolder
from harness.store.kept_models import KeptModels
from harness.store.protocol import read_saved_study

log = logging.getLogger("harness")

LoadRegistry = Callable[[Study], Registry]
_FOR_OTHER_PATIENTS = (
    "add_model keeps the patients and evidence that a folder has. For those, give only out and add_model. "
    "For others, put the new model in model, and leave add_model out"
)


class Addition(NamedTuple):
    folder: RunFolder
    study: Study
    """With the earlier models and the added ones, here or in the tasks."""
    tasks: list[Task]
    registry: Registry
    added: list[ModelSpec]
    kept: KeptModels


def folder_to_add_to(given: Settings, load_registry: LoadRegistry) -> RunFolder | None:
    """`None` if no model is added, or if the folder has not been prepared yet."""
    if not given.get("add_model"):
        return None
    present = [file for file in plugin_files(_only(given, "plugin")) if file.exists()]
    folder = locate({**given, "plugin": present}, load_registry)
    if (folder / PROTOCOL).exists():
        return folder
    if not names_a_task(given):
        raise InputError(f"add_model: {folder.path} is no run folder, so it has no models to add to")
    return None


def open_addition(given: Settings, folder: RunFolder, load_registry: LoadRegistry) -> Addition:
    """Models that `model` lists and the folder lacks are added too. Nothing is written."""
    asked = _only(given, "model", "add_model", "plugin")
    settings = {key: value for key, value in given.items() if key not in ("model", "add_model")}
    settings |= {"out": folder.path, "plugin": _plugins(asked, folder, settings, load_registry)}
    _, study, tasks, registry = reopen(settings, load_registry, compare_models=False, advice=_FOR_OTHER_PATIENTS)
    finished = KeptModels.finished_in(folder)
    earlier = {spec.label: spec for task in tasks for spec in study.model or task.models}
    for spec in (*asked.model, *asked.add_model):
        if spec.label in finished.labels and _settings_of(spec) != _settings_of(earlier[spec.label]):
            raise InputError(
                f"add_model: {folder.path} already has another model named {spec.label!r}; give the new one its "
                "own name, as in add_model='{use: MODEL, name: NAME}'"
            )
    added = [*(spec for spec in asked.model if spec.label not in finished.labels), *asked.add_model]
    study, tasks = with_models(study, tasks, added)
    kept = finished.for_study(study, tasks, run_again={spec.label for spec in added})
    return Addition(folder, study, tasks, registry, added, kept)


def with_models(study: Study, tasks: list[Task], added: list[ModelSpec]) -> tuple[Study, list[Task]]:
    """An added model takes the place of one with its label. Tasks whose models differ keep their own lists."""
    lists = [list({spec.label: spec for spec in (*(study.model or task.models), *added)}.values()) for task in tasks]
    if max(map(len, lists)) > MAX_MODELS:
        raise InputError(f"add_model: at most {MAX_MODELS} models can be compared at once")
    if all(list(map(_settings_of, models)) == list(map(_settings_of, lists[0])) for models in lists):
        return study.model_copy(update={"model": lists[0], "add_model": []}), tasks
    tasks = [task.model_copy(update={"models": models}) for task, models in zip(tasks, lists, strict=True)]
    return study.model_copy(update={"add_model": []}), tasks


def link_into(scratch: RunFolder, folder: RunFolder, *names: str) -> None:
    """Give a scratch folder these files and folders, without copying them."""
    for name in names:
        for file in filter(Path.is_file, [folder / name, *(folder / name).rglob("*")]):
            link_or_copy(file, scratch.path / file.relative_to(folder.path))


def _only(given: Settings, *keys: str) -> Study:
    return validate(Study, {key: given[key] for key in keys if key in given}, "")


def _settings_of(spec: ModelSpec) -> dict[str, Any]:
    """As they are saved, with a path as text."""
    return spec.model_dump(mode="json", exclude={"relative_to"}, fallback=str) | {"name": spec.label}


def _plugins(asked: Study, folder: RunFolder, settings: Settings, load_registry: LoadRegistry) -> list[Path]:
    """Those that are given, and the folder's earlier ones that still load, since they may add scorers."""
    earlier_names = {file.name for file in study_as_written(folder)[0].plugin}
    saved, study, _ = read_saved_study(folder, settings)
    given = [file for file in plugin_files(asked) if file.exists() or file.name not in earlier_names]
    files = []
    for file in plugin_files(saved):
        if file.name not in {other.name for other in given}:
            try:
                load_registry(study.model_copy(update={"plugin": [file]}))
            except InputError as error:
                log.warning("An earlier plugin is left out. %s", error)
            else:
                files.append(file)
    return [*files, *given]
