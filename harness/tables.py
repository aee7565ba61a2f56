"""For source plugins: the reader behind every table that users give. `from harness import tables`."""

from harness.inputs.cells import (
    among as among,
    identifiers as identifiers,
    numbers as numbers,
    text as text,
    values as values,
)
from harness.inputs.dates import (
    DAY_ZERO as DAY_ZERO,
    DAYS_PER as DAYS_PER,
    after as after,
    offsets as offsets,
    times as times,
)
from harness.inputs.downloads import download as download
from harness.inputs.events import Modality as Modality
from harness.inputs.outcome_names import names_an_outcome as names_an_outcome
from harness.inputs.settings import Encoding as Encoding, Many as Many, validate as validate
from harness.inputs.tables import (
    EXCEL as EXCEL,
    MAX_BYTES as MAX_BYTES,
    PARQUET as PARQUET,
    SUFFIXES as SUFFIXES,
    TEXT as TEXT,
    Layout as Layout,
    Table as Table,
    column_key as column_key,
    read_table as read_table,
)
from harness.inputs.yaml_files import read_yaml as read_yaml
