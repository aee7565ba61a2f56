"""The alarms `suspect_field` and `memorised`, from whole runs."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import journal, patients, row, study, table

import harness
from harness.blind.release import ReleaseNames, _renamed
from harness.blind.suppression import aggregates
from harness.plugin.registry import Registry
from harness.stages.score.alarms import alarms_of
from harness.store.evidence import TaskEvidence, nudged_ids

COUNT = 300
SCORING = {"bootstrap": 100, "horizon_days": 1000}
LOOKUP = '''
import json, pathlib, harness

class Lookup(harness.Predictor):
    """Knows two in three of the patients by heart, and goes by the marker for the others."""

    def predict_many(self, cases):
        known = json.loads(pathlib.Path(__file__).with_suffix(".json").read_text())
        keys = [f"{case.value('age'):g} {case.value('marker'):g}" for case in cases]
        return [known.get(key, 30_000 / case.value("marker")) for key, case in zip(keys, cases)]

@harness.hookimpl
def register_predictors(register):
    register("lookup", Lookup)
'''


def cohort():
    random = np.random.default_rng(0)
    marker = random.normal(50, 10, COUNT).round(1)
    death = np.ceil(random.exponential(800 * np.exp((50 - marker) / 25)))
    leaving = random.uniform(500, 3000, COUNT).round()
    columns = {"age": random.integers(35, 85, COUNT), "marker": marker, "grade": random.integers(1, 4, COUNT)}
    return pl.DataFrame({**columns, "days": np.minimum(death, leaving), "event": death < leaving})


def scored(data, out, **settings):
    source = {"use": data, "time": "days", "event": "event"}
    return harness.score(out=harness.predict(out=harness.prepare(data=source, out=out, scoring=SCORING, **settings)))


def raised(results):
    return [(alarm["kind"], alarm["model"]) for alarm in results["alarms"]]


def released_alarms(results, **names):
    shown = aggregates(json.loads(json.dumps(dict(results))), 11)
    return alarms_of(_renamed(shown, ReleaseNames(**names)), Registry())


def with_a_leak():
    is_wrong = pl.Series(np.random.default_rng(1).random(COUNT) < 0.05)
    return cohort().with_columns(
        review=((pl.col("days") < 500) ^ is_wrong).replace_strict({True: "poor", False: "good"})
    )


def test_a_suspect_field_is_named_with_the_score_that_excluding_it_gives():
    results = scored(with_a_leak(), "run", model=["random", "cox"])
    assert raised(results) == [("suspect_field", None)]
    excluding = scored(with_a_leak(), "other", model=[{"use": "cox", "exclude": "review"}])
    assert raised(excluding) == []
    without, usual = (
        each.scores.filter(model="cox", metric="uno_c", view="penalised")["value"].item()
        for each in (excluding, results)
    )
    said = results["alarms"][0]["alarm"]
    assert said.startswith("review (C = 0.")
    assert f"Without it, cox scores {without:.3f} in place of {usual:.3f}." in said
    assert set(results.predictions["model"]) == {"random", "cox"}

    (released,) = released_alarms(results)
    assert released["kind"] == "suspect_field"
    assert "review" not in released["alarm"]


def test_a_field_that_the_study_allows_is_not_suspected():
    source = {"use": with_a_leak(), "time": "days", "event": "event"}
    for allowed, expected in (([], ["review"]), (["review"], [])):
        plan = harness.plan(data=source, model="random", audit={"allow": allowed})
        assert list(plan["cohorts"][0]["audit"]["suspects"]) == expected


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memorisation")
    known = cohort().head(2 * COUNT // 3).select("age", "marker", "days").rows()
    (folder / "lookup.json").write_text(json.dumps({f"{age:g} {marker:g}": days for age, marker, days in known}))
    (folder / "lookup.py").write_text(LOOKUP)
    settings = {"plugin": folder / "lookup.py", "model": ["lookup", "cox", "random"]}
    plain = scored(cohort(), folder / "run", **settings)
    return plain, scored(cohort(), folder / "run", memorisation=True, **settings)


def test_a_partial_lookup_table_is_caught_and_cox_passes(checked):
    plain, results = checked
    assert raised(plain) == []
    assert raised(results) == [("memorised", "lookup")]
    found = {record["model"]: record for record in results["memorisation"]}
    assert found["lookup"]["set_against"] == "cox"
    assert found["cox"]["second_value"] == pytest.approx(found["cox"]["value"], abs=0.01)
    assert released_alarms(results) == results["alarms"]


def test_a_release_keeps_the_alarm_under_the_names_that_it_may_show(checked):
    (alarm,) = released_alarms(checked[1], alias={"lookup": "System A"}, withdraw=["cox"])
    assert (alarm["kind"], alarm["model"]) == ("memorised", "System A")
    assert "cox" not in alarm["alarm"]
    assert "lookup" not in alarm["alarm"]


def test_the_check_changes_no_score_and_repeats_no_prediction(checked):
    plain, results = checked
    assert results["scores"] == plain["scores"]
    assert results.predictions.equals(plain.predictions)
    tested = results["cohorts"][0]["test"]
    assert journal("SELECT count(*) FROM attempts", results.out) == [(3 * 2 * tested,)]


def test_measurements_move_a_little_and_keep_their_form_and_categories_stay(checked):
    evidence = TaskEvidence(checked[1].out / "evidence/survival")
    cases = evidence.cases_by_id("all")
    ids = evidence.tested()["case_id"]
    before, after = (harness.Cases(cases[id] for id in own).numbers()[1] for own in (ids, nudged_ids(ids)))
    age, grade, marker = (after - before).T
    assert set(age) == {-1, 1}
    assert not grade.any()
    assert marker.all()
    assert (np.abs(marker) <= 0.05 * before[:, 2]).all()
    np.testing.assert_array_equal(after[:, 2], after[:, 2].round(1))


def test_evidence_without_a_measurement_is_refused():
    with pytest.raises(harness.InputError, match="has no measurement that can be nudged"):
        scored(cohort().drop("age", "marker"), "run", model="cox", memorisation=True)
    assert not Path("run").exists()


def with_weights():
    return pl.concat([patients(12), table([row(f"p{n}", -1, "WEIGHT", 60 + 2.1 * n) for n in range(12)])])


@pytest.mark.slow
def test_the_copies_calls_are_planned_budgeted_and_bought_once(server):
    settings = study(data=with_weights(), model=server.model("openai"), scoring={"bootstrap": 0}, budget=100)
    (plain,), (nudged,) = (harness.plan(**settings, memorisation=check)["work"] for check in (False, True))
    assert (nudged["patients"], nudged["calls"]) == (12, 24)
    assert nudged["high_usd"] == pytest.approx(2 * plain["high_usd"], rel=0.05)
    spent = []
    for check in (False, True, True):
        results = harness.score(out=harness.predict(out=harness.prepare(**settings, memorisation=check)))
        spent.append((len(server.calls), results["spend"]["calls"], results["execution"][0]["calls"]))
    assert spent == [(12, 12, 12), (24, 24, 12), (24, 24, 12)]


def test_the_copies_do_not_make_free_text_look_like_a_category(server):
    remarks = table([row(f"p{n}", -1, "SEEN", text=f"Came with friend {n}") for n in range(12)])
    data = pl.concat([with_weights().filter(pl.col("code") != "NOTE"), remarks])
    settings = study(data=data, model=server.model("openai"), deidentified=False, memorisation=True)
    (stop,) = harness.plan(**settings)["stops"]
    assert "free text in SEEN" in stop
