"""The base class of scorer plugins, and what they are given."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.config.study import Scoring
from harness.outcomes.labels import DEFAULT_KIND
from harness.outcomes.weighting import Weighting
from harness.plugin.case import Cases

VIEWS = ("accepted", "penalised", "fallback")
"""The three ways to treat a failed case: leave it out, give it no credit, or put a fixed answer in its place."""
RANKING_VIEW = "penalised"
Tables = dict[str, list[dict[str, Any]]]


@dataclass(frozen=True, eq=False)
class Sample:
    """One model's predictions for one task and evidence condition, in one view. Folds are pooled."""

    labels: pl.DataFrame
    """A row per subject: `subject_id`, then `days`, `event` and perhaps `competing`, `entry` and `sampling_weight`;
    or `label` (null if unknown) and perhaps `weight`."""
    predictions: NDArray[np.float64]
    """Each subject's combined repetitions, in the answer type that the scorer asks for: by default days, or a row of
    scores by class. A failure is NaN in the penalised view; in the accepted view the subject is left out, and in the
    fallback view the fallback stands in."""
    reference: pl.DataFrame
    """The labels from which to estimate censoring. All the samples of a task share this one object."""
    horizon_days: float
    """Infinite for classes."""
    repetitions: pl.DataFrame
    """A row per repetition: `subject_id`, `repeat`, `status`, `attempts`, `seconds`, `machine_seconds` and
    `api_cost_usd`; from a run folder, also its calls and tokens; of a sample, its `sampling_weight`. What was not
    measured is null."""
    fit_seconds: float | None
    hourly_rate_usd: float

    answers: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Like `predictions`, for every answer type that the model gives, by name. A `risk` is by the horizon, and a
    `curve` is a row of the risks by each tenth of the horizon."""
    answer_type: str = ""
    """Which of those `predictions` is."""
    classes: tuple[str, ...] = ()
    """Ordinal ones are lowest first; of two, the last is the positive one."""
    calls: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, bool))
    """By subject and class: the predictor's own call, else its top score. A failure calls none."""
    truth: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, bool))
    """By subject and class."""
    weights: NDArray[np.float64] = field(default_factory=lambda: np.empty(0, float))
    """For classes: 1, or the inverse probability that censoring left the subject's class known."""

    apart: NDArray[np.bool_] | np.bool_ = np.False_
    """Whether each subject is scored in a group of their own, and not in `all`."""
    facts: pl.DataFrame = field(default_factory=pl.DataFrame)
    """By subject: `subject_id`, the `subgroups` and `split_by` columns, and for classes `labelled`."""
    subgroups: Sequence[str] = ()
    split_by: str | None = None
    folds: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, int))
    """Each subject's fold; 0 under holdout."""
    calibration: "Sample | None" = None
    """The calibration subjects, with failures as NaN. Each serves the test subjects of its own fold."""
    repeats: Sequence["Sample"] = ()
    """The sample of every repeat of the split, this one among them."""
    fits: Sequence[Mapping[str, Any]] = ()
    """What each fit `learnt`, with its `repeat` and `fold`."""
    scoring: Scoring = field(default_factory=Scoring)
    seed: int = 0
    cases: Callable[[], Cases] = Cases
    """Loads each subject's evidence. Predictions made elsewhere have none."""
    baseline: str | None = None
    """The study's baseline model."""
    find_weighting: Callable[[], Weighting] | None = None

    @cached_property
    def weighting(self) -> Weighting:
        """For a time to an event: the outcomes as arrays, and their weights for censoring and delayed entry."""
        return self.find_weighting() if self.find_weighting else Weighting(self.labels, self.reference)

    @cached_property
    def order(self) -> NDArray[np.float64]:
        """Finite numbers that are higher for a later predicted event, from `days`, a `risk_score` or a `risk`."""
        if self.answer_type == "risk":
            return -self.predictions
        if self.answer_type == "risk_score":
            # Scores count as tied within a fixed distance, so tiny ones are scaled up.
            largest = float(np.nanmax(np.abs(self.predictions), initial=0))
            return -self.predictions / (largest if 0 < largest < 1e-3 else 1)
        return np.minimum(self.predictions, 1e300)


@dataclass(frozen=True)
class Figure:
    """A scorer's part of the report. It must hold no subject id or patient text."""

    name: str
    """The name of its files."""
    title: str
    caption: str = ""
    chart: dict[str, Any] | None = None
    """A Vega-Lite specification with its data inline. The report adds the title and the style."""
    table: Sequence[Mapping[str, str]] | None = None
    """Rows of cells as they are to be shown, by header."""
    alarm: str = ""
    """What a reader must not miss."""


class Cost(NamedTuple):
    """What a sample's predictions cost. What was not measured is `None`."""

    usd_per_prediction: float | None
    median_seconds: float | None


class SetRules(NamedTuple):
    """How one model's class scores become prediction sets. `harness.store.records` gives the records' fields."""

    thresholds: list[dict[str, Any]]
    """By rule, alpha, fold and class."""
    pooled_thresholds: list[dict[str, Any]]
    """The same from every subject whom the model was not fitted on, for use on new samples."""
    cautions: list[dict[str, Any]]
    """By alpha: what a user of these thresholds must be told."""


def on_leaderboard(score: Mapping[str, Any], metric: str, *, share: float | None = 1) -> bool:
    """Whether a score or a comparison is of this metric on all test subjects, with failures penalised.

    The model must have been fitted on this `share` of the development subjects. With `None`, any share will do.
    """
    is_ranking = (score["metric"], score["view"], score["group"]) == (metric, RANKING_VIEW, "all")
    return is_ranking and share in (None, score["share"])


class Scorer:
    """Scores one sample. The engine does the resampling, the intervals and the comparisons."""

    kinds: ClassVar[tuple[str, ...]] = (DEFAULT_KIND,)
    """The outcome kinds that it serves."""
    answer_types: ClassVar[tuple[str, ...]] = ()
    """The answer types that it can score, best first. Default: `days`, or for classes `class_scores`.

    A model that gives none of them gets no score from it, and is not failed for that.
    """
    needs_answers: ClassVar[bool] = True
    """If not, it runs for every model, whichever answer types that gives."""
    views: ClassVar[tuple[str, ...]] = ("accepted", "fallback")
    """Add `penalised` if `score` knows what a failure costs. With no views, `score` is never called."""
    higher_is_better: ClassVar[bool] = True
    label: ClassVar[str] = ""
    """Its name in the report. Default: the registered name."""
    meaning: ClassVar[str] = ""
    """A sentence for readers who do not know the metric."""
    chance: ClassVar[float | None] = None
    """What guessing scores."""
    perfect: ClassVar[float | None] = None
    """What a perfect order scores, if a reversed order scores worse than `chance`. With it, the metric can raise the
    alarms `reversed` and `too_good`."""
    calibrates: ClassVar[Literal["level", "spread", "error"] | None] = None
    """What it says about calibration, which the report shows on the accepted cases. `level` and `spread` are ratios
    that are best at 1, and so cannot rank: they are below it when the risks are too high, and too extreme."""
    ranks_by_default: ClassVar[bool] = False
    """Whether it orders the leaderboard of predictions that come without a task."""
    needs_labels: ClassVar[bool] = True
    """If not, it also scores the subjects whose class is unknown."""
    takes_sampling_weights: ClassVar[bool] = False
    """Whether it weights by `Sample.weighting`. If not, it is left out under `sample.controls`."""
    bounds: tuple[float, float] = (-math.inf, math.inf)
    """The lowest and the highest score that are possible. Its intervals stay within them."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    @classmethod
    def variants(cls, scoring: Scoring) -> list[dict[str, Any]]:
        """Keywords for `__init__`, such as `{"alpha": 0.1}`. Each gives its own scores, which record them."""
        return [{}]

    def score(self, counts: NDArray[np.int32]) -> NDArray[np.float64]:
        """One value per row of `counts`, which says how often a resample drew each subject.

        The point estimate is a row of ones. Give NaN for a resample that has no value, or raise
        `harness.Inestimable` if the sample has none.
        """
        raise NotImplementedError

    def influence(self) -> NDArray[np.float64]:
        """The derivative of the score by each subject's count. On large samples it then replaces resampling.

        A score that is far from linear may give a column for each of its parameters, and define `score_shifted`.
        """
        raise NotImplementedError

    def score_shifted(self, shifts: NDArray[np.float64]) -> NDArray[np.float64]:
        """One value per row of `shifts`, which says how far a resample moved each column of `influence`."""
        raise NotImplementedError

    def trials(self) -> float | None:
        """For a share, or another score with finite `bounds`: on how many independent subjects it rests.

        With it, an interval keeps its width when every one of them is right, although all resamples then agree.
        """
        return None

    def guessing(self) -> float | None:
        """For a metric with no fixed `chance`: what the best single answer for everyone scores on this sample."""
        return None

    def details(self) -> dict[str, float]:
        """Further fields for the score's record, such as `pairs`. `events` sets the degrees of freedom."""
        return {}

    def tables(self) -> Tables:
        """Named lists of flat records for `results.json`.

        Called once per model and variant, on the first repeat's test subjects of every group, in the penalised view.
        """
        return {}

    def cost(self) -> Cost | None:
        """For a scorer that measures cost and time. The Pareto frontiers use the first that any scorer gives."""
        return None

    def set_rules(self) -> SetRules | None:
        """For a scorer that calibrates prediction sets. They give `sets.csv`, and `harness calibrate` saves them."""
        return None

    @classmethod
    def across(cls, samples: Mapping[str, Sample]) -> Tables:
        """Tables that need every model's sample, by name. Called once per task and evidence condition."""
        return {}

    @classmethod
    def figures(cls, records: Mapping[str, list[dict[str, Any]]]) -> list[Figure]:
        """What the report shows, from one task's and evidence condition's part of each list in `results.json`."""
        return []
