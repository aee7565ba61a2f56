"""`Results.calls`."""

import json
import shutil

import polars as pl
import pytest
from support import ROOT, journal

import harness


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
