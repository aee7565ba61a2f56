"""Whose fault a failed call is."""

import itertools
import random
import sqlite3
import time
from collections import Counter
from contextlib import closing, suppress

import pytest
from support import ask, journal, patients, statuses, wait_until, warm_up, with_long_notes

import harness

pytestmark = pytest.mark.usefixtures("short_pauses")

FREE_FAULTS = ["500", "503", "529", "408", "rate_limit", "bad_request", "forbidden", "error_in_200"]
UNREADABLE = ["disconnect", "html", "broken_json"]


def schedule(seed):
    """Faults by the number of the call: at random, in bursts, in a rhythm, or from some call to a much later one."""
    chance = random.Random(seed)
    kinds = chance.sample(FREE_FAULTS + UNREADABLE, chance.randint(1, 4))
    rate = chance.uniform(0.1, 0.6)
    period = chance.randint(2, 5)
    start = chance.randint(0, 15)
    bursts = [chance.random() < rate or place == 1 for place in range(500)]
    fails = [
        lambda number: chance.random() < rate,
        lambda number: bursts[number // 7 % 500],
        lambda number: number % period != 0,
        lambda number: start <= number < start + 45,
    ][seed % 4]
    numbers = itertools.count()
    return lambda call: chance.choice(kinds) if fails(next(numbers)) else None


def finish(out):
    for _ in range(200):
        with suppress(harness.Stopped):
            return harness.score(out=harness.predict(out=out))
    raise AssertionError("no rerun finished")


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 16))])
def test_any_schedule_of_server_faults_ends_in_the_scores_and_the_bill_of_a_run_with_none(server, seed):
    provider = ["chat", "anthropic", "openai", "google"][(seed + seed // 4) % 4]
    options = {"stream": seed % 3 == 0, "max_input_tokens": 1500 if seed % 5 == 0 else None}
    settings = {"data": with_long_notes(14, 80), "retries": seed % 2, "concurrency": [1, 16, 3][seed % 3]}

    def the_models_own(call):
        return {3: "prose", 5: "prose" if len(call.turns) == 1 else None}.get(call.n)

    server.fault = the_models_own
    clean = ask(server.model(provider, **options), **settings, out="clean")
    bought = Counter(call.text for call in server.calls if not call.is_check)
    server.calls.clear()
    fault = schedule(seed)
    server.fault = lambda call: fault(call) or the_models_own(call)
    with suppress(harness.Stopped):
        ask(server.model(provider, **options), **settings, budget=1000)
    results = finish("run")

    assert any(call.fault not in (None, "prose") for call in server.calls)
    assert Counter(statuses(results).values()) == {"accepted": 13, "invalid": 1}
    assert results.predictions.equals(clean.predictions)
    assert results["scores"] == clean["scores"]
    assert Counter(call.text for call in server.calls if call.cost and not call.is_check) == bought
    assert results["spend"]["calls"] == len(server.calls)
    assert results["spend"]["api_cost_usd"] == pytest.approx(server.billed, rel=1e-9)
    assert results["spend"]["unknown_cost_calls"] == sum(call.fault in UNREADABLE for call in server.calls)


@pytest.mark.parametrize(("fault", "concurrency", "answered"), [("503", 1, 38), ("disconnect", 16, 4), ("html", 1, 4)])
def test_an_outage_stops_the_run_and_counts_against_no_case(server, fault, concurrency, answered):
    def go_down(call):
        if server.calls.index(call) < answered:
            return None
        wait_until(lambda: len(journal("SELECT 1 FROM calls WHERE outcome = 'complete'")) == answered)
        return fault

    server.fault = go_down
    with pytest.raises(harness.Stopped, match="stopped answering"):
        ask(server.model("chat"), concurrency=concurrency)
    server.fault = lambda call: None
    assert Counter(statuses(ask(server.model("chat"))).values()) == {"accepted": 40}


def test_a_burst_of_400s_is_waited_out(server):
    numbers = itertools.count()
    server.fault = lambda call: "bad_request" if 5 <= next(numbers) < 23 else None
    assert Counter(statuses(ask(server.model("chat"), concurrency=1)).values()) == {"accepted": 40}


@pytest.mark.slow
def test_a_silent_server_holds_the_budget_of_one_wave_of_calls(server):
    warm_up(server, "chat")
    server.fault = lambda call: "silence"
    for sent in (4, 4 + 1):  # a rerun tries one case first
        with pytest.raises(harness.Stopped, match="stopped answering"):
            ask(server.model("chat"), timeout=0.3, concurrency=4)
        assert journal("SELECT count(*) FROM calls WHERE purpose = 'answer'") == [(sent,)]
    assert journal("SELECT max(attempt) FROM attempts") == [(0,)]


@pytest.mark.parametrize("fault", ["500", "forbidden", "bad_request"])
def test_a_few_cases_that_a_working_server_rejects_are_failures_for_good(server, fault):
    server.fault = lambda call: fault if call.n in (3, 20) else None
    results = ask(server.model("chat"), concurrency=1)
    assert {subject for subject, status in statuses(results).items() if status == "api_error"} == {"p3", "p20"}
    assert "while the server answered other requests" in results["failures"][0]["first_error"]
    assert results["execution"][0]["cost_usd"] == pytest.approx(server.billed)
    sent = len(server.calls)
    assert ask(server.model("chat"), concurrency=1).predictions.equals(results.predictions)
    assert len(server.calls) == sent


@pytest.mark.slow
def test_a_case_that_alone_gets_no_reply_counts_after_a_few_tries(server):
    warm_up(server, "chat")
    server.fault = lambda call: "silence" if call.n == 1 else None
    assert statuses(ask(server.model("chat"), data=patients(2), timeout=1.5)) == {"p0": "accepted", "p1": "timeout"}
    assert sum(call.n == 1 for call in server.calls) == 4


@pytest.mark.parametrize("cases", [1, 60])
def test_a_fault_that_every_case_meets_stops_the_run_with_the_reason(server, cases):
    error = 400, {"error": {"message": "This model does not support image input."}}
    server.fault = lambda call: None if call.is_check else error
    with pytest.raises(harness.Stopped, match=r"but no case: HTTP 400: .*image input; .*evidence=ehr"):
        ask(server.model("chat"), data=patients(cases))
    assert len(server.calls) < 45
    scored = ask(server.model("chat", outage_faults=0), data=patients(cases), stop_after_failures=0)
    assert set(statuses(scored).values()) == {"api_error"}


def test_a_barred_account_stops_even_a_run_of_one_case(server):
    server.fault = lambda call: "forbidden"
    with pytest.raises(harness.Stopped, match="rejects every request: access was refused"):
        ask(server.model("chat"), limit=1)


def test_server_faults_that_were_scored_become_pending_and_the_models_own_do_not(server):
    server.fault = lambda call: {1: "503", 2: "bad_request", 3: "refusal"}.get(call.n)
    before = ask(server.model("chat", outage_faults=0), data=patients(5), retries=1)  # as earlier releases counted
    assert Counter(statuses(before).values()) == {"accepted": 2, "api_error": 2, "refusal": 1}
    with closing(sqlite3.connect("run/journal.sqlite")) as db, db:
        db.execute("UPDATE attempts SET status = 'timeout' WHERE error LIKE '%503%'")
    server.calls.clear()
    server.fault = lambda call: None
    after = ask(server.model("chat"), data=patients(5), retries=1)
    assert Counter(statuses(after).values()) == {"accepted": 4, "refusal": 1}
    assert sorted(call.n for call in server.calls) == [1, 2]


@pytest.mark.parametrize("fault", ["rate_limit", "500"])
def test_faults_between_answered_calls_do_not_stop_a_long_record(server, fault):
    server.fault = lambda call: fault if len(server.calls) % 2 else None
    assert statuses(ask(server.model("chat", max_input_tokens=1000), data=with_long_notes(1))) == {"p0": "accepted"}
    assert len(server.calls) > 20


@pytest.mark.slow
def test_each_call_of_a_long_record_gets_the_whole_timeout_and_keeps_its_time_when_reused(server):
    warm_up(server, "openai")
    server.fault = lambda call: time.sleep(0.7)
    model = server.model("openai", max_input_tokens=1500, prompt="OURS $record $question")
    first = ask(model, data=with_long_notes(1), timeout=4, retries=0)["execution"][0]
    assert (first["failed"], first["calls"] > 5) == (0, True)
    assert "OURS" in server.calls[-1].text
    again = ask(model | {"max_images": 3}, data=with_long_notes(1))["execution"][0]
    assert len(server.calls) == first["calls"]
    assert again["median_seconds"] >= 0.7 * first["calls"]


def test_a_cache_that_always_expires_is_no_longer_written(server):
    server.fault = lambda call: server.cached.clear()
    ask(server.model("anthropic"), data=with_long_notes(5), repetitions=2, concurrency=1)
    assert [bool(call.prefixes) for call in server.calls] == [True] * 6 + [False] * 4
