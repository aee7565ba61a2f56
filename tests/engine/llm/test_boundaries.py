"""An ordinal prompt states where its classes end."""

import re
from pathlib import Path

import pytest
from support import ask, study

import harness

SETTINGS = {"task": "survival_quartile_ovary", "data": "ova", "split": {"development": 0.75}, "limit": 2}


def answer_with_classes(call, reply):
    reply["choices"][0]["message"]["content"] = '{"probabilities": {"Q1": 0.4, "Q2": 0.3, "Q3": 0.2, "Q4": 0.1}}'


@pytest.mark.slow
def test_boundaries_are_stated_but_calls_without_them_are_not_bought_again(server, caplog):
    server.edit = answer_with_classes
    model = server.model("chat")
    out = harness.prepare(**study(model=model, budget=1, **SETTINGS))
    Path(out, "evidence/survival_quartile_ovary/boundaries.json").unlink()  # as before release 0.3
    harness.predict(out=out)
    assert harness.plan(**study(model=model, **SETTINGS))["work"][0]["pending"] == 0
    ask(model | {"max_output_tokens": 20_000}, **SETTINGS | {"limit": 3})
    assert ["up to day" in call.text for call in server.calls] == [False] * 3
    assert "Give the model boundaries: true" in caplog.text

    results = ask(model | {"boundaries": True}, **SETTINGS)
    stated = re.search(
        r"Q1 is up to day (\d+); Q2 is after day \1, up to day (\d+);.* Q4 is after day (\d+)", server.calls[-1].text
    )
    assert list(map(float, stated.groups())) == results["cohorts"][0]["cuts_days"]
    ask(model, **SETTINGS)
    assert len(server.calls) == 5
    ask(model, out="new", **SETTINGS)
    assert "Q1 is up to day" in server.calls[-1].text


def test_a_prompt_without_the_question_is_warned_of_what_it_loses(server, caplog):
    for name, prompt in {"own": "$record Which quartile?", "whole": "$record ${question}"}.items():
        harness.plan(**study(model=server.model("chat", name=name, prompt=prompt), **SETTINGS))
    assert "own is not told the class boundaries, because its prompt has no $question" in caplog.text
    assert "whole is not told" not in caplog.text

    models = [server.model("chat", name=ask, ask=ask, prompt="$record How likely?") for ask in ("risk", "days")]
    harness.plan(**study(model=models, task="os_lung", data="ncctg", limit=2))
    assert "risk is not told the day by which its risk is scored" in caplog.text
    assert "days is not told" not in caplog.text
