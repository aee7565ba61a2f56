import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import cli

import harness


def test_the_default_run_shows_progress_a_leaderboard_and_the_report():
    done = cli("run", "task=os_breast")
    assert "os_breast, forest: 619/619" in done.stderr
    for text in ("Uno's C", "cox", "forest", "text_probe", "random", "starts at surgery", "runs/os_breast/report.html"):
        assert text in done.stdout
    assert Path("runs/os_breast/report.html").exists()


@pytest.mark.slow
def test_the_stages_alone_give_the_same_scores_as_run():
    settings = ["task=ttnt_lung", "data.subjects=120", "scoring.bootstrap=100"]
    assert "SIMULATED" in cli("plan", *settings).stdout
    assert not list(Path().iterdir())
    cli("prepare", *settings)
    cli("predict", "task=ttnt_lung", "model=cox", "model.alpha=5")
    assert "SIMULATED" in cli("score", "out=runs/ttnt_lung").stdout
    cli("report", "out=runs/ttnt_lung")
    model = {"use": "cox", "alpha": 5}
    whole = harness.run(task="ttnt_lung", data={"subjects": 120}, model=model, scoring={"bootstrap": 100}, out="whole")
    assert json.loads(Path("runs/ttnt_lung/results.json").read_text())["scores"] == whole["scores"]
    assert "prepared with another seed" in cli("predict", "task=ttnt_lung", "seed=4", status=2).stderr
    assert "has not answered" in cli("score", "task=ttnt_lung", "model=forest", status=2).stderr
    assert "other repetitions" in cli("score", "task=ttnt_lung", "repetitions=3", status=2).stderr
    assert "other models or settings" in cli("report", "task=ttnt_lung", "scoring.bootstrap=5", status=2).stderr
    harness.score(out="runs/ttnt_lung", horizon_days=99)
    assert not Path("runs/ttnt_lung/report.html").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "task=os_brest"], "did you mean 'os_breast'?"),
        (["run", "os_breast"], "expected key=value"),
        (["run", "absent.yaml"], "No such file"),
        (["score", "labels=a.csv"], "give both"),
        (["predict", "out=nowhere"], "run 'harness prepare' first"),
        (["report", "out=nowhere"], "run 'harness score' first"),
    ],
)
def test_bad_input_exits_with_2_and_one_line(words, message):
    (line,) = cli(*words, status=2).stderr.splitlines()
    assert message in line


def test_help_imports_neither_polars_nor_a_plugin():
    trace = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "harness", "--help"], capture_output=True, text=True
    )
    assert "new-plugin" in trace.stdout
    assert not any(name in trace.stderr for name in ("polars", "numpy", "pydantic", "harness_plugins"))


def test_a_folder_of_the_users_own_or_of_a_newer_format_is_left_alone():
    Path("mine/evidence").mkdir(parents=True)
    with pytest.raises(harness.InputError, match="is no run folder"):
        harness.prepare(task="os_lung", out="mine")
    Path("mine/protocol.json").write_text('{"format": 99}')
    with pytest.raises(harness.InputError, match="upgrade onco-harness"):
        harness.prepare(task="os_lung", out="mine")
    assert Path("mine/evidence").exists()
