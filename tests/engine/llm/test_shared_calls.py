"""Predictors that send the same request pay for it once, and each scores as it would alone, whichever is faster."""

import json
import random
import shutil
import time
from collections import Counter
from pathlib import Path

import pytest
from batch_support import assert_settled
from support import ROOT, ask, cli, journal, patients, plugin, study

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


IN_TURN = """
class Options(harness.Options):
    members: list[harness.ModelChoice]

async def predict(self, case):
    return sum([await self.consult(case, member) for member in self.options.members])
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


@pytest.mark.parametrize("other", ["member", "repairs", "two members"])
def test_a_call_in_flight_is_not_bought_again(server, other):
    server.fault = slowly
    model = server.model("chat")
    models = {
        "member": [model, relay(model)],
        "repairs": [model, model | {"name": "other", "repairs": 0}],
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


def draw_replies(server, seed):
    """A reply depends only on the request, and on how often that has been answered. One in three is long."""
    answered = Counter()

    def fault(call):
        request = call.text, call.body["model"], call.max_output
        answered[request] += 1
        call.draw = random.Random(f"{seed} {request} {answered[request]}")
        time.sleep(random.uniform(0, 0.005))
        is_too_long = call.draw.random() < 1 / 3 and call.max_output < 1000
        return "truncated" if is_too_long else call.draw.choice([None, None, "refusal", "prose"])

    def edit(call, reply):
        if not call.fault:
            reply["choices"][0]["message"]["content"] = json.dumps({"days": call.draw.randint(1, 999)})

    server.fault, server.edit = fault, edit


@pytest.mark.parametrize("together", ["side by side", "added later"])
@pytest.mark.parametrize("kind", ["repairs", "limit", "members in turn"])
def test_a_model_answers_fails_and_costs_as_it_does_alone(server, kind, together):
    model = server.model("chat", repairs=0)
    members = [model, model | {"use": "chat/another", "name": "another"}]
    others, watched = {
        "repairs": ([model], model | {"repairs": 2}),
        "limit": ([model | {"max_output_tokens": 500}], model),
        "members in turn": (members, {"use": "mine", "members": members}),
    }[kind]
    watched = watched | {"name": "watched"}
    settings = {"plugin": plugin(IN_TURN), "data": patients(12), "retries": 1, "stop_after_failures": 0}

    draw_replies(server, 0)
    alone = ask([watched], **settings, out="alone")
    draw_replies(server, 0)
    if together == "added later":
        ask(others, **settings)
    shared = ask([*others, watched], **settings)

    assert journal("SELECT max(attempt) FROM attempts", "alone") == [(2,)]
    assert shared.predictions.filter(model="watched").equals(alone.predictions)
    cost = shared.execution.filter(model="watched")["cost_usd"].item()
    assert cost == pytest.approx(alone.execution["cost_usd"].item())


def test_a_model_and_its_ensemble_keep_their_replies_under_a_new_limit(server):
    """Patient 0 always gets the same invalid reply, which is not asked for a third time."""
    server.fault = lambda call: "prose" if call.n == 0 else None
    for limit in (2000, 3000):
        model = server.model("chat", max_output_tokens=limit, repairs=0)
        run([model, relay(model)], retries=4)
        assert Counter(call.n for call in server.calls) == {0: 2, 1: 1, 2: 1, 3: 1}


def test_the_estimate_counts_a_shared_call_once(server):
    model = server.model("chat")
    run([model, relay(model)], limit=2)
    plan = harness.plan(**study(model=[model, relay(model)], plugin=plugin(RELAY), data=patients(PATIENTS)))
    expected = server.billed + sum(line["expected_usd"] for line in plan["work"])
    run([model, relay(model)])
    assert expected == pytest.approx(server.billed, rel=0.01)


def test_progress_does_not_count_an_equal_models_pending_cases_as_done(server):
    models = [server.model("chat", name=name) for name in "ab"]
    harness.prepare(**study(model=models, data=patients(PATIENTS), budget=1))
    shown = cli("predict", "out=run")
    assert f"Paid models: {PATIENTS}/{PATIENTS} done" in shown.stdout + shown.stderr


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


def test_batched_models_with_different_limits_have_their_own_replies(batches):
    batches.fault = lambda call: "truncated" if call.n == 0 and call.max_output == 500 else None
    model = batches.model("openai", batch=True)
    results = run([model | {"name": "short", "max_output_tokens": 500}, model | {"max_output_tokens": 900}], retries=1)
    assert Counter(call.max_output for call in batches.calls) == {500: PATIENTS + 1, 900: PATIENTS}
    assert dict(results.execution["model", "failed"].rows()) == {"short": 1, "llm": 0}
    assert results.execution["cost_usd"].sum() == pytest.approx(batches.billed)
    assert_settled(batches)


def test_a_repair_in_a_later_round_gives_no_predictor_a_further_retry(batches):
    batches.fault = lambda call: "prose" if call.n == 0 else None
    batches.edit = lambda call, reply: reply["output"][-1]["content"][0].update(
        {"text": f"Reply {'x' * len(batches.calls)}"} if call.n == 0 else {}
    )
    model = batches.model("openai", batch=True, repairs=1)
    run([model, model | {"name": "other", "max_images": 5}], retries=1)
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
