"""Reads the data and builds each task's cohort, in memory."""

import time

from ..progress import Progress
from ..registry import Registry
from ..study import Study
from ..task import Task
from .audit import describe, enforce
from .cohort import Cohort, build_cohort
from .data import Data, choose_data, load_data


def build_cohorts(
    study: Study, tasks: list[Task], registry: Registry, progress: Progress, *, planning: bool = False
) -> list[Cohort]:
    """Read the data and apply the tasks. Nothing is written.

    A field that looks like a copy of the outcome is an error, except when `planning`, which lists it.
    """
    loaded: dict[str, Data] = {}
    cohorts = []
    for task in tasks:
        with progress.step(f"Preparing {task.name}"):
            started = time.perf_counter()
            spec = choose_data(study, task)
            if repr(spec) not in loaded:
                loaded[repr(spec)] = load_data(spec, registry)
            cohort = build_cohort(task, loaded[repr(spec)], study)
            cohorts.append(describe(cohort, study) if planning else enforce(cohort, study))
            cohorts[-1].flow["preparation_seconds"] = time.perf_counter() - started
    return cohorts
