"""Intervals at the bounds of a score and under cross-validation, and a run's own files scored again."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest
from support import score_of

import harness
from harness.stages.score.resampling import WIDENING


def classified(truth, calls_by_model, **columns):
    labels = pl.DataFrame({"subject_id": range(len(truth)), "label": np.where(truth, "b", "a")})
    rows = [
        labels.select("subject_id", model=pl.lit(name)).with_columns(
            **{"score:a": 1.0 - b, "score:b": 1.0 * b} | columns
        )
        for name, b in calls_by_model.items()
    ]
    return harness.score(labels, pl.concat(rows), ranking="accuracy", bootstrap=200)


def test_a_perfect_score_gets_the_clopper_pearson_interval():
    truth = np.arange(85) < 30
    results = classified(truth, {"right": truth, "same": truth, "wrong": ~truth})
    for metric, trials in {"accuracy": 85, "recall": 30, "precision": 30, "specificity": 55, "auc": 30}.items():
        score = score_of(results, "right", metric=metric)
        assert (score["low"], score["high"]) == pytest.approx(binomtest(trials, trials).proportion_ci())
    wrong = score_of(results, "wrong", metric="accuracy")
    assert (wrong["low"], wrong["high"]) == pytest.approx(binomtest(0, 85).proportion_ci())
    pair = results.comparisons.filter(metric="accuracy", view="penalised", baseline="same").row(0, named=True)
    assert (-pair["low"], pair["high"]) == pytest.approx((wrong["high"], wrong["high"]))


def test_accuracy_beats_guessing_only_above_the_share_of_the_commonest_class():
    truth = np.arange(200) < 20
    results = classified(truth, {"commonest": np.zeros(200), "coin": np.arange(200) % 2})
    assert score_of(results, "commonest", metric="accuracy")["guessing"] == pytest.approx(0.9)
    assert results["verdicts"][0]["no_choice"] == "not_above_chance"


def test_a_fold_column_widens_the_intervals_and_the_differences():
    random = np.random.default_rng(0)
    truth = random.random(400) < 0.5
    calls = {name: truth ^ (random.random(400) < wrong) for name, wrong in {"one": 0.15, "two": 0.4}.items()}
    plain = classified(truth, calls)
    folded = classified(truth, calls, fold=pl.Series([f"Fold{n % 5}" for n in range(400)]))
    assert folded["tasks"][0]["widening"] == WIDENING
    for name in ("scores", "comparisons"):
        widths = [results[name][0]["high"] - results[name][0]["low"] for results in (plain, folded)]
        assert widths[1] == pytest.approx(WIDENING * widths[0])
    assert [results["verdicts"][0]["certainty"] for results in (plain, folded)] == ["sure", "fairly sure"]
    assert folded.predictions["fold"].n_unique() == 5


@pytest.fixture(scope="module")
def folds(tmp_path_factory):
    """Its seed, resamples, ranking metric and horizon are none of the defaults."""
    scoring = {"bootstrap": 60, "ranking": "harrell_c", "metrics": "uno_c"}
    settings = {"model": ["cox", "random"], "split": {"folds": 2, "repeats": 2}, "seed": 7, "scoring": scoring}
    out = harness.prepare(task="os_lung", out=tmp_path_factory.mktemp("folds"), **settings)
    return harness.score(out=harness.predict(out=out))


def test_a_runs_own_files_give_the_same_scores_and_verdict_with_no_setting(folds):
    again = harness.score(folds.out / "answers/labels.csv", folds.out / "predictions.csv")
    assert again["tasks"][0]["widening"] == WIDENING
    for name in ("scores", "comparisons", "verdicts"):
        assert again[name] == folds[name]


def test_rows_copied_from_a_runs_predictions_keep_their_horizon_and_their_folds(folds):
    days_only = folds.predictions.filter(model="random").select(pl.exclude("^risk.*$"))
    again = harness.score(folds.out / "answers/labels.csv", days_only, seed=7, bootstrap=60)
    assert again["tasks"][0]["horizon_days"] == 365
    before = score_of(folds, "random")
    assert [score_of(again, "random")[end] for end in ("low", "high")] == [before["low"], before["high"]]


@pytest.mark.slow
def test_the_default_subtype_run_reaches_its_verdict():
    results = harness.score(out=harness.predict(out=harness.prepare(task="all_subtype", out="run")))
    best = score_of(results, "logistic", metric="accuracy")
    assert best["low"] < 0.96 < best["value"] <= best["high"] == 1
    assert [rank["beats_chance"] for rank in results["ranks"]] == [True, True]
    assert (results["verdicts"][0]["doubts"], results["alarms"]) == (["cross_validation"], [])
    again = harness.score("run/answers/labels.csv", "run/predictions.csv")
    assert (again["tasks"][0]["ranking"], again["verdicts"]) == ("accuracy", results["verdicts"])
    assert score_of(again, "logistic", metric="accuracy")["low"] == best["low"]


@pytest.mark.slow
def test_cross_validated_intervals_cover_on_noise():
    """A small version of `benchmarks/coverage_of_folds.py`. The true AUC is 0.5."""
    random = np.random.default_rng(0)
    truth = np.arange(60) % 2 == 1
    folds = np.arange(60) // 2 % 5
    labels = pl.DataFrame({"subject_id": range(60), "label": np.where(truth, "b", "a")})
    rows = []
    for study in range(100):
        x = random.normal(size=(60, 100))
        margin = (x @ x.T * (folds[:, None] != folds)) @ (2 * truth - 1)  # nearest centroid of the other folds
        b = 0.5 + np.arctan(margin) / np.pi
        columns = {"subject_id": range(60), "task": f"t{study}", "fold": folds, "score:a": 1 - b, "score:b": b}
        rows.append(pl.DataFrame(columns))
    scores = harness.score(labels, pl.concat(rows), metrics="auc", bootstrap=300).scores.filter(view="penalised")
    unwidened = 0.5 * WIDENING + (1 - WIDENING) * scores["value"]
    assert ((scores["low"] <= 0.5) & (scores["high"] >= 0.5)).mean() >= 0.93
    assert unwidened.is_between(scores["low"], scores["high"]).mean() < 0.93
