import hashlib
import json
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import polars as pl
import pytest
from blind_support import OPEN, command_line, edit, everything_in, frozen_study, said
from image_support import picture, with_files
from support import ROOT, journal, patients, plugin, row, study, table

import harness
from harness import InputError
from harness.api import pipeline_for
from harness.blind import freeze as freezing
from harness.blind.chain import Chain
from harness.blind.record import CustodianRecord
from harness.progress import Progress


def score(**settings):
    """As the command line does, with the whole study."""
    return pipeline_for(settings, Progress()).score()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"repetitions": 3}, "repetitions changed from 1 to 3"),
        ({"seed": 1}, "seed changed from 0 to 1"),
        ({"retries": 0}, "retries changed from 4 to 0"),
        ({"limit": 5}, "limit changed from null to 5"),
        ({"evidence": ["all", "ehr"]}, "evidence changed"),
        ({"scoring": {"bootstrap": 50, "horizon_days": 100}}, "scoring.horizon_days changed from null to 100.0"),
        ({"blind": OPEN | {"runs": 2}}, "blind.runs changed from 1 to 2"),
        ({"model": ["random"]}, "model cox was removed"),
        ({"model": ["random", {"use": "cox", "alpha": 2}]}, "model cox: alpha"),
        ({"task": "ttnt_breast"}, "task os_breast was removed"),
    ],
)
def test_every_stage_refuses_a_change_and_names_it(change, named):
    settings = frozen_study(model=["random", "cox"])
    before = everything_in("run")
    for stage in (harness.run, harness.freeze, harness.prepare, harness.predict, score, harness.report, harness.verify):
        with pytest.raises(InputError, match=f"(?s)is frozen.*{named}"):
            stage(**settings | change)
    assert everything_in("run") == before


def test_a_setting_that_is_left_out_is_a_change_too():
    settings = frozen_study(repetitions=2)
    del settings["repetitions"]
    with pytest.raises(InputError, match="repetitions changed from 2 to 1"):
        harness.run(**settings)


def test_freezing_again_gives_the_same_digest_and_the_default_folder_is_found():
    settings = {"task": "os_breast", "model": "random", "blind": OPEN}
    assert harness.freeze(**settings) == harness.freeze(**settings)
    with pytest.raises(InputError, match="is frozen"):
        harness.predict(task="os_breast", model="cox")


def test_a_changed_source_or_task_file_is_refused():
    patients().write_csv("events.csv")
    shutil.copy(ROOT / "tasks/os_breast.yaml", "mine.yaml")
    settings = frozen_study(data="events.csv", task="mine.yaml", split={"development": 0})
    edit("mine.yaml", "from any cause", "from cancer")
    with pytest.raises(InputError, match="task mine: question changed"):
        harness.run(**settings)
    edit("mine.yaml", "from cancer", "from any cause")
    edit("events.csv", "MEDS_DEATH", "LAST_CONTACT")
    with pytest.raises(InputError, match="the source data changed\n  the test set or its labels changed"):
        harness.run(**settings)


@pytest.mark.slow
def test_a_prompt_and_an_endpoint_are_fixed(server, monkeypatch):
    Path("prompt.txt").write_text("$record Be brief.")
    model = server.model("openai", prompt_file="prompt.txt")
    monkeypatch.setenv("OPENAI_BASE_URL", model.pop("base_url"))
    settings = frozen_study(model=model, limit=2, blind={"smallest_group": 2})
    harness.export(out="run", to="host")
    edit("prompt.txt", "brief", "bold")
    for stage in (harness.predict, harness.verify):
        with pytest.raises(InputError, match="model llm: prompt changed"):
            stage(**settings)

    Path("prompt.txt").unlink()
    with monkeypatch.context() as changed, pytest.raises(InputError, match="model llm: endpoint changed"):  # noqa: PT012
        changed.setenv("OPENAI_BASE_URL", f"{server.url}/elsewhere")
        harness.predict(out="host", budget=5)
    with monkeypatch.context() as changed, pytest.raises(InputError, match="through a proxy"):  # noqa: PT012
        changed.setenv("http_proxy", server.url)
        harness.predict(out="host", budget=5)
    assert not server.calls

    with pytest.raises(harness.Stopped):
        harness.predict(out="host", budget=0)
    assert harness.verify(out="host")["seal"] is None
    harness.predict(out="host", budget=5)
    assert ["Be brief." in call.text for call in server.calls] == [True, True]
    shutil.copy("host/journal.sqlite", "run")
    assert f"llm ({server.url}/v1)" in said(harness.score(out="run"), "API endpoints")

    harness.release(out="run", to="public", alias={"llm": "System A"})
    assert not any(word in everything_in("public") for word in (b"gpt", b"openai", b"127.0.0.1"))


@pytest.mark.slow
def test_a_redirect_to_another_endpoint_is_not_followed(server, provider):
    class Redirect(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(307)
            self.send_header("Location", server.url + self.path)
            self.end_headers()

    asked = []
    with HTTPServer(("127.0.0.1", 0), Redirect) as first:
        Thread(target=first.serve_forever, args=[0.01], daemon=True).start()
        model = server.model(provider)
        model["base_url"] = model["base_url"].replace(server.url, f"http://127.0.0.1:{first.server_port}")
        frozen_study(model=model, limit=1, retries=0, budget=5)
        with pytest.raises(harness.Stopped):
            harness.predict(out="run")
        first.shutdown()
    assert asked
    assert not server.calls


def test_an_edited_plugin_is_refused_before_it_is_imported():
    path = plugin("def predict(self, case): return 5")
    settings = frozen_study(plugin=path, model="mine", blind=OPEN | {"trusted": "mine.py"})
    path.write_text(f"{path.read_text()}\nPath('imported').touch()")
    for stage in (harness.run, harness.predict, harness.export):
        with pytest.raises(InputError, match=r"plugin mine\.py changed"):
            stage(**settings)
    assert not Path("imported").exists()


@pytest.mark.slow
def test_an_amendment_needs_a_reason_and_a_change_and_is_reported():
    settings = frozen_study()
    first, more = harness.verify(out="run")["digest"], settings | {"model": ["random", "cox"]}
    with pytest.raises(InputError, match="give a reason"):
        harness.amend(**more)
    with pytest.raises(InputError, match="nothing differs"):
        harness.amend(**settings, reason="None")
    harness.predict(out=harness.export(out="run", to="host"))
    second = harness.amend(**more, reason="A baseline <b>was</b> missing")

    shutil.copy("host/journal.sqlite", "run")
    with pytest.raises(InputError, match=f"sealed under {first}"):
        harness.score(out="run")
    made = journal("SELECT * FROM attempts", "host")
    harness.predict(out=harness.export(out="run", to="host"))
    assert journal("SELECT * FROM attempts", "host")[: len(made)] == made
    assert len(journal("SELECT * FROM attempts", "host")) == 2 * len(made)
    shutil.copy("host/journal.sqlite", "run")
    amendment = said(harness.score(out="run"), "Amendment 1")
    assert "before any scoring: model cox was added. The reason given: “A baseline <b>was</b> missing”" in amendment
    assert harness.verify(out="run", digest=[first, second])["digest"] == second
    assert "last amendment's digest was not given" in harness.verify(out="run", digest=first)["checked"][-1]

    later = more | {"scoring": {"bootstrap": 10}}
    with pytest.raises(InputError, match=r"add blind\.runs=2"):
        harness.amend(**later, reason="Faster")
    harness.amend(**later | {"blind": OPEN | {"runs": 2}}, reason="Faster")
    assert not harness.verify(out="run")["scored"]
    results = harness.score(out=harness.predict(out="run"))
    assert "AFTER 1 run had been scored: scoring.bootstrap changed from 50 to 10" in said(results, "Amendment 2")
    assert "A baseline &lt;b&gt;was&lt;/b&gt; missing" in harness.report(out="run").read_text()


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("chain", [Chain, CustodianRecord])
def test_an_interrupted_amendment_changes_nothing(monkeypatch, chain, killed):
    settings, before = frozen_study(), everything_in("run")
    with monkeypatch.context() as broken:
        broken.setattr(chain, "add", lambda *_, **__: sys.exit())
        if killed:
            broken.setattr(freezing, "recover_interrupted_freeze", lambda _: None)
        with pytest.raises(SystemExit):
            harness.amend(**settings | {"limit": 3}, reason="Fewer")
    if killed:
        harness.verify(out="run")
    assert everything_in("run") == before


def test_a_killed_freeze_or_export_can_be_run_again(monkeypatch):
    with monkeypatch.context() as killed:
        killed.setattr(Chain, "add", lambda *_, **__: sys.exit())
        killed.setattr(freezing, "recover_interrupted_freeze", lambda _: None)
        with pytest.raises(SystemExit):
            frozen_study()
    frozen_study()
    with monkeypatch.context() as killed:
        killed.setattr(Chain, "add", lambda *_, **__: sys.exit())
        killed.setattr(shutil, "rmtree", lambda *_, **__: None)
        with pytest.raises(SystemExit):
            harness.export(out="run", to="host")
    assert harness.verify(out=harness.export(out="run", to="host"))["digest"] == harness.verify(out="run")["digest"]
    assert sorted(path.name for path in Path("host").iterdir() if "lock" not in path.name) == [
        ".gitignore",
        "evidence",
        "frozen",
        "protocol.json",
    ]


def test_a_moved_study_goes_on(monkeypatch, tmp_path):
    shutil.copytree(ROOT / "examples/commands", "old/submitted")
    model = {"use": "command", "run": [sys.executable, "submitted/age_rule.py"], "fit": True}
    settings = {"task": "os_breast", "model": model, "limit": 3, "blind": OPEN, "out": "run"}
    Path("old/study.yaml").write_text(json.dumps(settings))
    harness.freeze("old/study.yaml")
    Path("old").rename("new")
    harness.export("new/study.yaml")
    monkeypatch.chdir(tmp_path / "new")
    assert harness.score(out=harness.predict(out="run")).execution["predictions", "failed"].row(0) == (3, 0)


def test_a_study_with_results_or_folds_cannot_be_frozen():
    harness.predict(out=harness.prepare(**study(model="random")))
    with pytest.raises(InputError, match="too late"):
        harness.freeze(**study(model="random"))
    with pytest.raises(InputError, match="cross-validated"):
        harness.freeze(**study(model="random", split={"folds": 2}, out="folds"))
    with pytest.raises(InputError, match="did you mean 'random'"):
        harness.freeze(**study(model="random", blind={"waive_isolation": "randm"}, out="typo"))


@pytest.mark.slow
def test_an_export_has_no_label_id_or_path_and_predict_reads_no_answers(tmp_path):
    site = pl.when(pl.col("subject_id") < "p3").then(pl.lit("Northgate")).otherwise(pl.lit("Southgate"))
    patients().with_columns(site=site, subject_id="mrn-" + pl.col("subject_id")).write_csv("registry.csv")
    Path("reference.csv").write_text("subject_id,days,event\nmrn-a,5000,0\nmrn-b,10,1\n")
    split, scoring = {"by": "site", "development": "Northgate"}, {"reference": "reference.csv"}
    frozen_study(data=tmp_path / "registry.csv", split=split, scoring=scoring)
    harness.export(out="run", to="host")
    tables = [pl.read_parquet(path).write_csv().encode() for path in Path("host").rglob("*.parquet")]
    secrets = [b"mrn-", b"registry", b"Northgate", bytes(tmp_path), Path("run/answers/salt").read_bytes()]
    secrets += [
        hashlib.sha256(Path(p).read_bytes()).hexdigest().encode() for p in ("registry.csv", "run/answers/labels.csv")
    ]
    assert [secret for secret in secrets if secret in b"".join([everything_in("host"), *tables])] == []
    assert {path.name for path in Path("host").glob("[!.]*")} == {"evidence", "frozen", "protocol.json"}

    for name in ("registry.csv", "reference.csv"):
        Path(name).unlink()
    script = "import sys, harness; harness.predict(out='host'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not [
        m
        for m in modules
        if m.startswith(("harness.store.answer_key", "harness.stages.score", "harness.stages.prepare"))
    ]
    with pytest.raises(InputError, match="custodian's folder"):
        harness.score(out="host")
    shutil.copy("host/journal.sqlite", "run")
    assert harness.score(out="run")["scoring"]["reference"] == "reference.csv"
    assert b"reference.csv" not in everything_in(harness.release(out="run"))


def test_nothing_is_written_over_or_into_the_run_folder():
    frozen_study()
    Path("full").mkdir()
    Path("full/notes.txt").touch()
    for step in (harness.export, harness.kit):
        for to, message in (("full", "not empty"), ("run", "inside the run folder"), ("run/x", "inside the run")):
            with pytest.raises(InputError, match=message):
                step(out="run", to=to)
    for step in (harness.export, harness.verify):
        with pytest.raises(InputError, match="absent does not exist"):
            step(out="absent")
    assert not Path("absent").exists()


def sided(data, development):
    return data.with_columns(split=pl.col("subject_id").is_in(development).replace_strict({True: "dev", False: "test"}))


def test_a_kit_has_the_development_split_and_nothing_of_the_test_set():
    files = [(id, -5, "radiology", picture(f"{id}.png", shade)) for id, shade in (("p1", 50), ("p30", 200))]
    kit = harness.kit(**study(data=sided(with_files(*files), ["p1", "p2", "p3"]), model="not-built-yet"))
    events, labels, images = (pl.read_csv(kit / f"os_breast/all/{name}.csv") for name in ("events", "labels", "images"))
    numbers = events.filter(code="N").join(labels, on="case_id").sort("numeric_value")
    ends = patients().filter(pl.col("subject_id").is_in(["p1", "p2", "p3"]), pl.col("code").str.contains("DEATH|LAST"))
    assert numbers["numeric_value"].to_list() == [1, 2, 3]
    assert numbers["event"].to_list() == (ends["code"] == "MEDS_DEATH").cast(int).to_list()
    assert events["case_id"].n_unique() == 3
    assert [(kit / "os_breast/all" / file).resolve() for file in images["file"]] == [
        *(kit / "images").resolve().iterdir()
    ]
    assert json.loads((kit / "os_breast/task.json").read_text())["kind"] == "time_to_event"


@pytest.mark.parametrize("step", [harness.kit, harness.freeze])
def test_a_subject_or_an_image_on_both_sides_is_refused(step):
    twins = with_files(*((id, -5, "radiology", picture(f"{id}.png")) for id in ("p1", "p30")))
    with pytest.raises(InputError, match=r"identical image.*development patient 'p1' and the test patient 'p30'"):
        step(**study(data=sided(twins, ["p1", "p2"]), model="random"))

    for name, development in (("a", ["p1", "p2"]), ("b", ["p1"])):
        sided(patients(), development).write_csv(f"{name}.csv")
        Path(f"{name}.yaml").write_text(
            f"question: When?\npopulation: {{diagnosis: DIAGNOSIS//breast}}\nranking: uno_c\ndata: {name}.csv"
        )
    with pytest.raises(InputError, match="'p2' is in development for one task and tested in another"):
        step(task=["a.yaml", "b.yaml"], model="random", out="two")
    assert not list(Path().glob("*-kit"))


def test_a_kit_is_made_from_the_data_as_they_are_now():
    twins = with_files(*((id, -5, "radiology", picture(f"{id}.png")) for id in ("p1", "p30")))
    with pytest.raises(InputError, match="identical image"):
        harness.kit(**study(data=sided(twins, ["p1", "p2"])))
    kit = harness.kit(**study(data=sided(twins, ["p1", "p2", "p30"])))
    assert pl.read_csv(kit / "os_breast/all/labels.csv").height == 3


@pytest.mark.slow
def test_a_subject_who_went_out_in_a_kit_can_never_be_tested():
    settings = study(data=sided(patients(), ["p1", "p2"]), model="random", blind=OPEN)
    moved = settings | {"data": sided(patients(), ["p1"])}
    harness.kit(**settings)
    with pytest.raises(InputError, match="'p2' is now tested"):
        harness.freeze(**moved)
    harness.freeze(**settings)
    with pytest.raises(InputError, match="'p2' is now tested"):
        harness.amend(**moved, reason="A larger test set")
    more = sided(pl.concat([patients(), table([row("p5", -3, "WEIGHT", 70)])]), ["p1", "p2"])
    harness.amend(**settings | {"data": more}, reason="A late record")
    assert "the evidence changed" in said(harness.score(out=harness.predict(out="run")), "Amendment 1")


def test_a_frozen_study_is_found_by_its_task_and_another_task_is_refused():
    harness.freeze(task="os_lung", model="random", limit=5, blind=OPEN)
    assert "AGE" in command_line("show", "task=os_lung")
    assert "task changed from" in command_line("report", "task=os_breast", "out=runs/os_lung", status=2)
