"""A budget that takes many rounds of batches is known for it beforehand."""

import json
import re

import pytest
from batch_support import predict
from blind_support import command_line
from support import patients

import harness
from harness.stages.predict.round_forecast import count_rounds


def plan(model, *settings):
    words = ["task=os_breast", "data=events.csv", f"model={json.dumps(model)}", "split.development=0"]
    return " ".join(command_line("plan", *words, "deidentified=true", *settings).split())


def test_rounds_worked_by_hand():
    """Ten calls that each reserve $1 and use $0.25."""
    assert count_rounds(10, 10, 2.5, 10, 1) == 1
    assert count_rounds(10, 10, 2.5, 4, 1) == 4  # 4, 3, 2 and 1 calls
    assert count_rounds(10, 10, 2.5, 10, 0.5) == 3  # 5, 4 and 1
    assert count_rounds(10, 10, 2.5, 3, 1) is None  # the tenth finds $0.75


def test_plan_and_the_run_tell_the_rounds_and_a_budget_for_one(batches, caplog):
    model = batches.model("google", batch=True)
    patients(24).write_csv("events.csv")
    predict(model, data="events.csv", limit=4)
    planned = plan(model, "out=run", "budget=0.25")
    told = int(re.search(r"take about (\d+) rounds", planned)[1])
    enough = int(re.search(r"budget=(\d+) sends all in one round", planned)[1])

    batches.batches.clear()
    predict(model, data="events.csv", budget=0.25)
    assert told > 3
    assert len(batches.batches) == pytest.approx(told, abs=1)
    assert caplog.text.count(f"take about {told} rounds") == 1

    batches.batches.clear()
    batches.ending = lambda batch: None
    with pytest.raises(harness.BatchesOut, match="1 batch with 24 calls"):
        predict(model, data="events.csv", budget=enough, out="other", wait=False)
    assert "has used $0.00, and holds" in plan(model, "out=other")
