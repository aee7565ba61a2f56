import re
import runpy
import shlex

import pytest
import yaml
from omics_support import hodgkin_like, saved, soft
from support import ROOT, cli

import harness

PAGE = (ROOT / "docs/reference/classifiers.md").read_text()
HOW_TO = (ROOT / "docs/how-to/classes.md").read_text()
PAPERS = (ROOT / "docs/methods/papers.md").read_text()
COMMANDS = sorted(
    {
        line.strip()
        for line in re.findall(r"harness run (?:task=response_hodgkin|examples/hodgkin)[^`#\n]*", HOW_TO + PAPERS)
    }
)


@pytest.fixture
def series():
    return saved(soft(*hodgkin_like(36, 10, shift=3)), "GSE132348_family.soft.gz")


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_the_documented_commands_are_valid(series, command):
    words = [str(ROOT / word) if word.startswith("examples/") else word for word in shlex.split(command)[2:]]
    assert f"data={series.name}" in words
    assert "36 eligible" in cli("plan", *words).stdout


@pytest.mark.slow
def test_the_sweep_runs(series):
    results = harness.run(
        ROOT / "examples/hodgkin/sweep.yaml", data=series, split={"folds": 2}, scoring={"bootstrap": 0}
    )
    assert results.execution["failed"].to_list() == [0] * 13


@pytest.mark.slow
def test_the_documented_steps_run(series, capsys):
    (model,) = yaml.safe_load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])["model"]
    model["tune"]["trials"] = 1
    results = harness.run(task="response_hodgkin", data=series, model=model, split={"folds": 2})
    assert results.execution["failed"].to_list() == [0]
    capsys.readouterr()
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
    assert float(capsys.readouterr().out) > 0.8


def test_selecting_on_all_samples_finds_signal_in_noise(capsys):
    path = saved(soft(*hodgkin_like(60, 150, shift=0)))
    runpy.run_path(str(ROOT / "examples/hodgkin/setting_one.py"))["main"](path, "1")
    leaky, honest = (float(re.search(r"\d\.\d\d", line)[0]) for line in capsys.readouterr().out.splitlines()[2:])
    assert leaky > 0.8
    assert honest < 0.65
