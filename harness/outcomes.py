"""Outcome kinds: what an answer looks like, when it is valid, and how repetitions combine."""

import math
from abc import ABC, abstractmethod
from decimal import Decimal
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import polars as pl

from .errors import Failure
from .inputs import cells
from .inputs.tables import Table
from .survival import kaplan_meier_mean


class OutcomeKind(ABC):
    name: ClassVar[str]
    label_columns: ClassVar[tuple[str, ...]]
    answer_field: ClassVar[str]
    """The answer's name in a structured reply and in a file of predictions."""
    answer_schema: ClassVar[dict[str, Any]]
    """The JSON Schema of a structured reply."""
    dtype: ClassVar[pl.DataType]

    @abstractmethod
    def accept(self, answer: object) -> Any:
        """The answer as a JSON value, or a `Failure` of kind `invalid`."""

    @abstractmethod
    def combine(self, values: pl.Expr) -> pl.Expr:
        """One prediction from a case's repetitions. Failed ones are null."""

    @abstractmethod
    def read_labels(self, table: Table) -> list[pl.Series]:
        """The checked `label_columns` of a user's table."""

    @abstractmethod
    def read_answers(self, table: Table, column: str) -> pl.DataFrame:
        """The `status` and `value` of each answer in a user's table."""

    @abstractmethod
    def fallback(self, development: pl.DataFrame, horizon_days: float) -> Any:
        """The answer to give without seeing a case."""


class TimeToEvent(OutcomeKind):
    name = "time_to_event"
    label_columns = ("days", "event")
    answer_field = "days"
    answer_schema: ClassVar[dict[str, Any]] = {
        "type": "object",
        "properties": {"days": {"type": "number", "description": "Days until the event; above zero."}},
        "required": ["days"],
        "additionalProperties": False,
    }
    dtype = pl.Float64()

    def accept(self, answer: object) -> float:
        if isinstance(answer, np.ndarray) and answer.ndim == 0:
            answer = answer.item()
        if isinstance(answer, bool) or not isinstance(answer, float | int | Real | Decimal):
            raise Failure("invalid", f"expected a number of days, but got {type(answer).__name__}")
        try:
            days = float(answer)
        except (OverflowError, ValueError):
            days = math.nan
        if not math.isfinite(days):
            raise Failure("invalid", "the number of days is not finite")
        if days <= 0:
            raise Failure("invalid", "the number of days is not above zero")
        return days

    def combine(self, values: pl.Expr) -> pl.Expr:
        return values.median()

    def read_labels(self, table: Table) -> list[pl.Series]:
        days = cells.numbers(table, "days")
        table.refuse(days.is_null(), "days", "is empty")
        table.refuse(days < 0, "days", "is negative")
        return [days, cells.events(table, "event")]

    def read_answers(self, table: Table, column: str) -> pl.DataFrame:
        days = pl.col(column)
        valid = days.is_finite() & (days > 0)
        failure = pl.when(days.is_null()).then(pl.lit("missing")).otherwise(pl.lit("invalid"))
        return pl.DataFrame(cells.numbers(table, column, lenient=True)).select(
            status=pl.when(valid).then(pl.lit("accepted")).otherwise(failure), value=pl.when(valid).then(days)
        )

    def fallback(self, development: pl.DataFrame, horizon_days: float) -> float:
        return kaplan_meier_mean(development["days"], development["event"], horizon_days)


KINDS: dict[str, OutcomeKind] = {kind.name: kind for kind in [TimeToEvent()]}
