"""Finds the run folder and the tasks that some settings name, and reopens a folder for a later stage."""

from collections.abc import Callable
from typing import Any, NamedTuple

from harness.config.study import COHORT_KEYS, Study, default_folder, plugin_files
from harness.config.study_file import Settings
from harness.config.task import Task
from harness.errors import InputError
from harness.inputs.settings import validate
from harness.pipeline.tasks import names_a_task, resolve_again, resolve_tasks
from harness.plugin.registry import Registry
from harness.store.folder import PROTOCOL, RunFolder
from harness.store.protocol import public_study, public_task, read_saved_study


def run_folder(study: Study, tasks: list[Task]) -> RunFolder:
    default = default_folder(task.name for task in tasks)
    return RunFolder((study.out or default).expanduser())


def trusted_registry(study: Study) -> Registry:
    """Without the plugin files that a blind study may load only in a sandbox."""
    return Registry(file for file in plugin_files(study) if file.name in study.blind.trusted)


def locate(given: Settings, load_registry: Callable[[Study], Registry]) -> RunFolder:
    """The folder that `out` names, else the default one of the tasks."""
    # The models may be given only in part, to be laid over those that were saved.
    asked = validate(Study, {key: value for key, value in given.items() if key not in ("model", "add_model")}, "")
    if asked.out is None and not names_a_task(given):
        raise InputError("give the run folder, as in out=runs/NAME, or the task or study file that made it")
    return run_folder(asked, [] if asked.out else resolve_tasks(asked, load_registry(asked)))


def full_registry(study: Study) -> Registry:
    return Registry(study.plugin)


class Reopened(NamedTuple):
    folder: RunFolder
    study: Study
    tasks: list[Task]
    registry: Registry


def reopen(
    given: Settings,
    load_registry: Callable[[Study], Registry] = full_registry,
    *,
    compare_models: bool = True,
    advice: str = "run 'harness prepare' again",
) -> Reopened:
    """A prepared folder's study, with `given` laid over it. A setting that would change the cohorts is refused.

    Without `compare_models`, a task may list other default models than the saved one does. `advice` ends the refusal.
    """
    folder = locate(given, load_registry)
    saved, study, tasks = read_saved_study(folder, given)
    registry = load_registry(study)
    asked_tasks = resolve_again(study, tasks, registry) if given.get("task") else []
    # Both are parsed with the current pydantic classes, since a folder of an earlier release lacks newer settings.
    now = public_study(study, asked_tasks or tasks)
    then = public_study(saved, tasks)
    changed = [key for key in COHORT_KEYS if key in given and now[key] != then[key]]
    ignored = set() if compare_models else {"models"}
    if asked_tasks and not _same_tasks(asked_tasks, folder.read(PROTOCOL)["tasks"], ignored):
        changed.append("task")
    if changed:
        raise InputError(f"{folder.path} was prepared with another {changed[0]}; {advice}")
    return Reopened(folder, study, tasks, registry)


def _same_tasks(asked: list[Task], saved: list[dict[str, Any]], ignored: set[str]) -> bool:
    """Whether they agree in every key that was saved."""
    if len(asked) != len(saved):
        return False
    for task, as_saved in zip(asked, saved, strict=True):
        now = public_task(task)
        then = public_task(validate(Task, as_saved, ""))
        if any(now[key] != then[key] for key in as_saved.keys() - ignored):
            return False
    return True
