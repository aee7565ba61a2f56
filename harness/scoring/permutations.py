"""What each model scores when the labels are shuffled and it is fitted again."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from .board import Board
from .estimates import Scored
from .intervals import interval
from .sheet import Record
from .views import Answered


def nulls_of(board: Board) -> Iterator[Record]:
    """For the ranking metric and those that have a chance level, in the ranking view."""
    contest, ranking = board.contest, board.metrics[0]
    metrics = [m for m in board.metrics if m is ranking or (m.scorer.chance is not None and "penalised" in m.views)]
    for entry in contest.entries:
        shuffles = entry.rows.filter(pl.col("permutation") > 0).partition_by("permutation", as_dict=True)
        if not shuffles:
            continue
        views = (
            Answered(contest, entry, rows, number).views(contest.groups["all"])["penalised"]
            for (number,), rows in shuffles.items()
        )
        values = np.array([[Scored(metric, view, contest).value for metric in metrics] for view in views], float)
        for metric, null in zip(metrics, values.T, strict=True):
            value, null = board.estimate(entry, metric, "penalised").value, null[~np.isnan(null)]
            if value is None or not len(null):
                continue
            as_good = (null - value) * (1 if metric.scorer.higher_is_better else -1) >= -1e-12
            spread = interval(null)
            yield board.tags(entry, metric, "penalised") | {
                "value": value,
                "null_mean": float(null.mean()),
                "null_low": spread["low"],
                "null_high": spread["high"],
                "p_value": (1 + int(as_good.sum())) / (1 + len(null)),
                "permutations": len(null),
            }
