"""For a table whose outcome was not named: which columns look like it, and the command to run."""

import json
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import harness
from harness import tables

from .table_columns import id_columns, is_unnamed
from .table_outcomes import UNITS, Status, unit_in

MAX_COMMANDS = 3
MAX_COLUMNS = 500
MAX_STATUSES = 4

_MAYBE_TIME = re.compile(r"time|duration|^(t|tte|stop|aval|fu|followup|survival|os|pfs|rfs|dfs)$")
_MAYBE_EVENT = re.compile(r"censor|^(e|c|d|delta|observed|fail(ed|ure)?)$")
_BASELINE = re.compile(r"(^|[^a-z])(age|start|birth|calendar)([^a-z]|$)|^year$", re.IGNORECASE)


def advice(table: tables.Table, shown_as: str, given: Mapping[str, Any]) -> str:
    """`shown_as` is the table as the command names it, and `given` the options that the user has set."""
    ids = id_columns(table.frame.columns)
    columns = [name for name in table.frame.columns if not is_unnamed(name) and name not in ids]
    pairs = _pairs(table, columns, given)
    for_others = "For classes give data.label=COLUMN. For an event table or any other source give a task."
    if not pairs:
        listed = ", ".join(name[:40] for name in columns[:30]) + (" and others" if columns[30:] else "")
        command = _command(shown_as, {"time": "COLUMN", "event": "COLUMN", "unit": "UNIT"} | dict(given))
        cause = f"no columns look like a time and an event; it has {listed}"
        return f"{table.name}: {cause}. Name them:\n  {command}\n{for_others}"
    looks = "; or ".join(f"{time} looks like the time and {event} like the event" for time, event in pairs)
    lines = [f"{table.name}: say which columns hold the outcome. Here {looks}. If so, run:"]
    explanations = {}
    for time, event in pairs:
        options = {"time": time, "event": event} | dict(given)
        if "unit" not in options and unit_in(time) is None:
            options["unit"] = "UNIT"
            explanations["unit"] = f"UNIT is {UNITS}."
        status = Status(table, event)
        if "event_values" not in options and not status.has_usual_coding():
            options["event_values"] = "VALUE"
            explanations[event] = f"VALUE is the one that means the event: {event} holds {status.contents()}."
        further = [name for name in columns if name not in (time, event) and _names_an_endpoint(name)]
        if further and "exclude" not in options:
            options["exclude"] = further
        lines.append(f"  {_command(shown_as, options)}")
    return "\n".join([*lines, *explanations.values(), for_others])


def _names_an_endpoint(column: str) -> bool:
    return tables.names_an_outcome(column) or tables.names_a_status(column) or tables.names_a_follow_up_time(column)


def _pairs(table: tables.Table, columns: list[str], given: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each likely event with the time that is named most like it, or else stands nearest."""
    places = {name: place for place, name in enumerate(table.frame.columns)}
    times = [given["time"]] if given.get("time") else _times(table, columns)
    if not times:
        return []
    events = [given["event"]] if given.get("event") else _events(table, columns, times, places)

    def distance(time: str, event: str) -> tuple[bool, int]:
        is_named_alike = tables.column_key(time)[:1] == tables.column_key(event).removeprefix("cens")[:1]
        return not is_named_alike, abs(places[time] - places[event])

    return [(min(times, key=lambda time: distance(time, event)), event) for event in events[:MAX_COMMANDS]]


def _times(table: tables.Table, columns: list[str]) -> list[str]:
    def is_possible(name: str) -> bool:
        first_word = re.split(r"[\W_]", name)[0].lower()
        is_named_so = _MAYBE_TIME.search(tables.column_key(name)) or first_word == "t" or unit_in(name)
        return bool(is_named_so) and not _BASELINE.search(name)

    for is_named in (tables.names_a_follow_up_time, is_possible):
        found = [name for name in filter(is_named, columns) if _holds_times(table, name)]
        if found:
            return found
    return []


def _holds_times(table: tables.Table, column: str) -> bool:
    with suppress(harness.InputError):
        numbers = tables.numbers(table, column).drop_nulls()
        return numbers.n_unique() > 2 and (numbers >= 0).sum() >= 0.9 * len(numbers)
    return False


def _events(table: tables.Table, columns: list[str], times: list[str], places: Mapping[str, int]) -> list[str]:
    def is_likely(name: str) -> bool:
        return tables.names_a_status(name) or tables.names_an_outcome(name)

    def is_possible(name: str) -> bool:
        return bool(_MAYBE_EVENT.search(tables.column_key(name))) or re.split(r"[\W_]", name)[0].lower() == "e"

    def is_beside_a_time(name: str) -> bool:
        return any(abs(places[name] - places[time]) == 1 for time in times) and Status(table, name).has_usual_coding()

    for test in (is_likely, is_possible, is_beside_a_time):
        named = [name for name in columns if name not in times and test(name)]
        found = [name for name in named if 1 <= table.column(name).drop_nulls().n_unique() <= MAX_STATUSES]
        if found:
            return found
    return []


def _command(shown_as: str, options: Mapping[str, Any]) -> str:
    if shown_as == tables.FRAME:
        keys = ", ".join(f"{key!r}: {value!r}" for key, value in options.items())
        return f"harness.run(data={{'use': frame, {keys}}})"
    words = [f"data={shown_as}", *(f"data.{key}={_as_yaml(value)}" for key, value in options.items())]
    return f"harness run {shlex.join(words)}"


def _as_yaml(value: Any) -> str:
    """Plain words stay as they are."""
    items = [str(item) for item in (value if isinstance(value, list) else [value])]
    if all(re.fullmatch(r"(?!null$)[\w/][\w./-]*", item, re.IGNORECASE) for item in items):
        return ",".join(items)
    return json.dumps(items if isinstance(value, list) else items[0], ensure_ascii=False)
