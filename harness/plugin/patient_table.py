"""What a source returns in place of an event table, for data with one row per patient."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from harness.inputs.frames import ColumnType


@dataclass(frozen=True)
class PatientTable:
    """Every row is in the task's population, and every variable counts as known on day 0.

    The frames have the same rows, in the same order.
    """

    outcomes: pl.DataFrame
    """`subject_id`, and `label`, or `days` and `event` with optional `competing` and `entry`. Null is unknown."""
    variables: pl.DataFrame
    """The evidence: columns of finite numbers or of text, each of which becomes a code."""
    words: pl.DataFrame = field(default_factory=pl.DataFrame)
    """For columns of numbers in which some cells are text, such as `<5`: those cells."""
    others: pl.DataFrame = field(default_factory=pl.DataFrame)
    """Columns that are no evidence, but can decide splits and subgroups."""
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    """How the user's data frame stored the variables."""
    development_rows: int | None = None
    """For an external validation: how many of the first rows are for development. The rest are tested."""
    cohort_names: tuple[str, str] = ("development", "test")
    """What those two parts are called."""

    def whole_column(self, variable: str) -> pl.Series:
        """As text, if it has both numbers and words."""
        cells = self.variables[variable]
        return cells.cast(pl.String).fill_null(self.words[variable]) if variable in self.words.columns else cells
