"""`harness compare`."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from blind_support import command_line, everything_in, execute, frozen_study
from support import ROOT, ask, patients, plugin, study

import harness

SETTINGS = {"split": {"development": 0.3}, "scoring": {"bootstrap": 30, "metrics": ["harrell_c"]}}
BY_N = "def predict(self, case):\n    return 100 - case.value('N')"


def scored(out, **settings):
    harness.predict(out=harness.prepare(**study(**SETTINGS | {"model": "random", "out": out} | settings)))
    return harness.score(out=out)


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    return scored(tmp_path_factory.mktemp("a"))


@pytest.fixture
def first(first_run):
    """Its results. A copy of its folder is `a`."""
    shutil.copytree(first_run.out, "a")
    return first_run


@pytest.mark.slow
def test_it_gives_what_one_run_of_all_the_models_gives_and_keeps_the_costs(server, first):
    Path("prompts").mkdir()
    Path("prompts/system.txt").write_text("Be brief.")
    models = [server.model("chat", system="prompts/system.txt"), {"use": "mine", "hourly_rate_usd": 7}]
    second = ask(models, plugin=plugin(BY_N), out="b", **SETTINGS)
    bill = server.billed
    together = ask(["random", *models], plugin="mine.py", out="all", **SETTINGS)
    Path("mine.py").unlink()
    shutil.rmtree("prompts")
    assert Path("a/answers/salt").read_text() != Path("b/answers/salt").read_text()
    before = everything_in("a"), everything_in("b")

    joined = harness.compare("a", "b")
    assert joined["scores"] == together["scores"]
    assert joined["comparisons"] == together["comparisons"]
    assert joined["execution"] == [*first["execution"], *second["execution"]]
    assert joined["model_settings"] == [*first["model_settings"], *second["model_settings"]]
    assert joined["spend"]["api_cost_usd"] == pytest.approx(bill)
    assert (everything_in("a"), everything_in("b")) == before


@pytest.mark.slow
def test_the_command_writes_a_report_and_tells_namesakes_apart(first):
    scored("b", model=["random", "mine"], plugin=plugin(BY_N))
    scored("c", model={"use": "cox", "name": "mine"}, audit={"remove": "NOTE"}, memorisation=True)
    printed = command_line("compare", "a", "b", "c", "out=all", "baseline=random")
    models = pl.read_csv("all/predictions.csv")["model"].unique(maintain_order=True)
    assert models.to_list() == ["random", "mine (b)", "mine (c)"]
    assert {line["model"] for line in json.loads(Path("all/results.json").read_text())["memorisation"]} == {"mine (c)"}
    assert "a and c did not see the same evidence" in " ".join(printed.split())
    assert "b (2 configurations scored)" in Path("all/report.html").read_text()
    with pytest.raises(harness.InputError, match=r"all holds a comparison.*Only a run can be released"):
        harness.release(out="all")


@pytest.mark.parametrize(
    ("settings", "difference"),
    [
        ({"seed": 1}, r"scored patients differ \(\d+ only in the first.*seed is 0 against 1"),
        ({"limit": 5}, "0 only in the second, 5 in both.*limit"),
        ({"evaluate": "development"}, "evaluate is test in the first and development in the second"),
        (
            {"data": patients().with_columns(pl.col("code").replace("LAST_CONTACT", "MEDS_DEATH"))},
            "labels differ: event",
        ),
        ({"task": {"use": "os_breast", "horizon_days": 700}}, "horizon_days is .* and 700 in the second"),
    ],
)
def test_other_runs_are_refused_with_the_difference(first, settings, difference):
    scored("b", **settings)
    with pytest.raises(harness.InputError, match=difference):
        harness.compare(["a", "b"], out="both")
    assert not Path("both").exists()
    if "horizon" in difference:
        assert harness.compare("a", "b", scoring={"horizon_days": 600})["tasks"][0]["horizon_days"] == 600


def test_wrong_folders_are_refused(first):
    shutil.copytree("a", "b")
    shutil.copytree("a", "c")
    for folders, out, message in [
        (["a"], None, "give 2 to 100"),
        (["a", "./a/"], None, "given twice"),
        (["a", "nowhere"], None, "does not exist"),
        (["a", "b"], "b", "would change b"),
        (["a", "b"], "c", "would be overwritten"),
    ]:
        with pytest.raises(harness.InputError, match=message):
            harness.compare(*folders, out=out)


def test_a_frozen_study_is_compared_only_as_it_was_sealed_and_scored(first):
    frozen_study(**SETTINGS, model="cox")
    harness.export(out="run", to="host")
    harness.predict(out="run")
    with pytest.raises(harness.InputError, match="not scored under its protocol"):
        harness.compare("a", "run")
    with pytest.raises(harness.InputError, match="has no answers"):
        harness.compare("a", "host")
    harness.score(out="run")
    joined = harness.compare("a", "run")
    assert "assurances" not in joined
    assert joined.execution["model"].to_list() == ["random", "cox"]
    with pytest.raises(harness.InputError, match="frozen with another value"):
        harness.compare("a", "run", scoring={"horizon_days": 500})
    execute("run/journal.sqlite", "UPDATE attempts SET seconds = 0")
    with pytest.raises(harness.InputError, match="altered"):
        harness.compare("a", "run")
    execute("run/journal.sqlite", "DROP TABLE seal")
    with pytest.raises(harness.InputError, match="not the sealed journal"):
        harness.compare("a", "run")


@pytest.mark.parametrize("name", ["run", "class_run", "frozen_run", "ordinal_run"])
def test_folders_of_earlier_releases_are_compared(name):
    for copy in ("old", "again"):
        shutil.copytree(ROOT / "tests/format_1" / name, copy)
    joined = harness.compare("old", "again", scoring={"bootstrap": 0})
    saved = pl.read_csv("old/predictions.csv")
    assert set(joined.execution["model"]) == set(saved["model"])
    assert joined.predictions.height == saved.height
