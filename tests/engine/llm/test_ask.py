"""Asking a language model for a risk."""

from pathlib import Path

import pytest
from support import ROOT, ask, journal, score_of

import harness


def test_one_call_gives_the_days_and_the_risk(server, provider):
    results = ask(server.model(provider, ask="both"), limit=2)
    assert len(server.calls) == 2
    assert "within 1826 days after day 0" in server.calls[0].text
    for subject, days, risk in results.predictions["subject_id", "value", "risk"].rows():
        assert (days, risk) == (2000 - 10 * int(subject[1:]), (10 + int(subject[1:])) / 100)


def test_a_risk_alone_is_scored_and_the_calls_for_days_stay_valid(server):
    in_days = ask(server.model("chat"))
    as_risk = ask(server.model("chat", ask="risk"))
    assert "Do not give that number of days" in server.calls[-1].text
    assert '"days"' not in server.calls[-1].text
    assert score_of(as_risk, in_days.scores["model"][0])["value"] == in_days.scores["value"][0]
    assert as_risk.predictions["risk"].mean() == pytest.approx(0.295)
    ask(server.model("chat", ask="days"))
    assert (len(server.calls), journal("SELECT count(*) FROM jobs")) == (80, [(2,)])


def test_a_percentage_is_sent_back(server):
    server.fault = lambda call: "percent" if len(server.calls) == 1 else None
    results = ask(server.model("chat", ask=["risk", "days"]), limit=1)
    assert "not a number from 0 to 1" in server.calls[1].turns[-1]
    assert results.predictions["risk"].item() < 1


def test_risks_that_could_not_be_scored_are_not_bought(server):
    model = server.model("chat", ask="risk")
    Path("open.yaml").write_text((ROOT / "tasks/os_breast.yaml").read_text().replace("horizon_days: 1826", ""))
    refusals = {
        "give the task open a horizon_days": {"task": "open.yaml"},
        "by day 1826.* is 365": {"task": "os_breast", "scoring": {"horizon_days": 365}},
        "ask is for a time to an event": {"task": "all_subtype"},
    }
    for message, settings in refusals.items():
        with pytest.raises(harness.InputError, match=message):
            harness.run(model=model, budget=1, **settings)
    assert not server.calls
