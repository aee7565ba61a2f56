"""What the evidence does not keep of a table with one row per patient, and an estimator's answers may depend on."""

from dataclasses import dataclass

from harness.inputs.frames import ColumnType


@dataclass(frozen=True)
class TableLayout:
    columns: dict[str, ColumnType]
    """The variables, in the table's order."""
    development_order: list[str]
    """The ids of the development cases, in the table's order."""
