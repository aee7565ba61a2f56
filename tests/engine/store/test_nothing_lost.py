"""A refused command changes nothing, replaced results are kept, and the folder is private."""

import json
import logging
import os
import shutil
import signal
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import COMMAND, ROOT, hear_ctrl_c, journal, patients, plugin, study

import harness
from harness.store.folder import RunFolder

SMALL = study(data=patients(12), model="random", scoring={"bootstrap": 0, "metrics": "harrell_c"})
REFUSES = """
def check(self, cases):
    raise harness.InputError("these cases will not do")
def predict(self, case):
    return 1
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return harness.run(**SMALL | {"out": tmp_path_factory.mktemp("finished")}).out


@pytest.fixture
def run(finished):
    subprocess.run(["cp", "-a", finished, "run"], check=True)
    return Path("run")


@pytest.fixture
def said(monkeypatch):
    messages = []
    monkeypatch.setattr(logging.getLogger("harness"), "warning", lambda text, *values: messages.append(text % values))
    return messages


def snapshot(folder=Path("run")):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def is_private(path):
    return not Path(path).stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


@pytest.mark.parametrize("command", [harness.run, harness.predict])
@pytest.mark.parametrize(
    ("more", "message"),
    [({}, "give a cap"), ({"budget": 1, "deidentified": False}, "free text"), ({"budget": 1}, "key")],
)
def test_a_command_that_is_refused_before_any_call_changes_no_byte(
    run, server, said, monkeypatch, command, more, message
):
    monkeypatch.delenv("OPENAI_API_KEY")
    before = snapshot()
    other_cohort = {"data": patients(13), "seed": 3} if command is harness.run else {}
    with pytest.raises((harness.InputError, harness.Stopped), match=message):
        command(**SMALL | {"model": server.model("openai")} | more | other_cohort)
    assert snapshot() == before
    assert said == []


def test_a_refusal_after_paid_calls_restores_all_but_keeps_the_calls(run, server):
    before = snapshot()
    settings = SMALL | {"data": patients(13), "plugin": plugin(REFUSES), "budget": 10}
    with pytest.raises(harness.InputError, match="will not do"):
        harness.run(**settings | {"model": [server.model("openai"), "mine"]})
    assert snapshot() | {Path("journal.sqlite"): None} == before | {Path("journal.sqlite"): None}
    assert harness.score(out=run)["scores"] == json.loads(before[Path("results.json")])["scores"]
    harness.predict(out=harness.prepare(**settings | {"model": server.model("openai")}))
    assert len(server.calls) == len(journal("SELECT * FROM calls")) == 13


def test_a_folder_that_lacks_its_salt_does_not_buy_its_calls_again(server):
    settings = SMALL | {"model": server.model("openai"), "budget": 10, "limit": 2}
    harness.predict(out=harness.prepare(**settings))
    shutil.rmtree("run/answers")
    with pytest.raises(harness.InputError, match="no answers/salt, so they would all be made again"):
        harness.run(**settings)
    harness.predict(out="run")
    assert len(server.calls) == 2


@pytest.mark.parametrize("first", [harness.prepare, harness.freeze])
def test_a_refused_first_predict_leaves_no_journal(server, first):
    first(**SMALL | {"model": server.model("openai")})
    before = snapshot()
    with pytest.raises(harness.InputError, match="give a cap"):
        harness.predict(out="run")
    assert snapshot() == before


def test_a_refused_kit_leaves_the_preparation():
    harness.prepare(**SMALL)
    before = snapshot()
    with pytest.raises(harness.InputError, match="cross-validated"):
        harness.kit(**SMALL | {"split": {"folds": 2}})
    assert snapshot() == before


def test_a_refused_first_command_leaves_no_folder():
    refusing = {"plugin": plugin(REFUSES), "model": "mine", "out": "runs/new"}
    with pytest.raises(harness.InputError, match="will not do"):
        harness.run(**SMALL | refusing)
    with pytest.raises(harness.InputError, match="cross-validated"):
        harness.freeze(**SMALL | {"split": {"folds": 2}, "out": "runs/new"})
    assert not Path("runs").exists()


def test_different_results_are_kept_and_the_same_are_not(run, said):
    (run / "charts/mine.txt").write_text("the user's own")
    harness.run(**SMALL)
    assert not (run / "history").exists()
    assert said == []

    before = snapshot()
    harness.score(out=harness.predict(out=harness.prepare(**SMALL | {"seed": 1})))
    (entry,) = (run / "history").iterdir()
    assert said == [f"The earlier results were replaced. They are kept in {entry}."]
    kept = snapshot(entry)
    assert kept.items() <= before.items()
    assert {"results.json", "predictions.csv", "report.html", "protocol.json", "charts", "tables"} <= set(
        map(str, kept)
    )
    assert list((run / "charts").iterdir()) == [run / "charts/mine.txt"]

    harness.score(out=run, horizon_days=500)
    harness.score(out=harness.predict(out=run), horizon_days=500)
    assert [path.name[:4] for path in sorted((run / "history").iterdir())] == ["0001", "0002"]


def test_a_folder_that_was_made_beforehand_is_closed_and_ignored(run):
    Path("made").mkdir(mode=0o755)
    (run / ".gitignore").unlink()
    run.chmod(0o755)
    for out in (harness.prepare(**SMALL | {"out": "made"}), harness.score(out=run).out):
        assert is_private(out)
        assert (out / ".gitignore").read_text() == "*\n"


def test_in_a_folder_of_other_things_only_the_runs_own_files_are_closed_and_ignored():
    Path().chmod(0o755)
    Path(".gitignore").write_text("*.pyc")
    Path("analysis.R").touch()
    subprocess.run(["git", "init", "-q"], check=True)
    own = set(Path().iterdir())
    umask = os.umask(0o022)
    harness.score(out=harness.predict(out=harness.prepare(**SMALL | {"out": "."})))
    assert os.umask(umask) == 0o022
    assert not is_private(".")
    assert all(map(is_private, set(Path().iterdir()) - own))
    untracked = subprocess.run(["git", "ls-files", "-o", "--exclude-standard"], capture_output=True, text=True).stdout
    assert untracked.split() == [".gitignore", "analysis.R"]
    assert Path(".gitignore").read_text().startswith("*.pyc\n")


def test_a_kit_and_a_release_are_for_sharing_and_an_export_is_not(run):
    Path("ordinary").mkdir()
    harness.freeze(**SMALL | {"split": {"development": 0.5}, "out": "blind"})
    for shared in (harness.kit(out="blind"), harness.release(out=run)):
        assert shared.stat().st_mode == Path("ordinary").stat().st_mode
    assert is_private(harness.export(out="blind"))


def test_plan_writes_nothing_outside_the_folder_and_works_beside_a_run(run, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "nowhere")
    before = snapshot()
    with RunFolder(run).locked():
        assert [line["pending"] for line in harness.plan(**SMALL)["work"]] == [0]
    assert snapshot() == before
    with RunFolder(run).scratch() as planning, RunFolder(run).locked():
        assert planning.path.exists()


@pytest.mark.parametrize("module", ["typer", "polars", "harness_plugins"])
def test_ctrl_c_during_start_up_exits_with_130_even_if_a_library_swallows_it(module):
    Path("sitecustomize.py").write_text(
        "import signal, sys\nclass Finder:\n    def find_spec(name, *others):\n"
        f"        if name == {module!r}:\n"
        f"            try: signal.raise_signal({int(signal.SIGINT)})\n"
        "            except KeyboardInterrupt: raise ImportError from None\n"
        "sys.meta_path.insert(0, Finder)\n"
    )
    options = {"env": os.environ | {"PYTHONPATH": "."}, "preexec_fn": hear_ctrl_c, "capture_output": True, "text": True}
    done = subprocess.run([*COMMAND, "run", "task=os_breast"], **options)
    assert (done.returncode, done.stderr[:12], done.stderr.count("\n")) == (130, "Interrupted.", 1)


def test_a_folder_of_0_3_with_a_history_opens_and_its_earlier_results_can_be_reported():
    shutil.copytree(ROOT / "tests/format_1/history_0.3.0", "run")
    (earlier,) = Path("run/history").iterdir()
    assert harness.report(out=earlier).exists()
    assert harness.score(out="run", horizon_days=300)["cohorts"][0]["masked"] == {"date": 4, "record number": 4}
    assert sorted(path.name[:4] for path in Path("run/history").iterdir()) == ["0001", "0002"]
