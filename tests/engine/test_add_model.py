"""`add_model=`, in ordinary and in frozen folders."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from blind_support import OPEN, command_line, everything_in, frozen_study, said
from support import ROOT, ask, patients, plugin, study

import harness

SETTINGS = {"split": {"development": 0.3}, "scoring": {"bootstrap": 0, "metrics": ["harrell_c"]}}
BY_N = "def predict(self, case):\n    return 100 - case.value('N')"


def added(**settings):
    return harness.score(out=harness.predict(out="run", **settings))


def models(results):
    return results.execution["model"].to_list()


@pytest.mark.slow
def test_earlier_models_need_no_file_plugin_key_or_data(server, monkeypatch):
    Path("prompts").mkdir()
    Path("prompts/system.txt").write_text("Be brief.")
    patients().write_csv("events.csv")
    earlier = [server.model("openai", system="prompts/system.txt"), "acme", "other"]
    plugins = [plugin(BY_N, "acme"), plugin(BY_N, "other")]
    before = ask(earlier, plugin=plugins, data="events.csv", baseline="acme", **SETTINGS)
    asked = len(server.calls)
    shutil.rmtree("prompts")
    Path("events.csv").unlink()
    Path("acme.py").unlink()
    Path("other.py").write_text("import a_package_that_is_gone")
    monkeypatch.delenv("OPENAI_API_KEY")

    new = server.model("anthropic", name="new")
    assert [line["model"] for line in harness.plan(out="run", add_model=new)["work"]] == ["new"]
    after = added(add_model=new)
    assert after["execution"][:3] == before["execution"]
    assert after.scores.filter(pl.col("model") != "new").to_dicts() == before.scores.to_dicts()
    assert [call.provider for call in server.calls[asked:]] == ["anthropic"] * asked
    assert after["cohorts"][0]["configurations"] == 4
    assert added()["scores"] == after["scores"]
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert models(added(add_model=lambda case: 1)) == ["llm", "acme", "other", "new", "lambda"]
    assert models(added(add_model="random"))[-2:] == ["lambda", "random"]


def test_an_addition_that_stopped_resumes(server):
    ask("acme", plugin=plugin(BY_N, "acme"), concurrency=1, **SETTINGS)
    Path("acme.py").unlink()
    server.fault = lambda call: "quota" if len(server.calls) > 3 else None
    with pytest.raises(harness.Stopped):
        added(add_model=server.model("openai"))
    server.fault = lambda call: None
    assert models(added(add_model=server.model("openai"))) == ["acme", "llm"]
    answered = [call.n for call in server.calls if not call.fault]
    assert len(answered) == len(set(answered))


def test_a_refused_addition_changes_nothing(server):
    ask("random", budget=None, **SETTINGS)
    before = everything_in("run")
    for settings, message in [
        ({"add_model": {"use": "cox", "name": "random"}}, "already has another model named 'random'"),
        ({"add_model": "nonesuch"}, "unknown predictor"),
        ({"add_model": "cox", "seed": 5}, "prepared with another seed; add_model keeps the patients"),
        ({"add_model": server.model("openai")}, "give a cap"),
        ({"add_model": "cox", "out": "nowhere"}, "is no run folder"),
    ]:
        with pytest.raises(harness.InputError, match=message):
            harness.run(**{"out": "run"} | settings)
    assert everything_in("run") == before


@pytest.mark.slow
def test_the_command_adds_to_a_study_files_models_with_a_file_by_subject():
    patients().write_csv("events.csv")
    Path("study.yaml").write_text(
        "{task: os_breast, data: events.csv, model: random, split: {development: 0.5}, scoring: {bootstrap: 0}}"
    )
    pl.DataFrame({"subject_id": [f"p{n}" for n in range(40)], "x": range(40)}).write_csv("vectors.csv")
    harness.predict(out=harness.prepare("study.yaml", add_model="cox"))
    command_line("run", "study.yaml", "add_model=embeddings", "add_model.file=vectors.csv")
    later = pl.read_csv("runs/os_breast/predictions.csv")
    assert "embeddings reads a file made elsewhere" in Path("runs/os_breast/report.html").read_text()
    at_once = ["random", "cox", {"use": "embeddings", "file": "vectors.csv"}]
    harness.score(out=harness.predict(out=harness.prepare("study.yaml", model=at_once, out="at_once")))
    assert later.equals(pl.read_csv("at_once/predictions.csv"))


def test_tasks_with_different_models_keep_their_own():
    tasks = [{"use": "os_breast", "name": name, "models": [{"use": "random", "name": name}]} for name in "ab"]
    harness.predict(out=harness.prepare(**study(task=tasks, **SETTINGS)))
    rows = added(add_model="random").execution["task", "model"].rows()
    assert rows == [("a", "a"), ("a", "random"), ("b", "b"), ("b", "random")]


@pytest.mark.slow
def test_a_frozen_study_gains_a_model_on_the_record(server, monkeypatch):
    frozen_study(model=["acme", server.model("openai")], plugin=plugin(BY_N, "acme"), budget=9, **SETTINGS)
    harness.predict(out=harness.export(out="run", to="host"))
    shutil.copy("host/journal.sqlite", "run")
    before = harness.score(out="run")
    asked = len(server.calls)
    Path("acme.py").unlink()
    monkeypatch.delenv("OPENAI_API_KEY")
    addition = {"add_model": "newco", "plugin": plugin(BY_N, "newco")}
    with pytest.raises(harness.InputError, match="custodian has to add newco on the record"):
        harness.run(out="run", **addition)
    with pytest.raises(harness.InputError, match=r"blind\.runs=2"):
        harness.amend(out="run", reason="A late entry", **addition)

    digest = harness.amend(out="run", reason="A late entry", blind=OPEN | {"runs": 2}, **addition)
    with pytest.raises(harness.InputError, match="lacks the earlier predictions of acme"):
        harness.predict(out=harness.export(out="run", to="other_host"))
    harness.predict(out=harness.export(out="run", to="host"))
    shutil.copy("host/journal.sqlite", "run")
    after = harness.run(out="run", **addition)
    assert models(after) == ["acme", "llm", "newco"]
    assert after["execution"][:2] == before["execution"]
    assert len(server.calls) == asked
    assert after["cohorts"][0]["configurations"] == 3
    assert (
        "AFTER 1 run had been scored: blind.runs changed from 1 to 2; plugin newco.py was added; model newco was added"
        in said(after, "Amendment 1")
    )
    assert harness.verify(out="run", digest=digest)["scored"]


def test_a_frozen_study_that_has_not_run_still_runs_its_earlier_models():
    frozen_study(**SETTINGS)
    harness.amend(out="run", reason="A baseline", add_model="cox")
    assert models(added()) == ["random", "cox"]


@pytest.mark.parametrize("name", ["run", "frozen_run", "added_0.3.0", "added_frozen_0.3.0"])
def test_a_stored_folder_gains_a_model(name):
    """The last two have a kept model whose plugin is gone, and an added one."""
    shutil.copytree(ROOT / "tests/format_1" / name, "run")
    earlier = pl.read_csv("run/predictions.csv")["model", "subject_id", "status", "value"]
    addition = {"add_model": {"use": "random", "name": "new"}, "scoring": {"bootstrap": 0}}
    if "frozen" in name:
        harness.amend(out="run", reason="A baseline", blind=OPEN | {"runs": 3}, **addition)
    results = added(**addition)
    assert results["cohorts"][0]["configurations"] >= earlier["model"].n_unique()
    assert pl.read_csv("run/predictions.csv").filter(pl.col("model") != "new")[earlier.columns].equals(earlier)
