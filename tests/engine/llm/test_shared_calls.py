"""Predictors that send the same request pay for it once, and each scores as it would alone, whichever is faster."""

import json
import random
import shutil
import time
from collections import Counter
from pathlib import Path

import pytest
from batch_support import assert_settled
from support import ROOT, ask, journal, patients, plugin

import harness

pytestmark = pytest.mark.usefixtures("short_pauses")

PATIENTS = 4
RELAY = """
class Options(harness.Options):
    llm: harness.ModelChoice
    seconds: float = 0

async def predict(self, case):
    await asyncio.sleep(self.options.seconds)
    try:
        return await self.consult(case, self.options.llm)
    finally:
        await asyncio.sleep(self.options.seconds)
"""


def relay(model, name="relay", **options):
    """A predictor that passes on one model's answer."""
    return {"use": "mine", "name": name, "llm": model, **options}


def run(models, **settings):
    return ask(models, plugin=plugin(RELAY), data=patients(PATIENTS), **{"stop_after_failures": 0} | settings)


def slowly(call):
    time.sleep(0.05)


def answer_late(stand_in, longest_seconds=0.0, seed=0):
    """Patient N's first N replies are refusals."""
    delays, seen = random.Random(seed), Counter()

    def fault(call):
        time.sleep(delays.uniform(0, longest_seconds))
        seen[call.n] += 1
        return "refusal" if seen[call.n] <= call.n else None

    stand_in.fault = fault


def assert_as_if_alone(stand_in, results):
    """With two retries, patients 0 to 2 are answered in the end, and each takes at most three calls."""
    assert Counter(call.n for call in stand_in.calls) == {0: 1, 1: 2, 2: 3, 3: 3}
    for row in results.predictions.iter_rows(named=True):
        assert row["status"] == ("refusal" if row["subject_id"] == "p3" else "accepted")
    assert results.execution["cost_usd"].to_list() == pytest.approx([stand_in.billed] * results.execution.height)


@pytest.mark.parametrize("other", ["member", "repairs", "limit", "two members"])
def test_a_call_in_flight_is_not_bought_again(server, other):
    server.fault = slowly
    model = server.model("chat")
    models = {
        "member": [model, relay(model)],
        "repairs": [model, model | {"name": "other", "repairs": 0}],
        "limit": [model, model | {"name": "other", "max_output_tokens": 500}],
        "two members": [relay(model), relay(model, "other", seconds=0.001)],
    }[other]
    results = run(models, repetitions=2)
    assert Counter(call.n for call in server.calls) == dict.fromkeys(range(PATIENTS), 2)
    assert results.execution["cost_usd"].to_list() == pytest.approx([server.billed] * 2)


@pytest.mark.parametrize("seed", range(6))
def test_a_failed_reply_uses_one_retry_of_each_predictor(server, seed):
    answer_late(server, 0.02, seed)
    model = server.model("chat")
    models = [model, relay(model, seconds=0.004 * seed), relay(model, "other", seconds=0.03)]
    assert_as_if_alone(server, run(models, retries=2))


def test_a_call_that_the_server_failed_is_made_by_the_predictor_that_waited(server):
    seen = Counter()

    def fault(call):
        slowly(call)
        seen[call.n] += 1
        return "503" if call.n == 1 and seen[1] == 1 else None

    server.fault = fault
    model = server.model("chat")
    assert set(run([model, relay(model)], retries=0).predictions["status"]) == {"accepted"}
    assert Counter(call.n for call in server.calls if call.cost and not call.is_check) == {0: 1, 1: 1, 2: 1, 3: 1}


@pytest.mark.parametrize("other", ["member", "repairs"])
def test_batches_are_shared_alike(batches, other):
    answer_late(batches)
    model = batches.model("openai", batch=True)
    second = {"member": relay(batches.model("openai")), "repairs": model | {"name": "other", "repairs": 0}}[other]
    assert_as_if_alone(batches, run([model, second], retries=2))
    assert_settled(batches)


def test_a_repair_in_a_later_round_gives_no_predictor_a_further_retry(batches):
    batches.fault = lambda call: "prose" if call.n == 0 else None
    batches.edit = lambda call, reply: reply["output"][-1]["content"][0].update(
        {"text": f"Reply {'x' * len(batches.calls)}"} if call.n == 0 else {}
    )
    model = batches.model("openai", batch=True, repairs=1)
    run([model, model | {"name": "other", "max_output_tokens": 500}], retries=1)
    assert Counter(call.n for call in batches.calls) == {0: 4, 1: 1, 2: 1, 3: 1}
    assert journal("SELECT count(*) FROM attempts WHERE status = 'invalid' GROUP BY job") == [(2,), (2,)]


def test_a_model_on_trial_does_not_buy_what_waits_for_a_batch(batches):
    """The model that repairs passes its trial at the first patient. The other is still on trial at the third."""
    seen = set()

    def fault(call):
        is_repair = len(call.turns) > 1
        if is_repair:
            return None
        slowly(call)
        seen.add(call.n)
        return "prose" if len(seen) <= 2 else None

    batches.fault = fault
    model = batches.model("openai", batch=True)
    run([model, model | {"name": "other", "repairs": 0}], retries=0, stop_after_failures=3)
    assert Counter(call.n for call in batches.calls if len(call.turns) == 1) == dict.fromkeys(range(PATIENTS), 1)
    assert_settled(batches)


@pytest.mark.parametrize("folder", ["retried_0.3.0", "shared_0.4.0"])
def test_a_stored_folders_failed_replies_use_no_further_retry(server, monkeypatch, folder):
    """With one retry, patients 2 and 3 of six were refused twice. In `shared_0.4.0`, two models shared each call."""
    shutil.copytree(ROOT / "tests/format_1" / folder, "run")
    monkeypatch.setenv("http_proxy", server.url)  # the folder's address is one that cannot exist
    server.fault = lambda call: "refusal" if call.n == 3 else None
    released = json.loads(Path("run/results.json").read_text())
    models = json.loads(Path("run/settings.json").read_text())["study"]["model"]

    assert harness.score(out=harness.predict(out="run"))["spend"] == released["spend"]
    assert not server.calls

    harness.predict(out="run", retries=2)
    results = harness.score(
        out=harness.predict(out="run", retries=2, add_model=models[0] | {"name": "new", "repairs": 2})
    )
    assert Counter(call.n for call in server.calls) == {2: 1, 3: 1}
    assert results.predictions.filter(status="refusal")["subject_id"].to_list() == ["p3"] * (len(models) + 1)
    bill = released["execution"][0]["cost_usd"] + server.billed
    assert results.execution["cost_usd"].to_list() == pytest.approx([bill] * (len(models) + 1))
