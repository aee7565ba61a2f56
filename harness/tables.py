"""For source plugins: the reader behind every table that users give. `from harness import tables`."""

from harness.errors import unknown_name as unknown_name
from harness.inputs.cells import (
    among as among,
    events as events,
    holds_dates as holds_dates,
    identifiers as identifiers,
    numbers as numbers,
    refuse_dates as refuse_dates,
    stated_text as stated_text,
    text as text,
    values as values,
    wildcard as wildcard,
)
from harness.inputs.column_names import MissingColumns as MissingColumns, NoHeader as NoHeader, column_key as column_key
from harness.inputs.dates import (
    DAY_ZERO as DAY_ZERO,
    DAYS_PER as DAYS_PER,
    after as after,
    offsets as offsets,
    times as times,
)
from harness.inputs.downloads import download as download
from harness.inputs.encodings import as_utf8 as as_utf8
from harness.inputs.events import Modality as Modality
from harness.inputs.frames import (
    FRAME as FRAME,
    ColumnType as ColumnType,
    FileOrFrame as FileOrFrame,
    column_types as column_types,
)
from harness.inputs.outcome_names import (
    names_a_follow_up_time as names_a_follow_up_time,
    names_a_status as names_a_status,
    names_an_outcome as names_an_outcome,
)
from harness.inputs.reading import Reading as Reading
from harness.inputs.settings import Encoding as Encoding, Many as Many, validate as validate
from harness.inputs.table_parts import read_parts as read_parts
from harness.inputs.tables import (
    EMPTY_MARKS as EMPTY_MARKS,
    EXCEL as EXCEL,
    MAX_BYTES as MAX_BYTES,
    PARQUET as PARQUET,
    SUFFIXES as SUFFIXES,
    TEXT as TEXT,
    TOTALS as TOTALS,
    DecimalMark as DecimalMark,
    Layout as Layout,
    Table as Table,
    read_table as read_table,
    without_words as without_words,
)
from harness.inputs.yaml_files import read_yaml as read_yaml
