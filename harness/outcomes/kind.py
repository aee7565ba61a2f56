"""What every outcome kind provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import polars as pl

from ..errors import Failure
from ..inputs.tables import Table


class OutcomeKind(ABC):
    name: ClassVar[str]
    label_columns: ClassVar[tuple[str, ...]]
    answer_field: ClassVar[str]
    """The answer's name in a structured reply."""

    def __init__(self, classes: Sequence[str] = ()) -> None:
        self.classes = tuple(classes)

    @property
    def answer_schema(self) -> dict[str, Any]:
        """The JSON Schema of a structured reply."""
        return object_schema({self.answer_field: self._field_schema()})

    @abstractmethod
    def _field_schema(self) -> dict[str, Any]: ...

    @abstractmethod
    def accept(self, answer: object) -> Any:
        """The answer as a JSON value, which is an answer itself; or a `Failure` of kind `invalid`."""

    @abstractmethod
    def decode(self, accepted: pl.Series) -> pl.Series:
        """The `value` of each accepted answer, from its JSON text. Null stays null."""

    @abstractmethod
    def combine(self, values: pl.Expr) -> pl.Expr:
        """One value from a case's repetitions. Failed ones are null."""

    @abstractmethod
    def arrays(self, cases: pl.DataFrame) -> dict[str, Any]:
        """A scorer's arrays, from each case's labels and combined `value`."""

    @abstractmethod
    def columns(self, values: pl.Series) -> list[pl.Series]:
        """Values as the columns of `predictions.csv`."""

    @abstractmethod
    def read_labels(self, table: Table) -> list[pl.Series]:
        """The checked `label_columns` of a user's table."""

    @abstractmethod
    def read_answers(self, table: Table) -> pl.DataFrame:
        """The `status` and `value` of each answer in a user's table."""

    @abstractmethod
    def fallback(self, development: pl.DataFrame, horizon_days: float | None) -> Any:
        """The answer to give without seeing a case."""

    @abstractmethod
    def events(self, labels: pl.DataFrame) -> int:
        """The count that limits how sure a score on these subjects can be."""


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def as_number(answer: object, expected: str) -> float:
    """A float, or NaN if the number is too large for one."""
    if isinstance(answer, np.ndarray) and answer.ndim == 0:
        answer = answer.item()
    if isinstance(answer, bool) or not isinstance(answer, float | int | Real | Decimal):
        raise Failure("invalid", f"expected {expected}, but got {type(answer).__name__}")
    try:
        return float(answer)
    except (OverflowError, ValueError):
        return np.nan


def with_status(values: pl.Series, missing: pl.Series, valid: pl.Series) -> pl.DataFrame:
    failure = pl.when(missing).then(pl.lit("missing")).otherwise(pl.lit("invalid"))
    return pl.select(
        status=pl.when(valid).then(pl.lit("accepted")).otherwise(failure), value=pl.when(valid).then(values)
    )
