import itertools
import json
import os
import pty
import subprocess
import threading
import time
from email.utils import formatdate
from pathlib import Path

import genai_prices
import pytest
import yaml
from hypothesis import given, strategies as st
from support import COMMAND, ask, cli, journal, patients, statuses, study, wait_until, warm_up, with_long_notes

import harness
from harness.llm.faults import classify_error
from harness.llm.prices import listed_rates


@pytest.mark.slow
def test_the_cap_holds_across_restarts_and_raising_it_resumes(server):
    server.full_output = True
    server.fault = lambda call: time.sleep(0.02)
    for budget in (3, 3, 7):
        with pytest.raises(harness.Stopped, match="Raise budget"):
            ask(server.model("openai"), budget=budget)
        assert budget - 0.5 < server.billed <= budget
        assert journal("SELECT count(*) FROM attempts WHERE status = 'accepted'") == [(len(server.calls),)]
    assert set(statuses(ask(server.model("openai"), budget=20)).values()) == {"accepted"}
    assert len(server.calls) == 40
    assert journal("SELECT count(*) FROM calls WHERE cost_usd > reserved_usd") == [(0,)]


@pytest.mark.slow
def test_a_tight_cap_queues_calls_without_timing_them_out(server):
    warm_up(server, "openai")
    server.fault = lambda call: time.sleep(0.35)
    results = ask(server.model("openai"), budget=0.9, timeout=4, limit=16)
    assert results.execution["failed", "attempts"].row(0) == (0, 16)
    assert all(a.ended < b.started for a, b in zip(server.calls, server.calls[1:], strict=False))


def test_a_call_of_unknown_cost_keeps_its_reservation(server):
    server.fault = lambda call: "no_usage"
    with pytest.raises(harness.Stopped, match="budget"):
        ask(server.model("openai"), budget=2)
    assert len(server.calls) == 4


def test_a_stop_waits_for_the_calls_in_flight(server):
    def stopped():
        return journal("SELECT 1 FROM calls WHERE outcome = 'stopped'")

    together = threading.Barrier(4)
    server.fault = lambda call: "quota" if together.wait(60) == 0 else wait_until(stopped)
    with pytest.raises(harness.Stopped, match="quota"):
        ask(server.model("chat"), concurrency=4)
    assert len(server.calls) == 4
    assert journal("SELECT status FROM attempts") == [("accepted",)] * 3


def test_a_paid_run_needs_a_budget_and_a_price(server):
    with pytest.raises(harness.InputError, match=r"may cost \$0.* to \$.*budget="):
        ask(server.model("openai"), budget=None)
    with pytest.raises(harness.InputError, match="no known price"):
        ask(server.model("openai", use="openai/unheard-of"))
    assert not server.calls
    ask(server.model("openai"), limit=2)
    ask(server.model("openai"), limit=2, budget=None)  # nothing is pending
    assert len(server.calls) == 2


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "status", "calls"), [("y", 0, 2), ("", 2, 0)])
def test_a_person_at_a_terminal_can_confirm(server, answer, status, calls):
    Path("study.yaml").write_text(yaml.safe_dump({"task": "os_lung", "model": server.model("chat"), "limit": 2}))
    ours, theirs = pty.openpty()
    with subprocess.Popen([*COMMAND, "run", "study.yaml"], stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        screen = b""
        while b"[y/N]" not in screen:
            screen += os.read(ours, 4096)
        os.write(ours, f"{answer}\n".encode())
        with pytest.raises(OSError, match="Input/output"):  # the other end has closed
            list(iter(lambda: os.read(ours, 4096), None))
    assert b"Spend at most $" in screen
    assert (process.returncode, len(server.calls)) == (status, calls)


@pytest.mark.parametrize("limit", [None, 2000])
def test_plan_sends_nothing_and_its_range_holds_the_cost(server, limit):
    settings = {
        "model": server.model("anthropic", max_input_tokens=limit),
        "data": with_long_notes(3),
        "repetitions": 2,
    }
    (line,) = harness.plan(**study(**settings))["work"]
    assert not server.calls
    assert not Path("run").exists()
    ask(**settings)
    assert (line["patients"], line["calls"]) == (3, len(server.calls))
    assert line["low_usd"] < server.billed < line["high_usd"]
    more = harness.plan(**study(**settings | {"repetitions": 3}))
    assert more["work"][0]["calls"] == line["calls"] / 2
    assert more["spend"]["api_cost_usd"] == pytest.approx(server.billed)


@pytest.mark.slow
def test_plan_needs_no_key():
    shown = cli("plan", "task=os_lung", "model=openai/gpt-5.6-sol,cox", env={"PATH": os.environ["PATH"]}).stdout
    assert all(text in shown for text in ("Calls", "2,560,000", " to $", "Nothing was sent"))


def test_a_corrected_price_reprices_and_sends_nothing(server):
    listed = ask(server.model("openai"), limit=3)["execution"][0]["cost_usd"]
    doubled = ask(server.model("openai", price={"input": 10, "output": 60}), limit=3)["execution"][0]["cost_usd"]
    assert json.loads(journal("SELECT rates FROM calls")[0][0]) == {
        "source": "study",
        "input_mtok": 10,
        "output_mtok": 60,
    }
    assert doubled == pytest.approx(2 * listed)
    assert ask(server.model("openai"), limit=3)["execution"][0]["cost_usd"] == pytest.approx(listed)
    assert len(server.calls) == 3


def test_listed_rates_follow_the_tier_and_the_date():
    new_year = 1798761600  # 2027-01-01
    sol = listed_rates("gpt-5.6-sol", "openai", "", new_year)
    assert sol.cost(harness.Usage(300_000, 100_000, 50_000, 1000)) == pytest.approx(1.5 + 0.1 + 0.625 + 0.045)
    assert sol.highest_cost(300_000, 1000) >= 300_000 * 12.5e-6 + 0.045
    before, after = (listed_rates("gemini-3.7-flash", "google", "", t) for t in (new_year - 1, new_year))
    assert (before.cost(harness.Usage(10**5)), after.cost(harness.Usage(10**5))) == pytest.approx((0.075, 0.15))


@given(
    st.sampled_from([("gpt-5.6-sol", "openai"), ("claude-sonnet-4-5", "anthropic"), ("sonar", "perplexity")]),
    st.integers(1, 400_000) | st.sampled_from([200_000, 200_001, 272_000, 272_001]),
    st.lists(st.floats(0, 0.5), min_size=3, max_size=3),
)
def test_a_cost_is_what_genai_prices_gives(listed, tokens, shares):
    read, write, output = (int(share * tokens) for share in shares)
    counts = genai_prices.Usage(
        input_tokens=tokens, cache_read_tokens=read, cache_write_tokens=write, output_tokens=output
    )
    expected = genai_prices.calc_price(counts, listed[0], provider_id=listed[1]).total_price
    cost = listed_rates(*listed, "", time.time()).cost(harness.Usage(tokens, read, write, output))
    assert cost == pytest.approx(float(expected), rel=1e-9)


def test_wait_hints_are_read_in_every_form_and_honoured(server):
    def wait(**headers):
        return classify_error(harness.ApiError("", 429, {k.replace("_", "-"): v for k, v in headers.items()}), "").wait

    assert (wait(retry_after_ms="250", retry_after="9"), wait(retry_after="9"), wait(retry_after="soon")) == (
        0.25,
        9,
        None,
    )
    assert wait(retry_after=formatdate(time.time() + 60, usegmt=True)) == pytest.approx(60, abs=5)
    assert classify_error(harness.ApiError("", 500, {"x-should-retry": "false"}), "").final
    server.hint, server.fault = {"retry-after": "1"}, lambda call: "rate_limit" if len(server.calls) == 1 else None
    ask(server.model("google"), limit=1)
    assert server.calls[1].started - server.calls[0].ended >= 1


def test_concurrency_drops_on_rate_limits_and_recovers(server):
    numbers, in_flight = itertools.count(), []
    limited, recovered = (threading.Barrier(12, timeout=60) for _ in range(2))
    halved = threading.Barrier(6, lambda: (time.sleep(0.3), in_flight.append(len(server.calls) - 12)), timeout=60)

    def fault(call):
        number = next(numbers)
        for first, together in ((0, limited), (12, halved), (72, recovered)):
            if 0 <= number - first < together.parties:
                together.wait()
        return "rate_limit" if number < 12 else None

    server.fault = fault
    results = ask(server.model("chat"), data=patients(100), concurrency=12, retries=0)
    assert (results["execution"][0]["failed"], in_flight, recovered.broken) == (0, [6], False)


@pytest.mark.slow
def test_says_when_another_model_replied_and_never_shows_an_unknown_cost_as_zero(server):
    server.reply_model = "gemini-3.8-flash"
    models = [server.model("google"), server.model("anthropic", name="silent")]
    server.fault = lambda call: "no_usage" if call.provider == "anthropic" else None
    results = ask(models, limit=3)
    assert results.execution["cost_usd"].is_null().to_list() == [False, True]
    shown = cli("report", "out=run").stdout
    assert "asked for gemini-3.7-flash, but gemini-3.8-flash replied" in shown
    assert "The cost of 3 calls to silent is unknown" in shown


def test_the_cap_holds_when_a_deployment_hides_a_dearer_model(server):
    server.full_output = True
    model = server.model("openai", use="openai/gpt-5-mini", deployment="ours")
    for _ in range(2):
        with pytest.raises(harness.Stopped, match="budget"):
            ask(model, budget=1.2)
        assert 0.9 < server.billed <= 1.2


def test_a_corrected_price_reaches_calls_made_under_other_options(server):
    ask(server.model("openai", price={"input": 0.005, "output": 0.03}), limit=3)
    results = ask(server.model("openai", effort="low"), limit=3)
    assert results["spend"]["api_cost_usd"] == pytest.approx(server.billed)
    with pytest.raises(harness.InputError, match="two prices"):
        ask([server.model("openai"), server.model("openai", name="other", price={"input": 1, "output": 1})])
