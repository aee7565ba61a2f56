"""A horizon that follow-up does not reach."""

import numpy as np
import polars as pl
import pytest
from sksurv.metrics import concordance_index_ipcw
from sksurv.util import Surv
from support import DAY_ZERO, patients, score_of, study

import harness
from harness.cli.output.results import show_results

_random = np.random.default_rng(5)
RISK = _random.normal(size=200)
DEATH = np.ceil(_random.exponential(2000 * np.exp(-RISK)))
FOLLOWED = _random.integers(300, 2200, 200)


def scored(days, event, horizon, **settings):
    labels = pl.DataFrame({"subject_id": range(200), "days": days, "event": event * 1})
    predictions = labels.select("subject_id", risk=pl.Series(1 / (1 + np.exp(-RISK))))
    return harness.score(labels, predictions, horizon_days=horizon, bootstrap=0, **settings)


def horizon_alarms(results):
    return [alarm["alarm"] for alarm in results["alarms"] if alarm["kind"] == "horizon"]


def test_months_given_as_days_are_scored_to_a_day_that_the_data_support(capsys):
    months, event = np.minimum(DEATH, FOLLOWED) / 30, DEATH <= FOLLOWED
    results = scored(months, event, 1826)
    day = np.sort(months)[-20]
    outcomes = Surv.from_arrays(event, months)
    assert results["tasks"][0]["horizon_days"] == day
    assert score_of(results, "model")["value"] == pytest.approx(
        concordance_index_ipcw(outcomes, outcomes, RISK, day)[0]
    )
    assert results.scores.filter(metric="brier")["value"].count() == 0  # its risks are by day 1,826
    (alarm,) = horizon_alarms(results)
    assert f"day 1,826, so the scores are to day {round(day, 1):g}. Check that the times are in days" in alarm
    show_results(results, None, reported=False)
    assert f"The horizon is day {round(day, 1):g}." in capsys.readouterr().out


def test_one_death_on_the_last_day_removes_no_score():
    days, event = np.minimum(DEATH, 1000), DEATH < 1000
    event[np.argmax(days)] = True
    assert score_of(scored(days, event, 1826, conventions=2), "model")["value"] is None
    results = scored(days, event, 1826)
    assert results["tasks"][0]["horizon_days"] == 1000
    assert all(score_of(results, "model", metric=name)["value"] > 0.65 for name in ("uno_c", "time_auc"))


def test_a_few_patients_who_outlast_the_follow_up_of_all_others_do_not_support_a_horizon():
    days, event = np.minimum(DEATH, FOLLOWED) / 30, DEATH <= FOLLOWED
    days[np.flatnonzero(~event)[0]] = 2000
    assert horizon_alarms(scored(days, event, 1826))


def test_a_horizon_stays_if_everyone_has_died_not_long_before_it():
    days, event = np.linspace(10, 1500, 200), np.ones(200, bool)
    assert not horizon_alarms(scored(days, event, 1826))
    assert horizon_alarms(scored(days / 30, event, 1826))


@pytest.mark.parametrize("followed", [FOLLOWED, 1826])
def test_a_horizon_that_is_reached_stays(followed):
    results = scored(np.minimum(DEATH, followed), followed >= DEATH, 1826)
    assert (results["tasks"][0]["horizon_days"], horizon_alarms(results)) == (1826, [])


def test_a_run_in_months_keeps_its_order_and_is_not_called_miscalibrated():
    in_months = patients(80).with_columns(time=DAY_ZERO + (pl.col("time") - DAY_ZERO) / 25)
    out = harness.prepare(**study(data=in_months, model="cox", split={"development": 0.5}))
    results = harness.score(out=harness.predict(out=out))
    assert results["tasks"][0]["horizon_days"] < 100
    assert len(horizon_alarms(results)) == 1
    assert score_of(results, "cox")["value"] > 0.7
    assert not results["calibration"]
