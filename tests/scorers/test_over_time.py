import numpy as np
import polars as pl
import pytest
from sksurv.metrics import cumulative_dynamic_auc
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv
from support import score_of

import harness
from harness.stages.score.resampling import count_blocks
from harness_scorers.over_time_figures import thirds_figure


def cohort(seed, size=150):
    """Few distinct days and predictions, so that there are ties of every sort."""
    random = np.random.default_rng(seed)
    risk = random.normal(size=size)
    days = np.minimum(np.ceil(random.exponential(12 * np.exp(-risk))), 40)
    event = (random.random(size) < 0.7) & (days < 40)
    return days, event, (20 - 3 * risk + random.normal(0, 2, size)).round(seed % 2).clip(1)


def scored(days, event, guesses, horizon=20, **settings):
    ids = [f"s{n:04}" for n in range(len(days))]
    labels = pl.DataFrame({"subject_id": ids, "days": days, "event": event})
    answers = pl.DataFrame({"subject_id": ids, "days": guesses}).drop_nans()
    return harness.score(labels, answers, horizon_days=horizon, **{"bootstrap": 0} | settings)


def auc_of(results, view="penalised"):
    return score_of(results, results.scores["model"][0], view, "time_auc")


@pytest.mark.parametrize("seed", range(6))
def test_the_earlier_conventions_match_scikit_survival(seed):
    days, event, guesses = cohort(seed)
    results, outcomes = scored(days, event, guesses, conventions=1), Surv.from_arrays(event, days)
    curve = results.table("auc_curve")
    expected, _ = cumulative_dynamic_auc(outcomes, outcomes, -guesses, curve["day"].to_numpy())
    assert curve.height >= 18
    assert curve["auc"].to_numpy() == pytest.approx(expected, abs=1e-12)
    assert auc_of(results)["value"] == pytest.approx(expected[-1], abs=1e-12)


def test_a_subject_censored_on_the_day_is_a_control_and_one_censored_on_an_events_day_outlasts_it():
    days, event, guesses = cohort(1)
    outcomes = Surv.from_arrays(event, days + 0.5 * ~event)
    results = scored(days, event, guesses)
    curve = results.table("auc_curve")
    expected, _ = cumulative_dynamic_auc(outcomes, outcomes, -guesses, curve["day"].to_numpy())
    assert [*curve["auc"], auc_of(results)["value"]] == pytest.approx([*expected, expected[-1]], abs=1e-12)


def test_the_earlier_interval_matches_a_scikit_survival_loop():
    days, event, guesses = cohort(1)
    outcomes, (counts,) = Surv.from_arrays(event, days), count_blocks(len(days), 40, 0)
    drawn = [np.repeat(np.arange(len(days)), row) for row in counts]
    values = [cumulative_dynamic_auc(outcomes, outcomes[rows], -guesses[rows], 20)[1] for rows in drawn]
    found = auc_of(scored(days, event, guesses, bootstrap=40, conventions=1))
    assert [found["low"], found["high"]] == pytest.approx(np.quantile(values, [0.025, 0.975]))


def test_a_failure_keeps_its_pairs_and_earns_nothing():
    days, guesses = np.arange(1.0, 41), np.arange(1.0, 41)
    guesses[[0, 1, 39]] = np.nan
    results = scored(days, np.ones(40, bool), guesses)
    assert auc_of(results, "accepted")["value"] == 1
    assert auc_of(results)["value"] == pytest.approx(18 * 19 / (20 * 20))
    assert results["auc_curve"][-1]["auc"] == pytest.approx(18 * 19 / (20 * 20))
    assert results.table("risk_thirds").filter(day=0)["at_risk"].sum() == 37


def test_an_unmoved_horizon_past_all_follow_up_has_a_curve_but_no_score():
    results = scored(*cohort(0), horizon=400, conventions=2)
    assert auc_of(results)["reason"] == "no patient is followed to the horizon"
    assert results["auc_curve"][-1]["day"] == 40


def test_the_thirds_match_scikit_survival():
    days, event, guesses = cohort(2)
    guesses = guesses + np.linspace(0, 0.1, 150)
    curves = scored(days, event, guesses).table("risk_thirds")
    for name, rows in zip(["High risk", "Middle risk", "Low risk"], np.split(np.argsort(guesses), 3), strict=True):
        times, survival = kaplan_meier_estimator(event[rows], days[rows])
        for day, free, at_risk in curves.filter(third=name)["day", "survival", "at_risk"].rows():
            assert free == pytest.approx([1, *survival[times <= day]][-1])
            assert at_risk == (days[rows] >= day).sum()
        assert curves.filter(third=name, day=0)["at_risk"].item() == 50


@pytest.mark.parametrize(("events", "start"), [(2, 0.95), (8, 0.8), (30, 0)])
def test_the_thirds_axis_makes_room_for_rare_events(events, start):
    days = np.where(np.arange(150) < events, 10.0, 50.0)
    results = scored(days, days == 10, np.arange(1.0, 151))
    figure = thirds_figure(results)
    assert figure.chart["spec"]["encoding"]["y"]["scale"]["domain"] == [start, 1]
    assert ("The axis starts at" in figure.caption) == bool(start)


def test_equal_predictions_are_never_split_into_thirds():
    days, event, _ = cohort(0)
    curves = scored(days, event, np.full(150, 7.0)).table("risk_thirds")
    assert curves.filter(day=0)["third", "at_risk"].rows() == [("Middle risk", 150)]
