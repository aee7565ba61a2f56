"""`evaluate=development`: the test subjects are dropped, and the others are cross-validated among themselves."""

from dataclasses import replace
from typing import Any

import polars as pl

from harness.config.study import SplitSpec
from harness.config.task import Task
from harness.errors import InputError
from harness.outcomes.label_type import LabelType
from harness.stages.prepare.labels import Labelled

FOLDS = 5
KEPT_FOR_TEST = "kept for the test run"
_COUNTS_OF_EVERYONE = ("groups", "classes", "competing_events", "late_entrants")


def development_design(spec: SplitSpec) -> SplitSpec:
    return spec.model_copy(update={"development": [], "by": None, "folds": spec.folds or FOLDS})


def development_only(labelled: Labelled, spec: SplitSpec, task: Task) -> Labelled:
    """`spec` is from `development_design`. A subject who is scored apart is a test subject on either side."""
    if labelled.developing is None:
        raise InputError(
            f"evaluate=development: {task.name} is cross-validated, so every patient is a test patient; "
            "give a holdout, as in split.development=0.33"
        )
    subjects = labelled.subjects.filter(pl.Series(labelled.developing), _group="all")
    if subjects.height < (spec.folds or 0):
        raise InputError(
            f"evaluate=development: {task.name} has {subjects.height} development patients, too few for "
            f"{spec.folds} folds; give more with split.development"
        )
    flow = {key: value for key, value in labelled.flow.items() if key not in _COUNTS_OF_EVERYONE}
    flow["excluded"] = flow["excluded"] | {KEPT_FOR_TEST: labelled.subjects.height - subjects.height}
    flow |= development_flow(subjects, labelled.label_type, f"{spec.folds}-fold cross-validation")
    return replace(labelled, subjects=subjects, developing=None, flow=flow)


def development_flow(subjects: pl.DataFrame, label_type: LabelType, design: str) -> dict[str, Any]:
    """Fields of the cohort's record."""
    flow = {"evaluate": "development", "split": design, "event_types": {}, **label_type.further_counts(subjects)}
    class_counts = label_type.class_counts(subjects)
    return flow | {"classes": class_counts} if class_counts else flow
