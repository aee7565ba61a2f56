"""Reads the patients of one file or data frame."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

import harness
from harness import tables

from . import table_columns as columns
from .table_cohorts import Patients
from .table_options import TableOptions
from .table_outcomes import UNITS, Status, read_days, read_labels, unit_in

_SPLIT = "split"


class Reader:
    """Reads one file or frame, and collects the notes on it."""

    def __init__(self, source: Any, options: TableOptions, what: str) -> None:
        self.options = options
        self.notes: list[str] = []
        self.types = {} if isinstance(source, Path) else tables.column_types(source)
        layout = replace(options.layout, keep_totals=True)
        named = options.named_columns()
        try:
            table = tables.read_table(source, named, what=what, layout=layout)
        except tables.NoHeader:
            table = tables.read_table(source, [], what=what, layout=layout)
            raise harness.InputError(
                f"{table.name}: {tables.unknown_name('column', named[0], table.frame.columns)}"
            ) from None
        self.id_like = columns.id_columns([name for name in table.frame.columns if name not in named])
        self.id_column = next(iter(self.id_like), None) if options.id is None else options.id or None
        table = columns.without_totals(table, self.id_column)
        self.table = tables.without_words(table, options.missing, keep=[self.id_column or ""])

    def evidence_columns(self) -> list[str]:
        names = [name for name in self.table.frame.columns if name not in self.options.named_columns()]
        excluded: set[str] = set()
        for pattern in self.options.exclude:
            fits = tables.wildcard([pattern]).fullmatch
            found = {name for name in self.table.frame.columns if fits(name) or _is_same_name(name, pattern)}
            if not found:
                raise harness.InputError(
                    f"data.exclude: {self.table.name}: {tables.unknown_name('column', pattern, names)}"
                )
            excluded |= found
        further_ids = [name for name in self.id_like if name != self.id_column and name not in excluded]
        if further_ids:
            self.notes.append(f"Columns that are named like ids are no evidence: {', '.join(further_ids)}.")
        skipped = {*excluded, *self.id_like}
        names = [name for name in names if name not in skipped and not columns.is_unnamed(name)]
        names = [name for name in names if tables.column_key(name) != _SPLIT]
        columns.refuse_repeated_names(self.table, names)
        return names

    def columns_like(self, development: "Reader", variables: list[str]) -> list[str]:
        """For the test table: give its columns the names that development has, and check its coding of the event."""
        own = self.table.frame.columns
        by_key = {tables.column_key(name): name for name in own}
        found = {name: name if name in own else by_key.get(tables.column_key(name)) for name in variables}
        absent = [name for name, match in found.items() if match is None]
        if absent:
            fix = f"rename them there, or add data.exclude={','.join([*self.options.exclude, *absent[:20]])}"
            listed = ", ".join(absent[:20]) + (" and others" if absent[20:] else "")
            raise harness.InputError(f"{self.table.name} lacks the columns {listed} of {development.table.name}; {fix}")
        renamed = {match: name for name, match in found.items() if match}
        coded = {renamed.get(name, name): labels for name, labels in self.table.coded.items()}
        self.table = replace(self.table, frame=self.table.frame.rename(renamed), coded=coded)
        self.types = development.types
        if self.options.event and self.options.event_values:
            known, status = (Status(reader.table, self.options.event) for reader in (development, self))
            is_named = status.read(self.options.event_values, self.options.competing_values).sum_horizontal() > 0
            if not (status.cells.is_in(known.cells.implode()) | is_named).all():
                other = f"{development.table.name} holds {known.contents()}"
                raise harness.InputError(f"{status.place}: holds {status.contents()}, but {other}; code the two alike")
        return variables

    def patients(self, evidence: list[str], *, is_development: bool) -> Patients:
        table = self.table
        ids = columns.read_ids(table, self.id_column)
        outcomes = self._classes() if self.options.label is not None else self._follow_up(is_development=is_development)
        variables, dated = columns.read_variables(table, evidence, self.types)
        if dated and not is_development:
            raise harness.InputError(f"{table.name}, column {dated[0]}: holds dates, which a predictor may not see")
        if dated:
            self.notes.append(f"Columns of dates are no evidence: {', '.join(dated)}.")
        mixed = [name for name, (numbers, texts) in variables.items() if 0 < texts.count() < numbers.count()]
        if mixed:
            listed = ", ".join(mixed[:20]) + (" and others" if mixed[20:] else "")
            self.notes.append(f"Some cells of {listed} are no numbers, and count as text. data.missing can empty them.")
        skipped = {*variables, *self.options.named_columns(), *self.id_like}
        others = [
            tables.text(table, cells.name)
            for cells in table.frame
            if cells.name not in skipped and not columns.is_unnamed(cells.name) and _is_plain(cells.dtype)
        ]
        return Patients(
            table.name,
            outcomes.insert_column(0, ids),
            pl.DataFrame([numbers.alias(name) for name, (numbers, _) in variables.items()]),
            pl.DataFrame([texts.alias(name) for name, (_, texts) in variables.items()]),
            pl.DataFrame([ids, *others]),
            has_own_ids=self.id_column is not None,
        )

    def _classes(self) -> pl.DataFrame:
        if not self.options.label:
            return pl.repeat(None, self.table.frame.height, dtype=pl.String, eager=True).to_frame("label")
        return read_labels(self.table, self.options.label).to_frame()

    def _follow_up(self, *, is_development: bool) -> pl.DataFrame:
        options = self.options
        assert options.time
        assert options.event
        unit = self._unit(options.time, None)
        status = Status(self.table, options.event)
        if is_development:
            status.require([*options.event_values, *options.competing_values])
        outcomes = status.read(options.event_values, options.competing_values)
        if not outcomes["event"].any():
            raise harness.InputError(f"{status.place}: no patient has the event. It holds {status.contents()}")
        self.notes.append(status.note(outcomes))
        outcomes = outcomes.with_columns(days=read_days(self.table, options.time, unit))
        if options.entry:
            entry = read_days(self.table, options.entry, self._unit(options.entry, unit))
            outcomes = outcomes.with_columns(entry=entry.clip(0))
        return outcomes

    def _unit(self, column: str, otherwise: str | None) -> str:
        named = unit_in(column)
        unit = self.options.unit or named or otherwise
        if unit is None:
            raise harness.InputError(f"{self.table.name}, column {column}: in which unit? Add data.unit={UNITS}")
        if named and named != unit:
            self.notes.append(
                f"The column {column} is read in {unit}, as the study says, although its name says {named}."
            )
        return unit


def _is_plain(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Date, pl.Datetime)


def _is_same_name(column: str, wanted: str) -> bool:
    return "*" not in wanted and tables.column_key(column) == tables.column_key(wanted)
