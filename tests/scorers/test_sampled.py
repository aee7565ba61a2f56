"""Scores weighted from a sample drawn by outcome: against R, against copied rows, and against everyone's."""

import json
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from risk_support import DESIGNS, HORIZON, cohort, curves, scored
from support import plugin, score_of

import harness
from harness.outcomes.sampled_weighting import SampledWeighting, asked
from harness.stages.score import estimates
from harness_scorers.brier import Brier, IntegratedBrier, Ipa
from harness_scorers.calibration import ObservedOverExpected
from harness_scorers.concordance import HarrellC, UnoC
from harness_scorers.over_time import TimeAuc

IS_CASE = pl.col("event") & (pl.col("days") <= HORIZON)


def sampled(design="censoring", size=400):
    """The labels, in which every third patient without an event stands for three; and the risks."""
    labels, log_hazard = cohort(0, design, size)
    weight = pl.when(IS_CASE).then(1.0).otherwise(3.0 * ((~IS_CASE).cum_sum() % 3 == 0))
    return labels.with_columns(sampling_weight=weight), curves(log_hazard)[:, -1]


def copied(design="censoring"):
    """A cohort in which each patient without an event has two exact copies, which the sample leaves out."""
    labels, log_hazard = cohort(1, design, 200)
    is_case = labels.select(IS_CASE).to_series().to_numpy()
    rows = np.repeat(np.arange(200), np.where(is_case, 1, 3))
    is_first = np.diff(rows, prepend=-1) > 0
    ids = pl.Series([f"s{n:05}" for n in range(len(rows))])
    weights = np.where(is_case[rows], 1.0, 3.0 * is_first)
    return labels[rows].with_columns(subject_id=ids, sampling_weight=weights), curves(log_hazard)[rows, -1]


@pytest.mark.parametrize("design", DESIGNS)
def test_whole_weights_score_as_copied_rows_do(design):
    labels, risks = copied(design)
    labels = labels.with_columns(pl.col("days") - 0.5 * pl.col("event"))  # no censoring on the day of an event
    failing = np.where((risks * 1e4).astype(int) % 15, risks, np.nan)
    models = {"exact": risks, "rounded": risks.round(1), "failing": failing}
    ours = scored(labels, models, fallback_risk=0.3)
    everyone = scored(labels.drop("sampling_weight"), models, fallback_risk=0.3)
    for found, expected in zip(ours["scores"], everyone["scores"], strict=True):
        # Copies tie, which Efron's rule sees; and their quantiles, the spline's knots, are interpolated.
        tolerance = 0.01 if found["metric"] in ("ici", "calibration_slope") else 1e-9
        if (found["metric"], found["view"], found["model"]) == ("uno_c", "accepted", "failing"):
            tolerance = 0.002  # everyone's has the censoring of the failed cases too
        assert found["value"] == pytest.approx(expected["value"], abs=tolerance), found
    for name in ("risk_thirds", "decision_curve", "risk_spread"):
        assert ours[name] == [pytest.approx(record) for record in everyone[name]], name
    assert [point["auc"] for point in ours["auc_curve"]] == pytest.approx([p["auc"] for p in everyone["auc_curve"]])


@pytest.mark.parametrize("design", DESIGNS)
def test_the_observed_risk_is_everyones(design):
    labels, risks = sampled(design)
    found, expected = (scored(rows, {"m": risks}) for rows in (labels, labels.drop("sampling_weight")))
    observed = [score_of(results, "m", metric="oe_ratio")["observed"] for results in (found, expected)]
    assert observed[0] == pytest.approx(observed[1])
    assert score_of(found, "m")["evaluated"] == found["cohorts"][0]["asked"] == asked(labels).height


def built(scorer, labels, risks):
    weighting = SampledWeighting(labels, labels, from_reference=False)
    own = risks[labels["sampling_weight"].to_numpy() > 0]
    kind = scorer.answer_types[0] if scorer is IntegratedBrier else "risk"
    answers = np.outer(own, np.arange(1, 11) / 10) if kind == "curve" else own
    fields = asked(labels), answers, labels, HORIZON, pl.DataFrame(), None, 1, {}, kind
    return scorer(harness.Sample(*fields, find_weighting=lambda: weighting))


@pytest.mark.parametrize("design", DESIGNS)
def test_each_influence_is_the_derivative_of_its_resampled_score(design):
    labels, risks = sampled(design, 150)
    direction = np.random.default_rng(0).normal(size=asked(labels).height)
    for scorer in (Brier, Ipa, IntegratedBrier, ObservedOverExpected, TimeAuc, HarrellC, UnoC):
        down, up = built(scorer, labels, risks).score(1 + np.outer([-1e-5, 1e-5], direction))
        influence = built(scorer, labels, risks).influence()
        assert influence @ direction == pytest.approx((up - down) / 2e-5, rel=1e-4), scorer


def test_resamples_and_influence_give_like_intervals_a_little_wider_than_everyones(monkeypatch):
    labels, risks = sampled(size=900)

    def widths(rows):
        results = scored(rows, {"m": risks}, bootstrap=1000, metrics=["brier", "time_auc", "oe_ratio"])
        scores = results.scores.filter(view="penalised")
        return (scores["high"] - scores["low"]).to_numpy()

    resampled = widths(labels)
    monkeypatch.setattr(estimates, "FEWEST_SUBJECTS", 0)
    by_influence, everyone = widths(labels), widths(labels.drop("sampling_weight"))
    assert resampled == pytest.approx(by_influence, rel=0.1)
    assert (by_influence > everyone).all()
    assert (by_influence < np.sqrt(3) * everyone).all()


R_SCRIPT = """
library(survival); all <- read.csv('rows.csv'); h <- 20
G <- with(survfit(Surv(days, 1 - event) ~ 1, all), stepfun(time, c(1, surv), right = TRUE))
risk <- 1 - summary(survfit(Surv(days, event) ~ 1, all), times = h)$surv
d <- subset(all, sampling_weight > 0); s <- d$sampling_weight; case <- d$event == 1 & d$days <= h; past <- d$days > h
w <- case * s / G(d$days) / nrow(all) + past * s / sum(s[past]) * (1 - risk)
pairs <- outer(case * s / G(d$days)^2, s) * outer(d$days, d$days, '<'); ordered <- outer(d$risk, d$risk, '>')
d$x <- log(-log(1 - d$risk)); d$z <- log(-log(1 - d$other))
one <- coxph(Surv(days, case) ~ x, d, weights = s, robust = TRUE)
two <- coxph(Surv(days, case) ~ x + z, d, weights = s, robust = TRUE)
cat(sprintf('[%.12f, %.12f, %.12f, %.12f, %.12f, %.12f, %.12f]',
  sum(pairs * ordered) / sum(pairs), concordance(Surv(days, event) ~ risk, d, weights = s, reverse = TRUE)$concordance,
  sum(outer(w * case, w * past) * ordered) / (risk * (1 - risk)), sum(w * (case - d$risk)^2),
  risk / weighted.mean(d$risk, s), coef(one),
  2 * (two$loglik[2] - one$loglik[2]) * two$naive.var[2, 2] / two$var[2, 2]))
"""


def test_the_weighted_scores_and_added_value_match_r():
    labels, risks = sampled()
    labels = labels.with_columns(pl.col("days") - np.linspace(0.01, 0.9, 400))
    other = risks ** np.exp(np.random.default_rng(0).normal(0, 0.3, 400))
    labels.with_columns(risk=risks, other=other).cast({"event": int}).write_csv("rows.csv")
    done = shutil.which("Rscript") and subprocess.run(["Rscript", "-e", R_SCRIPT], capture_output=True, text=True)
    if not done or "no package" in done.stderr:
        pytest.skip("needs R and its survival package")
    results = scored(labels, {"m": risks, "other": other}, baseline="m")
    metrics = ("uno_c", "harrell_c", "time_auc", "brier", "oe_ratio", "calibration_slope")
    found = [score_of(results, "m", metric=metric)["value"] for metric in metrics]
    assert [*found, results["added_value"][0]["chi_squared"]] == pytest.approx(json.loads(done.stdout), rel=1e-5)


def test_the_cost_and_time_of_a_prediction_are_those_among_everyone():
    labels, risks = copied()
    seconds = pl.when(IS_CASE).then(9.0).otherwise(1.0)
    answers = labels.select("subject_id", risk=risks, seconds=seconds, cost_usd=seconds / 100)
    ours, everyone = (
        harness.score(rows, answers, horizon_days=HORIZON, bootstrap=0)["execution"][0]
        for rows in (labels, labels.drop("sampling_weight"))
    )
    for name in ("cost_per_prediction_usd", "median_seconds", "p95_seconds"):
        assert ours[name] == pytest.approx(everyone[name])
    assert ours["cost_usd"] < everyone["cost_usd"]


def test_a_scorer_that_does_not_take_the_weights_gives_its_reason_and_cannot_rank():
    labels, risks = sampled()
    body = "answer_types = ('risk',)\nviews = ('penalised',)\ndef score(self, counts):\n    return counts.mean(axis=1)"
    path = plugin(body, base="Scorer")
    results = scored(labels, {"m": risks}, plugin=path)
    assert "does not take their weights" in score_of(results, "m", metric="mine")["reason"]
    assert "sample of the patients" in results["censoring_tests"][0]["reason"]
    with pytest.raises(harness.InputError, match="mine does not take sampling weights"):
        scored(labels, {"m": risks}, plugin=path, ranking="mine")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda labels: labels.with_columns(pl.col("sampling_weight") / 4), "1 over their chance of being drawn"),
        (asked, "list those who were not drawn too"),
    ],
)
def test_weights_that_cannot_be_right_are_refused(change, message):
    labels = change(sampled()[0])
    with pytest.raises(harness.InputError, match=message):
        scored(labels, {"m": np.full(labels.height, 0.5)})
