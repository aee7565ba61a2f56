"""The base class of scorer plugins, and what they are given."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

VIEWS = ("accepted", "penalised", "fallback")


@dataclass(frozen=True, eq=False)
class Sample:
    """One model's predictions for one task and evidence condition, in one view."""

    labels: pl.DataFrame
    """A row per subject: `subject_id`, then the outcome kind's columns (`days` and `event`)."""
    predictions: NDArray[np.float64]
    """A subject's combined repetitions. A failure is NaN in the penalised view; in the accepted view the
    subject is left out, and in the fallback view the fallback stands in."""
    reference: pl.DataFrame
    """The labels from which to estimate censoring. All the samples of a task share this one object."""
    horizon_days: float
    repetitions: pl.DataFrame
    """A row per repetition: `subject_id`, `repeat`, `status`, `attempts`, `seconds`, `machine_seconds` and
    `api_cost_usd`; from a run folder, also its calls and tokens. What was not measured is null."""
    fit_seconds: float | None
    hourly_rate_usd: float


class Scorer:
    """Scores one sample. The engine does the resampling, the intervals and the comparisons."""

    kinds: ClassVar[tuple[str, ...]] = ("time_to_event",)
    """The outcome kinds that it serves."""
    views: ClassVar[tuple[str, ...]] = ("accepted", "fallback")
    """Add `penalised` if `score` knows what a failure costs. With no views, only `tables` is called."""
    higher_is_better: ClassVar[bool] = True
    label: ClassVar[str] = ""
    """Its name in the report. Default: the registered name."""
    meaning: ClassVar[str] = ""
    """A sentence for readers who do not know the metric."""
    chance: ClassVar[float | None] = None
    """What guessing scores."""
    ranks_by_default: ClassVar[bool] = False
    """Whether it orders the leaderboard of predictions that come without a task."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    def score(self, counts: NDArray[np.int32]) -> NDArray[np.float64]:
        """One value per row of `counts`, which says how often a resample drew each subject.

        The point estimate is a row of ones. Give NaN for a resample that has no value, or raise
        `harness.Inestimable` if the sample has none.
        """
        raise NotImplementedError

    def details(self) -> dict[str, float]:
        """Further fields for the score's record, such as `pairs`. `events` sets the degrees of freedom."""
        return {}

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        """Named lists of flat records for `results.json`. Called once per model, in the penalised view."""
        return {}
