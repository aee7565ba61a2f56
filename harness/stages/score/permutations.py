"""What each model scores when the labels are shuffled and it is fitted again."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from harness.plugin.scorer import RANKING_VIEW
from harness.stages.score.estimates import ScorerEstimate
from harness.stages.score.intervals import interval
from harness.stages.score.task_scores import TaskScores
from harness.stages.score.views import CombinedAnswers
from harness.store.records.fields import Record


def permutation_tests(scores: TaskScores) -> Iterator[Record]:
    """For the ranking metric and those that have a chance level, in the ranking view."""
    task = scores.task
    ranking, *others = scores.metrics
    metrics = [ranking, *(m for m in others if m.scorer.chance is not None and RANKING_VIEW in m.views)]
    for entry in task.entries:
        permutations = entry.rows.filter(pl.col("permutation") > 0).partition_by("permutation", as_dict=True)
        if not permutations:
            continue
        values = []
        for (number,), rows in permutations.items():
            view = CombinedAnswers(task, entry, rows, number).views(task.groups["all"])[RANKING_VIEW]
            values.append([ScorerEstimate(metric, view, task).value for metric in metrics])
        for metric, permuted in zip(metrics, np.array(values, float).T, strict=True):
            value = scores.estimate(entry, metric, RANKING_VIEW).value
            null = permuted[~np.isnan(permuted)]
            if value is None or not len(null):
                continue
            as_good = (null - value) * (1 if metric.scorer.higher_is_better else -1) >= -1e-12
            spread = interval(null)
            yield scores.tags(entry, metric, RANKING_VIEW) | {
                "value": value,
                "null_mean": float(null.mean()),
                "null_low": spread["low"],
                "null_high": spread["high"],
                "p_value": (1 + int(as_good.sum())) / (1 + len(null)),
                "permutations": len(null),
            }
