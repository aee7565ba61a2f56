"""Stores and combines answers that may be of several types at once, such as a number of days and a risk."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from harness.errors import Failure
from harness.inputs.tables import Table
from harness.outcomes.answer_type import AnswerType, Arrays, with_status

_BY_TYPE = "answers"
"""An answer's JSON is `{"answers": {TYPE: VALUE}}`. One of the default type alone is just its value."""


class AnswerFormat:
    """All the answer types of one label type. The first is the default.

    In a data frame, an answer is a struct with a field for each type, which is null if that type was not given. The
    whole struct is null for a failure.
    """

    def __init__(self, types: Sequence[AnswerType]) -> None:
        self.types = {answer_type.name: answer_type for answer_type in types}
        self.default = types[0]

    def accept(self, answer: object) -> Any:
        """The answer as a JSON value, which `accept` takes too. Raises a `Failure` of kind `invalid`."""
        parts = self._by_type(answer)
        if parts is None:
            return self.default.accept(answer)
        if not parts or not parts.keys() <= self.types.keys():
            raise Failure("invalid", f"an answer must be of the types {', '.join(self.types)}")
        accepted = {name: self.types[name].accept(part) for name, part in parts.items()}
        if list(accepted) == [self.default.name]:
            return accepted[self.default.name]
        return {_BY_TYPE: accepted}

    def decode(self, texts: pl.Series) -> pl.Series:
        """Accepted answers from their JSON text. Null stays null."""
        is_by_type = texts.str.starts_with(f'{{"{_BY_TYPE}"').fill_null(False)
        fields = {}
        for name, answer_type in self.types.items():
            own = texts if answer_type is self.default else texts.clear(len(texts))
            if is_by_type.any():
                own = texts.str.json_path_match(f"$.{_BY_TYPE}.{name}").zip_with(is_by_type, own)
            fields[name] = answer_type.decode(own)
        return _as_struct(fields, texts.is_not_null()).alias(texts.name)

    def combine(self, values: pl.Expr) -> pl.Expr:
        """One `value` from a case's repetitions. It is null if all of them failed."""
        fields = {name: answer_type.combine(values.struct.field(name)) for name, answer_type in self.types.items()}
        return (
            pl.when(values.count() > 0)
            .then(pl.struct(field.alias(name) for name, field in fields.items()))
            .alias("value")
        )

    def given_types(self, values: pl.Series) -> list[str]:
        """The names of the types that every accepted answer has. If none was accepted, that is all of them."""
        return [name for name in self.types if values.struct.field(name).count() == values.count()]

    def arrays(self, values: pl.Series, names: Sequence[str], horizon_days: float) -> Arrays:
        """For scorers: these types of the values, and those that follow from them. A type that was given wins."""
        by_type = {name: self.types[name].arrays(values.struct.field(name), horizon_days) for name in names}
        derived = {name: array for arrays in by_type.values() for name, array in arrays.items()}
        return derived | {name: arrays[name] for name, arrays in by_type.items()}

    def to_columns(self, values: pl.Series) -> list[pl.Series]:
        """The columns of `predictions.csv`: those of the default type, which start with `value`, and of any other."""
        columns = []
        for name, answer_type in self.types.items():
            own = values.struct.field(name)
            if answer_type is self.default or own.count():
                columns += answer_type.to_columns(own)
        return columns

    def is_in(self, table: Table) -> bool:
        return any(answer_type.is_in(table) for answer_type in self.types.values())

    def read(self, table: Table) -> pl.DataFrame:
        """The `status` and `value` of each row of a predictions file. One invalid type makes the row invalid."""
        no_text = pl.repeat(None, table.frame.height, dtype=pl.String, eager=True)
        fields = {}
        statuses = []
        for name, answer_type in self.types.items():
            if answer_type.is_in(table):
                rows = answer_type.read(table)
                fields[name] = rows["value"]
                statuses.append(rows["status"])
            else:
                fields[name] = answer_type.decode(no_text)
        missing = pl.select(pl.all_horizontal(status == "missing" for status in statuses)).to_series()
        invalid = pl.select(pl.any_horizontal(status == "invalid" for status in statuses)).to_series()
        valid = ~missing & ~invalid
        return with_status(_as_struct(fields, valid), missing, valid)

    def fallback(
        self, development: pl.DataFrame, horizon_days: float | None, fallback_days: float | None
    ) -> str | None:
        """The JSON text of the answer that stands in for a failure, in every type that has one."""
        parts = {name: each.fallback(development, horizon_days, fallback_days) for name, each in self.types.items()}
        parts = {name: part for name, part in parts.items() if part is not None}
        return json.dumps(self.accept({_BY_TYPE: parts})) if parts else None

    def _by_type(self, answer: object) -> Mapping[str, object] | None:
        """The parts of an answer by the name of their type, or `None` for a plain answer of the default type.

        A predictor gives several types as a tuple.
        """
        if isinstance(answer, dict) and isinstance(answer.get(_BY_TYPE), dict):
            return dict(answer[_BY_TYPE])
        if len(self.types) == 1:
            return None
        parts = {self._type_of(part): part for part in (answer if isinstance(answer, tuple) else [answer])}
        return None if list(parts) == [self.default.name] else parts

    def _type_of(self, part: object) -> str:
        for name, answer_type in self.types.items():
            if answer_type.returned_as and isinstance(part, answer_type.returned_as):
                return name
        return self.default.name


def _as_struct(fields: Mapping[str, pl.Series], answered: pl.Series) -> pl.Series:
    return pl.select(pl.when(answered).then(pl.DataFrame(fields).to_struct())).to_series()
