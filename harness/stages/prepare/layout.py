"""The layout of a table with one row per patient, as predictors may know it."""

from dataclasses import replace

import polars as pl

from harness.inputs.frames import ColumnType
from harness.plugin.patient_table import PatientTable
from harness.plugin.table_layout import TableLayout
from harness.stages.prepare.cohort import Cohort

_TEXT_TYPES = ("category", "str", "string", "object")


def layout_of(table: PatientTable, shown: Cohort, case_ids: pl.DataFrame) -> TableLayout:
    """`case_ids` has each eligible subject's `subject_id` and `case_id`. No test subject's place is given away."""
    present = set(shown.rows["code"].unique())
    columns = {name: _type_of(table, name) for name in table.variables.columns if name in present}
    if "masked" in shown.flow:  # a category may be what was masked
        columns = {name: _with_shown_categories(each, name, shown.rows) for name, each in columns.items()}
    developing = case_ids[shown.splits.filter(role="development")["position"].unique()]
    in_order = table.outcomes.select("subject_id").join(developing, on="subject_id", maintain_order="left")
    return TableLayout(columns, in_order["case_id"].to_list())


def _type_of(table: PatientTable, name: str) -> ColumnType:
    """The frame's own type, if the cells still fit it. A file's text is a category."""
    is_text = table.whole_column(name).dtype == pl.String
    given = table.types.get(name)
    if given and (given.dtype in _TEXT_TYPES) == is_text:
        return given
    is_numeric_in_frame = given is not None and given.dtype.lower().startswith(("float", "int"))
    return ColumnType("category" if is_text and not is_numeric_in_frame else "float64")


def _with_shown_categories(column: ColumnType, name: str, rows: pl.DataFrame) -> ColumnType:
    if not column.categories:
        return column
    texts = set(rows.filter(code=name)["text_value"].unique())
    return replace(column, categories=tuple(level for level in column.categories if str(level).strip() in texts))
