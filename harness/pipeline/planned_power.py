"""For `harness plan`: the smallest difference between two models that each leaderboard could detect."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from harness.config.study import Study
from harness.stages.prepare.cohort import Cohort
from harness.stages.score.pairs import nested_conditions
from harness.stages.score.power import expected_power

CORRELATIONS = (0.9, 0.5)
"""Between the orders in which two models put the patients: much alike, and less so."""


def planned_power(cohorts: list[Cohort], study: Study) -> Iterator[dict[str, Any]]:
    """A record for each task, evidence condition and correlation, unless it has too few events."""
    comparisons = max(1, count_comparisons(cohorts, study))
    for cohort in cohorts:
        label_type = cohort.label_type
        tested = cohort.test_positions()
        horizon = cohort.planned_horizon(study)
        subjects = cohort.subjects.with_columns(cohort.drawn.weights) if cohort.drawn else cohort.subjects
        for condition, members in cohort.members.items():
            labels = subjects[tested.filter(tested.is_in(members.implode()))].filter(_group="all")
            for correlation in CORRELATIONS:
                power = expected_power(label_type, labels, horizon, comparisons, correlation)
                if power:
                    tags = {"task": cohort.task.name, "evidence": condition, "kind": label_type.name}
                    yield {**tags, "correlation": correlation, **power}


def count_comparisons(cohorts: list[Cohort], study: Study) -> int:
    """How many the adjusted intervals will allow for. Headlines count, each as a task with the fewest models."""

    def of_one_task(models: int) -> int:
        if study.baseline:
            return len(study.evidence) * (models - 1)
        return len(study.evidence) * models * (models - 1) // 2 + len(nested_conditions(study.evidence)) * models

    by_task = [of_one_task(len(study.model or cohort.task.models)) for cohort in cohorts]
    headlines = Counter((cohort.task.headline, cohort.data.name) for cohort in cohorts if cohort.task.headline)
    pooled = [cohort for cohort in cohorts if cohort.task.endpoint and cohort.label_type.can_be_pooled]
    endpoints = Counter((cohort.task.endpoint, cohort.data.name) for cohort in pooled)
    pools = sum(tasks > 1 for tasks in endpoints.values())
    summaries = sum(tasks > 1 for tasks in headlines.values()) + pools + (pools > 1)
    return sum(by_task) + summaries * min(by_task)
