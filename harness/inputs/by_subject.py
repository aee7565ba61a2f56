"""Tables of labels or predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from harness.inputs.column_names import MissingColumns
from harness.inputs.tables import Table, read_table


def read_by_subject(source: Any, required: Sequence[str], optional: Sequence[str], *, what: str) -> Table:
    """With the column `subject_id`. A kit's labels and a command's answers call it `case_id`."""
    try:
        return read_table(source, ["subject_id", *required], optional, what=what)
    except MissingColumns as missing:
        try:
            table = read_table(source, ["case_id", *required], optional, what=what)
        except MissingColumns:
            raise missing from None
    return replace(table, frame=table.frame.rename({"case_id": "subject_id"}))
