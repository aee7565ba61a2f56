"""For source plugins: the reader behind every table that users give. `from harness import tables`."""

from harness.inputs.cells import (
    among as among,
    holds_dates as holds_dates,
    identifiers as identifiers,
    numbers as numbers,
    refuse_dates as refuse_dates,
    stated_text as stated_text,
    text as text,
    values as values,
)
from harness.inputs.column_names import NoHeader as NoHeader, column_key as column_key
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
from harness.inputs.outcome_names import names_an_outcome as names_an_outcome
from harness.inputs.reading import Reading as Reading
from harness.inputs.settings import Encoding as Encoding, Many as Many, validate as validate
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
)
from harness.inputs.yaml_files import read_yaml as read_yaml
