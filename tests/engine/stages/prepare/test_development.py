"""`evaluate=development`, and the count of what a folder has scored."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from blind_support import frozen_study
from support import ask, patients, plugin, study

import harness

HOLDOUT = {"development": 0.5}
REMEMBERS = """
def fit(self, cases, labels):
    self.seen = {case.id for case in cases}

def predict(self, case):
    return 1 if case.id in self.seen else len(self.seen)
"""


def scored(**settings):
    out = harness.prepare(**study(**{"split": HOLDOUT, "model": "random", "scoring": {"bootstrap": 0}} | settings))
    return harness.score(out=harness.predict(out=out))


def subjects(results):
    return set(results.predictions["subject_id"])


def configurations(results):
    return results["cohorts"][0]["configurations"]


def test_development_and_test_divide_the_patients_and_no_fit_sees_its_own_case():
    settings = {"plugin": plugin(REMEMBERS), "model": "mine"}
    tuned = scored(evaluate="development", **settings)
    assert set(pl.read_csv("run/answers/subjects.csv")["subject_id"]) == subjects(tuned)
    assert tuned.predictions["value"].min() > len(subjects(tuned)) / 2
    tested = scored(**settings)
    assert subjects(tuned) == {f"p{n}" for n in range(40)} - subjects(tested)
    assert tuned["cohorts"][0]["excluded"] == {"kept for the test run": len(subjects(tested))}


def test_the_test_outcomes_do_not_reach_a_development_run():
    tuned = scored(evaluate="development", model="cox")
    is_test_death = ~pl.col("subject_id").is_in(list(subjects(tuned))) & (pl.col("code") == "MEDS_DEATH")
    changed = patients().with_columns(code=pl.when(is_test_death).then(pl.lit("LAST_CONTACT")).otherwise("code"))
    again = scored(evaluate="development", model="cox", data=changed, out="other")
    assert again["scores"] == tuned["scores"]
    assert again["cohorts"][0]["events"] == tuned["cohorts"][0]["events"]


def test_going_to_test_and_back_buys_nothing_twice_and_keeps_the_results(server):
    tuned = ask(server.model("chat"), split=HOLDOUT, evaluate="development")
    assert {f"p{call.n}" for call in server.calls} == subjects(tuned)
    tested = ask(server.model("chat"), split=HOLDOUT)
    assert configurations(tested) == 1
    ask(server.model("chat"), split=HOLDOUT, evaluate="development")
    assert sorted(call.n for call in server.calls) == list(range(40))
    kept = [json.loads(path.read_text())["scores"] for path in sorted(Path("run/history").glob("*/results.json"))]
    assert kept == [tuned["scores"], tested["scores"]]


def test_patients_who_are_scored_apart_stay_out_even_on_the_development_side():
    settings = {"task": "all_subtype", "model": "random", "split": HOLDOUT}
    tested = pl.read_csv(harness.prepare(**settings, out="test") / "answers/labels.csv", infer_schema=False)
    tuned = harness.prepare(**settings, evaluate="development", out="tuned") / "answers/labels.csv"
    assert not set(tested["subject_id"]) & set(pl.read_csv(tuned, infer_schema=False)["subject_id"])


@pytest.mark.parametrize(
    ("split", "message"), [({"folds": 3}, "every patient is a test patient"), ({"development": 0}, "too few")]
)
def test_a_design_without_development_patients_is_refused(split, message):
    with pytest.raises(harness.InputError, match=message):
        harness.prepare(**study(split=split, evaluate="development"))


def test_a_study_on_development_patients_is_not_frozen():
    with pytest.raises(harness.InputError, match="tune in another out"):
        frozen_study(evaluate="development")


@pytest.mark.slow
def test_configurations_are_counted_by_what_they_are_and_whom_they_met():
    rules = {"plugin": plugin("class Options(harness.Options):\n    k: int\ndef predict(self, case):\n    return 1")}

    def count(k, name="rule", **settings):
        return configurations(scored(model={"use": "mine", "k": k, "name": name}, **rules, **settings))

    assert count(1, evaluate="development") == 1
    assert count(2, limit=3) == 1
    assert count(3) == 2
    shutil.rmtree("run/history")
    assert count(2, name="renamed") == 2
    assert count(2, audit={"remove": "NOTE"}) == 3


def test_a_folder_without_the_record_counts_the_results_that_it_has():
    scored(model="cox")
    scored()
    Path("run/configurations.json").unlink()
    assert configurations(harness.score(out="run")) == 2
