"""The answer type `curve`: the risk of the event on a few fixed days.

A predictor's curve may have thousands of steps. It is kept as its exact restricted mean, its exact risk by the
horizon, and its risk on the days of `KEPT`, so that a large run stays small.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from harness.errors import Failure, InputError
from harness.inputs.tables import Table
from harness.outcomes.answer_type import AnswerType, Arrays, FallbackBasis, with_status
from harness.outcomes.kaplan_meier import restricted_mean
from harness.outcomes.risks import ROUNDING, read_probabilities
from harness.outcomes.weighting import event_free_curve

Floats = NDArray[np.float64]
Parts = dict[str, Any]
"""An accepted answer: a JSON value for each of its types."""

STEPS = 10
SCORED = np.arange(1, STEPS + 1) / STEPS
"""The days on which scorers get a curve, as shares of the horizon."""
KEPT = np.append(SCORED, [1.1, 1.25, 1.5, 1.75, 2])
"""The days on which the journal has it. Those past the predictor's horizon let the scores take a later one."""
_UNITS = 100_000
"""The journal has each risk as a whole number of these parts of 1."""
_COLUMN = re.compile(r"\s*risk\s*:\s*(.*?)\s*", re.IGNORECASE)


class Curve:
    """A survival curve: `survival[k]` is the probability of not having had the event, from `days[k]` on.

    It is 1 before the first day, and its last value holds to the horizon. With competing events, it is 1 minus the
    cumulative incidence. From `predict_many`, return one `Curve` whose `survival` has a row for each case.
    """

    def __init__(self, days: ArrayLike, survival: ArrayLike) -> None:
        self.days = days
        self.survival = survival
        self._batch: Curve | None = None
        self._row = 0
        self._reduced: dict[float, list[Parts | Failure]] = {}

    def __iter__(self) -> Iterator["Curve"]:
        for row, survival in enumerate(np.atleast_2d(self.survival)):
            curve = Curve(self.days, survival)
            curve._batch = self
            curve._row = row
            yield curve

    def reduced(self, horizon_days: float) -> Parts:
        """Its `days`, `risk` and `curve`. The rows of one batch are reduced together, when the first is asked for."""
        batch = self._batch or self
        if horizon_days not in batch._reduced:
            batch._reduced[horizon_days] = _reduce(batch.days, batch.survival, horizon_days)
        if self._batch is None and len(batch._reduced[horizon_days]) != 1:
            raise Failure("invalid", "expected one curve for this case, but got several")
        parts = batch._reduced[horizon_days][self._row]
        if isinstance(parts, Failure):
            raise parts
        return parts


def _reduce(given_days: ArrayLike, given_survival: ArrayLike, horizon_days: float) -> list[Parts | Failure]:
    try:
        days = np.atleast_1d(np.asarray(given_days, dtype=np.float64))
        survival = np.atleast_2d(np.asarray(given_survival, dtype=np.float64))
    except (TypeError, ValueError, OverflowError):
        raise Failure("invalid", "a curve's days and survival must be numbers") from None
    if days.ndim != 1 or not len(days) or survival.shape[1:] != days.shape:
        raise Failure("invalid", "a curve needs a survival for each of its days")
    if not np.isfinite(days).all() or (np.diff(days, prepend=0) < 0).any():
        raise Failure("invalid", "a curve's days must rise from 0")
    never_rises = (survival[:, 1:] - survival[:, :-1]).max(axis=1, initial=0) <= ROUNDING
    is_valid = never_rises & (survival[:, 0] <= 1 + ROUNDING) & (survival[:, -1] >= -ROUNDING)

    kept_days = KEPT * horizon_days
    steps = np.searchsorted(days, kept_days * (1 + 1e-12), side="right") - 1
    risks = np.nan_to_num(np.where(steps < 0, 0, 1 - survival[:, steps]).clip(0, 1))
    known = max(STEPS, int(np.searchsorted(kept_days, days[-1])) + 1)
    curves = np.rint(risks[:, :known] * _UNITS).astype(np.int64).tolist()
    means = np.maximum(restricted_mean(days, survival, horizon_days), ROUNDING).tolist()
    is_one_risk = days.tolist() == [horizon_days]  # it says nothing about the earlier days
    reduced: list[Parts | Failure] = []
    for valid, mean, risk, curve in zip(is_valid.tolist(), means, risks[:, STEPS - 1].tolist(), curves, strict=True):
        if not valid:
            reduced.append(Failure("invalid", "a survival curve must lie between 1 and 0, and never rise"))
        else:
            reduced.append({"risk": risk} if is_one_risk else {"days": mean, "risk": risk, "curve": curve})
    return reduced


class Curves(AnswerType):
    """A value is an array of the risks on the days of `KEPT`, and once it is fitted to the horizon, of `SCORED`.

    As read from a file, it is a struct with a field for each of the file's days.
    """

    name = "curve"
    returned_as = Curve
    json_dtype = pl.List(pl.Int32)

    def accept(self, answer: object) -> list[int]:
        """Takes only what `Curve.reduced` gives."""
        risks = answer if isinstance(answer, list) else []
        if not STEPS <= len(risks) <= len(KEPT) or not all(type(r) is int and 0 <= r <= _UNITS for r in risks):
            raise Failure("invalid", "give a curve as its days and its survival")
        return risks

    def from_json(self, parsed: pl.Series) -> pl.Series:
        risks = [parsed.list.get(step, null_on_oob=True).to_numpy() / _UNITS for step in range(len(KEPT))]
        return as_curves(np.column_stack(risks))

    def combine(self, values: pl.Expr) -> pl.Expr:
        return pl.when(values.count() > 0).then(pl.concat_arr(values.arr.get(step).median() for step in range(STEPS)))

    def arrays(self, values: pl.Series) -> Arrays:
        return {self.name: values.to_numpy()}

    def to_columns(self, values: pl.Series, horizon_days: float) -> list[pl.Series]:
        return [values.arr.get(step).alias(f"risk:{day:.10g}") for step, day in enumerate(SCORED * horizon_days)]

    def is_in(self, table: Table) -> bool:
        return any(map(_COLUMN.fullmatch, table.frame.columns))

    def read(self, table: Table) -> pl.DataFrame:
        columns = _columns_by_day(table)
        risks = pl.DataFrame({repr(day): read_probabilities(table, columns[day]) for day in sorted(columns)})
        missing = risks.select(pl.all_horizontal(pl.all().is_null())).to_series()
        unreadable = risks.select(pl.any_horizontal(pl.all().is_nan().fill_null(False))).to_series()
        matrix = risks.to_numpy()
        falls = pl.Series((np.fmax.accumulate(matrix, axis=1) - matrix > ROUNDING).any(axis=1))
        if 2 * falls.sum() > (~missing).sum():
            cause = "is below the risk by an earlier day; for a survival curve, give 1 minus the survival"
            table.refuse(falls, columns[max(columns)], cause)
        return with_status(risks.to_struct(), missing, ~missing & ~unreadable & ~falls)

    def fallback(self, basis: FallbackBasis) -> Any:
        """The development subjects' own curve."""
        return None if basis.development.is_empty() else Curve(*event_free_curve(basis.development))


def _columns_by_day(table: Table) -> dict[float, str]:
    columns: dict[float, str] = {}
    for match in filter(None, map(_COLUMN.fullmatch, table.frame.columns)):
        if not re.fullmatch(r"\d{1,6}(\.\d+)?", match[1]) or float(match[1]) in columns:
            raise InputError(f"{table.name}, column {match[0]}: must name one day of its own, as in risk:365")
        columns[float(match[1])] = match[0]
    return columns


def as_curves(risks: Floats) -> pl.Series:
    """A value for each row. It is null if the row has no risk at all."""
    values = pl.Series(Curves.name, risks, pl.Array(pl.Float64, risks.shape[1]))
    return pl.select(pl.when(pl.Series(np.asarray(~np.isnan(risks).all(axis=1)))).then(values)).to_series()


def points_of(curves: pl.Series, asked_days: float) -> tuple[Floats, Floats]:
    """The days on which any of these curves has a risk, and the risks by subject and day."""
    if isinstance(curves.dtype, pl.Struct):
        days = np.array(curves.struct.fields, dtype=np.float64)
        risks = curves.struct.unnest().to_numpy()
    else:
        risks = curves.to_numpy()
        days = KEPT[: risks.shape[1]] * asked_days
    used = ~np.isnan(risks).all(axis=0)
    return days[used], risks[:, used]


def interpolate(days: Floats, risks: Floats, wanted_days: Floats) -> Floats:
    """Along straight lines from a risk of 0 on day 0. NaN past the last day."""
    if days[0] > 0:
        days = np.append(0, days)
        risks = np.column_stack([np.zeros(len(risks)), risks])
    after = np.searchsorted(days, wanted_days * (1 - 1e-9))
    is_covered = after < len(days)
    after = after.clip(1, len(days) - 1)
    share = ((wanted_days - days[after - 1]) / (days[after] - days[after - 1])).round(8)
    return np.where(is_covered, (1 - share) * risks[:, after - 1] + share * risks[:, after], np.nan)
