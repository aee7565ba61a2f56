"""No batch is lost or bought twice, whatever happens to the process, the network or the study while it is out."""

import os
import random
import signal
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from contextlib import suppress
from itertools import count

import pytest
from batch_support import PROVIDERS, QUICK, assert_settled, predict, sizes
from stand_in_batches import Batch
from support import COMMAND, cli, hear_ctrl_c, journal, patients, study

import harness
from harness.store.batches import BatchStore

STEPS = {
    "openai": ["upload", "uploaded", "create", "created", "downloading", "delete"],
    "anthropic": ["create", "created", "downloading", "delete"],
    "google": ["create", "created", "delete"],
}
FORKER = """
import os, sys, anthropic.resources, genai_prices.data, httpx2, openai.resources, pytest
import harness.api, harness.pipeline.ordinary, harness.stages.predict.stage, harness.plugin.registry
harness.plugin.registry.Registry([])
for name, value in {quick}.items():
    pytest.MonkeyPatch().setattr(name, value)
for out in sys.stdin:
    if not os.fork():
        print(os.getpid(), flush=True)
        harness.predict(out=out.strip())
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""
"""Runs `predict` in a process of its own for each line, without importing everything anew."""


def leave_out(stand_in, provider="openai", **settings):
    """Submit a batch, and let it end only after the command has."""
    stand_in.ending = lambda batch: None
    with pytest.raises(harness.BatchesOut, match="1 batch with"):
        predict(stand_in.model(provider, batch=True), wait=False, **settings)
    stand_in.ending = lambda batch: "completed"


def assert_each_bought_once(stand_in, count=8, out="run"):
    assert sorted(call.n for call in stand_in.calls) == list(range(count))
    assert journal("SELECT count(*) FROM attempts WHERE status = 'accepted'", out) == [(count,)]
    assert_settled(stand_in, out)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_kill_9_at_every_step(batches):
    """`created` is after the provider has made the batch, and before the process hears of it."""
    command = [sys.executable, "-c", FORKER.format(quick=QUICK)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as forker:
        for provider, step in [(provider, step) for provider, steps in STEPS.items() for step in steps]:
            out = f"{provider}-{step}"
            settings = {"data": patients(8), "budget": 9, "stop_after_failures": 0, "out": out}
            harness.prepare(**study(model=batches.model(provider, batch=True), **settings))

            killed = threading.Event()

            def kill(reached, step=step, killed=killed):
                if reached == step:
                    os.kill(int(forker.stdout.readline()), signal.SIGKILL)
                    batches.before = lambda step: None
                    killed.set()
                    return "disconnect" if step in ("upload", "create", "delete") else None
                return None

            batches.before = kill
            print(out, file=forker.stdin, flush=True)
            assert killed.wait(120)
            assert int(forker.stdout.readline()) == -signal.SIGKILL
            harness.predict(out=out)
            assert_each_bought_once(batches, out=out)
            batches.calls.clear()


@pytest.mark.parametrize("seed", range(int(os.environ.get("BATCH_SEEDS", 3))))
def test_any_schedule_of_faults_ends_with_every_call_bought_once(batches, monkeypatch, seed):
    """Requests fail before or after they take effect, batches end badly, and the command dies at a random write.

    `BATCH_SEEDS=60` tries more schedules.
    """
    chance = random.Random(seed)
    provider = PROVIDERS[seed % 3]
    batches.page_size = 2
    batches.before = lambda step: chance.choice([500, "disconnect"]) if chance.random() < 0.2 else None
    batches.ending = lambda batch: chance.choice([None, "completed", "completed", "expired", "cancelled"])
    batches.fault = lambda call: (
        "503" if chance.random() < 0.1 else "prose" if call.n % 3 == 0 and len(call.turns) == 1 else None
    )

    def dying(write):
        def write_or_die(*arguments, **keywords):
            if chance.random() < 0.04:
                raise sqlite3.OperationalError("disk I/O error")
            return write(*arguments, **keywords)

        return write_or_die

    for name in ("add", "update", "collect", "end", "withdraw", "take"):
        monkeypatch.setattr(BatchStore, name, dying(getattr(BatchStore, name)))
    settings = {"budget": 9, "stop_after_failures": 0, "concurrency": 1}  # so that no ordinary call dies in flight
    out = harness.prepare(**study(data=patients(8), model=batches.model(provider), **settings))
    for _ in range(100):
        model = batches.model(provider, batch=chance.random() < 0.9)
        with suppress(harness.Stopped, harness.InputError, sqlite3.Error):
            harness.predict(out=out, model=model, wait=chance.random() < 0.7)
            if not batches.stored:
                break
    bought = Counter((call.n, len(call.turns)) for call in batches.calls if call.cost)
    assert bought == {(n, 1): 1 for n in range(8)} | {(n, 3): 1 for n in (0, 3, 6)}
    assert journal("SELECT attempt, status FROM attempts WHERE attempt") == [(1, "accepted")] * 8
    assert_settled(batches)


def test_turning_batch_off_waits_for_the_batch_and_turning_it_on_buys_nothing(batches):
    leave_out(batches)
    endings = iter([None, None, "completed"])
    batches.ending = lambda batch: next(endings)
    harness.predict(out="run", model=batches.model("openai"))
    harness.predict(out="run", model=batches.model("openai", batch=True))
    assert_each_bought_once(batches)
    assert journal("SELECT count(*) FROM jobs") == [(1,)]


def test_a_changed_study_takes_what_the_batch_has_and_asks_for_the_rest(batches):
    leave_out(batches, limit=5)
    predict(batches.model("openai", batch=True, name="renamed", max_output_tokens=900, repairs=2))
    assert sizes(batches) == [5, 3]
    assert_each_bought_once(batches)


def test_the_batch_of_a_dropped_model_is_collected_and_kept_for_it(batches, caplog):
    leave_out(batches, "google")
    batches.ending = lambda batch: None
    harness.predict(out="run", model=batches.model("chat", price={"input": 0, "output": 0}))
    assert "is still out" in caplog.text
    batches.ending = lambda batch: "completed"
    harness.predict(out="run")
    batches.calls[:] = batches.batched
    assert_settled(batches)
    harness.predict(out="run", model=batches.model("google"))
    assert len(batches.calls) == 8


def test_another_batch_of_the_same_size_is_not_taken_for_a_lost_one(batches):
    body = {"max_tokens": 99, "messages": [{"role": "user", "content": "N: 99"}]}
    theirs = Batch("anthropic", "theirs", {f"id{n}": body for n in range(8)}, {})

    def lose_the_answer(step):
        if step == "created":
            batches.batches["theirs"] = theirs
        return "disconnect" if step == "created" else None

    batches.before = lose_the_answer
    predict(batches.model("anthropic", batch=True))
    assert sorted(call.n for call in batches.calls) == [*range(8), *[99] * 8]
    assert batches.stored == ["theirs"]


def test_a_batch_that_another_key_cannot_see_is_not_bought_again(batches, monkeypatch):
    leave_out(batches)
    key = os.environ["OPENAI_API_KEY"]
    monkeypatch.setenv("OPENAI_API_KEY", f"{key}-of-another-account")
    batches.before = lambda step: 404 if step == "status" else None
    with pytest.raises(harness.Stopped, match="submitted with another key"):
        harness.predict(out="run")
    monkeypatch.setenv("OPENAI_API_KEY", key)
    batches.before = lambda step: None
    harness.predict(out="run")
    assert_each_bought_once(batches)


def test_a_batch_that_is_gone_keeps_its_reservation_and_stops_the_run(batches):
    leave_out(batches, "anthropic")
    batches.batches.clear()
    with pytest.raises(harness.Stopped, match="no longer at the provider"):
        harness.predict(out="run")
    assert journal("SELECT count(*) FROM calls WHERE cost_usd IS NULL") == [(8,)]
    assert not batches.batches


@pytest.mark.parametrize("first_deletion", [None, 500])
def test_replies_that_gemini_gives_in_a_file_are_read_and_deleted(batches, first_deletion):
    batches.gemini_answers_in_a_file = True
    batches.before = lambda step: first_deletion if step == "delete" else None
    predict(batches.model("google", batch=True))
    batches.before = lambda step: None
    harness.predict(out="run")
    assert_each_bought_once(batches)


@pytest.mark.parametrize("ending", ["completed", "expired"])
def test_an_output_file_that_comes_late_is_waited_for(batches, monkeypatch, ending):
    monkeypatch.setattr("harness.llm.batch_collecting.SECONDS_TO_APPEAR", 300)
    leave_out(batches)
    (batch,) = batches.batches.values()
    batches.ending = lambda one: ending if one is batch else "completed"
    batches.look_at(batch)
    late = {"output_file_id": batch.files.pop("output_file_id")}
    looks = count()
    batches.before = lambda step: batch.files.update(late) if step == "status" and next(looks) == 5 else None
    harness.predict(out="run")
    assert_each_bought_once(batches)


def test_commands_that_do_not_wait_give_up_on_missing_output(batches):
    leave_out(batches)
    (batch,) = batches.batches.values()
    batches.look_at(batch)
    batch.files.clear()
    with pytest.raises(harness.BatchesOut):
        harness.predict(out="run", wait=False)
    with pytest.raises(harness.Stopped, match="gave fewer results than it may have been billed for"):
        harness.predict(out="run", wait=False)


def test_commands_that_do_not_wait_stop_after_three_rounds_without_a_reply(batches):
    leave_out(batches, "google")
    batches.ending = lambda batch: "expired"
    for _ in range(2):
        with pytest.raises(harness.BatchesOut):
            harness.predict(out="run", wait=False)
    with pytest.raises(harness.Stopped, match="3 rounds of batches have brought no replies"):
        harness.predict(out="run", wait=False)
    assert sizes(batches) == [8, 8, 8]
    batches.ending = lambda batch: "completed"
    harness.predict(out="run")
    assert_each_bought_once(batches)


def test_a_refused_batch_holds_nothing(batches):
    batches.before = lambda step: 400 if step == "create" else None
    with pytest.raises(harness.Stopped, match="refused a batch: HTTP 400"):
        predict(batches.model("openai", batch=True))
    assert journal("SELECT count(*) FROM calls") == [(0,)]
    assert not batches.stored


def test_a_batch_in_another_default_folder_is_not_bought_again(batches):
    leave_out(batches, out=None)
    with pytest.raises(harness.InputError, match="already paid for in runs/os_breast"):
        predict(batches.model("openai", batch=True), out=None, task=["os_breast", "ttnt_breast"])


@pytest.mark.slow
def test_the_command_exits_or_is_interrupted_and_then_collects(batches):
    harness.prepare(**study(model=batches.model("google", batch=True), data=patients(8), budget=9))
    batches.ending = lambda batch: None
    assert "1 batch with 7 calls is out" in cli("predict", "out=run", "wait=false", status=4).stderr
    command = [*COMMAND, "predict", "out=run"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c) as waiting:
        assert any("Ctrl-C is safe" in line for line in waiting.stderr)
        waiting.send_signal(signal.SIGINT)
        assert waiting.wait() == 130
    batches.ending = lambda batch: "completed"
    harness.predict(out="run")
    assert_each_bought_once(batches)
