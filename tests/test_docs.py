import re
import runpy
import shlex
from pathlib import Path

import pytest
from blind_support import command_line
from sksurv.datasets import load_gbsg2
from stand_in import KEY
from support import ROOT, ask, patients, row, score_of, table

import harness

PAGES = (
    "how-to/cluster",
    "how-to/dated-records",
    "how-to/external-validation",
    "how-to/sample",
    "how-to/score-predictions",
    "reference/commands",
    "reference/images",
    "reference/tasks",
)
"""The pages of a feature with files of its own are run beside that feature's tests."""


def block(page, language, position=0):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[position]


@pytest.fixture
def gbsg2():
    features, outcomes = load_gbsg2()
    rows = features.assign(time=outcomes["time"], cens=outcomes["cens"].astype(int))
    for name, part in {"gbsg2": rows, "ours": rows[::2], "theirs": rows[1::2]}.items():
        part.to_csv(f"{name}.csv", index=False)


@pytest.mark.usefixtures("gbsg2")
@pytest.mark.parametrize(
    "page", ["../README.md", *(pytest.param(f"{name}.md", marks=pytest.mark.slow) for name in PAGES)]
)
def test_the_commands_of_a_page_run(page, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    patients(60).write_csv("events.csv")
    Path("labels.csv").write_text("subject_id,days,event\na,10,1\nb,20,0\n")
    Path("mine.csv").write_text("subject_id,days\na,5\nb,9\n")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    commands = [shlex.split(line, comments=True) for text in blocks for line in text.splitlines()]
    commands = [words[1:] for words in commands if words[0] == "harness"]
    assert commands
    for words in commands:
        assert command_line(*words)


@pytest.mark.usefixtures("gbsg2")
def test_the_notebook_call_of_the_readme_shows_its_results():
    *setup, call = block("../README.md", "python").splitlines()
    names = {}
    exec("\n".join(setup), names)
    results = eval(call, names)
    assert score_of(results, "GradientBoostingSurvivalAnalysis")["value"] > 0.6
    assert "<img" in results._repr_html_()


@pytest.mark.slow
def test_the_example_study_runs():
    results = harness.run(ROOT / "examples/study.yaml", out="run")
    assert (
        results.execution["model", "failed"].rows()
        == [(m, 0) for m in ("cox", "large_forest", "age_rule", "random")] * 2
    )


@pytest.mark.slow
def test_the_documented_plugin_and_check_run(capsys):
    Path("age_rule.py").write_text(block("how-to/plugins.md", "python"))
    results = harness.run(task="os_breast", plugin="age_rule.py", model=["cox", "age_rule"])
    exec(block("methods/statistics.md", "python"), {})
    assert float(capsys.readouterr().out) == pytest.approx(score_of(results, "cox")["value"])
    assert score_of(results, "age_rule")["value"] > 0.5


def test_the_documented_event_table_is_read():
    Path("events.csv").write_text(block("reference/data.md", "csv"))
    assert harness.plan(task="os_breast", data="events.csv", split={"development": 0})["cohorts"][0]["test"] == 1


def test_the_settings_page_is_up_to_date():
    assert runpy.run_path(ROOT / "docs/settings.py")["page"]() == (ROOT / "docs/reference/settings.md").read_text()


@pytest.mark.slow
def test_the_documented_classifier_runs():
    Path("nearest_mean.py").write_text(block("how-to/plugins.md", "python", 1))
    results = harness.run(task="all_subtype", plugin="nearest_mean.py", model="nearest_mean")
    assert results.scores.filter(metric="accuracy", view="penalised", group="all")["value"].item() > 0.7


@pytest.mark.slow
def test_the_documented_adapter_runs(server, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", KEY)
    Path("acme.py").write_text(block("how-to/plugins.md", "python", 3))
    server.fault = lambda call: "rate_limit" if len(server.calls) == 1 else None
    results = ask(server.model("chat", use="acme/small"), plugin="acme.py", limit=3)
    assert results["execution"][0]["failed"] == 0
    assert results["execution"][0]["cost_usd"] == pytest.approx(server.billed)

    Path("acme.py").write_text(
        block("how-to/plugins.md", "python", 3).replace("body = {", 'body = {"temperature": 1, ')
    )
    ask(server.model("chat", use="acme/small"), plugin="acme.py", limit=3)
    assert sum("temperature" in call.body for call in server.calls) == 3


@pytest.mark.slow
def test_the_documented_class_task_runs():
    Path("response.yaml").write_text(block("reference/tasks.md", "yaml"))
    rows = [(-5, "DIAGNOSIS//lymphoma"), (0, "SAMPLE")]
    rows = [row(f"p{n}", *each) for n in range(60) for each in [*rows, (0, "MARKER", n % 2 + n % 5)]]
    rows += [row(f"p{n}", 60, "RESPONSE", text=("negative", "positive")[n % 2]) for n in range(60)]
    results = harness.run(task="response.yaml", data=table(rows))
    assert results.execution["model", "failed"].rows() == [("logistic", 0), ("random", 0)]
    assert results["cohorts"][0]["classes"] == {"negative": 30, "positive": 30}
