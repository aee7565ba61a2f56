"""What the class scorers share: the worst case of a failure, and the models that a figure shows."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import harness

if TYPE_CHECKING:
    from .tallies import Tally

Record = dict[str, Any]
Records = Mapping[str, list[Record]]


Members = tuple[tuple[NDArray[np.intp], ...], tuple[int, ...]]
"""The subjects that are in the cells of a table, then their index on each axis; and the table's shape."""


def failed(sample: harness.Sample) -> NDArray[np.bool_]:
    return np.asarray(np.isnan(sample.predictions).any(axis=1))


def worst_calls(sample: harness.Sample) -> NDArray[np.bool_]:
    """The calls, where a failure calls every wrong class and no right one."""
    return np.where(failed(sample)[:, None], ~sample.truth, sample.calls)


def worst_scores(sample: harness.Sample) -> NDArray[np.float64]:
    """The scores, where a failure is below every answer in its true classes and above every answer in the rest."""
    return np.where(failed(sample)[:, None], np.where(sample.truth, -1.0, 2.0), sample.predictions)


def scored_classes(sample: harness.Sample) -> list[int]:
    """The classes that are each set against the rest: the last of two, or else all that a subject has."""
    return [1] if len(sample.classes) == 2 else np.flatnonzero(sample.truth.any(axis=0)).tolist()


def headline(sample: harness.Sample) -> NDArray[np.bool_]:
    """The subjects whom the leaderboard covers."""
    return np.asarray(sample.truth.any(axis=1) & ~sample.apart)


def classes_with_both_sides(sample: harness.Sample, rows: NDArray[np.bool_] | None = None) -> list[int]:
    """The judged classes that some of these labelled subjects have, and some lack."""
    truth = sample.truth if rows is None else sample.truth[rows]
    members = truth.sum(axis=0)
    labelled = truth.any(axis=1).sum()
    return [column for column in scored_classes(sample) if 0 < members[column] < labelled]


def leaders(records: Records, table: str, metric: str, most: int) -> tuple[dict[str, list[Record]], str]:
    """A table's records for the best models by `metric`, and a sentence that says so if any are left out."""
    models: dict[str, list[Record]] = {}
    for record in records.get(table, []):
        models.setdefault(record["model"], []).append(record)
    scores = [score for score in records.get("scores", []) if harness.on_leaderboard(score, metric)]
    values = {score["model"]: score["value"] for score in scores if score["value"] is not None}
    shown = sorted(models, key=lambda model: -values.get(model, -1))[:most]
    which = "best" if values else "first"
    note = f" These are the {which} {most} of {len(models)} models; results.json has all." * (len(models) > most)
    return {model: models[model] for model in shown}, note


class ClassScorer(harness.Scorer):
    kinds: ClassVar[tuple[str, ...]] = ("class",)
    views = ("accepted", "penalised", "fallback")


class Counting(ClassScorer):
    """A score that depends only on the weight in each cell of a table."""

    def members(self) -> Members:
        raise NotImplementedError

    @cached_property
    def tally(self) -> "Tally":
        from .tallies import Tally

        return Tally(*self.members(), self.sample.weights)
