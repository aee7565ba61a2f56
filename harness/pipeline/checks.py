"""Finds a wrong model or scoring setting before any time or money is spent."""

from harness.config.study import REFERENCES, Study
from harness.config.task import Task
from harness.outcomes.labels import label_type_of
from harness.plugin.models import resolve_models
from harness.plugin.registry import Registry
from harness.stages.score.metrics import check_sampled_scoring, choose_metrics
from harness.stages.score.pairs import check_baseline
from harness.stages.score.task_predictions import read_labels


def check_later_stages(study: Study, tasks: list[Task], registry: Registry) -> None:
    for task in tasks:
        models = resolve_models(study, task, registry)
        labels = [model.spec.label for model in models]
        check_baseline(study.baseline, labels, task.name)
        metrics = choose_metrics(task.outcome.kind, task.ranking, task.scoring_in(study), registry)
        label_type = label_type_of(task.outcome.kind)
        if study.sample.controls and label_type.is_censored:
            check_sampled_scoring(metrics[0], study.scoring)
        if label_type.is_censored and study.scoring.reference not in REFERENCES:
            read_labels(study.scoring.reference, label_type, "reference")
