"""Runs scorers on the sample itself and on each resample."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.errors import Inestimable
from harness.plugin.error_messages import describe_error
from harness.plugin.scorer import Sample
from harness.stages.score.influence import FEWEST_EVENTS, FEWEST_SUBJECTS, joint_shifts
from harness.stages.score.metrics import Metric
from harness.stages.score.resampling import Block, count_blocks
from harness.stages.score.task_predictions import TaskPredictions
from harness.stages.score.views import View

log = logging.getLogger("harness")


def as_json_values(value: object) -> Any:
    """A scorer's output as JSON values: NumPy's numbers as Python's, and NaN as null."""
    return json.loads(json.dumps(value, default=lambda number: number.item()), parse_constant=lambda _: None)


def describe_fault(error: Exception, sample: Sample) -> str:
    return describe_error(error, [], sample.repetitions["subject_id"].unique().to_list())


class Estimate:
    """A score with its resamples, or the reason why there is none."""

    value: float | None = None
    reason: str | None
    events = 0
    """The count that limits how precise it can be."""
    details: Mapping[str, float] = MappingProxyType({})
    views: Sequence[View]
    by_influence = False
    """Whether its resamples are draws that stand for them."""
    is_normal = False
    """Whether those draws are normal, so that their standard deviation gives the interval exactly."""
    widening = 1.0
    """By how much `resampled` has been stretched around the value, to allow for cross-validation."""
    bounds = -math.inf, math.inf
    trials: float | None = None
    """As its scorer gives them."""

    @property
    def resampled(self) -> NDArray[np.float64]:
        """A value per resample; NaN where it is inestimable."""
        raise NotImplementedError

    @cached_property
    def eligible(self) -> int:
        return _count_distinct([view.eligible for view in self.views], self.views)

    @cached_property
    def evaluated(self) -> int:
        return _count_distinct([view.evaluated for view in self.views], self.views)


def _count_distinct(ids: list[pl.Series], views: Sequence[View]) -> int:
    is_one_sample = len(views) == 1 and views[0].repeats == 1
    return len(ids[0]) if is_one_sample else pl.concat(ids).n_unique()


class MeanEstimate(Estimate):
    """The mean of finished estimates that shared their resamples."""

    def __init__(self, parts: Sequence[Estimate]) -> None:
        self._parts = parts
        self.views = [view for part in parts for view in part.views]
        self.events = min(part.events for part in parts)
        self.by_influence = all(part.by_influence for part in parts)
        self.is_normal = all(part.is_normal for part in parts)
        self.widening = max(part.widening for part in parts)
        self.bounds = min(part.bounds[0] for part in parts), max(part.bounds[1] for part in parts)
        if all(part.trials for part in parts):
            self.trials = min(part.trials or 0 for part in parts)
        self.reason = next(filter(None, (part.reason for part in parts)), None)
        self.value = None if self.reason else sum(part.value or 0 for part in parts) / len(parts)

    @property
    def resampled(self) -> NDArray[np.float64]:
        return np.asarray(np.mean([part.resampled for part in self._parts], axis=0))


class ScorerEstimate(Estimate):
    """One scorer on one view. Repeats of the split are averaged."""

    def __init__(self, metric: Metric, view: View, task: TaskPredictions, group: str = "all") -> None:
        self.view = view
        self.family = metric.name, tuple(metric.variant.items()), group
        """It is compared or averaged only with the estimates of its family."""
        self._has_influence = metric.has_influence and task.conventions.uses_influence
        self._subjects = task.labels.height
        self.widening = task.widening
        self.views = [view]
        self.reason = view.reason or view.reasons_by_type.get(metric.answer_type_for(view.samples[0]) or "")
        self._name = metric.scorer.__name__
        self._blocks: list[NDArray[np.float64]] = [np.empty(0)]
        if self.reason:
            return
        with self._guard():
            self._scorers = [metric.on(sample) for sample in view.samples]
            self.details = as_json_values(self._scorers[0].details())
            self.events = int(self.details.get("events", task.label_type.count_events(view.samples[0].labels)))
            value = float(self._score(Block(np.ones((1, task.labels.height), dtype=np.int32)))[0])
            if not np.isfinite(value):
                raise Inestimable("the scorer gave no finite value")
            self.value = value
            lowest, highest = self._scorers[0].bounds
            if task.conventions.widens_intervals and lowest <= value <= highest:
                self.bounds = lowest, highest
                self.trials = self._scorers[0].trials() if math.isfinite(highest - lowest) else None
                guessing = self._scorers[0].guessing()
                if guessing is not None:
                    self.details = {**self.details, "guessing": float(guessing)}

    @property
    def resampled(self) -> NDArray[np.float64]:
        if len(self._blocks) > 1:
            self._blocks = [np.concatenate(self._blocks)]
        if self.widening == 1 or self.value is None:
            return self._blocks[0]
        return self.value + self.widening * (self._blocks[0] - self.value)

    @property
    def can_use_influence(self) -> bool:
        return self._has_influence and self._subjects >= FEWEST_SUBJECTS and self.events >= FEWEST_EVENTS

    def influence(self) -> NDArray[np.float64]:
        """By parameter and subject of the task. A linear score has one row, and any other some for each repeat."""
        with self._guard():
            parts = []
            for scorer, rows in zip(self._scorers, self.view.rows, strict=True):
                own = np.asarray(scorer.influence(), dtype=np.float64)
                if len(own) != scorer.sample.labels.height or not np.isfinite(own).all():
                    raise ValueError("influence must return a finite value for each patient")
                self.is_normal = own.ndim == 1
                parts.append(_among(np.atleast_2d(own.T), rows, self._subjects))
            self._widths = [len(part) for part in parts]
            return np.asarray(sum(parts) / len(parts)) if self.is_normal else np.concatenate(parts)
        return np.empty((0, self._subjects))

    def add_shifts(self, shifts: NDArray[np.float64]) -> None:
        """In place of resamples: draws of how far each row of `influence` moves."""
        if self.value is None:
            return
        self.by_influence = True
        if self.is_normal:
            self._blocks.append(self.value + shifts[:, 0])
            return
        with self._guard():
            by_repeat = zip(self._scorers, np.hsplit(shifts, np.cumsum(self._widths)[:-1]), strict=True)
            self._blocks.append(np.mean([scorer.score_shifted(own) for scorer, own in by_repeat], axis=0))

    def add(self, block: Block) -> None:
        if self.value is not None:
            with self._guard():
                try:
                    self._blocks.append(self._score(block))
                except Inestimable:
                    self._blocks.append(np.full(len(block.counts), np.nan))

    def _score(self, block: Block) -> NDArray[np.float64]:
        total = np.zeros(len(block.counts))
        for scorer, rows in zip(self._scorers, self.view.rows, strict=True):
            with np.errstate(divide="ignore", invalid="ignore"):
                values = np.asarray(scorer.score(block.of(rows)), dtype=np.float64)
            if values.shape != total.shape:
                raise ValueError("score must return one value for each row of counts")
            total += values
        return np.where(np.isfinite(total), total / len(self._scorers), np.nan)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """If the scorer raises, only this estimate loses its value."""
        try:
            yield
        except Inestimable as error:
            self.value = None
            self.reason = str(error) or "the scorer gave no value"
        except Exception as error:
            self.value = None
            self.reason = f"the scorer failed: {describe_fault(error, self.view.samples[0])}"
            log.warning("%s: %s", self._name, self.reason)


def resample(
    tasks: Sequence[tuple[TaskPredictions, Sequence[ScorerEstimate]]],
    resamples: int,
    seed: int,
    advance: Callable[[int], None],
) -> None:
    """Give the estimates of these tasks the same resamples of their subjects."""
    if not resamples:
        return
    ids = [task.labels["subject_id"] for task, _ in tasks]
    everyone = ids[0] if len(ids) == 1 else pl.concat(ids).unique().sort()
    places = [None if len(own) == len(everyone) else everyone.search_sorted(own).to_numpy() for own in ids]
    families = defaultdict(list)
    for rows, (_, estimates) in zip(places, tasks, strict=True):
        for estimate in estimates:
            if estimate.value is not None:
                families[estimate.family].append((estimate, rows))
    to_resample = []
    for family in families.values():
        if all(estimate.can_use_influence for estimate, _ in family):
            influences = [_among(estimate.influence(), rows, len(everyone)) for estimate, rows in family]
            for (estimate, _), shifts in zip(family, joint_shifts(influences, resamples, seed), strict=True):
                estimate.add_shifts(shifts)
        else:
            to_resample += family
    if not to_resample:
        advance(resamples)
        return
    for counts in count_blocks(len(everyone), resamples, seed):
        whole = Block(counts)
        blocks = {id(rows): Block(whole.of(rows)) for rows in places}
        for estimate, rows in to_resample:
            estimate.add(blocks[id(rows)])
        advance(len(counts))


def _among(values: NDArray[np.float64], rows: NDArray[Any] | None, subjects: int) -> NDArray[np.float64]:
    """These subjects' columns in their places among all, with 0 for the others."""
    if rows is None:
        return values
    placed = np.zeros((len(values), subjects))
    placed[:, rows] = values
    return placed
