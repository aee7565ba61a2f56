"""The tutorials, as they are written. The blind study's is in `engine/blind/test_walk_through.py`."""

import json
import re
import shlex
from pathlib import Path

import pytest
from blind_support import command_line
from support import ROOT, score_of

import harness


def steps(name):
    """Each block of a tutorial: the file that it is to be saved as, if any, its language and its text."""
    page = (ROOT / "docs/tutorials" / name).read_text()
    return re.findall(r"(?:as `([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", page, re.DOTALL)


def follow(name):
    """Do what a tutorial says, check the output that it quotes, and return what each command printed."""
    printed = []
    for file, language, text in steps(name):
        if file:
            Path(file).write_text(text)
        elif language == "python":
            exec(text, {})
        elif language == "sh":
            commands = [shlex.split(line)[1:] for line in text.splitlines()]
            printed += [" ".join(command_line(*words).split()) for words in commands if words[0] != "view"]
        elif language == "text":
            assert [line for line in text.splitlines() if line not in printed[-1]] == []
    return printed


@pytest.mark.slow
def test_your_table():
    follow("your-table.md")
    assert "cannot be told apart" in Path("runs/survival/report.html").read_text()
    assert re.search(r"\| cox \| 0\.6[56]", Path("runs/survival/tables/survival_all-leaderboard.md").read_text())
    assert list(Path("runs/five_years/charts").glob("*-subgroups.pdf"))


@pytest.mark.slow
def test_your_model():
    _, _, save_the_table = steps("your-table.md")[0]
    exec(save_the_table, {})
    follow("your-model.md")
    objects = harness.score(out="runs/mine", bootstrap=0)
    assert score_of(objects, "mine")["value"] > score_of(objects, "size")["value"] > 0.5
    added = harness.score(out="runs/nodes", bootstrap=0)
    assert added.execution["model", "failed"].rows() == [("nodes", 0), ("receptors", 0), ("by_grade", 0)]
    assert score_of(added, "by_grade", metric="brier")["evaluated"] == 448
    assert score_of(added, "by_grade")["value"] > 0.5


@pytest.mark.slow
def test_frontier_models(batches, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{batches.url}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", batches.url)
    bounds, _, estimate, cut, finished = follow("frontier-models.md")
    assert re.search(r"\$[\d.]+ to \$[\d.]+", bounds)
    assert "With 48 test events before the horizon" in bounds
    assert "With sample.controls=3" in estimate

    pilot = float(re.search(r"has used \$(\d+\.\d+)", cut)[1])
    expected = sum(map(float, re.findall(r"about \$(\d+\.\d+)", cut)))
    assert pilot + expected == pytest.approx(batches.billed, rel=0.2)
    assert f"API spend in this run folder: ${batches.billed:.2f}" in finished
    assert "later round" not in finished

    for paid in json.loads(Path("runs/frontier/results.json").read_text())["execution"][1:]:
        assert paid["cost_per_prediction_usd"] == pytest.approx(paid["cost_usd"] / paid["predictions"], rel=0.1)
