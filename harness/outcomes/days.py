"""The answer type `days`: the time until the event."""

import math
from typing import Any

import polars as pl

from harness.errors import Failure, InputError
from harness.inputs import cells
from harness.inputs.tables import Table
from harness.outcomes.answer_type import AnswerType, Arrays, as_number, with_status
from harness.outcomes.kaplan_meier import kaplan_meier_mean


class Days(AnswerType):
    name = "days"
    reply_field = "days"
    table_columns = ("days", "value")

    def reply_schema(self) -> dict[str, Any]:
        return {"type": "number", "description": "Days until the event; above zero."}

    def accept(self, answer: object) -> float:
        days = as_number(answer, "a number of days")
        if not math.isfinite(days):
            raise Failure("invalid", "the number of days is not finite")
        if days <= 0:
            raise Failure("invalid", "the number of days is not above zero")
        return days

    def decode(self, texts: pl.Series) -> pl.Series:
        return texts.cast(pl.Float64)

    def combine(self, values: pl.Expr) -> pl.Expr:
        return values.median()

    def arrays(self, values: pl.Series, horizon_days: float) -> Arrays:
        return {self.name: values.to_numpy()}

    def to_columns(self, values: pl.Series) -> list[pl.Series]:
        return [values.alias("value")]

    def read(self, table: Table) -> pl.DataFrame:
        if "days" in table and ("value" in table or "event" in table):
            other = "value" if "value" in table else "event"
            raise InputError(f"{table.name}: beside the column {other}, days may be the outcome and not the prediction")
        days = cells.numbers(table, "days" if "days" in table else "value", lenient=True)
        return with_status(days, days.is_null(), days.is_finite() & (days > 0))

    def fallback(self, development: pl.DataFrame, horizon_days: float | None, fallback_days: float | None) -> Any:
        """The days that the study or the task sets, else the restricted mean of the development subjects."""
        if fallback_days:
            return fallback_days
        if development.is_empty() or not horizon_days:
            return None
        return kaplan_meier_mean(development["days"], development["event"], horizon_days)
