"""Runs scorers on the sample itself and on each resample."""

import json
import logging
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
from harness.stages.score.metrics import Metric
from harness.stages.score.resampling import count_blocks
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

    @property
    def resampled(self) -> NDArray[np.float64]:
        """A value per resample; NaN where it is inestimable."""
        raise NotImplementedError

    @cached_property
    def eligible(self) -> int:
        return pl.concat(view.eligible for view in self.views).n_unique()

    @cached_property
    def evaluated(self) -> int:
        return pl.concat(view.evaluated for view in self.views).n_unique()


class MeanEstimate(Estimate):
    """The mean of finished estimates that shared their resamples."""

    def __init__(self, parts: Sequence[Estimate]) -> None:
        self._parts = parts
        self.views = [view for part in parts for view in part.views]
        self.events = min(part.events for part in parts)
        self.reason = next(filter(None, (part.reason for part in parts)), None)
        self.value = None if self.reason else sum(part.value or 0 for part in parts) / len(parts)

    @property
    def resampled(self) -> NDArray[np.float64]:
        return np.asarray(np.mean([part.resampled for part in self._parts], axis=0))


class ScorerEstimate(Estimate):
    """One scorer on one view. Repeats of the split are averaged."""

    def __init__(self, metric: Metric, view: View, task: TaskPredictions) -> None:
        self.view = view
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
            value = float(self._score(np.ones((1, task.labels.height), dtype=np.int32))[0])
            if not np.isfinite(value):
                raise Inestimable("the scorer gave no finite value")
            self.value = value

    @property
    def resampled(self) -> NDArray[np.float64]:
        if len(self._blocks) > 1:
            self._blocks = [np.concatenate(self._blocks)]
        return self._blocks[0]

    def add(self, counts: NDArray[np.int32]) -> None:
        if self.value is not None:
            with self._guard():
                try:
                    self._blocks.append(self._score(counts))
                except Inestimable:
                    self._blocks.append(np.full(len(counts), np.nan))

    def _score(self, counts: NDArray[np.int32]) -> NDArray[np.float64]:
        counts.flags.writeable = False
        total = np.zeros(len(counts))
        for scorer, rows in zip(self._scorers, self.view.rows, strict=True):
            with np.errstate(divide="ignore", invalid="ignore"):
                values = np.asarray(scorer.score(counts if rows is None else counts.T[rows].T), dtype=np.float64)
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
    tasks: Sequence[tuple[pl.Series, Sequence[ScorerEstimate]]],
    resamples: int,
    seed: int,
    advance: Callable[[int], None],
) -> None:
    """Give the estimates of these tasks, each under its sorted subject ids, the same resamples of their subjects."""
    everyone = pl.concat(ids for ids, _ in tasks).unique().sort()
    places = [None if len(ids) == len(everyone) else everyone.search_sorted(ids).to_numpy() for ids, _ in tasks]
    for block in count_blocks(len(everyone), resamples, seed):
        for rows, (_, estimates) in zip(places, tasks, strict=True):
            counts = block if rows is None else block.T[rows].T
            for estimate in estimates:
                estimate.add(counts)
        advance(len(block))
