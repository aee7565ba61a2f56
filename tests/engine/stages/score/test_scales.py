"""Answers for different horizons, or from different fits, that are scored together: in folds and in pooled tasks."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sksurv.metrics import concordance_index_ipcw
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv
from support import ROOT, plugin

import harness
from harness.cli.output.results import show_results
from harness.stages.score.from_run import predictions_from_run
from harness.store.folder import RunFolder
from harness.store.protocol import read_saved_study

TASKS = ["os_breast", "os_lung"]
SCORING = {"bootstrap": 0, "metrics": "uno_c"}
BY_AGE = """
class Options(harness.Options):
    answer: str

def predict(self, case):
    hazard = np.exp(case.value("AGE") / 20) / 30_000
    horizon = self.task.horizon_days
    days = np.linspace(0, 2 * horizon, 401)
    curve = harness.Curve(days, np.exp(-hazard * days))
    return {
        "days": 1 / hazard,
        "restricted": harness.restricted_mean(days, curve.survival, horizon),
        "risk": harness.Risk(1 - np.exp(-hazard * horizon)),
        "score": harness.RiskScore(hazard),
        "curve": curve,
        "score_and_curve": (harness.RiskScore(hazard * horizon), curve),
    }[self.options.answer]
"""
"""Every answer is of one exponential model, so all put the patients in the order of their age."""
FITTED = "\ndef fit(self, cases, labels):\n    pass\n"


def scored(answers, *, fitted=False, **settings):
    models = [{"use": "mine", "name": answer, "answer": answer} for answer in answers]
    defaults = {"task": TASKS, "data": {"use": "simulated", "subjects": 120}, "scoring": SCORING, "out": "run"}
    out = harness.prepare(model=models, plugin=plugin(BY_AGE + FITTED * fitted), **defaults | settings)
    return harness.score(out=harness.predict(out=out))


def values(results, task):
    scores = results.scores.filter(task=task, metric="uno_c", view="penalised", group="all")
    return dict(scores["model", "value"].rows())


def alarmed(results):
    return {(alarm["task"], alarm["model"]) for alarm in results["alarms"] if alarm["kind"] == "mixed_scales"}


def test_curves_for_different_horizons_are_pooled_in_their_true_order():
    results = scored(["days", "curve", "score_and_curve"], fitted=True)
    rows = results.predictions.filter(model="days")
    rows = rows.join(pl.read_csv("run/answers/labels.csv"), on=["task", "subject_id"])
    truth = Surv.from_arrays(rows["event"] == 1, rows["days"])
    expected = concordance_index_ipcw(truth, truth, -rows["value"].to_numpy(), tau=365)[0]
    # Two patients of one age, with different cancers, tie in days and only nearly in curves.
    assert list(values(results, "os_all").values()) == pytest.approx([expected] * 3, abs=0.005)
    assert not alarmed(results)

    from_files = harness.score("run/answers/labels.csv", "run/predictions.csv")
    assert values(from_files, "os_all") == pytest.approx(values(results, "os_all"), abs=0.001)
    earlier = harness.score(out="run", conventions=3)
    assert abs(values(earlier, "os_all")["curve"] - expected) > 0.02


@pytest.mark.parametrize(
    ("fitted", "horizon_days", "expected"),
    [(False, None, {"risk"}), (True, None, {"risk", "restricted", "score"}), (True, 365, {"score"})],
)
def test_answers_without_a_shared_scale_give_no_verdict_across_tasks(fitted, horizon_days, expected):
    tasks = [{"use": task, "horizon_days": horizon_days} for task in TASKS] if horizon_days else TASKS
    answers = ["days", "restricted", "risk", "score"]
    results = scored(answers, fitted=fitted, task=tasks, scoring=SCORING | {"bootstrap": 20})
    assert alarmed(results) == {("os_all", model) for model in expected}
    withheld = [verdict["task"] for verdict in results["verdicts"] if verdict["no_choice"] == "mixed_scales"]
    assert withheld == ["os_all"]
    pairs = results.comparisons.filter(task="os_all", clear=True)
    assert expected.isdisjoint([*pairs["model"], *pairs["baseline"]])
    assert alarmed(harness.score("run/answers/labels.csv", "run/predictions.csv")) == alarmed(results)


def test_a_headline_of_pooled_tasks_has_their_alarm():
    results = scored(["risk"], task=[*TASKS, "ttnt_breast", "ttnt_lung"])
    assert alarmed(results) == {(task, "risk") for task in ("os_all", "ttnt_all", "headline_all")}


def test_a_runs_file_gives_no_verdict_across_tasks_past_the_end_of_its_curves():
    scored(["days", "curve"], fitted=True)
    files = "run/answers/labels.csv", "run/predictions.csv"
    assert not alarmed(harness.score(*files, horizon_days=300))
    assert alarmed(harness.score(*files, horizon_days=500)) == {("os_all", "curve")}
    assert not alarmed(harness.score(out="run", horizon_days=500))


def test_guesses_are_at_chance_across_tasks_with_different_horizons():
    settings = {"task": TASKS, "data": {"use": "simulated", "subjects": 1500}, "scoring": SCORING, "out": "run"}
    out = harness.prepare(model={"use": "random", "name": "guess"}, **settings)
    results = harness.score(out=harness.predict(out=out))
    assert values(results, "os_all")["guess"] == pytest.approx(0.5, abs=0.04)
    from_files = harness.score("run/answers/labels.csv", "run/predictions.csv")
    assert values(from_files, "os_all") == pytest.approx(values(results, "os_all"))
    assert values(harness.score(out="run", conventions=3), "os_all")["guess"] > 0.6


def test_the_terminal_shows_a_pooled_task_unless_a_headline_covers_it(capsys):
    for tasks, is_shown in [(TASKS, True), ([*TASKS, "ttnt_breast", "ttnt_lung"], False)]:
        show_results(scored(["risk"], task=tasks), None, reported=False)
        shown = " ".join(capsys.readouterr().out.split())
        assert "risk cannot be judged across os_breast and os_lung" in shown
        assert ("Overall survival in all patients" in shown) == is_shown


def registry(seed):
    draw = np.random.default_rng(seed)
    age = draw.uniform(40, 80, 150)
    death = draw.exponential(30_000 / np.exp(age / 20))
    leaving = draw.exponential(900, 150)
    return pl.DataFrame({"AGE": age, "days": np.minimum(death, leaving), "event": 1 * (death < leaving)})


@pytest.mark.parametrize("seed", range(3))
def test_folds_with_horizons_of_their_own_do_not_order_the_patients(seed):
    data = {"use": registry(seed), "time": "days", "event": "event"}
    results = scored(["days", "curve"], task="survival", data=data, split={"folds": 5, "repeats": 2})
    found = values(results, "survival")
    assert found["curve"] == pytest.approx(found["days"], abs=0.001)
    assert values(harness.score(out="run", conventions=3), "survival")["curve"] != pytest.approx(found["curve"])


def test_a_failure_in_such_a_fold_falls_back_to_the_same_day_as_the_answers():
    flat = "def predict(self, case):\n    assert case.value('AGE') < 75\n    return harness.Curve([1, 9999], [1, 1])"
    data = {"use": registry(0), "time": "days", "event": "event"}
    settings = {"data": data, "split": {"folds": 5}, "retries": 0, "scoring": SCORING, "out": "run"}
    results = harness.score(out=harness.predict(out=harness.prepare(model="mine", plugin=plugin(flat), **settings)))
    (end_day,) = set(results.predictions["value"].drop_nulls().round(6))
    folder = RunFolder(Path("run"))
    _, study, tasks = read_saved_study(folder, {})
    ((entry,),) = [task.entries for task in predictions_from_run(study, tasks, folder)]
    fallbacks = entry.rows.drop_nulls("fallback").select("fold", pl.col("fallback").struct.field("days")).unique()
    assert fallbacks.height == 5
    labels = pl.read_csv("run/answers/labels.csv", schema_overrides={"subject_id": pl.String})
    for fold, days in fallbacks.rows():
        development = labels.join(entry.rows.filter(fold=fold), on="subject_id", how="anti")
        times, survival = kaplan_meier_estimator(development["event"] == 1, development["days"])
        steps = np.diff([0, *times.clip(max=end_day), end_day])
        assert days == pytest.approx(steps @ [1, *survival])


def test_a_study_that_0_3_froze_verifies_under_its_own_rules():
    """`pooled_frozen_0.3.0` has `cox` on two simulated cancers, as that release wrote it but for relative paths."""
    shutil.copytree(ROOT / "tests/format_1/pooled_frozen_0.3.0", "run")
    assert "The scores were computed again, and agree" in " ".join(harness.verify(out="run")["checked"])


def test_an_ordinary_folder_takes_todays_rules_unless_it_chose_others():
    shutil.copytree(ROOT / "tests/format_1/alarms_0.3.0", "old")
    assert harness.score(out="old")["scoring"]["conventions"] == 4
    scored(["days"], task="os_lung", scoring=SCORING | {"conventions": 3})
    assert harness.score(out="run")["scoring"]["conventions"] == 3


@pytest.mark.slow
def test_a_saved_alarm_is_on_the_first_screen_and_follows_an_alias():
    """`pooled_0.4.0` has `cox`, and a fitted model that gives risk scores, on two simulated cancers."""
    shutil.copytree(ROOT / "tests/format_1/pooled_0.4.0", "run")
    saved = json.loads(Path("run/results.json").read_text())
    assert harness.score(out="run")["mixed_scales"] == saved["mixed_scales"]
    released = harness.release(out="run", alias={"scores": "System A"})
    first_screen = (released / "report.html").read_text().partition('<div class="alarm">')[2].partition("</div>")[0]
    assert "System A cannot be judged across os_breast and os_lung" in first_screen
