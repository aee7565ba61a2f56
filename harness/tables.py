"""For source plugins: the reader behind every table that users give. `from harness import tables`."""

from .inputs.cells import among, identifiers, numbers, text, values
from .inputs.dates import DAYS_PER, after, offsets, times
from .inputs.downloads import download
from .inputs.outcome_names import names_an_outcome
from .inputs.settings import Encoding, Many, validate
from .inputs.tables import MAX_BYTES, SUFFIXES, Layout, Table, read_table
from .inputs.yaml_files import read_mapping as read_yaml

__all__ = [
    "DAYS_PER",
    "MAX_BYTES",
    "SUFFIXES",
    "Encoding",
    "Layout",
    "Many",
    "Table",
    "after",
    "among",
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
