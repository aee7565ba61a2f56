"""A mapping's `where` and `unless`, and the checks that keep them from losing rows unnoticed."""

import polars as pl

import harness
from harness import tables

from .mapping import Event, Filtered, MappedTable

_DEAD = ("dead", "deceased", "died", "expired")


def chosen(table: tables.Table, rule: Filtered) -> pl.Series:
    keep = pl.repeat(True, table.frame.height, eager=True)
    for column, wanted in rule.where.items():
        keep &= _has(table, column, wanted)
    for column, unwanted in rule.unless.items():
        keep &= ~_has(table, column, unwanted)
    return keep


def check_filters(spec: MappedTable, whole: list[tables.Table], kept: list[tables.Table]) -> None:
    """`whole` and `kept` are the entry's files before and after its own filter."""
    for rule, files in [(spec, whole), *((event, kept) for event in spec.events)]:
        for column, wanted in rule.where.items():
            if not any(_has(table, column, wanted).any() for table in files):  # most often it is coded another way
                listed = " or ".join(repr(str(word)) for word in wanted) or "an empty list"
                raise harness.InputError(
                    f"{files[0].name}, column {column}: no row has {listed}, which 'where' asks for"
                )
    for table in kept:
        _check_vital_status(spec, table)


def _check_vital_status(spec: MappedTable, table: tables.Table) -> None:
    """Refuse a vital status that the mapping does not list: a death under it would be counted as survival."""

    def coded(*codes: str) -> list[Event]:
        return [event for event in spec.events if (event.code or "").upper() in codes]

    deaths = coded("MEDS_DEATH", "COMPETING_EVENT")
    contacts = coded("LAST_CONTACT")
    for column in {column for event in coded("MEDS_DEATH") for column in event.where}:
        taken = [word for event in (*deaths, *contacts) for word in event.where.get(column, [])]
        both_listed = any(column in event.where for event in contacts)
        suspect = _has(table, column, ["*"] if both_listed else list(_DEAD))
        cause = "is a vital status that no 'where' takes; add it there, or to 'missing'"
        table.refuse(suspect & ~_has(table, column, taken), column, cause)


def _has(table: tables.Table, column: str, words: list[str | bool]) -> pl.Series:
    return tables.among(table, column, list(map(str, words)))
