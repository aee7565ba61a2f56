"""Predictors that call language models through the harness, or report spend of their own."""

import itertools
import re
import sys
from collections import Counter
from pathlib import Path

import pytest
from support import ROOT, ask, cli, journal, patients, plugin, statuses, study

import harness
from harness.process.sandbox import why_unavailable

pytestmark = pytest.mark.usefixtures("short_pauses")

ONE_MODEL = "class Options(harness.Options):\n    llm: harness.ModelChoice\n"
PROGRAM = """
import json, sys
for line in sys.stdin:
    step, reply = json.loads(line), {}
    if step["step"] == "predict":
        cases = step["cases"]
        reply = {"ask": [{"case": id, "model": "llm"} for id in cases], "spent": dict.fromkeys(cases, 0.25)}
    elif step["step"] == "replies":
        reply = {"answers": {id: one.get("answer", 1) for id, one in zip(cases, step["replies"])}}
    print(json.dumps(reply), flush=True)
"""


def documented(position):
    text = re.findall(r"```python\n(.*?)```", (ROOT / "docs/how-to/agents.md").read_text(), re.DOTALL)[position]
    assert len(text.splitlines()) < 25
    path = Path(f"documented{position}.py")
    path.write_text(text)
    return path


def right_answers(count):
    return [2000 - 10 * n for n in reversed(range(count))]


@pytest.mark.slow
def test_the_documented_agent_is_budgeted_resumed_and_priced(server):
    settings = {"plugin": documented(0), "data": patients(4)}
    agent = {"use": "agent", "llm": server.model("openai", max_output_tokens=100)}
    with pytest.raises(harness.InputError, match="give a cap"):
        ask(agent, **settings, budget=None)
    with pytest.raises(harness.Stopped, match="Raise budget"):
        ask(agent, **settings, budget=0.03)
    assert 0 < server.billed <= 0.03
    results = ask(agent, **settings)
    assert sorted(results.predictions["value"]) == right_answers(4)
    assert len(server.calls) == 12
    assert results["execution"][0]["cost_usd"] == pytest.approx(server.billed)
    assert not [caution for caution in results["cautions"] if "model" in caution["kind"]]

    agent["llm"] |= {"price": {"input": 10, "output": 60}}
    assert ask(agent, **settings)["execution"][0]["cost_usd"] == pytest.approx(2 * server.billed)
    assert len(server.calls) == 12


@pytest.mark.slow
def test_the_documented_ensemble_shares_the_calls_of_a_member_that_runs_alone(server):
    members = [server.model("chat"), server.model("anthropic", name="other")]
    results = ask([members[0], {"use": "ensemble", "members": members}], plugin=documented(1), data=patients(3))
    assert Counter(call.provider for call in server.calls) == {"chat": 3, "anthropic": 3}
    alone = sum(call.cost for call in server.calls if call.provider == "chat")
    assert results.execution["cost_usd"].to_list() == pytest.approx([alone, server.billed])


def test_an_agent_cannot_turn_a_servers_fault_into_an_answer(server):
    body = """
async def predict(self, case):
    answers = await asyncio.gather(*(self.consult(case, self.options.llm) for _ in "ab"), return_exceptions=True)
    return min(1 if isinstance(answer, Exception) else answer for answer in answers)
"""
    numbers = itertools.count()
    server.fault = lambda call: "refusal" if call.n == 0 else "503" if next(numbers) % 3 == 0 else None
    results = ask({"use": "mine", "llm": server.model("chat")}, plugin=plugin(ONE_MODEL + body), data=patients(6))
    assert sorted(results.predictions["value"]) == [1, *right_answers(6)[:-1]]
    assert Counter(call.n for call in server.calls if call.cost and not call.is_check) == dict.fromkeys(range(6), 2)


def test_wrong_uses_are_named(server):
    def run(body, llm):
        return ask({"use": "mine", "llm": llm}, plugin=plugin(ONE_MODEL + body), limit=1)

    with pytest.raises(harness.InputError, match="cox is no language model"):
        run("def predict(self, case): return 1", "cox")
    with pytest.raises(harness.Stopped, match="only the models among its options"):
        run("def predict(self, case): return self.consult(case, 'openai/gpt-5')", server.model("chat"))
    with pytest.raises(harness.InputError, match="only while it predicts"):
        run("def check(self, cases): self.consult(cases[0], 'llm')\ndef predict(self, case): 1", server.model("chat"))
    assert not server.calls


def test_spend_of_its_own_is_capped_and_is_its_cost():
    body = "def predict(self, case):\n    self.spend(case, 0.5)\n    return 7"
    with pytest.raises(harness.Stopped, match="must state max_usd_per_case"):
        ask("mine", plugin=plugin(body), out="undeclared")
    declared = plugin(f"max_usd_per_case = 1\n{body}")
    assert harness.plan(**study(model="mine", plugin=declared))["work"][0]["high_usd"] == 40
    with pytest.raises(harness.Stopped, match="Raise budget"):
        ask("mine", plugin=declared, budget=5)
    assert journal("SELECT total(cost_usd) FROM calls") == [(4.5,)]
    assert ask("mine", plugin=declared).execution["cost_usd", "cost_per_prediction_usd"].row(0) == (20, 0.5)


def test_a_command_calls_models_and_reports_spend(server):
    Path("program.py").write_text(PROGRAM)
    command = {"use": "command", "run": [sys.executable, "program.py"], "max_usd_per_case": 0.25}
    server.fault = lambda call: "503" if call is server.calls[0] else None
    results = ask(command | {"models": [server.model("chat")]}, data=patients(12))
    assert sorted(results.predictions["value"]) == right_answers(12)
    assert results["execution"][0]["cost_usd"] == pytest.approx(server.billed + 13 * 0.25)


@pytest.mark.slow
@pytest.mark.skipif(bool(why_unavailable()), reason="needs bubblewrap")
def test_in_a_blind_study_an_agent_stays_in_its_sandbox(server):
    body = """
max_usd_per_case = 0.5
async def predict(self, case):
    assert "CHAT_API_KEY" not in os.environ
    self.spend(case, 0.5)
    own, asked = await asyncio.gather(self.consult(case, self.options.llm), self.ask(case, "llm", case.text()))
    return own if str(int(own)) in asked else 1
"""
    patients(4).write_csv("events.csv")
    model = {"use": "mine", "llm": server.model("chat")}
    harness.freeze(**study(model=model, plugin=plugin(ONE_MODEL + body), data="events.csv", budget=5))
    assert server.url in next(Path("run/frozen").glob("000000-*.json")).read_text()
    harness.predict(out="run")
    results = harness.score(out="run")
    assert set(statuses(results).values()) == {"accepted"}
    assert sorted(results.predictions["value"]) == right_answers(4)
    assert results["execution"][0]["cost_usd"] == pytest.approx(server.billed + 2)
    shown = cli("show", "out=run").stdout
    assert all(text in shown for text in (": ask", "It reported $0.50"))
