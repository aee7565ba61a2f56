"""Exports in OHDSI's OMOP Common Data Model (CDM), versions 5.3 and 5.4."""

from collections.abc import Callable

import harness

from .source import Omop


@harness.hookimpl
def register_sources(register: Callable[[str, type[harness.Source]], None]) -> None:
    register("omop", Omop)
