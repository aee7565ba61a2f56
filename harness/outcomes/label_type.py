"""The base class of label types."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import polars as pl

from harness.inputs.tables import Table
from harness.outcomes.answer_format import AnswerFormat
from harness.outcomes.answer_type import AnswerType


@dataclass(frozen=True)
class Wording:
    """How the report speaks of one label type. "Events" are the subjects that `LabelType.count_events` counts."""

    event: str
    """The noun that counts them, in the singular."""
    event_qualifier: str
    """What follows that noun when it would not be clear alone."""
    events_heading: str
    with_event_heading: str
    """For the step of the cohort flow that counts them."""
    degrees_of_freedom: str
    """What an adjusted interval's n counts."""
    method: str
    """How repetitions combine, and what the scores do not show."""
    reversal: str
    """The likely cause of a score that is clearly worse than guessing, and what to check."""
    fallback: str = ""
    """What stands in for a failure, if that is no number of days."""


class LabelType(ABC):
    """What is known of each subject's outcome, and which answers a predictor may give about it."""

    name: ClassVar[str]
    """The task's `outcome.kind`."""
    columns: ClassVar[tuple[str, ...]]
    """Of a table of labels."""
    optional_columns: ClassVar[tuple[str, ...]] = ()
    """Labels have one of these only if some subject of their task needs it."""
    answer_types: ClassVar[tuple[type[AnswerType], ...]]
    """The first is the default."""
    answer_format: ClassVar[type[AnswerFormat]] = AnswerFormat
    wording: ClassVar[Wording]
    strata_column: ClassVar[str]
    """A share of the development subjects is taken from each value of this column."""
    is_censored: ClassVar[bool] = False
    """Whether its scores have a horizon, and weights from a censoring reference."""
    stratifies_folds: ClassVar[bool] = False
    can_be_pooled: ClassVar[bool] = False
    """Whether the subjects of tasks with one `endpoint` can be scored together."""
    allows_several_classes: ClassVar[bool] = False
    has_prediction_sets: ClassVar[bool] = False
    shows_all_metrics_first: ClassVar[bool] = False
    """Whether every metric is shown beside the leaderboard, because no one of them is the field's standard."""
    unaudited_modalities: ClassVar[tuple[str, ...]] = ()

    def __init__(self, classes: Sequence[str] = ()) -> None:
        self.classes = tuple(classes)
        self.answers = self.answer_format([answer_type(classes) for answer_type in self.answer_types])

    @classmethod
    @abstractmethod
    def check_settings(cls, *, has_label: bool, has_classes: bool, has_quantiles: bool) -> None:
        """Raise a `ValueError` if these keys of a task's `outcome` do not suit this type."""

    @abstractmethod
    def read(self, table: Table) -> list[pl.Series]:
        """The checked `columns` of a user's table, and the `optional_columns` that it uses."""

    def columns_in(self, subjects: pl.DataFrame) -> list[str]:
        """The columns of the labels, with those of the optional ones that these subjects have."""
        return [*self.columns, *(name for name in self.optional_columns if name in subjects.columns)]

    @abstractmethod
    def count_events(self, labels: pl.DataFrame) -> int:
        """The count that limits how precise a score on these subjects can be."""

    def horizon_days(self, labels: pl.DataFrame, chosen: float | None) -> float | None:
        """The last day that counts: the `chosen` one, else one that these labels support, if there is any."""
        return chosen

    def arrays(self, labels: pl.DataFrame) -> dict[str, Any]:
        """Fields of a scorer's `Sample` that are computed from the labels."""
        return {}

    def add_groups(self, subjects: pl.DataFrame, *, single_only: bool) -> pl.DataFrame:
        """Add `_group`: `all` for the subjects of the leaderboard, or the group in which they are scored apart."""
        return subjects.with_columns(_group=pl.lit("all"))

    def class_counts(self, labels: pl.DataFrame) -> dict[str, int]:
        return {}

    def further_counts(self, labels: pl.DataFrame) -> dict[str, int]:
        """Fields of the cohort flow that only some cohorts have."""
        return {}

    def remarks(self, labels: pl.DataFrame) -> tuple[list[str], dict[str, str]]:
        """On a labels file: notes, and alarms by their kind."""
        return [], {}

    def notes_on_files(self) -> list[str]:
        """What a reader must know about how a predictions file was understood."""
        return []
