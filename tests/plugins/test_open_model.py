"""`hf/MODEL` in a study."""

from pathlib import Path

import polars as pl
import pytest
from support import ask, journal, patients, row, statuses, table

import harness

pytest.importorskip("torch", reason="needs the foundation extra")
pytest.importorskip("llguidance", reason="needs the foundation extra")

from tiny_models import save_chat


@pytest.fixture
def tiny():
    return {"use": f"hf/./{save_chat(Path('tiny'))}", "name": "tiny", "logprobs": True}


@pytest.mark.slow
def test_it_needs_no_budget_and_its_calls_are_journalled_and_reused(tiny):
    settings = {"split": {"development": 0.5}, "limit": 5, "budget": None, "deidentified": False, "repetitions": 3}
    risks = ask(tiny | {"examples": 2}, **settings).predictions["risk"]
    assert risks.n_unique() == 5
    calls = journal("SELECT reply, model, cost_usd, body FROM calls JOIN requests ON digest = request")
    assert len(calls) == 5
    for reply, model, cost, body in calls:
        assert (reply in ('{"answer": "Yes"}', '{"answer": "No"}'), model, cost) == (True, "./tiny", 0)
        assert "Example 2" in body

    again = ask(tiny | {"examples": 2, "max_output_tokens": 99}, **settings).predictions["risk"]
    assert (again.equals(risks), journal("SELECT count(*) FROM calls")) == (True, [(5,)])
    save_chat(Path("tiny"), seed=1)
    assert not ask(tiny | {"examples": 2}, **settings).predictions["risk"].is_in(risks.implode()).any()


def test_even_a_random_model_writes_only_valid_numbers(tiny):
    model = tiny | {"logprobs": False, "ask": "both", "temperature": 2, "repairs": 0, "max_output_tokens": 40}
    answers = ask(model, limit=12, retries=0).predictions
    assert set(answers["status"]) == {"accepted"}
    assert answers["value"].n_unique() > 6
    ((call_seconds, machine_seconds),) = journal("SELECT sum(seconds), sum(machine_seconds) FROM calls")
    assert call_seconds == machine_seconds
    assert journal("SELECT min(seconds) > 0 FROM attempts") == [(1,)]


def test_a_prompt_over_the_window_is_never_cut(tiny):
    save_chat(Path("tiny"), max_position_embeddings=2000)
    notes = table([row("p0", -20, "HISTORY", text=f"Entry {k} is unremarkable.") for k in range(50)])
    results = ask(tiny | {"max_output_tokens": 20, "repairs": 0}, data=pl.concat([patients(3), notes]), retries=0)
    assert statuses(results) == {"p0": "truncated", "p1": "accepted", "p2": "accepted"}  # its findings never end
    assert journal("SELECT max(input_tokens) < 2000, sum(purpose = 'review' AND reply NOT NULL) FROM calls") == [(1, 1)]


def test_what_it_cannot_do_is_refused(tiny):
    with pytest.raises(harness.InputError, match="use chat/ for a server"):
        ask(tiny | {"base_url": "http://127.0.0.1"})
    with pytest.raises(harness.InputError, match="missing is not a folder"):
        ask("hf/./missing")
    Path("tiny/model.safetensors").unlink()
    with pytest.raises(harness.InputError, match="tiny cannot be used"):
        ask(tiny)
