"""Each real SDK against the stand-in server."""

import base64
import itertools
import json
import logging
import os
import random
import re
import socket
import subprocess
import threading
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
import yaml
from PIL import Image
from stand_in import KEY
from support import COMMAND, ask, cli, journal, patients, statuses, wait_until, warm_up, with_long_notes

import harness

TRANSIENT = ["rate_limit", "408", "409", "500", "502", "503", "529"]
UNREADABLE = ["html", "broken_json", "empty_object", "disconnect"]


def test_a_whole_task_costs_what_the_server_billed(server, provider):
    results = ask(server.model(provider, effort="high"))
    assert sorted(results.predictions["value"]) == [2000 - 10 * n for n in reversed(range(40))]
    assert len(server.calls) == 40
    assert results["execution"][0]["cost_usd"] == pytest.approx(server.billed, rel=1e-9)
    assert journal("SELECT DISTINCT reasoning_tokens, output_tokens FROM calls") == [(40, 48)]

    call = server.calls[0]
    assert "die, from any cause?" in call.text
    assert call.max_output == 16_000
    settings = json.dumps(
        {key: value for key, value in call.body.items() if key not in ("input", "messages", "contents")}
    )
    assert '"required": ["days"]' in settings
    assert '"high"' in settings.lower()
    assert ('"store": false' in settings) == (provider in ("openai", "google"))


def test_each_kind_of_failure_is_its_own_outcome(server, provider):
    expected = dict.fromkeys(["refusal", "blocked", "policy"], "refusal") | {"truncated": "truncated"}
    expected |= dict.fromkeys(["prose", "range", "negative", "no_text"], "invalid")
    expected |= dict.fromkeys([*TRANSIENT[1:], *UNREADABLE, "bad_request", "overflow"], "api_error")
    expected |= {"anthropic": {"schema_failed": "invalid"}, "google": {"continuation": "truncated"}}.get(provider, {})
    expected["no_usage"] = "accepted"
    faults = list(expected)
    server.fault = lambda call: faults[call.n] if call.n is not None else None if call.is_check else "overflow"
    model = server.model(provider, outage_faults=0)
    results = ask(model, data=patients(len(faults)), retries=1, concurrency=32, stop_after_failures=0)
    assert statuses(results) == {f"p{n}": status for n, status in enumerate(expected.values())}

    # Two attempts, each with one repair if it was invalid: so no SDK retried on its own.
    sent = {fault: {"invalid": 4, "accepted": 1}.get(status, 2) for fault, status in expected.items()}
    if provider == "openai":  # an error that cites a policy is not sent again, and the server is checked
        sent |= {"policy": 1, None: 1}
    assert Counter(call.fault for call in server.calls) == sent | {"bad_request": 1, "overflow": 1}
    unbilled = sum(call.cost for call in server.calls if call.fault == "no_usage")
    assert journal("SELECT total(cost_usd), sum(cost_usd IS NULL) FROM calls")[0] == pytest.approx(
        (server.billed - unbilled, 2 * len(UNREADABLE) + 1)
    )
    for path in Path("run").rglob("*"):
        assert path.is_dir() or KEY.encode() not in path.read_bytes()
    assert "Confidential" not in Path("run/results.json").read_text()
    assert "NOTE" not in str(results["failures"])  # the server quotes it; elsewhere it is named as a variable


@pytest.mark.slow
def test_a_reply_that_drips_times_out_at_an_unknown_cost(server, provider):
    warm_up(server, provider)
    server.fault = lambda call: "drip"
    model = server.model(provider, outage_faults=0)
    assert list(statuses(ask(model, limit=1, retries=0, timeout=1)).values()) == ["timeout"]
    assert (len(server.calls), journal("SELECT outcome, cost_usd FROM calls")) == (1, [("timeout", None)])


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["bad_key", "forbidden", "unknown_model", "payment", "quota", "rate_limit"])
def test_a_fault_that_is_not_the_models_stops_the_run_and_fails_no_case(server, provider, fault, short_pauses):
    server.fault = lambda call: fault if len(server.calls) > 3 else None
    with pytest.raises(harness.Stopped) as stop:
        ask(server.model(provider), limit=8, concurrency=1, retries=0)
    assert not any(private in str(stop.value) for private in (KEY, "Confidential"))
    assert len(server.calls) == 3 + {"rate_limit": 9, "forbidden": 5 + 5 + 6}.get(fault, 1)
    with pytest.raises(harness.InputError, match="pending"):
        harness.score(out="run")
    server.fault, before = lambda call: None, len(server.calls)
    assert set(statuses(ask(server.model(provider), limit=8, retries=0)).values()) == {"accepted"}
    assert len(server.calls) - before == 5


def test_an_unreachable_server_stops_the_run_and_costs_nothing(server, provider, monkeypatch):
    monkeypatch.setattr("harness.stages.predict.retries.FIRST_PAUSE_SECONDS", 0.001)
    with socket.socket() as ours:  # bound, but not listening
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(harness.Stopped, match="cannot be reached"):
            ask(server.model(provider, base_url=f"http://127.0.0.1:{ours.getsockname()[1]}"), retries=0)
    assert journal("SELECT DISTINCT attempt, status FROM attempts") == [(0, "unreachable")]
    assert journal("SELECT DISTINCT cost_usd FROM calls") == [(0,)]


@pytest.mark.slow
def test_transient_faults_and_a_kill_lose_and_repeat_nothing(server, provider):
    chance, answers, release = random.Random(0), itertools.count(1), threading.Event()

    def fault(call):
        if chance.random() < 0.3:
            return chance.choice(TRANSIENT)
        if "-resumed" not in str(call.headers) and next(answers) > 40:
            call.headers["held"] = True
            release.wait()
        return None

    server.fault = fault
    patients().write_csv("events.csv")
    study = {"task": "os_breast", "data": "events.csv", "model": [server.model(provider)], "split": {"development": 0}}
    study["deidentified"] = True
    Path("study.yaml").write_text(yaml.safe_dump(study | {"repetitions": 2, "retries": 12, "budget": 50, "out": "run"}))

    def held():
        return [call for call in server.calls if "held" in call.headers]

    with subprocess.Popen([*COMMAND, "run", "study.yaml", "concurrency=4"]) as process:
        try:
            wait_until(held)
            answered = "SELECT count(*) FROM calls WHERE outcome = 'complete'"
            wait_until(lambda: journal(answered) == [(40,)])
        finally:
            process.kill()
    ((in_flight,),) = journal("SELECT count(*) FROM calls WHERE outcome IS NULL")
    cli("run", "study.yaml", env={name: f"{KEY}-resumed" if text == KEY else text for name, text in os.environ.items()})
    release.set()

    kept = [call for call in server.calls if call.cost and "held" not in call.headers]
    assert Counter(call.n for call in kept if not call.is_check) == dict.fromkeys(range(40), 2)
    assert pl.read_csv("run/predictions.csv")["status"].to_list() == ["accepted"] * 80
    (spent,) = json.loads(Path("run/results.json").read_text())["execution"]
    assert spent["cost_usd"] == pytest.approx(sum(call.cost for call in kept), rel=1e-9)
    assert 1 <= len(held()) <= in_flight <= 4
    assert spent["unknown_cost_calls"] == in_flight
    assert "≥ $" in Path("run/report.html").read_text()


def test_repetitions_hit_the_prompt_cache_and_a_single_one_writes_none(server, provider):
    results = ask(server.model(provider), data=with_long_notes(4), repetitions=3)
    cached, uncached = (
        sum(getattr(call, cost) for call in server.calls) for cost in ("input_cost", "uncached_input_cost")
    )
    assert cached <= 0.55 * uncached
    totals = results.execution["cost_usd", "uncached_cost_usd"].row(0)
    assert totals == pytest.approx((server.billed, server.billed - cached + uncached))

    server.calls.clear()
    server.cached.clear()
    ask(server.model(provider), data=with_long_notes(4), out="once")
    asked = [call for call in server.calls if not call.is_check]
    assert [call.input_cost for call in asked] == [call.uncached_input_cost for call in asked]


@pytest.mark.parametrize(
    ("provider", "options", "variable", "path"),
    [
        (
            "openai",
            {"cloud": "azure", "api_version": "V", "deployment": "ours"},
            "AZURE_OPENAI_API_KEY",
            "/openai/responses?api-version=V",
        ),
        ("openai", {"cloud": "bedrock", "region": "us-east-1"}, "AWS_BEARER_TOKEN_BEDROCK", "/responses"),
        ("anthropic", {"cloud": "azure"}, "ANTHROPIC_FOUNDRY_API_KEY", "/v1/messages"),
        ("anthropic", {"cloud": "bedrock", "region": "R"}, "AWS_BEARER_TOKEN_BEDROCK", "/model/claude-opus-5/invoke"),
        (
            "anthropic",
            {"cloud": "vertex", "region": "R", "project": "P"},
            "GOOGLE_OAUTH_ACCESS_TOKEN",
            "/projects/P/locations/R/publishers/anthropic/models/claude-opus-5:rawPredict",
        ),
        (
            "google",
            {"cloud": "vertex", "region": "R", "project": "P"},
            "GOOGLE_OAUTH_ACCESS_TOKEN",
            "/projects/P/locations/R/publishers/google/models/gemini-3.7-flash:generateContent",
        ),
    ],
)
def test_cloud_clients(server, monkeypatch, provider, options, variable, path):
    monkeypatch.setenv(variable, KEY)
    results = ask(server.model(provider, base_url=server.url, price={"input": 1, "output": 1}, **options), limit=2)
    assert set(statuses(results).values()) == {"accepted"}
    assert sorted(results.predictions["value"]) == sorted(2000 - 10 * call.n for call in server.calls)
    assert server.calls[0].path.lower().endswith(path.lower())


def test_a_missing_key_stops_before_any_model_spends(server, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    with pytest.raises(harness.Stopped, match="GEMINI_API_KEY"):
        ask([server.model("openai"), server.model("google", name="second")])
    assert not server.calls


def test_debug_logging_shows_no_record_or_key(server, provider, caplog):
    with caplog.at_level(logging.DEBUG):
        ask(server.model(provider), limit=1)
    assert "HTTP Request" in caplog.text
    assert not any(private in caplog.text for private in (KEY, "Confidential"))


def test_a_local_server_needs_no_budget_is_charged_time_and_never_sees_openais_key(server, monkeypatch):
    monkeypatch.delenv("CHAT_API_KEY")
    (spent,) = ask(server.model("chat", price=None), budget=None, limit=3)["execution"]
    assert spent["cost_usd"] == pytest.approx(spent["machine_seconds"] / 3600)
    assert spent["cost_usd"] > 0
    assert KEY not in str(server.calls[0].headers)


def test_images_are_sent_whole_and_in_batches(server, provider):
    pictures = []
    for number in range(5):
        Image.new("RGB", (64, 64), (40 * number, 90, 160)).save(f"scan{number}.png")
        pictures.append({"modality": "radiology", "path": f"scan{number}.png", "code": "SCAN"})
    data = patients(1)
    data = pl.concat(
        [data, *(data.head(1).with_columns(**{k: pl.lit(v) for k, v in row.items()}) for row in pictures)],
        how="diagonal",
    )
    assert ask(server.model(provider, max_images=2), data=data).execution["failed", "split_predictions"].row(0) == (
        0,
        1,
    )
    assert [len(call.images) for call in server.calls if not call.is_check] == [2, 2, 1, 0]
    sent = json.dumps([call.images for call in server.calls]).replace("-", "+").replace("_", "/")
    assert [base64.b64encode(path.read_bytes()).decode() in sent for path in Path("run/evidence/images").iterdir()] == [
        True
    ] * 5
    assert "scan0" not in str([call.body for call in server.calls])
    sheet = re.search(r"Contact sheet of its 5 images: (.*)", cli("show", "out=run").stdout)[1]
    assert Image.open(sheet).width > 500
