"""Verdicts that must not be sure, Methods that must match the run, and counts that must stay hidden."""

import json

import numpy as np
import polars as pl
import pytest

import harness
from harness.plugin.registry import Registry
from harness.plugin.scorer_figures import scorer_figures
from harness.stages.report.findings import findings
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.overview import Overview, Section
from harness.stages.report.paper import methods_text
from harness.stages.report.study_facts import StudyFacts
from harness.stages.report.subgroups import subgroups
from harness.stages.report.verdict_text import verdict_text
from harness.stages.score.implausible_scores import Skill, is_too_good
from harness.store.folder import RunFolder

COUNT = 450
RANDOM = np.random.default_rng(0)
IDS = [f"p{n:03}" for n in range(COUNT)]
RISK, NOISE, CHANCE = RANDOM.normal(size=COUNT), RANDOM.normal(size=COUNT), RANDOM.random(COUNT)
DEATH, LEAVING = np.ceil(RANDOM.exponential(1000 * np.exp(-RISK))), np.ceil(RANDOM.uniform(100, 3000, COUNT))
SURVIVAL = {"days": np.minimum(DEATH, LEAVING), "event": DEATH <= LEAVING}


def scored(labels, columns_by_model, **scoring):
    parts = [pl.DataFrame({"subject_id": IDS, "model": name, **own}) for name, own in columns_by_model.items()]
    return harness.score(pl.DataFrame({"subject_id": IDS, **labels}), pl.concat(parts), bootstrap=100, **scoring)


def board_of(results):
    return ShownLeaderboard.all_of(results)[0]


def methods_of(results, folder):
    overview = Overview([Section("", board_of(results), {}, [], [], [])])
    return str(methods_text(StudyFacts(results, overview, RunFolder(folder))))


def kinds(results):
    return {alarm["kind"] for alarm in results["alarms"]}


@pytest.fixture(scope="module")
def leaky(tmp_path_factory):
    """`visits` grows with the time survived, and a few patients have a rare histology."""
    histology = np.where(np.arange(COUNT) < 8, "rare", np.where(CHANCE < 0.3, "lobular", "ductal"))
    visits = np.round(2 * np.log(SURVIVAL["days"]) + 2 * NOISE, 1)
    table = pl.DataFrame({**SURVIVAL, "marker": RISK.round(2), "visits": visits, "histology": histology})
    out = harness.prepare(
        data={"use": table, "time": "days", "event": "event", "unit": "days"},
        model=["cox", {"use": "random", "exclude": "visits"}],
        subgroups=["histology"],
        scoring={"bootstrap": 100},
        out=tmp_path_factory.mktemp("leaky") / "run",
    )
    harness.predict(out=out)
    return harness.score(out=out)


def test_a_runs_own_files_keep_its_alarm_and_its_doubt(leaky):
    again = harness.score(leaky.out / "answers/labels.csv", leaky.out / "predictions.csv")
    assert "suspect_field" in kinds(leaky)
    assert again["alarms"] == leaky["alarms"]
    assert again["verdicts"][0]["certainty"] == leaky["verdicts"][0]["certainty"] == "not sure"


def test_own_files_keep_memorised_but_no_alarm_about_another_horizon(leaky):
    path = leaky.out / "results.json"
    original = path.read_text()
    tags = {"task": "survival", "evidence": "all", "alarm": "Words."}
    added = [tags | {"kind": "memorised", "model": "cox"}, tags | {"kind": "horizon", "model": None}]
    path.write_text(json.dumps(json.loads(original) | {"alarms": added}))
    files = leaky.out / "answers/labels.csv", leaky.out / "predictions.csv"
    same, earlier = harness.score(*files), harness.score(*files, horizon_days=365)
    path.write_text(original)
    assert kinds(same) == {"memorised", "horizon"}
    assert kinds(earlier) == {"memorised"}
    assert earlier["verdicts"][0]["no_choice"] == "memorised"


def test_a_lookup_of_most_patients_is_too_good():
    partly = np.where(CHANCE < 0.8, DEATH, 1000 * np.exp(-RISK))
    results = scored(SURVIVAL, {"lookup": {"days": partly}, "honest": {"days": np.exp(-RISK)}})
    assert 0.9 < board_of(results).rows[0].score["value"] < 0.95
    assert results["verdicts"][0]["no_choice"] == "too_good"


def test_a_strong_honest_model_on_few_patients_is_not_too_good():
    lucky, rival = Skill(0.83, 0.74, 0.9, 37, ""), Skill(0.45, 0.3, 0.6, 37, "")
    assert not is_too_good(lucky, [rival], is_forecast=True)


def test_a_lookup_of_classes_beside_a_guess_is_not_a_sure_choice():
    is_b = RISK > 0
    scores = {"lookup": 0.1 + 0.8 * is_b, "guess": CHANCE}
    columns = {name: {"score:a": 1 - score, "score:b": score} for name, score in scores.items()}
    text = verdict_text(board_of(scored({"label": np.where(is_b, "b", "a")}, columns)))
    assert text.sureness == "Not sure"
    assert "has seen these patients" in text.why


def test_a_good_model_that_failures_sink_is_not_just_called_a_guess():
    days = pl.Series(np.exp(-RISK)).set(pl.Series(CHANCE < 0.3), None)
    results = scored(SURVIVAL, {"refuser": {"days": days}})
    answered = results.scores.filter(metric="uno_c", view="accepted")["value"].item()
    why = f"once its failures count; on the cases that it answered, it scores {answered:.3f}"
    assert verdict_text(board_of(results)).why.endswith(why)
    assert why in findings(board_of(results))[1]


def test_the_methods_admit_a_suspect_a_selection_and_a_horizon_from_the_data(leaky):
    text = methods_of(leaky, leaky.out)
    assert "It suspected that some variables" in text
    assert "Only some of the variables were given to random." in text
    assert "It was not fixed in advance" in text


def test_the_methods_of_files_name_the_design_and_a_moved_horizon(tmp_path):
    results = scored(SURVIVAL, {"mine": {"risk_score": RISK, "fold": np.arange(COUNT) % 5}}, horizon_days=9000)
    text = methods_of(results, tmp_path)
    assert "by cross-validation." in text
    assert "what their models saw was not checked" in text
    assert "It was moved back" in text


def test_a_small_subgroup_is_not_named_and_cannot_be_worked_out(leaky):
    figure = subgroups(board_of(leaky))
    patients = {row["Subgroup"]: row["Patients"] for row in figure.table}
    assert patients.keys() == {"histology: ductal", "histology: lobular"}
    assert patients["histology: lobular"] == "not shown"
    assert int(patients["histology: ductal"]) > 100
    assert "lobular (" not in json.dumps(figure.chart)


def test_the_risk_thirds_show_no_small_number_at_risk(leaky):
    figures, _ = scorer_figures("time_to_event", board_of(leaky).records, Registry(), lambda figure: figure)
    (thirds,) = (figure for figure in figures if figure.name == "thirds")
    cells = {cell for row in thirds.table for header, cell in row.items() if header.startswith("At risk")}
    assert "under 11" in cells
    assert cells.isdisjoint(map(str, range(1, 11)))
