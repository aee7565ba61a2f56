"""What each model would have scored, and cost, with fewer repetitions."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from harness.plugin.scorer import RANKING_VIEW
from harness.stages.score.estimates import Estimate
from harness.stages.score.intervals import difference, estimated
from harness.stages.score.scorer_tables import cost_of
from harness.stages.score.task_predictions import Entry
from harness.stages.score.task_scores import Tags, TaskScores
from harness.stages.score.views import CombinedAnswers, made_once
from harness.store.records.fields import Record

_COUNTS = (1, 2, 3, 4, 5, 7, 10, 20, 50, 100, 200, 500)
_CHOICES = 5
"""Over how many different choices of the repetitions a score is averaged."""


class RepetitionCurves:
    """Adds its estimates to `scores`. Ask for the records once those have been resampled."""

    def __init__(self, scores: TaskScores) -> None:
        self._points: list[tuple[Tags, Estimate, Estimate]] = []
        ranking = scores.metrics[0]
        for entry in scores.task.entries:
            made = entry.repetitions["repetition"].n_unique()
            if made == 1:
                continue
            with_all = scores.estimate(entry, ranking, RANKING_VIEW)
            for count in [*(count for count in _COUNTS if count < made), made]:
                first = entry.repetitions.filter(pl.col("repetition").rank("dense") <= count)
                cost = cost_of([replace(scores.sample(entry), repetitions=made_once(first))], scores.metrics)
                tags = scores.tags(entry, ranking, RANKING_VIEW)
                tags |= {"repetitions": count, "cost_per_prediction_usd": cost.usd_per_prediction}
                with_fewer = with_all if count == made else _with_fewer(scores, entry, count, made)
                self._points.append((tags, with_fewer, with_all))

    def records(self) -> Iterator[Record]:
        for tags, with_fewer, with_all in self._points:
            gap = difference(with_fewer, with_all, 1)
            yield {
                **tags,
                **estimated(with_fewer),
                "difference": gap["difference"],
                "difference_low": gap["low"],
                "difference_high": gap["high"],
            }


def _with_fewer(scores: TaskScores, entry: Entry, count: int, made: int) -> Estimate:
    """The mean over several choices of `count` repetitions, each treated as one more repeat of the split."""
    starts = np.linspace(0, made, min(made, _CHOICES), endpoint=False).astype(int)
    number = pl.col("repetition").rank("dense").cast(pl.Int64) - 1
    choices = []
    for choice, start in enumerate(starts):
        chosen = entry.repetitions.filter((number - start) % made < count)
        choices.append(chosen.with_columns(pl.col("repeat") * _CHOICES + choice))
    views = CombinedAnswers(scores.task, entry, pl.concat(choices)).views(scores.task.groups["all"])
    return scores.estimate_on(scores.metrics[0], views[RANKING_VIEW])
