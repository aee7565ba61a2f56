"""The answer types `risk_score`, which only orders patients, and `risk`, a probability."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from harness.errors import Failure
from harness.inputs import cells
from harness.inputs.tables import Table
from harness.outcomes.answer_type import FallbackBasis, NumberType, as_number, with_status

ROUNDING = 1e-6
"""By how much arithmetic may carry a probability outside 0 to 1."""


@dataclass(frozen=True)
class _Number:
    value: ArrayLike
    """One number; or from `predict_many`, one for each case."""

    def __iter__(self) -> Iterator[Self]:
        return map(type(self), np.ravel(self.value).tolist())


class RiskScore(_Number):
    """Any real number. A higher one means an earlier event."""


class Risk(_Number):
    """The probability of the event by the horizon, `self.task.horizon_days`."""


class RiskScores(NumberType):
    name = "risk_score"
    returned_as = RiskScore
    table_columns = ("risk_score",)

    def accept(self, answer: object) -> float:
        score = as_number(answer.value if isinstance(answer, RiskScore) else answer, "a risk score")
        if not math.isfinite(score):
            raise Failure("invalid", "the risk score is not finite")
        return score

    def read(self, table: Table) -> pl.DataFrame:
        scores = cells.numbers(table, self.name, lenient=True)
        return with_status(scores, scores.is_null(), scores.is_finite())

    def fallback_among(self, values: pl.Series) -> Any:
        return values.median()


class Risks(NumberType):
    name = "risk"
    reply_field = "risk"
    returned_as = Risk
    table_columns = ("risk",)
    fallback_setting = "scoring.fallback_risk"

    def reply_schema(self) -> dict[str, Any]:
        return {"type": "number", "description": "The probability of the event by the day asked about; from 0 to 1."}

    def accept(self, answer: object) -> float:
        risk = as_number(answer.value if isinstance(answer, Risk) else answer, "a risk")
        if not -ROUNDING <= risk <= 1 + ROUNDING:
            raise Failure("invalid", "the risk is not a number from 0 to 1")
        return min(max(risk, 0.0), 1.0)

    def read(self, table: Table) -> pl.DataFrame:
        risks = read_probabilities(table, self.name)
        return with_status(risks, risks.is_null(), risks.is_not_nan())

    def fallback(self, basis: FallbackBasis) -> Any:
        """Without this setting, it follows from the fallback curve."""
        return basis.risk


def read_probabilities(table: Table, column: str) -> pl.Series:
    """Null where missing, and NaN where a cell is no probability. A model whose cells mostly are none is refused."""
    numbers = cells.numbers(table, column, lenient=True)
    is_outside = ~numbers.is_between(-ROUNDING, 1 + ROUNDING)
    if not is_outside.any():
        return numbers.clip(0, 1)
    by_model = pl.DataFrame({"outside": is_outside, "model": table.column("model")})
    is_typical = by_model.select(pl.col("outside").mean().over("model") > 0.25).to_series()
    advice = "divide percentages by 100, or name the column risk_score if it only orders the patients"
    table.refuse(is_outside & is_typical, column, f"is no probability from 0 to 1; {advice}")
    return numbers.clip(0, 1).set(is_outside.fill_null(False), math.nan)
