"""Every repetition's answer, as the rows of `predictions.csv` and `calibration.csv`."""

import math

import polars as pl

from harness.outcomes.survival_answers import HORIZON
from harness.stages.score.partial import with_run_stopped_column
from harness.stages.score.task_predictions import TaskPredictions
from harness.store.evidence import SPLIT_TAGS


def predictions_of(tasks: list[TaskPredictions], role: str = "test") -> pl.DataFrame:
    """A split's tags are given only where they tell splits apart."""
    frames = []
    for task in tasks:
        for entry in task.entries:
            rows = entry.rows
            if not entry.is_aligned:
                rows = rows.filter(role=role)
                rows = rows.sort("permutation", -pl.col("share"), "repeat", "subject_id", "fold", "repetition")
            tags = [pl.lit(value).alias(name) for name, value in task.tags(entry).items()]
            answers = task.label_type.answers.to_columns(rows["value"], task.horizon_days)
            is_unstated = all(column.name != HORIZON for column in answers)
            if task.conventions.checks_horizon and math.isfinite(task.horizon_days) and is_unstated:
                horizon = pl.repeat(task.horizon_days, rows.height, dtype=pl.Float64, eager=True)
                answers.insert(1, horizon.alias(HORIZON))
            frames.append(
                rows.select(*tags, "subject_id", "repetition", "status", answers[0], *SPLIT_TAGS, *answers[1:])
            )
    frame = with_run_stopped_column(pl.concat(frames, how="diagonal_relaxed", rechunk=False), tasks)
    constant = {tag for tag in SPLIT_TAGS if frame[tag].eq_missing(frame[tag].head(1)).all()}
    return frame.drop(constant - {"repeat"} if frame["fold"].count() else constant)
