"""Each subject's set, from their scores and a threshold per class."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from harness.outcomes.answer_format import AnswerFormat
from harness.outcomes.class_scores import SCORE_PREFIX
from harness.stages.score.task_predictions import TaskPredictions

_ACCEPTED = pl.col("status") == "accepted"


def combined(repetitions: pl.DataFrame, answers: AnswerFormat, *key: str) -> pl.DataFrame:
    """A row per `key`: its `status`, and the `call` and scores of its accepted repetitions together."""
    if repetitions["repetition"].n_unique() > 1:
        status = pl.when(_ACCEPTED.any()).then(pl.lit("accepted")).otherwise(pl.col("status").first())
        repetitions = repetitions.group_by(key).agg(answers.combine(repetitions["value"]), status=status)
    return repetitions.select(*key, "status", *answers.to_columns(repetitions["value"])[1:])


def set_columns(thresholds: Mapping[str, float]) -> list[pl.Expr]:
    """`set` and its `size`. A failure rules nothing out, so its set holds every class."""
    in_set = {
        name: (pl.col(SCORE_PREFIX + name) >= threshold).fill_null(True) for name, threshold in thresholds.items()
    }
    names = pl.concat_str(
        [pl.when(in_set[name]).then(pl.lit(name)) for name in in_set], separator=",", ignore_nulls=True
    )
    return [names.alias("set"), pl.sum_horizontal(in_set.values()).alias("size")]


def sets_of(tasks: Sequence[TaskPredictions], thresholds: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """The rows of a run's `sets.csv`: the first repeat's test subjects, under each alpha and rule of `thresholds`."""
    by_entry: dict[tuple[str, ...], dict[tuple[Any, ...], dict[str, float]]] = {}
    for record in thresholds:
        by_rule = by_entry.setdefault((record["task"], record["model"], record["evidence"]), {})
        by_rule.setdefault((record["rule"], record["alpha"], record["fold"]), {})[record["class"]] = record["threshold"]
    frames = []
    for task in tasks:
        for entry in task.entries:
            by_rule = by_entry.get((task.name, entry.model, entry.evidence), {})
            if not by_rule:
                continue
            answers = combined(entry.repetitions.filter(repeat=1), task.label_type.answers, "fold", "subject_id")
            folds = answers.sort("subject_id").partition_by("fold", as_dict=True)
            for (rule, alpha, fold), cuts in by_rule.items():
                tags = [pl.lit(v).alias(k) for k, v in {**task.tags(entry), "rule": rule, "alpha": alpha}.items()]
                frames.append(folds[fold,].lazy().select(*tags, "subject_id", "status", *set_columns(cuts)))
    return pl.concat(frames).collect()
