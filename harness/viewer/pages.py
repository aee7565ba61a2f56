"""The addresses, and what each page is given to show."""

import math
import re
from collections.abc import Mapping
from typing import Any

import polars as pl
from flask import Blueprint, Response, abort, current_app, render_template, request, send_from_directory, url_for

from harness.errors import InputError
from harness.store.evidence import IMAGES
from harness.store.folder import EVIDENCE
from harness.store.journal_reader import read_journal
from harness.viewer.failures import MOST_CAUSES, by_cause
from harness.viewer.run_progress import is_in_use
from harness.viewer.selection import KEYS, Selection, choose
from harness.viewer.snapshot import Snapshot, model_settings
from harness.viewer.transcripts import ROWS_PER_PAGE, has_more_than_an_answer, read_calls, record_of, transcripts_of
from harness.viewer.watcher import Watcher

CASES_PER_PAGE = 50

pages = Blueprint("pages", __name__)


class Unreadable(InputError):
    """The folder is at fault, not the address."""


def _watcher() -> Watcher:
    watcher: Watcher = current_app.extensions["watcher"]
    return watcher


def _snapshot() -> Snapshot:
    try:
        return _watcher().snapshot()
    except InputError as error:
        is_preparing = is_in_use(_watcher().folder)
        raise Unreadable("the folder is being prepared" if is_preparing else str(error)) from None


def _asked() -> dict[str, str]:
    values = {key: request.args.get(key, "").strip() for key in KEYS}
    return {key: value for key, value in values.items() if value}


def _page_number(name: str, items: int, per_page: int) -> tuple[int, int]:
    """The page that is asked for, or the nearest one; and the last."""
    last = max(math.ceil(items / per_page), 1)
    return min(max(request.args.get(name, 1, int), 1), last), last


def _state(snapshot: Snapshot) -> str:
    if is_in_use(_watcher().folder):
        return "Scoring" if snapshot.work.is_finished else "Running"
    if snapshot.work.is_finished:
        return "Scored" if snapshot.is_scored else "Not scored yet"
    return "Stopped" if snapshot.repetitions.attempts.height or snapshot.repetitions.calls.height else "Prepared"


def _render(name: str, snapshot: Snapshot, **values: Any) -> str:
    return render_template(f"{name}.html.jinja", snapshot=snapshot, state=_state(snapshot), **values)


@pages.app_template_global()
def link(page: str, asked: Mapping[str, Any] | None = None, /, **changes: Any) -> str:
    """The address of a page, with `changes` laid over what was `asked`. `None` takes a key away."""
    return url_for(f"pages.{page}", **{**(asked or {}), **changes})


@pages.get("/")
def run() -> str:
    return _render("run", _snapshot())


@pages.get("/pulse")
def pulse() -> dict[str, Any]:
    """For an open page, which asks every few seconds whether it is out of date."""
    try:
        snapshot = _snapshot()
    except Unreadable:
        return {"state": None}
    state = _state(snapshot)
    badge = render_template("state.html.jinja", snapshot=snapshot, state=state)
    return {"version": snapshot.version, "state": state, "badge": badge}


@pages.get("/cases")
def cases() -> str:
    selection = Selection(_snapshot(), _asked())
    page, last_page = _page_number("page", len(selection.rows), CASES_PER_PAGE)
    rows = selection.rows.slice((page - 1) * CASES_PER_PAGE, CASES_PER_PAGE).to_list()
    cause = selection.snapshot.failed.filter(cause=selection.asked.get("cause", "")).head(1).to_dicts()
    return _render(
        "cases",
        selection.snapshot,
        selection=selection,
        rows=rows,
        cells={model: selection.table.cells(model, rows) for model in selection.models},
        excerpts=read_journal(_watcher().folder, lambda db: selection.excerpts(db, rows)),
        cause=next(iter(cause), None),
        first=(page - 1) * CASES_PER_PAGE + 1,
        page=page,
        last_page=last_page,
    )


@pages.get("/cases/<case_id>")
def case(case_id: str) -> str:
    snapshot = _snapshot()
    selection = Selection(snapshot, _asked())
    table = selection.table
    row = table.cases["case_id"].index_of(case_id)
    if row is None:
        abort(404, f"{table.task['name']} has no such case under the evidence {table.evidence}.")
    place = selection.rows.index_of(row)
    neighbours = {}
    if place is not None:
        places = {"previous": place - 1, "next": place + 1}
        rows = {name: selection.rows[at] for name, at in places.items() if 0 <= at < len(selection.rows)}
        neighbours = {name: table.cases["case_id"][other] for name, other in rows.items()}
    folder = _watcher().folder
    record_page = max(request.args.get("record", 1, int), 1)
    models = [*selection.models, *(model for model in table.models if model not in selection.models)]
    transcripts = read_journal(folder, lambda db: transcripts_of(db, snapshot, table, row))
    return _render(
        "case",
        snapshot,
        selection=selection,
        row=row,
        place=place,
        table_page=(place or 0) // CASES_PER_PAGE + 1,
        neighbours=neighbours,
        cells={model: table.cells(model, [row])[0] for model in models},
        settings={model: model_settings(snapshot.protocol, table.task["name"], model) for model in models},
        record=record_of(folder, table, row, record_page),
        record_page=record_page,
        rows_per_page=ROWS_PER_PAGE,
        transcripts=transcripts,
        told=[model for model in models if any(map(has_more_than_an_answer, transcripts[model]))],
    )


@pages.get("/calls/<int(max=4000000000):id>")
def call(id: int) -> str:
    snapshot = _snapshot()
    found = read_journal(_watcher().folder, lambda db: read_calls(db, [id]))
    if not found:
        abort(404, "The journal has no such call.")
    owners = snapshot.repetitions.calls.filter(call=id).unique("entry", maintain_order=True).to_dicts()
    return _render("call", snapshot, call=found[id], owners=[_with_case(snapshot, owner) for owner in owners])


@pages.get("/failures")
def failures() -> str:
    snapshot = _snapshot()
    entries = snapshot.work.entries
    choices = {key: list(dict.fromkeys(entry[key] for entry in entries)) for key in ("task", "model")}
    asked = {key: value for key, value in _asked().items() if key in choices and choose(key, value, choices[key])}
    chosen = [place for place, entry in enumerate(entries) if asked.items() <= entry.items()]
    failed = snapshot.failed.filter(pl.col("entry").is_in(chosen))
    causes = by_cause(failed)
    ids = [example["call"] for cause in causes for example in cause["examples"] if example["call"]]
    calls = read_journal(_watcher().folder, lambda db: read_calls(db, ids))
    for cause in causes:
        cause["examples"] = [_with_case(snapshot, example) for example in cause["examples"]]
    not_shown = max(failed["cause"].n_unique() - MOST_CAUSES, 0)
    return _render("failures", snapshot, asked=asked, choices=choices, causes=causes, calls=calls, not_shown=not_shown)


def _with_case(snapshot: Snapshot, row: dict[str, Any]) -> dict[str, Any]:
    """Add the `model`, and the patient's `name` and `address` if the table of cases has it."""
    table = snapshot.table_of(row["entry"])
    model = snapshot.work.entries[row["entry"]]["model"]
    place = table.cases["case_id"].index_of(row["case_id"])
    if place is None:  # a nudged copy, or a case that only a permutation tests
        return row | {"model": model, "name": row["case_id"], "address": None}
    address = link("case", table.address, case_id=row["case_id"], model=model, cause=row.get("cause"))
    return row | {"model": model, "name": table.patients.names[place], "address": address}


@pages.get("/images/<digest>")
def image(digest: str) -> Response:
    folder = (_watcher().folder / EVIDENCE / IMAGES).absolute()
    names = (f"{digest}.{kind}" for kind in ("jpeg", "png") if re.fullmatch("[0-9a-f]{64}", digest))
    name = next((name for name in names if (folder / name).exists()), None)
    if name is None:
        abort(404, "The evidence has no such image.")
    return send_from_directory(folder, name)
