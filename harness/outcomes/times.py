"""Time to event: the answer is a number of days."""

import math
from typing import Any

import polars as pl

from ..errors import Failure, InputError
from ..inputs import cells
from ..inputs.tables import Table
from ..survival import kaplan_meier_mean
from .kind import OutcomeKind, as_number, with_status


class TimeToEvent(OutcomeKind):
    name = "time_to_event"
    label_columns = ("days", "event")
    answer_field = "days"

    def _field_schema(self) -> dict[str, Any]:
        return {"type": "number", "description": "Days until the event; above zero."}

    def accept(self, answer: object) -> float:
        if not math.isfinite(days := as_number(answer, "a number of days")):
            raise Failure("invalid", "the number of days is not finite")
        if days <= 0:
            raise Failure("invalid", "the number of days is not above zero")
        return days

    def decode(self, accepted: pl.Series) -> pl.Series:
        return accepted.cast(pl.Float64)

    def combine(self, values: pl.Expr) -> pl.Expr:
        return values.median()

    def arrays(self, cases: pl.DataFrame) -> dict[str, Any]:
        return {"predictions": cases["value"].to_numpy()}

    def columns(self, values: pl.Series) -> list[pl.Series]:
        return [values]

    def read_labels(self, table: Table) -> list[pl.Series]:
        days = cells.numbers(table, "days")
        table.refuse(days.is_null(), "days", "is empty")
        table.refuse(days < 0, "days", "is negative")
        return [days, cells.events(table, "event")]

    def read_answers(self, table: Table) -> pl.DataFrame:
        if "days" in table and ("value" in table or "event" in table):
            other = "value" if "value" in table else "event"
            raise InputError(f"{table.name}: beside the column {other}, days may be the outcome and not the prediction")
        days = cells.numbers(table, "days" if "days" in table else "value", lenient=True)
        return with_status(days, days.is_null(), days.is_finite() & (days > 0))

    def fallback(self, development: pl.DataFrame, horizon_days: float | None) -> float | None:
        return kaplan_meier_mean(development["days"], development["event"], horizon_days) if horizon_days else None

    def events(self, labels: pl.DataFrame) -> int:
        return int(labels["event"].sum())
