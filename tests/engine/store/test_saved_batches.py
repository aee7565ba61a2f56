"""Two folders of invented patients that release 0.4.0 wrote.

`batches_0.4.0` has a batch still out at each provider. Anthropic's was created, but its id never arrived.
`at_the_providers.json` has what the stand-in held then.
`collected_0.4.0` met its budget after batches for 15 of 24 patients, and was scored as partial.
"""

import json
import shutil
from pathlib import Path

import pytest
from batch_support import assert_settled
from stand_in_batches import Batch
from support import ROOT, journal

import harness


def test_the_batches_of_a_stored_folder_are_collected_and_nothing_is_sent(batches, monkeypatch):
    shutil.copytree(ROOT / "tests/format_1/batches_0.4.0", "run")
    monkeypatch.setenv("http_proxy", batches.url)  # the folder's address is one that cannot exist
    held = json.loads(Path("run/at_the_providers.json").read_text())
    ((created,),) = journal("SELECT max(created_at) FROM batches")
    batches.batches = {batch[1]: Batch(*batch, created) for batch in held["batches"]}
    batches.files = {id: ({}, b"") for id in held["files"]}
    next(batches.numbers)  # the upload's
    assert journal("SELECT state FROM batches") == [("running",), ("creating",), ("running",)]

    harness.predict(out="run")
    assert journal("SELECT status, count(*) FROM attempts GROUP BY 1") == [("accepted", 9)]
    assert (len(batches.batches), len(batches.calls)) == (3, 9)
    assert_settled(batches)


def test_collected_batches_keep_their_bill_and_are_not_bought_again(batches, monkeypatch):
    shutil.copytree(ROOT / "tests/format_1/collected_0.4.0", "run")
    monkeypatch.setenv("http_proxy", batches.url)
    released = json.loads(Path("run/results.json").read_text())
    assert released["execution"][0]["batched_calls"] == 15
    assert harness.score(out="run")["execution"] == [pytest.approx(record) for record in released["execution"]]

    harness.predict(out="run", budget=1)
    assert len(batches.calls) == 24 - 15


def test_a_stopped_runs_stored_predictions_are_not_taken_for_finished():
    folder = ROOT / "tests/format_1/collected_0.4.0"
    with pytest.raises(harness.InputError, match="pending patients would count as failures"):
        harness.score(folder / "answers/labels.csv", shutil.copy(folder / "predictions.csv", "copy.csv"))
