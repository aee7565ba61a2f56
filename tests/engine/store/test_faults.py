"""Each fault gets a clear message, and costs nothing that was finished."""

import json
import logging
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from support import COMMAND, ask, cli, journal, lines, patients, plugin, study

import harness
from harness.plugin import loading
from harness.process.sandbox import why_unavailable

needs_mounts = pytest.mark.skipif(
    bool(why_unavailable()), reason="needs bubblewrap, to mount a small or read-only disk"
)
COUNTED = """
def predict(self, case):
    with open("calls", "a") as file:
        print(case.id, file=file)
    if len(open("calls").readlines()) == 30 and Path("disk").is_dir():
        os.system("cat /dev/zero > disk/filler 2> /dev/null")
    return 100 + case.value("N")
"""


@pytest.fixture
def words():
    patients(60).write_parquet("events.parquet")
    given = ["task=os_breast", "data=events.parquet", f"plugin={plugin(COUNTED)}", "model=mine", "concurrency=1"]
    return [*given, "split.development=0", "scoring.bootstrap=10"]


@pytest.fixture
def logged(monkeypatch):
    messages = []
    monkeypatch.setattr(logging.getLogger("harness"), "warning", lambda text, *values: messages.append(text % values))
    return messages


def snapshot():
    return {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}


@pytest.mark.slow
@needs_mounts
def test_a_disk_that_fills_up_loses_no_prediction(words):
    Path("disk").mkdir()
    script = '"$@"; echo first $?; rm disk/filler; "$@" > /dev/null 2>&1; echo second $?'
    mount = ["bwrap", "--dev-bind", "/", "/", "--size", "8000000", "--tmpfs", str(Path("disk").absolute())]
    done = subprocess.run(
        [*mount, "sh", "-c", script, "sh", *COMMAND, "run", *words, "out=disk/run"], capture_output=True, text=True
    )
    assert done.stdout.split() == ["first", "2", "second", "0"]
    assert "Error: the disk of disk/run is full" in done.stderr
    assert "Traceback" not in done.stderr
    assert len(lines("calls")) <= len(set(lines("calls"))) + 1 == 61


@pytest.mark.slow
@needs_mounts
def test_a_read_only_folder_is_named_and_left_whole(words):
    cli("run", *words, "out=run")
    before, path = snapshot(), str(Path("run").absolute())
    for command in (["run", *words], ["plan", *words], ["score"], ["show"]):
        mount = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", path, path]
        done = subprocess.run([*mount, *COMMAND, *command, "out=run"], capture_output=True, text=True)
        assert (done.returncode, "the run folder run is read-only" in done.stderr) == (2, True), done.stderr
    assert snapshot() == before


def damage(position):
    with Path("run/journal.sqlite").open("r+b") as file:
        file.seek(position // 4096 * 4096)
        file.write(b"\xff" * 4096)


@pytest.mark.slow
def test_a_damaged_journal_is_found_first_and_repair_saves_the_rest(words):
    words = [*words, "repetitions=5"]
    cli("run", *words, "out=run")
    assert "is not damaged" in cli("repair", "out=run").stdout
    damage(Path("run/journal.sqlite").read_bytes().rindex(lines("calls")[150].encode()))
    before = snapshot()
    assert "run/journal.sqlite is damaged" in cli("run", *words, "out=run", status=2).stderr
    assert snapshot() == before
    cli("repair", "out=run")
    cli("run", *words, "out=run")
    assert 300 < len(lines("calls")) < 350  # a page holds about 45
    assert Path("run/predictions.csv").read_bytes() == before[Path("run/predictions.csv")]
    assert next(Path("run").glob("damaged-*/journal.sqlite")).read_bytes() == before[Path("run/journal.sqlite")]


@pytest.mark.slow
def test_paid_calls_outlive_the_loss_of_their_jobs(server):
    first = ask(server.model("openai"))
    damage(4096 * (journal("SELECT rootpage FROM sqlite_master WHERE name = 'jobs'")[0][0] - 1))
    assert "Saved 0 attempts and 40 model calls" in cli("repair", "out=run").stdout
    again = ask(server.model("openai"))
    assert len(server.calls) == 40
    assert again.execution["cost_usd"].to_list() == pytest.approx(first.execution["cost_usd"].to_list())


def test_a_disk_that_fills_during_a_model_call_fails_no_case(server, monkeypatch):
    def full(*_, **__):
        error = sqlite3.OperationalError("database or disk is full")
        error.sqlite_errorname = "SQLITE_FULL"
        raise error

    monkeypatch.setattr("harness.store.ledger.Ledger.open", full)
    with pytest.raises(harness.InputError, match="the disk of run is full"):
        ask(server.model("chat"))
    assert (journal("SELECT * FROM attempts"), server.calls) == ([], [])


def test_other_damaged_or_newer_files_are_named():
    harness.predict(out=harness.prepare(**study(model="random")))
    Path("run/evidence/os_breast/splits.parquet").write_text("junk")
    with pytest.raises(harness.InputError, match="a Parquet file in run is damaged"):
        harness.score(out="run")
    with closing(sqlite3.connect("run/journal.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    before = snapshot()
    with pytest.raises(harness.InputError, match=r"journal\.sqlite has format 2; upgrade"):
        harness.run(**study(model="random"))
    assert snapshot() == before
    Path("run/protocol.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(harness.InputError, match=r"protocol\.json has format 2; upgrade"):
        harness.score(out="run")


@pytest.mark.slow
def test_an_import_that_hangs_is_ended_at_its_line(monkeypatch, logged):
    harness.plan(**study(model="random"))  # so that the installed plugins are loaded already
    monkeypatch.setattr(loading, "SECONDS_TO_WARN", 0.3)
    monkeypatch.setattr(loading, "SECONDS_TO_LOAD", 5.0)
    Path("stuck.py").write_text("import time\ntime.sleep(600)\n")
    with pytest.raises(harness.InputError, match=r"stuck\.py, line 2: TimeoutError: it had not loaded after 5 seconds"):
        harness.run(**study(plugin="stuck.py"))
    assert any("stuck.py is still loading" in line for line in logged)
    with pytest.raises(harness.InputError, match=r"stuck\.py had not loaded after 5 seconds"):
        harness.freeze(**study(plugin="stuck.py", blind={"waive_isolation": True}))


@pytest.mark.slow
def test_a_fit_that_hangs_costs_only_its_own_model(logged):
    stuck = plugin("def fit(self, cases, labels):\n    time.sleep(600)\ndef predict(self, case):\n    return 1")
    out = harness.prepare(**study(plugin=stuck, model=["mine", "random"], timeout=2, fit_timeout=5))
    results = harness.score(out=harness.predict(out=out))
    assert results.execution["failed"].to_list() == [40, 0]
    assert results["failures"][0]["first_error"] == "it was still loading or fitting after the fit_timeout of 5 seconds"
    assert "mine is still loading or fitting after 2 s. Its fit_timeout is 5 s." in logged


@pytest.mark.slow
def test_an_async_fit_that_blocks_is_warned_of_once(logged):
    slow = plugin("async def fit(self, cases, labels):\n    time.sleep(3)\ndef predict(self, case):\n    return 1")
    harness.predict(out=harness.prepare(**study(plugin=slow, model="mine", split={"folds": 2}, timeout=1)))
    (warning,) = [line for line in logged if "fitting" in line]
    assert "If it hangs, press Ctrl-C and resume with fit_timeout=SECONDS" in warning


@needs_mounts
def test_a_full_disk_under_an_export_is_not_blamed_on_the_run_folder():
    harness.freeze(task="os_breast", model="random", out="run")
    Path("stick").mkdir()
    mount = ["bwrap", "--dev-bind", "/", "/", "--size", "8192", "--tmpfs", str(Path("stick").absolute())]
    done = subprocess.run([*mount, *COMMAND, "export", "out=run", "to=stick/run"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("No space left")) == (2, 1)
    assert done.stderr.startswith("Error: to: stick/run was not written")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"permutations": 10_001}, "permutations: input should be less than or equal to 10000"),
        ({"repetitions": 1001}, "repetitions: input should be less than or equal to 1000"),
        ({"model": [{"use": "cox", "name": str(n)} for n in range(101)]}, "model: .* at most 100 items"),
        ({"split": {"folds": 20, "repeats": 100}, "permutations": 100}, "the limit is 100,000 splits"),
        ({"data": patients(51), "subgroups": "N"}, "at most 50 values"),
    ],
)
def test_input_past_a_limit_is_refused_before_anything_is_written(settings, message):
    with pytest.raises(harness.InputError, match=message):
        harness.run(**study(**settings))
    assert not Path("run").exists()
