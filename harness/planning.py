"""`harness plan`: how much work a study is, without doing any of it."""

from typing import Any

from .predicting.models import resolve_models
from .preparing.cohort import Cohort
from .registry import Registry
from .study import Study


def describe_work(cohorts: list[Cohort], study: Study, registry: Registry) -> list[dict[str, Any]]:
    work = []
    for cohort in cohorts:
        for condition, members in cohort.members.items():
            tested = cohort.splits.filter(role="test").join(cohort.subjects[members], on="subject_id", how="semi")
            for model in resolve_models(study, cohort.task, registry):
                record = {"task": cohort.task.name, "model": model.spec.label, "evidence": condition}
                size = {"patients": tested["subject_id"].n_unique(), "predictions": tested.height}
                work.append(record | size | {"repetitions": model.repetitions(study)})
    return work
