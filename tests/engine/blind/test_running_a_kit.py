"""A builder runs and scores a kit as it is."""

import json
from pathlib import Path

import polars as pl
import pytest
from support import patients, row, study, table

import harness

FAST = {"scoring": {"bootstrap": 0}}
SIMULATED = {"use": "simulated", "subjects": 8, "cancer": "breast", "images": True}


def scored(**settings):
    return harness.score(out=harness.predict(out=harness.prepare(**FAST | {"out": "builder"} | settings)))


def digests(folder, task, condition="all"):
    return set(pl.read_parquet(f"{folder}/evidence/{task}/{condition}.cases.parquet")["digest"])


@pytest.fixture
def kit():
    odd = ["NA", " padded ", '"quoted", twice\nover', "=1+1", "007", "seen on 2020-02-20"]
    rows = [row(f"p{n}", -3, "ODD", 0.1 + n / 3, odd[n % len(odd)]) for n in range(40)]
    settings = study(data=pl.concat([patients(), table(rows)]), split={"development": 0.6}, evidence=["all", "ehr"])
    return harness.kit(**settings, to="kit")


def test_models_see_what_the_host_would_show_them(kit):
    results = scored(data=kit, model=["cox", "random"])
    labels = pl.read_csv(kit / "os_breast/all/labels.csv", schema_overrides={"case_id": pl.String})
    assert set(results.predictions["subject_id"]) == set(labels["case_id"])
    assert results.execution["evidence", "failed"].rows() == [("all", 0), ("all", 0), ("ehr", 0), ("ehr", 0)]
    assert results["cohorts"][0]["evaluate"] == "development"
    assert results["cohorts"][0]["events"] == labels["event"].sum()
    assert len(digests("builder", "os_breast") & digests("run", "os_breast")) == labels.height
    assert results["tasks"][0]["horizon_days"] == json.loads((kit / "os_breast/task.json").read_text())["horizon_days"]


def test_without_models_it_takes_those_of_the_installed_task(kit):
    assert "cox" in [line["model"] for line in harness.plan(data=kit)["work"]]


def test_its_labels_score_answers_by_case_id(kit):
    labels = kit / "os_breast/all/labels.csv"
    pl.read_csv(labels, infer_schema=False).select("case_id", "days").write_csv("mine.csv")
    results = harness.score(labels, "mine.csv", bootstrap=0)
    assert results.scores.filter(metric="harrell_c")["value"].min() > 0.99  # two patients share a day


def test_a_kit_of_an_earlier_release_runs_with_a_holdout(kit):
    file = kit / "os_breast/task.json"
    about = json.loads(file.read_text())
    file.write_text(json.dumps({key: about[key] for key in ("task", "question", "kind", "horizon_days", "classes")}))
    cohort = scored(data=kit / "os_breast", task="os_breast", model="random", split={"development": 0.5})["cohorts"][0]
    assert 0 < cohort["test"] == cohort["eligible"] - cohort["development"] < cohort["eligible"]


def test_what_a_kit_cannot_do_is_refused(kit):
    for settings, message in [
        ({"evaluate": "test"}, "only development patients"),
        ({"task": "os_lung"}, "unknown task"),
        ({"audit": {"remove": "N"}}, "no effect on a kit"),
        ({"evidence": "ehr+pathology"}, "unknown evidence condition"),
    ]:
        with pytest.raises(harness.InputError, match=message):
            harness.prepare(data=kit, **settings)
    Path("kit/os_breast/all/events.csv").write_text("case_id,day\nConfidential,remark\n")
    with pytest.raises(harness.InputError, match=r"events\.csv is not as 'harness kit' wrote it"):
        harness.prepare(data=kit)


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("survival_quartile_ovary", {}),
        ("all_subtype", {"split": {"development": 0.5}}),
        pytest.param("os_breast", {"data": SIMULATED, "split": {"development": 0.6}}, marks=pytest.mark.slow),
    ],
)
def test_classes_and_images_arrive_unchanged(task, settings):
    kit = harness.kit(task=task, **settings, out="run", to="kit")
    results = scored(data=kit, model="random")
    assert digests("builder", task) <= digests("run", task)
    assert {file.name for file in kit.glob("images/*")} == {f.name for f in Path().glob("builder/evidence/images/*")}
    custodians = json.loads(Path("run/answers/cohorts.json").read_text())["cohorts"][0]
    assert results["cohorts"][0].get("cuts_days") == custodians.get("cuts_days")
    assert results["cohorts"][0]["simulated"] == custodians["simulated"]
