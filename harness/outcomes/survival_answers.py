"""Answers to a time-to-event task. One answer may have several types, and some of them hold for one horizon only."""

import math
from typing import Any

import numpy as np
import polars as pl

from harness.errors import Failure, InputError
from harness.inputs import cells
from harness.inputs.tables import Table
from harness.outcomes.answer_format import AnswerFormat, Scale, as_struct
from harness.outcomes.answer_type import FallbackBasis
from harness.outcomes.curves import SCORED, Curve, Floats, Parts, as_curves, interpolate, points_of
from harness.outcomes.risks import ROUNDING

ABSOLUTE = ("risk", "curve")
"""The answer types that say how large a risk is."""
HORIZON = "horizon_days"
"""The column of a predictions file that says by which day its `risk` is."""


class SurvivalAnswers(AnswerFormat):
    """An answer's JSON is `{TYPE: VALUE, ...}`, or for days alone just their number."""

    def accept(self, answer: object, horizon_days: float | None = None) -> Any:
        """A predictor gives several types as a tuple. Those that it gives itself win over those of its curve."""
        if isinstance(answer, Curve):
            return self._reduced(answer, horizon_days)
        parts = self._by_type(answer)
        curve = parts.get("curve")
        accepted: Parts = {}
        if isinstance(curve, Curve):
            accepted |= self._reduced(curve, horizon_days)
            del parts["curve"]
            if "risk_score" in parts:  # it orders the patients, in place of the curve's days
                accepted.pop("days", None)
        accepted |= {name: self.types[name].accept(part) for name, part in parts.items()}
        return accepted["days"] if list(accepted) == ["days"] else accepted

    def decode(self, texts: pl.Series) -> pl.Series:
        is_by_type = texts.str.starts_with("{").fill_null(False)
        if not is_by_type.any():
            return super().decode(texts)
        by_type = texts.zip_with(is_by_type, '{"days":' + texts + "}")
        parsed = by_type.str.json_decode(pl.Struct({name: each.json_dtype for name, each in self.types.items()}))
        fields = {part.name: self.types[part.name].from_json(part) for part in parsed.struct.unnest() if part.count()}
        return as_struct(fields, texts.is_not_null()).alias(texts.name)

    def at_horizon(self, values: pl.Series, asked_days: float | None, horizon_days: float) -> pl.Series:
        """A curve is read on the days that scorers get. A risk by another day only orders patients, as a risk score."""
        fields = {name: values.struct.field(name) for name in values.struct.fields}
        if "risk" not in fields and "curve" not in fields:
            return values
        asked_days = asked_days or horizon_days
        curves = fields.pop("curve", None)
        risks = {asked_days: fields.pop("risk")} if "risk" in fields else {}
        if curves is not None and curves.count():
            days, points = points_of(curves, asked_days)
            if np.count_nonzero(days) == 1:
                _add(risks, float(days[-1]), _numbers(points[:, -1]))
            elif days.any():
                scored = interpolate(days, points, SCORED * horizon_days)
                scored[np.isnan(scored).any(axis=1)] = np.nan
                fields["curve"] = as_curves(scored.round(6))
                _add(risks, horizon_days, _numbers(scored[:, -1]))
                if max(_count(values, "days"), _count(values, "risk_score")) < values.count():
                    _add(fields, "days", _numbers(_restricted_mean(days, points, horizon_days)))
        for day in [day for day in risks if math.isclose(day, horizon_days)]:
            _add(fields, "risk", risks.pop(day))
        if "risk" not in fields or not fields["risk"].count():
            for by_another_day in risks.values():
                _add(fields, "risk_score", by_another_day)
        if not fields:
            fields["days"] = _numbers(np.full(len(values), np.nan))
        return as_struct(fields, values.is_not_null()).alias(values.name)

    def order_only(self, values: pl.Series) -> pl.Series:
        fields = {name: values.struct.field(name) for name in values.struct.fields if name not in ABSOLUTE}
        return as_struct(fields, values.is_not_null()).alias(values.name) if fields else values

    def scale_of(self, rows: pl.DataFrame, *, is_fitted: bool) -> Scale | None:
        """Days that never pass the horizon are taken for a restricted mean, if they come from a curve or a fit."""
        values = rows["value"]
        if _count(values, "days"):
            passes_horizon = (values.struct.field("days") > rows["asked_days"] + ROUNDING).any()
            return "horizon" if (is_fitted or self.has_curves(values)) and not passes_horizon else None
        if _count(values, "risk_score"):
            return "fit" if is_fitted else None
        return "horizon" if _count(values, "risk") else None

    def has_curves(self, values: pl.Series) -> bool:
        return values.count() > 0 and _count(values, "curve") == values.count()

    def ordered_by_curves(self, values: pl.Series, asked_days: float, end_day: float) -> pl.Series:
        """Their days become the restricted mean to that day."""
        if not _count(values, "curve"):
            return values
        fields = {name: values.struct.field(name) for name in values.struct.fields if name != "risk_score"}
        days, points = points_of(fields["curve"], asked_days)
        fields["days"] = _numbers(_restricted_mean(days, points, end_day))
        return as_struct(fields, values.is_not_null()).alias(values.name)

    def stretched_to(self, values: pl.Series, end_day: float) -> pl.Series:
        if not _count(values, "days"):
            return values
        days = pl.field("days")
        stretched = pl.col(values.name).struct.with_fields(days / days.max() * end_day)
        return values.to_frame().select(stretched).to_series()

    def in_shared_types(self, rows: pl.DataFrame) -> pl.DataFrame:
        """If only some risks hold at the horizon, all of them count as risk scores."""
        values = rows["value"]
        if 0 < _count(values, "risk") < values.count() and _count(values, "risk_score"):
            as_score = pl.field("risk_score").fill_null(pl.field("risk"))
            rows = rows.with_columns(pl.col("value").struct.with_fields(as_score))
        return super().in_shared_types(rows)

    def binds_horizon(self, values: pl.Series) -> bool:
        return _count(values, "risk") > _count(values, "curve")

    def read(self, table: Table) -> pl.DataFrame:
        rows = super().read(table)
        if HORIZON not in table:
            return rows
        stated = cells.numbers(table, HORIZON)
        table.refuse(stated <= 0, HORIZON, "is not above zero")
        return rows.with_columns(stated)

    def asked_days_in(self, rows: pl.DataFrame, file: str) -> float | None:
        stated: list[float] = rows[HORIZON].drop_nulls().unique().to_list() if HORIZON in rows.columns else []
        if len(stated) > 1:
            raise InputError(f"{file}, column {HORIZON}: a task has one horizon; for several, give columns risk:DAY")
        return next(iter(stated), None)

    def horizon_of(self, rows: pl.DataFrame, file: str, default: float) -> float:
        """The one that the file states; else for curves, their last day that is not past the default."""
        stated = self.asked_days_in(rows, file)
        if stated:
            return stated
        values = rows["value"]
        if _count(values, "risk"):
            raise InputError(f"{file}, column risk: by which day? Give it, as in scoring.horizon_days=1826")
        days = points_of(values.struct.field("curve"), default)[0] if _count(values, "curve") else np.empty(0)
        days = days[days > 0]
        return float(days[days <= default].max(initial=days[0])) if len(days) else default

    def to_columns(self, values: pl.Series, horizon_days: float = math.inf) -> list[pl.Series]:
        columns = super().to_columns(values, horizon_days)
        if "risk" in values.struct.fields:
            columns.insert(1, pl.repeat(horizon_days, len(values), dtype=pl.Float64, eager=True).alias(HORIZON))
        return columns

    def _fallback_answer(self, basis: FallbackBasis) -> Any:
        parts = {name: each.fallback(basis) for name, each in self.types.items()}
        return {name: part for name, part in parts.items() if part is not None} or None

    def _by_type(self, answer: object) -> dict[str, object]:
        if isinstance(answer, dict):
            parts = dict(answer)
            if "survival" in parts:
                parts["curve"] = Curve(parts.pop("days", ()), parts.pop("survival"))
            if not parts or not parts.keys() <= self.types.keys():
                raise Failure("invalid", "an answer's keys must be days, risk_score or risk; or days and survival")
            return parts
        given = answer if isinstance(answer, tuple) and answer else (answer,)
        parts = {self._type_of(part): part for part in given}
        if len(parts) < len(given):
            raise Failure("invalid", "two parts of the answer are of one type; mark a risk as harness.Risk(p)")
        return parts

    def _type_of(self, part: object) -> str:
        for name, answer_type in self.types.items():
            if answer_type.returned_as and isinstance(part, answer_type.returned_as):
                return name
        return self.default.name

    def _reduced(self, curve: Curve, horizon_days: float | None) -> Parts:
        if not horizon_days:
            raise Failure("invalid", "a curve needs a horizon; give the task horizon_days", final=True)
        return curve.reduced(horizon_days)


def _count(values: pl.Series, name: str) -> int:
    return values.struct.field(name).count() if name in values.struct.fields else 0


def _numbers(array: Floats) -> pl.Series:
    return pl.Series(array, nan_to_null=True)


def _add(columns: dict[Any, pl.Series], key: object, values: pl.Series) -> None:
    """Put the values under this key, in the rows where it has none yet."""
    columns[key] = columns[key].fill_null(values) if key in columns else values


def _restricted_mean(days: Floats, risks: Floats, horizon_days: float) -> Floats:
    """Of curves that are straight between their days, to the horizon or to their last day."""
    end = min(horizon_days, days[-1])
    corners = np.append(days[(days > 0) & (days < end)], end)
    from_day_zero = np.column_stack([np.zeros(len(risks)), interpolate(days, risks, corners)])
    return np.asarray(end - np.trapezoid(from_day_zero, np.append(0, corners), axis=1))
