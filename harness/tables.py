"""For source plugins: the reader behind every table that users give. `from harness import tables`."""

from .inputs.cells import among, identifiers, numbers, text, values
from .inputs.dates import DAY_ZERO, DAYS_PER, after, offsets, times
from .inputs.downloads import download
from .inputs.events import Modality
from .inputs.outcome_names import names_an_outcome
from .inputs.settings import Encoding, Many, validate
from .inputs.tables import EXCEL, MAX_BYTES, PARQUET, SUFFIXES, TEXT, Layout, Table, column_key, read_table
from .inputs.yaml_files import read_mapping as read_yaml

__all__ = [
    "DAYS_PER",
    "DAY_ZERO",
    "EXCEL",
    "MAX_BYTES",
    "PARQUET",
    "SUFFIXES",
    "TEXT",
    "Encoding",
    "Layout",
    "Many",
    "Modality",
    "Table",
    "after",
    "among",
    "column_key",
    "download",
    "identifiers",
    "names_an_outcome",
    "numbers",
    "offsets",
    "read_table",
    "read_yaml",
    "text",
    "times",
    "validate",
    "values",
]
