"""A real scheduler and real worker processes, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import polars as pl
import pytest
from blind_support import frozen_study, needs_bubblewrap
from classes import class_study
from support import COMMAND, cli, hear_ctrl_c, journal, lines, patients, plugin, study, wait_until

import harness

distributed = pytest.importorskip("distributed", reason="needs the cluster extra")

HELD = """
def fit(self, cases, labels):
    self.longest, self.calls = labels["days"].max(), 0

def predict(self, case):
    with open(Path(__file__).with_name("calls"), "a") as file:
        print(os.getpid(), case.id, file=file)
    self.calls += 1
    while self.calls > 10 and Path(__file__).with_name("hold").exists():
        time.sleep(0.01)
    return self.longest + 100 - case.value("N")
"""


@pytest.fixture
def scheduler(tmp_path):
    """Its address. The two workers have no nanny, so one that is killed stays dead, and they start elsewhere."""
    file, here = (
        tmp_path / "scheduler.json",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    dask, quiet = [sys.executable, "-m", "dask"], {"stderr": subprocess.DEVNULL, "cwd": tmp_path.parent}
    quiet["env"] = os.environ | {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False"}
    started = [subprocess.Popen([*dask, "scheduler", *here, "--port", "0", "--scheduler-file", file], **quiet)]
    worker = [*dask, "worker", *here, "--scheduler-file", file, "--no-nanny", "--nthreads", "1"]
    started += [subprocess.Popen(worker, **quiet) for _ in range(2)]
    try:
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address) as client:
            client.wait_for_workers(2)
        yield address
    finally:
        for process in started:
            process.kill()
            process.wait()


def scored(**settings):
    later = {key: settings[key] for key in ("executor", "workers") if key in settings}
    return harness.score(out=harness.predict(out=harness.prepare(**settings), **later))


@pytest.mark.slow
def test_images_and_folds_give_the_scores_of_one_process(scheduler):
    data = {"use": "simulated", "subjects": 30, "cancer": "lung", "images": True}
    imaged = {"task": "ttnt_lung", "data": data, "evidence": ["ehr", "all"], "model": ["cox", "random"]}
    for settings in (imaged, class_study(split={"folds": 3, "repeats": 2}, permutations=2)):
        here, there = scored(**settings | {"out": "here"}), scored(**settings | {"out": "there", "executor": scheduler})
        assert there["scores"] == here["scores"]
        assert there["permutations"] == here["permutations"]
        assert there.predictions.equals(here.predictions)
        assert len(journal("SELECT * FROM attempts", "there")) == len(journal("SELECT * FROM attempts", "here"))
        assert scheduler not in Path("there/protocol.json").read_text()
    assert there["seen"] == here["seen"]


@pytest.mark.slow
def test_killing_a_worker_loses_nothing(scheduler):
    patients(60).write_parquet("events.parquet")
    words = ["task=os_breast", "data=events.parquet", f"plugin={plugin(HELD)}", "model=mine", "split.folds=2"]
    Path("hold").touch()
    run = subprocess.Popen([*COMMAND, "run", *words, "concurrency=1", "out=run", f"executor={scheduler}"])
    wait_until(lambda: lines("calls"))
    pid = lines("calls")[0].split()[0]

    def made():
        return {(id,) for by, id in map(str.split, lines("calls")) if by == pid}

    wait_until(lambda: len(made()) == 11 and len(made().intersection(journal("SELECT case_id FROM attempts"))) == 10)
    os.kill(int(pid), signal.SIGKILL)
    Path("hold").unlink()
    assert run.wait(120) == 0
    assert len({line.split()[0] for line in lines("calls")}) == 2
    assert journal("SELECT count(*), count(DISTINCT case_id) FROM attempts") == [(60, 60)]
    assert len(lines("calls")) == 61  # only what was in flight is done again
    cli("run", *words, "out=alone")
    assert pl.read_csv("run/predictions.csv").equals(pl.read_csv("alone/predictions.csv"))


@pytest.mark.slow
def test_a_fault_of_the_workers_is_named_as_theirs_and_their_profiler_is_warned_of(scheduler, caplog):
    with distributed.Client(scheduler) as client:
        client.run(lambda: __import__("dask").config.set({"distributed.worker.profile.enabled": True}) and None)
    Path("only_here").touch()
    body = "Path('only_here').read_text()\ndef predict(self, case): return 1"
    with pytest.raises(harness.InputError, match=r"executor: on a worker: plugin: .*mine\.py.*at the same paths"):
        scored(**study(plugin=plugin(body), model="mine", executor=scheduler))
    assert ("PROFILE__ENABLED=False" in caplog.text) == (sys.version_info < (3, 12))


@pytest.mark.slow
def test_local_workers_have_no_profiler():
    body = """
    def predict(self, case):
        import distributed
        return 2 if "profile" in distributed.get_worker().periodic_callbacks else 1
    """
    results = scored(**study(plugin=plugin(body), model="mine", limit=2, executor="dask", workers=1))
    assert results.predictions["value"].to_list() == [1, 1]


@pytest.mark.slow
def test_a_fit_that_hangs_on_a_worker_is_told_to_the_coordinator(scheduler):
    patients().write_parquet("events.parquet")
    stuck = plugin("def fit(self, cases, labels):\n    time.sleep(600)\ndef predict(self, case):\n    return 1")
    cli("prepare", "task=os_breast", "data=events.parquet", f"plugin={stuck}", "model=mine", "out=run")
    said = cli("predict", "out=run", "timeout=1", "fit_timeout=4", f"executor={scheduler}").stderr
    assert "Warning: mine is still loading or fitting after 1 s" in said
    assert "after the fit_timeout of 4 seconds" in said


@pytest.mark.slow
@needs_bubblewrap
def test_a_worker_that_cannot_isolate_is_refused_and_fails_no_case(scheduler):
    frozen_study(blind={})
    with distributed.Client(scheduler) as client:
        client.run(lambda: os.environ.update(PATH=""))
    with pytest.raises(harness.InputError, match="on a worker: the model random must be isolated"):
        harness.predict(out="run", executor=scheduler)
    assert not Path("run/journal.sqlite").exists()


@pytest.mark.slow
def test_a_run_that_loses_every_worker_says_that_it_waits(scheduler):
    patients().write_parquet("events.parquet")
    dying = plugin("def predict(self, case):\n    os._exit(1)")
    words = ["task=os_breast", "data=events.parquet", f"plugin={dying}", "model=mine", f"executor={scheduler}"]
    with Path("log").open("w") as log, subprocess.Popen([*COMMAND, "run", *words], stderr=log) as run:
        try:
            wait_until(lambda: "The scheduler has no worker" in Path("log").read_text())
            assert run.poll() is None
        finally:
            run.kill()


@pytest.mark.slow
def test_ctrl_c_ends_local_workers_without_a_traceback():
    patients(60).write_parquet("events.parquet")
    words = ["task=os_breast", "data=events.parquet", f"plugin={plugin(HELD)}", "model=mine", "concurrency=1"]
    command = [*COMMAND, "run", *words, "executor=dask", "workers=1"]
    Path("hold").touch()
    run = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=hear_ctrl_c)
    wait_until(lambda: lines("calls"))
    os.killpg(run.pid, signal.SIGINT)
    said = run.communicate(timeout=60)[1]
    assert (run.returncode, "Traceback" in said) == (130, False)


@pytest.mark.slow
def test_local_workers_serve_a_script_without_a_main_guard_and_api_calls_stay_here(server):
    models = ["cox", server.model("openai")]
    settings = {"task": "os_lung", "model": models, "limit": 20, "budget": 9, "executor": "dask", "workers": 2}
    Path("script.py").write_text(f"import harness\nprint(harness.run(**{settings}).execution['failed'].to_list())")
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=200)
    assert (done.stdout, done.stderr) == ("[0, 0]\n", "")
    assert journal("SELECT count(*) FROM calls", "runs/os_lung") == [(len(server.calls),)] == [(20,)]


@pytest.mark.slow
def test_a_model_that_kills_its_workers_stops_the_run():
    with pytest.raises(harness.Stopped, match="keeps killing its worker"):
        scored(
            **study(
                plugin=plugin("def predict(self, case):\n    os._exit(1)"), model="mine", executor="dask", workers=2
            )
        )


DIES_ONCE = """
def predict(self, case):
    if not Path("died").exists():
        Path("died").touch()
        os._exit(1)
    return 1
"""
GIVES_UP_AT_ONCE = {"distributed.deploy.lost-worker-timeout": "0s"}


@pytest.mark.slow
def test_a_local_worker_comes_back_however_slowly_it_starts():
    with pytest.importorskip("dask").config.set(GIVES_UP_AT_ONCE):
        results = scored(**study(plugin=plugin(DIES_ONCE), model="mine", executor="dask", workers=1))
    assert Path("died").exists()
    assert results.execution["predictions", "failed"].rows() == [(40, 0)]


@pytest.mark.slow
def test_local_workers_that_never_come_back_stop_the_run(monkeypatch):
    monkeypatch.setattr(
        "harness.process.cluster._LOCAL", import_module("harness.process.cluster")._LOCAL | GIVES_UP_AT_ONCE
    )
    monkeypatch.setattr("harness.process.cluster.SECONDS_BETWEEN_LOOKS", 0.2)
    monkeypatch.setattr("harness.process.cluster.SECONDS_TO_RESTART", 0)
    settings = study(plugin=plugin(DIES_ONCE), model="mine")
    with pytest.raises(harness.Stopped, match="none has started again"):
        scored(**settings, executor="dask", workers=1)
    assert scored(**settings).execution["predictions", "failed"].rows() == [(40, 0)]


@pytest.mark.slow
def test_a_worker_that_will_not_exit_is_killed():
    body = """
    def predict(self, case):
        Path("pid").write_text(str(os.getpid()))
        threading.Thread(target=time.sleep, args=[600], daemon=False).start()
        return 1
    """
    results = scored(**study(plugin=plugin(body), model="mine", limit=2, executor="dask", workers=1))
    assert results.execution["failed"].to_list() == [0]
    wait_until(lambda: not Path("/proc", Path("pid").read_text(), "cwd").exists())


@pytest.mark.slow
def test_a_wrong_address_is_refused():
    with pytest.raises(harness.InputError, match="executor: it must be local, dask, or a scheduler's address"):
        harness.run(**study(executor="slurm"))
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(harness.InputError, match="no scheduler"):
        harness.run(**study(model="random", executor=f"tcp://127.0.0.1:{silent.getsockname()[1]}"))
