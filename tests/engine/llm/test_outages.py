import time
from collections import Counter

import pytest
from support import ask, journal, statuses, wait_until, warm_up, with_long_notes

import harness


@pytest.mark.parametrize("concurrency", [1, 16])
@pytest.mark.parametrize("fault", ["503", "disconnect", "html"])
def test_an_outage_stops_the_run_and_counts_against_no_case(server, monkeypatch, fault, concurrency):
    monkeypatch.setattr("harness.stages.predict.retries.FIRST_PAUSE_SECONDS", 0.01)

    def go_down(call):
        if server.calls.index(call) < 4:
            return None
        wait_until(lambda: len(journal("SELECT 1 FROM calls WHERE outcome = 'complete'")) == 4)
        return fault

    server.fault = go_down
    with pytest.raises(harness.Stopped, match="stopped answering"):
        ask(server.model("chat"), concurrency=concurrency)
    server.fault = lambda call: None
    assert Counter(statuses(ask(server.model("chat"))).values()) == {"accepted": 40}


@pytest.mark.parametrize("fault", ["500", "forbidden"])
def test_a_few_cases_that_a_working_server_rejects_are_failures(server, fault):
    server.fault = lambda call: fault if call.n in (3, 20) else None
    results = ask(server.model("chat"), concurrency=1)
    assert {subject for subject, status in statuses(results).items() if status == "api_error"} == {"p3", "p20"}


def test_a_barred_account_stops_even_a_run_of_one_case(server):
    server.fault = lambda call: "forbidden"
    with pytest.raises(harness.Stopped, match="access was refused"):
        ask(server.model("chat"), limit=1)
    assert set(statuses(ask(server.model("chat", outage_faults=0), limit=1)).values()) == {"api_error"}


def test_rate_limits_between_answered_calls_do_not_stop_a_long_record(server):
    server.fault = lambda call: "rate_limit" if len(server.calls) % 2 else None
    assert statuses(ask(server.model("chat", max_input_tokens=1000), data=with_long_notes(1))) == {"p0": "accepted"}
    assert len(server.calls) > 20


def test_each_call_of_a_long_record_gets_the_whole_timeout_and_keeps_its_time_when_reused(server):
    warm_up(server, "chat")
    server.fault = lambda call: time.sleep(0.7)
    model = server.model("chat", max_input_tokens=1500, prompt="OURS $record $question")
    first = ask(model, data=with_long_notes(1), timeout=4, retries=0)["execution"][0]
    assert (first["failed"], first["calls"] > 5) == (0, True)
    assert "OURS" in server.calls[-1].text
    again = ask(model | {"max_images": 3}, data=with_long_notes(1))["execution"][0]
    assert len(server.calls) == first["calls"]
    assert again["median_seconds"] >= 0.7 * first["calls"]


def test_a_cache_that_always_expires_is_no_longer_written(server):
    server.fault = lambda call: server.cached.clear()
    ask(server.model("anthropic"), data=with_long_notes(5), repetitions=2, concurrency=1)
    assert [call.cache_key is not None for call in server.calls] == [True] * 6 + [False] * 4
