"""`Results.calls`: the journal's model calls as one frame."""

import sqlite3
from functools import partial

import polars as pl

from harness.plugin.api_use import Usage
from harness.reasoning_tags import ANY_TAG, all_reasoning
from harness.store.answer_key import AnswerKey
from harness.store.folder import ANSWERS, PROTOCOL, RunFolder
from harness.store.folder_errors import explain_folder_errors
from harness.store.journal_reader import cases_of, read_journal, study_work
from harness.store.ledger import Ledger, query_frame

_OWNER = pl.Schema(dict.fromkeys(["task", "model", "evidence", "subject_id", "case_id"], pl.String))
_CHARGES = pl.Schema({"call": int, "job": int, "case_id": str, "digest": str, "repetition": int})
_CALLS = pl.Schema(
    {"call": int}
    | dict.fromkeys(["purpose", "outcome", "request", "reasoning", "reply", "error", "model_replied"], str)
    | dict.fromkeys(Usage._fields, int)
    | dict.fromkeys(["cost_usd", "seconds", "sent_at"], float)
)
_RENAMED = {"call": "id", "model_replied": "model"}


def calls_table(folder: RunFolder | None) -> pl.DataFrame:
    """A row for each call, oldest first. Predictions that were made elsewhere have none."""
    if folder is None or not (folder / PROTOCOL).exists():
        return _in_final_form(pl.DataFrame(schema={**_OWNER, **_CHARGES, **_CALLS}))
    with explain_folder_errors(folder):
        return _in_final_form(read_journal(folder, partial(_read, folder)))


def _read(folder: RunFolder, db: sqlite3.Connection) -> pl.DataFrame:
    columns = ", ".join(_RENAMED.get(name, name) for name in _CALLS)
    calls = query_frame(db.execute(f"SELECT {columns} FROM {Ledger(db).calls_with_details()} ORDER BY id"), _CALLS)
    # Read apart from the calls, so that the repetitions of one request share its text in memory.
    requests = query_frame(db.execute("SELECT digest, body FROM requests"), pl.Schema({"request": str, "body": str}))
    calls = calls.join(requests, on="request", how="left", maintain_order="left").with_columns(request="body")

    charges = query_frame(db.execute(f"SELECT {', '.join(_CHARGES)} FROM charges"), _CHARGES)
    owners = charges.join(_study_cases(folder, db), on=["job", "case_id", "digest"], how="left")
    owners = owners.sort("entry", "repetition", nulls_last=True).unique("call", keep="first")
    subjects = pl.DataFrame(schema=_OWNER)
    if (folder / ANSWERS).exists():
        subjects = AnswerKey(folder).subjects()
    owners = owners.join(subjects.select("case_id", "subject_id").unique("case_id"), on="case_id", how="left")
    return calls.join(owners, on="call", how="left", maintain_order="left")


def _study_cases(folder: RunFolder, db: sqlite3.Connection) -> pl.DataFrame:
    """Each job's cases, with the task, model and evidence condition, and that `entry`'s place in the study."""
    tags = ("task", "model", "evidence")
    parts = [pl.DataFrame(schema={"job": int, "case_id": str, "digest": str, "entry": int} | dict.fromkeys(tags, str))]
    for place, entry in enumerate(study_work(db, folder.read(PROTOCOL)).entries):
        cases = cases_of(folder, entry).select("job", "case_id", "digest").unique()
        parts.append(cases.with_columns(entry=pl.lit(place, pl.Int64), **{tag: pl.lit(entry[tag]) for tag in tags}))
    return pl.concat(parts)


def _in_final_form(calls: pl.DataFrame) -> pl.DataFrame:
    tagged = calls["reply"].str.contains(ANY_TAG).arg_true()
    found = [all_reasoning(*row) for row in calls[tagged].select("reasoning", "reply").iter_rows()]
    return calls.select(*_OWNER, "repetition", *_CALLS).with_columns(
        calls["reasoning"].scatter(tagged, pl.Series(found, dtype=pl.String)),
        sent_at=(pl.col("sent_at") * 1e6).cast(pl.Int64).cast(pl.Datetime("us", "UTC")),
    )
