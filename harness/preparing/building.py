"""Reads the data and builds each task's cohort, in memory."""

from ..progress import Progress
from ..registry import Registry
from ..study import Study
from ..task import Task
from .cohort import Cohort, build_cohort
from .data import Data, choose_data, load_data


def build_cohorts(
    study: Study, tasks: list[Task], registry: Registry, progress: Progress, *, planning: bool = False
) -> list[Cohort]:
    """Read the data and apply the tasks. Nothing is written."""
    loaded: dict[str, Data] = {}
    cohorts = []
    for task in tasks:
        with progress.step(f"Preparing {task.name}"):
            spec = choose_data(study, task)
            if repr(spec) not in loaded:
                loaded[repr(spec)] = load_data(spec, registry)
            cohorts.append(build_cohort(task, loaded[repr(spec)], study))
    return cohorts
