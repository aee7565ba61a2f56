"""Data sources."""

from collections.abc import Callable

import harness

from .event_table import EventTable
from .simulated import Simulated


@harness.hookimpl
def register_sources(register: Callable[[str, type[harness.Source]], None]) -> None:
    register("event_table", EventTable)
    register("simulated", Simulated)
