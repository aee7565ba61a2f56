"""`Results.calls`, and reading a journal that is being written."""

import json
import shutil

import polars as pl
import pytest
from support import ROOT, journal

import harness
from harness.store.folder import RunFolder
from harness.store.journal import Attempt, Journal
from harness.store.journal_reader import read_journal


def test_every_call_is_one_row(lab):
    calls = lab.calls
    assert calls["call"].to_list() == list(range(1, len(lab.server.calls) + 1))
    assert calls["cost_usd"].sum() == pytest.approx(lab.server.billed)
    assert calls.filter(model="plain", subject_id="p4")["purpose"].to_list() == ["answer", "repair"]
    call = calls.filter(model="thinker", subject_id="p12").row(named=True)
    assert (call["task"], call["evidence"], call["repetition"]) == ("os_breast", "all", 1)
    assert call["reasoning"] == "Ödem (grade 12) matters."
    assert call["reply"].startswith("<think>")
    assert "N: 12" in json.loads(call["request"])["messages"][0]["parts"][0]


def test_calls_of_an_earlier_release_and_of_a_model_that_has_left_the_study():
    shutil.copytree(ROOT / "tests/format_1/run", "run")
    calls = harness.score(out=harness.predict(out="run", model="random"), bootstrap=0).calls
    assert calls.select("call", "reply").rows() == journal("SELECT id, reply FROM calls")
    assert (calls["model"].count(), calls["subject_id"].null_count()) == (0, 0)


def test_predictions_made_elsewhere_have_no_calls(lab):
    labels = pl.DataFrame({"subject_id": ["a", "b", "c"], "days": [1, 2, 3], "event": [1, 1, 0]})
    calls = harness.score(labels, labels.drop("event"), bootstrap=0).calls
    assert (calls.height, calls.schema) == (0, lab.calls.schema)


def test_a_writer_that_closes_during_a_read_leaves_everything_in_the_journals_own_file(tmp_path):
    writer = Journal(tmp_path / "journal.sqlite")
    writer.record(1, [Attempt("case", "digest", 1, 1, "accepted", "1", None, 1, 1)])

    def read(db):
        db.rollback()  # the connection stays open, which keeps SQLite from tidying up when the writer closes
        writer.close()
        return db.execute("SELECT count(*) FROM attempts").fetchall()

    assert read_journal(RunFolder(tmp_path), read) == [(1,)]
    (tmp_path / "copy").mkdir()
    shutil.copy(tmp_path / "journal.sqlite", tmp_path / "copy")
    assert journal("SELECT count(*) FROM attempts", "copy") == [(1,)]
