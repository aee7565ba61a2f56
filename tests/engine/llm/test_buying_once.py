"""Nothing is bought twice by surprise, and a model that cannot answer is not paid for long."""

from collections import Counter
from pathlib import Path

import pytest
from blind_support import command_line
from pydantic import create_model
from support import ROOT, ask, journal, patients, statuses, study

import harness
from harness.config.plugin_specs import ModelSpec
from harness.plugin.models import resolve_model
from harness.plugin.registry import Registry
from harness_plugins.frontier import Chat


def test_a_final_slash_or_a_limit_that_cut_nothing_buys_nothing(server):
    server.fault = lambda call: {0: "refusal", 1: "prose"}.get(call.n)
    model = server.model("openai")
    first = ask(model, data=patients(5), retries=1)
    sent = len(server.calls)
    for change in ({"base_url": model["base_url"] + "/"}, {"max_output_tokens": 20_000}, {"max_output_tokens": 99}):
        again = ask(model | change, data=patients(5), retries=1)
        assert len(server.calls) == sent
        assert again.predictions.equals(first.predictions)
        assert again["execution"][0]["cost_usd"] == pytest.approx(server.billed)


def test_a_higher_limit_asks_again_only_where_the_reply_was_cut(server):
    server.fault = lambda call: "truncated" if call.n == 2 and call.max_output < 1000 else None
    assert statuses(ask(server.model("chat", max_output_tokens=100), data=patients(4), retries=0))["p2"] == "truncated"
    assert set(statuses(ask(server.model("chat"), data=patients(4), retries=0)).values()) == {"accepted"}
    assert Counter(call.n for call in server.calls) == {0: 1, 1: 1, 2: 2, 3: 1}


def test_an_option_that_is_added_later_changes_no_key(server, monkeypatch):
    def identity():
        spec = ModelSpec(**server.model("chat"))
        return resolve_model(spec, "time_to_event", Registry()).identity

    ask(server.model("chat"), limit=2)
    before = identity()
    monkeypatch.setattr(Chat, "Options", create_model("Options", __base__=Chat.Options, top_p=(float | None, None)))
    assert identity() == before
    ask(server.model("chat", max_images=3), limit=2)
    assert len(server.calls) == 2
    ask(server.model("chat", top_p=0.5), limit=2)
    assert len(server.calls) == 4


@pytest.mark.parametrize("limit", [16_000, 2000])
def test_a_second_task_says_where_the_first_was_paid_for(server, limit):
    settings = study(model=server.model("chat", max_output_tokens=limit), budget=10, limit=3, out=None)
    harness.predict(out=harness.prepare(**settings))
    task = (ROOT / "tasks/os_breast.yaml").read_text()
    Path("second.yaml").write_text(task.replace("name: os_breast", "name: second").replace("any cause", "anything"))
    both = settings | {"task": ["os_breast", "second.yaml"], "model": server.model("chat")}
    with pytest.raises(harness.InputError, match=r"3 of these cases are already paid for in runs/os_breast.*out="):
        harness.run(**both)
    assert len(server.calls) == 3
    harness.predict(out=harness.prepare(**both | {"out": Path("runs/os_breast")}))
    assert len(server.calls) == 6


def test_a_request_that_had_the_same_invalid_reply_twice_is_not_sent_again(server):
    server.fault = lambda call: "prose"
    server.edit = lambda call, reply: reply["choices"][0]["message"].update(
        content=f"About {len(server.calls) * call.n} days."
    )
    ask(server.model("chat", repairs=0), data=patients(2), retries=5)
    assert Counter(call.n for call in server.calls) == {0: 2, 1: 6}


@pytest.mark.parametrize(("fault", "cause"), [("prose", "About 400 days.*\n.*schema"), ("truncated", "raise max_out")])
def test_a_paid_model_that_fails_its_first_cases_stops(server, fault, cause):
    server.fault = lambda call: fault
    for _ in range(2):
        with pytest.raises(harness.Stopped, match=rf"(?s)failed its first 10 cases.*{cause}.*stop_after_failures=0"):
            ask(server.model("chat"), concurrency=4, retries=1)
        assert len({call.n for call in server.calls}) == 10
    assert ask(server.model("chat"), retries=1, stop_after_failures=0)["execution"][0]["failed"] == 40


def test_the_stop_names_the_task_that_fails_and_a_command_that_shows_its_reply(server):
    server.fault = lambda call: "prose" if "until the end" in str(call.turns) else None
    tasks = ["os_breast", {"use": "os_breast", "name": "other", "question": "How long until the end?"}]
    with pytest.raises(harness.Stopped, match="cases of other, most as invalid") as stopped:
        ask(server.model("chat"), task=tasks, retries=0)
    words = str(stopped.value).partition("'harness show' with ")[2].partition(" prints")[0].split()
    assert "About 400 days" in command_line("show", "out=run", *words)


def test_the_first_cases_do_not_use_up_their_retries(server):
    server.fault = lambda call: "truncated"
    with pytest.raises(harness.Stopped, match="failed its first"):
        ask(server.model("chat"), retries=4, concurrency=1, stop_after_failures=2)
    assert len(server.calls) == 5 + 2


def test_one_answer_among_the_first_cases_or_a_free_server_lets_the_run_go_on(server):
    server.fault = lambda call: None if len(server.calls) == 10 else "refusal"
    assert ask(server.model("chat"), concurrency=1, retries=0)["execution"][0]["failed"] == 39
    assert ask(server.model("chat", price=None), retries=0, out="free")["execution"][0]["failed"] == 40


def test_the_reply_that_is_shown_holds_no_word_of_the_record(server):
    server.edit = lambda call, reply: reply["choices"][0]["message"].update(content="Sorry: a Confidential remark")
    with pytest.raises(harness.Stopped, match="Sorry") as stop:
        ask(server.model("chat"), retries=0)
    assert "Confidential" not in str(stop.value)
    assert journal("SELECT count(DISTINCT case_id) FROM attempts") == [(16,)]
