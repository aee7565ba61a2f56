"""A table with one row per patient."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import harness
from harness import tables

from .table_advice import advice
from .table_cohorts import joined
from .table_options import TableOptions, as_phrase
from .table_reader import Reader


class OneTable(harness.Source):
    """A table with one row per patient: data=PATH data.time=COLUMN data.event=COLUMN, or data.label=COLUMN."""

    class Options(TableOptions):
        pass

    options: Options
    priority = -2
    selected_by = ("time", "event", "label", "unit", "event_values", "competing_values", "outcome", "test", "id")

    @classmethod
    def claims(cls, path: Path) -> bool:
        return path.is_file() and path.suffix.lower() in tables.SUFFIXES

    @classmethod
    def task_keys(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        label = options.get("label")
        words = as_phrase(options.get("outcome")) or label or f"the event in {options.get('event')}"
        return {"use": "survival" if label is None else "classification", "outcome": {"name": str(words)[:200]}}

    def load(self) -> harness.Dataset:
        options = self.options
        source = self._source()
        if options.label is None and not (options.time and options.event):
            raise harness.InputError(self.advice() or "data: this is an event table, so give a task and no columns")
        reader = Reader(source, options, "patients'")
        patients = reader.patients(reader.evidence_columns(), is_development=True)
        notes = reader.notes
        layout: dict[str, Any] = {}
        if options.test is not None:
            tested = Reader(options.test, options, "test")
            test = tested.patients(tested.columns_like(reader, patients.numbers.columns), is_development=False)
            layout = {"development_rows": patients.outcomes.height, "cohort_names": _cohort_names(source, options.test)}
            patients, joining_notes = joined(patients, test)
            notes = list(dict.fromkeys([*notes, *tested.notes, *joining_notes]))
        table = replace(patients.as_table(), types=reader.types, **layout)
        if table.variables.is_empty():
            raise harness.InputError(f"{reader.table.name}: no column is left as evidence")
        files = tuple(path for path in (source, options.test) if isinstance(path, Path))
        return harness.Dataset(table, notes=tuple(notes), calendar=False, files=files)

    def _source(self) -> Any:
        if self.path is None and self.frame is None:
            raise harness.InputError("data: give the table's path, as in data=patients.csv")
        return self.path if self.frame is None else self.frame

    def advice(self) -> str | None:
        source = self._source()
        reader = Reader(source, self.options, "patients'")
        if {"subjectid", "code"} <= set(map(tables.column_key, reader.table.frame.columns)):
            return None
        given = self.options.model_dump(exclude_unset=True, exclude={"test"})
        if self.options.test is not None:
            given["test"] = _as_typed(self.options.test)
        return advice(reader.table, _as_typed(source), given)


def _as_typed(source: Any) -> str:
    if not isinstance(source, Path):
        return tables.FRAME
    return str(source.relative_to(Path.cwd()) if source.is_relative_to(Path.cwd()) else source)


def _cohort_names(development: Any, test: Any) -> tuple[str, str]:
    """Two files of one name are told apart by their folders."""
    first, second = (source.name if isinstance(source, Path) else tables.FRAME for source in (development, test))
    if first == second != tables.FRAME:
        return f"{development.parent.name}/{first}", f"{test.parent.name}/{second}"
    return first, second
