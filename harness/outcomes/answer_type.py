"""The base class of answer types. To add one, subclass it and list it in a label type's `answer_types`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.errors import Failure
from harness.inputs.tables import Table

Arrays = dict[str, NDArray[Any]]


class FallbackBasis(NamedTuple):
    """What the answer that stands in for a failure is made from."""

    development: pl.DataFrame
    """The development labels. There may be none."""
    asked_days: float | None = None
    """The horizon that predictors were given."""
    horizon_days: float | None = None
    """The horizon of the scores."""
    days: float | None = None
    risk: float | None = None
    """These two are the answers that the study or the task sets."""


class AnswerType(ABC):
    """One way to answer a task, such as the days until the event, or a score for each class.

    An answer has three forms: what a predictor returns, JSON in the journal, and one element of a polars series.
    """

    name: ClassVar[str]
    """How scorers ask for it in `Scorer.answer_types`."""
    reply_field: ClassVar[str]
    """Its key in a language model's JSON reply."""
    reply_bounds: ClassVar[dict[str, Any]] = {"minimum": 0, "maximum": 1, "multipleOf": 0.001}
    """JSON Schema keywords that keep each number under `reply_field` valid and short; by default, a probability."""
    returned_as: ClassVar[type | None] = None
    """The class by which a predictor marks such an answer. A label type's first answer type needs none."""
    table_columns: ClassVar[tuple[str, ...]] = ()
    """The columns that may hold it in a predictions file."""
    fallback_setting: ClassVar[str] = ""
    """The setting that gives its fallback."""
    json_dtype: ClassVar[pl.DataType] = pl.Float64()
    """As which its JSON is parsed, when an answer has several types."""

    def __init__(self, classes: Sequence[str] = ()) -> None:
        self.classes = tuple(classes)

    def reply_schema(self) -> dict[str, Any]:
        """The JSON Schema of `reply_field`, for a type that language models can be asked for."""
        raise NotImplementedError

    @abstractmethod
    def accept(self, answer: object) -> Any:
        """The answer as a JSON value, which `accept` takes too. Raises a `Failure` of kind `invalid`."""

    def decode(self, texts: pl.Series) -> pl.Series:
        """Accepted answers from their JSON text. Null stays null."""
        return self.from_json(texts.str.json_decode(self.json_dtype))

    def from_json(self, parsed: pl.Series) -> pl.Series:
        """The values, from JSON that was parsed as `json_dtype`."""
        return parsed

    @abstractmethod
    def combine(self, values: pl.Expr) -> pl.Expr:
        """One value from a case's repetitions, of which the failed ones are null."""

    @abstractmethod
    def arrays(self, values: pl.Series) -> Arrays:
        """The values for scorers, under `name`, with NaN for a failure. Arrays that follow from them may be added."""

    @abstractmethod
    def to_columns(self, values: pl.Series, horizon_days: float) -> list[pl.Series]:
        """The values as columns of `predictions.csv`."""

    def is_in(self, table: Table) -> bool:
        """Whether a predictions file has answers of this type."""
        return any(column in table for column in self.table_columns)

    @abstractmethod
    def read(self, table: Table) -> pl.DataFrame:
        """The `status` and `value` of each row of a predictions file."""

    def fallback(self, basis: FallbackBasis) -> Any:
        """The answer that stands in for a failure, or `None`."""
        return None

    def fallback_among(self, values: pl.Series) -> Any:
        """For a type that has no scale of its own: the value that stands in for a failure among these. Or `None`."""
        return None


class NumberType(AnswerType):
    """An answer that is one number, under its `name` in a file. Repetitions combine by the median."""

    def decode(self, texts: pl.Series) -> pl.Series:
        return self.from_json(texts.cast(pl.Float64))

    def combine(self, values: pl.Expr) -> pl.Expr:
        return values.median()

    def arrays(self, values: pl.Series) -> Arrays:
        return {self.name: values.to_numpy()}

    def to_columns(self, values: pl.Series, horizon_days: float) -> list[pl.Series]:
        return [values.alias(self.name)]


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    """The JSON Schema of an object that has exactly these properties."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def as_number(answer: object, expected: str) -> float:
    """A float, or NaN if the number is too large for one."""
    if type(answer) is float:
        return answer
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
    if valid.all(ignore_nulls=False):
        return values.to_frame("value").with_columns(status=pl.lit("accepted"))
    failure = pl.when(missing).then(pl.lit("missing")).otherwise(pl.lit("invalid"))
    return pl.select(
        status=pl.when(valid).then(pl.lit("accepted")).otherwise(failure), value=pl.when(valid).then(values)
    )
