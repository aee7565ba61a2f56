"""`batches_0.4.0`: three invented patients, with a batch still out at each provider.

Anthropic's was created, but its id never arrived. `at_the_providers.json` has what the stand-in held then.
"""

import json
import shutil
from pathlib import Path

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
