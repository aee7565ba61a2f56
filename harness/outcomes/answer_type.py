"""The base class of answer types. To add one, subclass it and list it in a label type's `answer_types`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.errors import Failure
from harness.inputs.tables import Table

Arrays = dict[str, NDArray[Any]]


class AnswerType(ABC):
    """One way to answer a task, such as the days until the event, or a score for each class.

    An answer has three forms: what a predictor returns, JSON in the journal, and one element of a polars series.
    """

    name: ClassVar[str]
    """How scorers ask for it in `Scorer.answer_types`."""
    reply_field: ClassVar[str]
    """Its key in a language model's JSON reply."""
    returned_as: ClassVar[type | None] = None
    """The class by which a predictor marks such an answer. A label type's first answer type needs none."""
    table_columns: ClassVar[tuple[str, ...]] = ()
    """The columns that may hold it in a predictions file."""

    def __init__(self, classes: Sequence[str] = ()) -> None:
        self.classes = tuple(classes)

    @abstractmethod
    def reply_schema(self) -> dict[str, Any]:
        """The JSON Schema of `reply_field`."""

    @abstractmethod
    def accept(self, answer: object) -> Any:
        """The answer as a JSON value, which `accept` takes too. Raises a `Failure` of kind `invalid`."""

    @abstractmethod
    def decode(self, texts: pl.Series) -> pl.Series:
        """Accepted answers from their JSON text. Null stays null."""

    @abstractmethod
    def combine(self, values: pl.Expr) -> pl.Expr:
        """One value from a case's repetitions, of which the failed ones are null."""

    @abstractmethod
    def arrays(self, values: pl.Series, horizon_days: float) -> Arrays:
        """The values for scorers, under `name`, with NaN for a failure. Answers that follow from it may be added."""

    @abstractmethod
    def to_columns(self, values: pl.Series) -> list[pl.Series]:
        """The values as columns of `predictions.csv`."""

    def is_in(self, table: Table) -> bool:
        """Whether a predictions file has answers of this type."""
        return any(column in table for column in self.table_columns)

    @abstractmethod
    def read(self, table: Table) -> pl.DataFrame:
        """The `status` and `value` of each row of a predictions file."""

    def fallback(self, development: pl.DataFrame, horizon_days: float | None, fallback_days: float | None) -> Any:
        """The answer that stands in for a failure, from the development labels, which may be empty. Or `None`."""
        return None


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    """The JSON Schema of an object that has exactly these properties."""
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
    """The `status` of each row of a predictions file, and its `value`, which is null unless it is valid."""
    failure = pl.when(missing).then(pl.lit("missing")).otherwise(pl.lit("invalid"))
    return pl.select(
        status=pl.when(valid).then(pl.lit("accepted")).otherwise(failure), value=pl.when(valid).then(values)
    )
