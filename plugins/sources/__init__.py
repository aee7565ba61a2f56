"""Data sources."""

from collections.abc import Callable

import harness

from .cbioportal import CBioPortal
from .event_table import EventTable
from .mapped import MappedTables
from .meds import Meds
from .simulated import Simulated
from .table import OneTable


@harness.hookimpl
def register_sources(register: Callable[[str, type[harness.Source]], None]) -> None:
    register("cbioportal", CBioPortal)
    register("event_table", EventTable)
    register("mapping", MappedTables)
    register("meds", Meds)
    register("simulated", Simulated)
    register("table", OneTable)
