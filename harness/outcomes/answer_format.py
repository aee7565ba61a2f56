"""Stores and combines answers that may be of several types at once, such as a number of days and a risk."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import polars as pl

from harness.inputs.tables import Table
from harness.outcomes.answer_type import AnswerType, Arrays, FallbackBasis, with_status

Scale = Literal["horizon", "fit", "unknown"]
"""What answers are relative to, so that those for another horizon, or from another fit, cannot be ranked with them.

It is `unknown` for the answers in a file whose curves end before the horizon.
"""


class AnswerFormat:
    """The answer types of one label type. The first is the default, and the only one that this class accepts.

    In a data frame, an answer is a struct with a field for each type that the model gives. The whole struct is null
    for a failure.
    """

    def __init__(self, types: Sequence[AnswerType]) -> None:
        self.types = {answer_type.name: answer_type for answer_type in types}
        self.default = types[0]

    def accept(self, answer: object, horizon_days: float | None = None) -> Any:
        """The answer as a JSON value, which `accept` takes too. Raises a `Failure` of kind `invalid`."""
        return self.default.accept(answer)

    def decode(self, texts: pl.Series) -> pl.Series:
        """Accepted answers from their JSON text. Null stays null."""
        return as_struct({self.default.name: self.default.decode(texts)}, texts.is_not_null()).alias(texts.name)

    def at_horizon(self, values: pl.Series, asked_days: float | None, horizon_days: float) -> pl.Series:
        """Answers that were given for one horizon, as they stand at that of the scores."""
        return values

    def order_only(self, values: pl.Series) -> pl.Series:
        """The answers without the types that hold for one horizon only, if they have others."""
        return values

    def scale_of(self, rows: pl.DataFrame, *, is_fitted: bool) -> Scale | None:
        """Of the type that orders the subjects. `rows` has a model's `value` as given, and its `asked_days`."""
        return None

    def has_curves(self, values: pl.Series) -> bool:
        """Whether these answers can be ordered up to any earlier day, with `ordered_by_curves`."""
        return False

    def ordered_by_curves(self, values: pl.Series, asked_days: float, end_day: float) -> pl.Series:
        """Answers that were given for one horizon, in the order that their curves give up to `end_day`."""
        return values

    def stretched_to(self, values: pl.Series, end_day: float) -> pl.Series:
        """Guesses in their order, with the latest on `end_day`."""
        return values

    def horizon_of(self, rows: pl.DataFrame, file: str, default: float) -> float:
        """The horizon for one task's rows of a predictions file, if no setting gives one."""
        return default

    def asked_days_in(self, rows: pl.DataFrame, file: str) -> float | None:
        """The horizon for which one task's rows of a predictions file say that they were made."""
        return None

    def binds_horizon(self, values: pl.Series) -> bool:
        """Whether some of these answers can be scored in full only at the horizon for which they were given."""
        return False

    def of_one_model(self, rows: pl.DataFrame) -> pl.DataFrame:
        """One model's `status`, `value` and `error`, in only the types that it commonly gives.

        An answer that lacks one of those has failed, so that holding back a hard case's risk cannot help.
        """
        values = rows["value"]
        counts = {name: values.struct.field(name).count() for name in self.types if name in values.struct.fields}
        given = [name for name, count in counts.items() if count and 2 * count >= max(counts.values())]
        if given == values.struct.fields and min(counts.values()) == values.count():
            return rows
        fields = {name: values.struct.field(name) for name in given}
        if not given:
            fields = {self.default.name: self.default.decode(pl.repeat(None, len(values), dtype=pl.String, eager=True))}
        is_complete = pl.select(pl.all_horizontal(field.is_not_null() for field in fields.values())).to_series()
        rows = rows.with_columns(value=as_struct(fields, is_complete))
        is_incomplete = values.is_not_null() & ~is_complete
        if not is_incomplete.any():
            return rows
        cause = f"it lacks part of what this model's other answers give: {', '.join(given)}"
        return rows.with_columns(
            status=pl.when(is_incomplete).then(pl.lit("invalid")).otherwise("status"),
            error=pl.when(is_incomplete).then(pl.lit(cause)).otherwise("error"),
        )

    def in_shared_types(self, rows: pl.DataFrame) -> pl.DataFrame:
        """One model's rows from several tasks or splits, in the types that all of them have, if there are any."""
        values = rows["value"]
        shared = {field.name: field for field in values.struct.unnest() if field.count() == values.count()}
        return self.of_one_model(rows.with_columns(as_struct(shared, values.is_not_null())) if shared else rows)

    def combine(self, values: pl.Series) -> pl.Expr:
        """Aggregates a case's repetitions in this column into one `value`. It is null if all of them failed."""
        column = pl.col(values.name)
        fields = [self.types[name].combine(column.struct.field(name)).alias(name) for name in values.struct.fields]
        return pl.when(column.count() > 0).then(pl.struct(fields)).alias("value")

    def arrays(self, values: pl.Series) -> Arrays:
        """For scorers: each type of the values, and the arrays that follow from them."""
        by_type = [self.types[name].arrays(values.struct.field(name)) for name in values.struct.fields]
        return {name: array for arrays in by_type for name, array in arrays.items()}

    def to_columns(self, values: pl.Series, horizon_days: float = math.inf) -> list[pl.Series]:
        """The columns of `predictions.csv`. The first is `value`, which is empty without the default type."""
        columns = []
        if self.default.name not in values.struct.fields:
            columns.append(pl.repeat(None, len(values), dtype=pl.Float64, eager=True).alias("value"))
        for name in values.struct.fields:
            columns += self.types[name].to_columns(values.struct.field(name), horizon_days)
        return columns

    def is_in(self, table: Table) -> bool:
        return any(answer_type.is_in(table) for answer_type in self.types.values())

    def read(self, table: Table) -> pl.DataFrame:
        """The `status` and `value` of each row of a predictions file. One invalid type makes the row invalid."""
        by_type = {name: each.read(table) for name, each in self.types.items() if each.is_in(table)}
        if len(by_type) == 1:
            ((name, rows),) = by_type.items()
            return rows.with_columns(as_struct({name: rows["value"]}, rows["value"].is_not_null()))
        statuses = [rows["status"] for rows in by_type.values()]
        missing = pl.select(pl.all_horizontal(status == "missing" for status in statuses)).to_series()
        invalid = pl.select(pl.any_horizontal(status == "invalid" for status in statuses)).to_series()
        valid = ~missing & ~invalid
        return with_status(as_struct({name: rows["value"] for name, rows in by_type.items()}, valid), missing, valid)

    def fallback(self, basis: FallbackBasis) -> pl.Series:
        """The one value that stands in for a failure, in every type that has one, at the horizon of the scores."""
        answer = self._fallback_answer(basis)
        text = None if answer is None else json.dumps(self.accept(answer, basis.horizon_days))
        values = self.decode(pl.Series("fallback", [text], pl.String))
        return self.at_horizon(values, basis.horizon_days, basis.horizon_days or math.inf)

    def filled(self, values: pl.Series, fallbacks: pl.Series) -> tuple[pl.Series, dict[str, str]]:
        """The values with each failure's fallback in its place. And for each type that has none, why that is."""
        fields = {}
        reasons = {}
        for name in values.struct.fields:
            answer_type = self.types[name]
            field = values.struct.field(name)
            if name in fallbacks.struct.fields:
                field = pl.select(pl.coalesce(field, fallbacks.struct.field(name))).to_series()
            stand_in = answer_type.fallback_among(field)
            fields[name] = field if stand_in is None else field.fill_null(stand_in)
            if fields[name].has_nulls():
                advice = f"; set {answer_type.fallback_setting}" if answer_type.fallback_setting else ""
                reasons[name] = f"a case failed, and there is no fallback{advice}"
        return pl.DataFrame(fields).to_struct(values.name), reasons

    def _fallback_answer(self, basis: FallbackBasis) -> Any:
        return self.default.fallback(basis)


def as_struct(fields: Mapping[str, pl.Series], answered: pl.Series) -> pl.Series:
    values = pl.DataFrame(fields).to_struct("value")
    return values if answered.all() else pl.select(pl.when(answered).then(values)).to_series()
