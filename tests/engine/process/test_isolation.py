import json
import os
import pickle
import shutil
import socket
import sys
from pathlib import Path

import polars as pl
import pytest
from blind_support import OPEN, frozen_study, needs_bubblewrap, said
from classes import class_study
from image_support import picture, with_files
from support import ROOT, journal, plugin, statuses

import harness
import harness_tasks
from harness import InputError
from harness.process import isolation
from harness.stages.predict.local_executor import LocalExecutor

LOOKS_AROUND = """
import json, os, socket

def can(action):
    try:
        action()
    except (OSError, KeyError):
        return False
    return True

def look(here={here!r}):
    return {{
        "answers": can(lambda: open(here + "/run/answers/labels.csv").close()),
        "source": can(lambda: open(here + "/data/events.csv").close()),
        "cohort": can(lambda: open({cohort!r}).close()),
        "neighbour": can(lambda: open(here + "/notes.txt").close()),
        "listener": can(lambda: socket.create_connection(("127.0.0.1", {port}), 5).close()),
        "key": can(lambda: os.environ["MY_API_KEY"]),
        "harness": can(lambda: os.kill({pid}, 0)),
    }}
"""


@pytest.fixture
def surroundings(tmp_path, monkeypatch):
    """A study's source, a key, and a listener of the test's own; and a module that reports which it can reach."""
    monkeypatch.setenv("MY_API_KEY", "not-a-real-key")
    Path("notes.txt").touch()
    Path("data").mkdir()
    with_files(("p0", -5, "radiology", picture("data/a.png").removeprefix("data/"))).write_csv("data/events.csv")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        places = {"here": str(tmp_path), "port": listener.getsockname()[1], "pid": os.getpid()}
        cohort = Path(harness_tasks.__file__).with_name("cohorts") / "rotterdam.csv"
        Path("looking.py").write_text(LOOKS_AROUND.format(**places, cohort=str(cohort)))
        yield {"data": "data/events.csv", "split": {"development": 0}}


def learnt():
    return [json.loads(document) for (document,) in journal("SELECT document FROM learnt ORDER BY job")]


@pytest.mark.slow
@needs_bubblewrap
def test_an_isolated_plugin_reaches_nothing_that_a_waived_one_does(surroundings):
    body = """
    from looking import can, look
    on_import = look()
    can(lambda: Path(__file__).with_name("imported").touch())
    class Options(harness.Options):
        copy_number: int
    def check(self, cases):
        from looking import can, look
        (image,) = [image for case in cases for image in case.images]
        self.seen = {"import": self.on_import, "run": look(), "reads": can(image.read)}
        self.seen["writes"] = can(lambda: image.file.open("ab").close())
    def fit(self, cases, labels): pass
    def learnt(self): return self.seen
    def predict_many(self, cases): return [5] * len(cases)
    """
    models = [{"use": "mine", "name": name, "copy_number": n} for n, name in enumerate(["inside", "outside"])]
    settings = frozen_study(plugin=plugin(body), model=models, blind={"waive_isolation": "outside"}, **surroundings)
    assert not Path("imported").exists()
    results = harness.score(out=harness.predict(**settings))
    inside, outside = learnt()
    assert all([*outside["import"].values(), *outside["run"].values(), outside["writes"]])
    assert inside == dict.fromkeys(["import", "run"], dict.fromkeys(outside["run"], False)) | {
        "reads": True,
        "writes": False,
    }
    assert "inside ran under bubblewrap" in said(results, "Isolation")
    assert "outside ran WITHOUT isolation" in said(results, "Isolation")


@needs_bubblewrap
def test_a_readable_folder_uncovers_neither_the_answers_nor_the_source(surroundings, tmp_path):
    Path("system.py").write_text(
        "import json, looking\ninput()\nprint(json.dumps({'learnt': looking.look()}), flush=True)\n"
        "print(json.dumps({'answers': {json.loads(input())['cases'][0]: 5}}))"
    )
    model = {"use": "command", "run": [sys.executable, "system.py"]}
    frozen_study(model=model, blind={"readable": tmp_path}, limit=1, retries=0, **surroundings)
    results = harness.score(out=harness.predict(out="run"))
    assert {name for name, reached in learnt()[0].items() if reached} == {"neighbour"}
    assert f"also let them read {tmp_path.name}" in said(results, "Isolation")


@needs_bubblewrap
def test_r_runs_isolated_from_the_host_s_own_copy(monkeypatch):
    if not shutil.which("Rscript"):
        pytest.skip("needs Rscript")
    for place in ("submitted", "host/submitted"):
        shutil.copytree(ROOT / "examples/commands", place)
    model = {"use": "command", "run": ["Rscript", Path("submitted/age_rule.R").absolute()], "fit": True}
    harness.freeze(task="os_breast", model=model, out="run")
    harness.export(out="run", to="host/run")
    shutil.rmtree("submitted")
    monkeypatch.chdir("host")
    Path("submitted/age_rule.R").rename("kept")
    with pytest.raises(InputError, match=r"submitted/age_rule\.R does not exist"):
        harness.predict(out="run")
    Path("submitted/age_rule.R").touch()
    with pytest.raises(InputError, match="model command: run changed"):
        harness.predict(out="run")
    Path("kept").rename("submitted/age_rule.R")
    shutil.copy(harness.predict(out="run") / "journal.sqlite", "../run")
    assert harness.score(out="../run").execution["predictions", "failed"].row(0) == (619, 0)


@pytest.mark.slow
@needs_bubblewrap
def test_a_cluster_s_workers_isolate_a_plugin_and_never_import_it(surroundings):
    pytest.importorskip("distributed")
    body = """
    from looking import can, look
    on_import = look()
    can(lambda: Path(__file__).with_name("imported").touch())
    def fit(self, cases, labels): pass
    def learnt(self): return self.on_import
    def predict(self, case): return 5
    """
    frozen_study(plugin=plugin(body), model="mine", blind={}, limit=3, **surroundings)
    host = harness.predict(out=harness.export(out="run"), executor="dask", workers=1)
    shutil.copy(host / "journal.sqlite", "run")
    assert harness.score(out="run").execution["predictions", "failed"].row(0) == (3, 0)
    assert [any(reached.values()) for reached in learnt()] == [False]
    assert not Path("imported").exists()


SEAMS = """
kinds, batch_size = ("class",), 8
class Options(harness.Options):
    table: Path | None = __import__("pydantic").Field(default=None, exclude=True)
    weights: Path
@classmethod
def attachment(cls, options):
    return __import__("polars").read_csv(options.table)
def check(self, cases):
    self.checked = len(cases)
def fit(self, cases, labels):
    print("Noise on standard output")
    self.cache.mkdir(parents=True, exist_ok=True)
    (self.cache / "kept").write_text(self.options.weights.read_text())
    self.share = self.task.indicators(labels).mean(axis=0)
def learnt(self):
    return {"share": self.share, "checked": self.checked}
async def predict_many(self, cases):
    given = dict(self.attached.iter_rows())
    for case in cases:
        self.charge(case, 100)
    scores = [[given[case.id], float((self.cache / "kept").read_text()) * self.repetition] for case in cases]
    return [harness.Scores(pair, call=["A", "B"][: len(cases) % 3]) if pair[0] else "junk" for pair in scores]
"""


@pytest.mark.slow
@needs_bubblewrap
def test_every_seam_of_a_plugin_works_through_the_sandbox(monkeypatch):
    pl.DataFrame({"subject_id": [f"s{n}" for n in range(60)], "x": [n % 10 / 10 for n in range(60)]}).write_csv("x.csv")
    Path("w.txt").write_text("0.25")
    model = {"use": "mine", "table": Path("x.csv").absolute(), "weights": "w.txt"}
    settings = class_study(model=model, repetitions=2, retries=0, blind={"trusted": "hits.py"})
    settings |= {"plugin": [Path("hits.py"), plugin(SEAMS)], "split": {"development": 0.5, "calibration": 0.5}}
    plain = harness.score(out=harness.predict(out=harness.prepare(**settings | {"out": "plain"})))

    harness.freeze(**settings)
    Path("x.csv").unlink()
    run = LocalExecutor.run

    def elsewhere(self, job, record):
        job = pickle.loads(pickle.dumps(job))
        return run(LocalExecutor(job.isolation.registry()), job, record)

    monkeypatch.setattr(LocalExecutor, "run", elsewhere)
    shutil.copy(harness.predict(out=harness.export(out="run")) / "journal.sqlite", "run")
    blind = harness.score(out="run")
    assert blind.predictions.equals(plain.predictions)
    assert set(blind.predictions["status"]) == {"accepted", "invalid"}
    assert (blind["scores"], blind["seen"]) == (plain["scores"], plain["seen"])
    assert blind["execution"][0]["median_seconds"] == pytest.approx(100, abs=1)
    assert [path.read_text() for path in Path("run-host/cache").rglob("kept")] == ["0.25"]


@pytest.mark.slow
def test_a_worker_s_faults_cost_one_attempt_each():
    body = """
    def fit(self, cases, labels): self.days = 5
    def predict(self, case):
        n = case.value("N")
        if n == 0: os._exit(1)
        if n == 1: raise ValueError(case.value("NOTE"))
        if n == 2: raise harness.Failure("refusal", final=True)
        if n == 3: sys.exit()
        return None if n == 4 else self.days
    """
    frozen_study(plugin=plugin(body), model="mine", split={"development": 0}, retries=0)
    results = harness.score(out=harness.predict(out="run"))
    kinds = {id: status for id, status in statuses(results).items() if status != "accepted"}
    assert kinds == {"p0": "crash", "p1": "error", "p2": "refusal", "p3": "error", "p4": "invalid"}
    assert "Confidential" not in json.dumps(journal("SELECT error FROM attempts"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "error", "message"),
    [("check", "InputError", "model mine: too few genes"), ("fit", "Stopped", "too few genes")],
)
def test_a_worker_can_stop_the_run(method, error, message):
    body = f"def predict(self, case): pass\ndef {method}(self, *_): raise harness.{error}('too few genes')"
    frozen_study(plugin=plugin(body), model="mine")
    with pytest.raises(getattr(harness, error), match=message):
        harness.predict(out="run")
    assert harness.verify(out="run")["seal"] is None


@pytest.mark.slow
def test_a_file_that_must_be_imported_has_to_be_trusted_and_a_wrong_option_is_named():
    with pytest.raises(InputError, match=r"registers a scorer.*blind\.trusted=mine\.py"):
        frozen_study(plugin=plugin("def score(self, counts): pass", base="Scorer"))
    with pytest.raises(InputError, match="unknown key 'depth'"):
        frozen_study(plugin=plugin("def predict(self, case): pass"), model={"use": "mine", "depth": 2})


def test_without_bubblewrap_a_run_is_refused_unless_the_protocol_waives_it(monkeypatch):
    monkeypatch.setattr(isolation, "why_unavailable", lambda: "bubblewrap is not installed")
    settings = frozen_study(blind={})
    with pytest.raises(InputError, match="random must be isolated, but bubblewrap is not installed"):
        harness.predict(out="run")
    with pytest.raises(InputError, match=r"blind\.waive_isolation changed"):
        harness.predict(out="run", blind=OPEN)
    harness.amend(**settings | {"blind": OPEN}, reason="No Linux here")
    harness.predict(out="run")

    # The same predictions are not called isolated once the waiver has been taken back.
    monkeypatch.setattr(isolation, "why_unavailable", lambda: None)
    harness.amend(**settings, reason="Linux after all")
    assert "WITHOUT isolation" in said(harness.score(out=harness.predict(out="run")), "Isolation")
