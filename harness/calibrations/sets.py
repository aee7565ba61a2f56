"""Each subject's set, from their scores and a threshold per class."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl

from ..outcomes import OutcomeKind
from ..outcomes.classes import SCORE

if TYPE_CHECKING:
    from ..scoring.contest import Contest

_ACCEPTED = pl.col("status") == "accepted"


def combined(repetitions: pl.DataFrame, kind: OutcomeKind, *key: str) -> pl.DataFrame:
    """A row per `key`: its `status`, and the `call` and scores of its accepted repetitions together."""
    if repetitions["repetition"].n_unique() > 1:
        status = pl.when(_ACCEPTED.any()).then(pl.lit("accepted")).otherwise(pl.col("status").first())
        repetitions = repetitions.group_by(key).agg(kind.combine(pl.col("value")), status=status)
    return repetitions.select(*key, "status", *kind.columns(repetitions["value"])[1:])


def set_columns(thresholds: Mapping[str, float]) -> list[pl.Expr]:
    """`set` and its `size`. A failure rules nothing out, so its set holds every class."""
    held = {name: (pl.col(SCORE + name) >= threshold).fill_null(True) for name, threshold in thresholds.items()}
    names = pl.concat_str([pl.when(held[name]).then(pl.lit(name)) for name in held], separator=",", ignore_nulls=True)
    return [names.alias("set"), pl.sum_horizontal(held.values()).alias("size")]


def sets_of(contests: Sequence["Contest"], thresholds: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    """The rows of a run's `sets.csv`: the first repeat's test subjects, under each alpha and rule of `thresholds`."""
    by_entry: dict[tuple[str, ...], dict[tuple[Any, ...], dict[str, float]]] = {}
    for record in thresholds:
        ways = by_entry.setdefault((record["task"], record["model"], record["evidence"]), {})
        ways.setdefault((record["rule"], record["alpha"], record["fold"]), {})[record["class"]] = record["threshold"]
    frames = []
    for contest in contests:
        for entry in contest.entries:
            if not (ways := by_entry.get((contest.task, entry.model, entry.evidence), {})):
                continue
            answers = combined(entry.repetitions.filter(repeat=1), contest.kind, "fold", "subject_id")
            folds = answers.sort("subject_id").partition_by("fold", as_dict=True)
            for (rule, alpha, fold), cuts in ways.items():
                tags = [pl.lit(v).alias(k) for k, v in (contest.tags(entry) | {"rule": rule, "alpha": alpha}).items()]
                frames.append(folds[fold,].lazy().select(*tags, "subject_id", "status", *set_columns(cuts)))
    return pl.concat(frames).collect()
