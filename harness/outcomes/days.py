"""The answer type `days`: the time until the event. An infinite time is later than every finite one."""

import math
import sys
from typing import Any

import polars as pl

from harness.errors import Failure, InputError
from harness.inputs import cells
from harness.inputs.tables import Table
from harness.outcomes.answer_type import FallbackBasis, NumberType, as_number, with_status
from harness.outcomes.kaplan_meier import restricted_mean
from harness.outcomes.weighting import event_free_curve

_INFINITE = sys.float_info.max
"""JSON has no infinity, so this stands for it."""
_INFINITE_AS_TEXT = ("Inf", "inf", "Infinity")


class Days(NumberType):
    name = "days"
    reply_field = "days"
    reply_bounds = {"type": "integer", "minimum": 1, "maximum": 99_999}
    table_columns = ("days", "value")
    fallback_setting = "scoring.fallback_days"

    def reply_schema(self) -> dict[str, Any]:
        return {"type": "number", "description": "Days until the event; above zero."}

    def accept(self, answer: object) -> float:
        if isinstance(answer, str) and answer in _INFINITE_AS_TEXT:
            return _INFINITE
        days = as_number(answer, "a number of days")
        if math.isnan(days):
            raise Failure("invalid", "the number of days is not finite")
        if days <= 0:
            raise Failure("invalid", "the number of days is not above zero")
        return min(days, _INFINITE)

    def from_json(self, parsed: pl.Series) -> pl.Series:
        return parsed.replace(_INFINITE, math.inf)

    def to_columns(self, values: pl.Series, horizon_days: float) -> list[pl.Series]:
        return [values.alias("value")]

    def read(self, table: Table) -> pl.DataFrame:
        if "days" in table and ("value" in table or "event" in table):
            other = "value" if "value" in table else "event"
            raise InputError(f"{table.name}: beside the column {other}, days may be the outcome and not the prediction")
        days = cells.numbers(table, "days" if "days" in table else "value", lenient=True)
        return with_status(days, days.is_null(), days.is_not_nan() & (days > 0))

    def fallback(self, basis: FallbackBasis) -> Any:
        """The days that the study or the task sets, else the restricted mean of the development subjects."""
        if basis.days:
            return basis.days
        if basis.development.is_empty() or not basis.asked_days:
            return None
        return restricted_mean(*event_free_curve(basis.development), basis.asked_days)
