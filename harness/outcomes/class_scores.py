"""The answer type `class_scores`: a score from 0 to 1 for each class, and perhaps the predictor's own call."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.errors import Failure
from harness.inputs import cells
from harness.inputs.tables import Table
from harness.outcomes.answer_type import AnswerType, Arrays, FallbackBasis, as_number, object_schema, with_status
from harness.outcomes.class_names import indicators, read_class_names

SCORE_PREFIX = "score:"
"""Before a class's name, in the header of a predictions file."""
CLASS_CALLS = "class_calls"
"""The name of the array, derived from the scores, that says which classes were called."""
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Scores:
    """An answer with the predictor's own call. Without one, the class with the top score is called."""

    scores: Mapping[str, float] | Sequence[float] | NDArray[np.floating]
    """From 0 to 1: by class, where an absent one scores 0, or in the order of the task's classes."""
    call: Sequence[str] | None = None
    """The classes called. Empty for no call."""


class ClassScores(AnswerType):
    """A value is a struct: a field for each class's score, then one for each class that is 1 if it was called.

    The second half is null if the predictor made no call of its own.
    """

    name = "class_scores"
    reply_field = "probabilities"

    def reply_schema(self) -> dict[str, Any]:
        return object_schema({name: {"type": "number", "description": "From 0 to 1."} for name in self.classes})

    def accept(self, answer: object) -> dict[str, Any]:
        given, call = _scores_and_call(answer)
        named = [*(call or ()), *(given if isinstance(given, Mapping) else ())]
        if not all(name in self.classes for name in named):
            raise Failure("invalid", "it names a class that the task does not have")
        if isinstance(given, Mapping):
            given = [given.get(name, 0) for name in self.classes]
        if isinstance(given, np.ndarray):
            given = given.tolist()
        if not isinstance(given, list | tuple) or len(given) != len(self.classes):
            raise Failure("invalid", f"expected a score for each of the {len(self.classes)} classes")
        scores = [score if type(score) is float else as_number(score, "a score") for score in given]
        if not all(0 <= score <= 1 + _ROUNDING for score in scores):
            raise Failure("invalid", "a score is not a number from 0 to 1")
        return {"scores": [min(score, 1.0) for score in scores], "call": call}

    def decode(self, texts: pl.Series) -> pl.Series:
        distinct = texts.unique()  # every fold repeats the answers of a model that is not fitted
        answers = distinct.str.json_decode(pl.Struct({"scores": pl.List(pl.Float64), "call": pl.List(pl.String)}))
        scores = [answers.struct["scores"].list.get(position) for position in range(len(self.classes))]
        decoded = pl.DataFrame({"text": distinct, "value": self._as_values(scores, answers.struct["call"])})
        return texts.to_frame("text").join(decoded, on="text", how="left", maintain_order="left")["value"]

    def combine(self, values: pl.Expr) -> pl.Expr:
        means = [values.struct.field(str(position)).mean() for position in range(2 * len(self.classes))]
        return pl.when(values.count() > 0).then(pl.struct(means))

    def arrays(self, values: pl.Series) -> Arrays:
        scores, calls = self._as_matrices(values)
        return {self.name: scores, CLASS_CALLS: calls}

    def to_columns(self, values: pl.Series, horizon_days: float) -> list[pl.Series]:
        scores, calls = self._as_matrices(values)
        no_positive_score = pl.Series((scores > 0).sum(axis=1) == 0)
        top_class = pl.Series("value", self.classes).gather(scores.argmax(axis=1)).set(no_positive_score, None)
        called = [pl.when(pl.Series(calls[:, at])).then(pl.lit(name)) for at, name in enumerate(self.classes)]
        call = pl.select(call=pl.concat_str(called, separator=",", ignore_nulls=True)).to_series().replace("", None)
        by_class = [
            pl.Series(SCORE_PREFIX + name, scores[:, at], nan_to_null=True) for at, name in enumerate(self.classes)
        ]
        return [top_class, call, *by_class]

    def is_in(self, table: Table) -> bool:
        return bool(score_columns(table))

    def read(self, table: Table) -> pl.DataFrame:
        scores = [cells.numbers(table, column, lenient=True) for column in score_columns(table)]
        call = pl.repeat(None, table.frame.height, dtype=pl.List(pl.String), eager=True)
        call_column = next((column for column in table.frame.columns if column.lower() == "call"), None)
        if call_column:
            call = read_class_names(table, call_column, self.classes).fill_null("").str.split(",")
        missing = pl.select(pl.all_horizontal(score.is_null() for score in scores)).to_series()
        valid = pl.select(pl.all_horizontal(score.is_between(0, 1) for score in scores)).to_series()
        return with_status(self._as_values(scores, call), missing, valid)

    def fallback(self, basis: FallbackBasis) -> Any:
        """Each class's share of the development subjects."""
        development = basis.development
        if development.is_empty():
            return None
        weights = development["weight"] if "weight" in development.columns else None
        return np.average(indicators(development["label"], self.classes), axis=0, weights=weights)

    def _as_values(self, scores: list[pl.Series], call: pl.Series) -> pl.Series:
        fields = [*scores, *(call.list.contains(name).cast(pl.Float64) for name in self.classes)]
        return pl.DataFrame({str(position): field for position, field in enumerate(fields)}).to_struct("value")

    def _as_matrices(self, values: pl.Series) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The scores and the calls, by subject and class.

        A class is called if at least half of the repetitions called it. Without calls, the top score is, unless it
        is 0. A failure calls no class.
        """
        scores, votes = np.hsplit(values.struct.unnest().to_numpy(order="c"), 2)
        top = (np.arange(len(self.classes)) == scores.argmax(axis=1)[:, None]) & (scores > 0)
        return np.ascontiguousarray(scores), np.where(np.isnan(votes), top, votes >= 0.5)


def score_columns(table: Table) -> list[str]:
    return [column for column in table.frame.columns if column.lower().startswith(SCORE_PREFIX)]


def _scores_and_call(answer: object) -> tuple[object, list[Any] | None]:
    """The two parts of an answer in any of its forms. A class's name alone scores 1 for that class."""
    call = None
    scores = answer
    if isinstance(answer, Scores):
        scores = answer.scores
        call = answer.call
    elif isinstance(answer, dict) and isinstance(answer.get("scores"), list | dict):  # `Scores` as JSON
        scores = answer["scores"]
        call = answer.get("call")
    if isinstance(scores, str):
        scores = {scores: 1}
    if call is None:
        return scores, None
    is_list = isinstance(call, Iterable) and not isinstance(call, str | Mapping)
    return scores, list(call) if is_list else [call]
