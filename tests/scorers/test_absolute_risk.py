"""The scores of absolute risk, against published figures, other libraries, and their own definitions."""

import json
import runpy
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from risk_support import DESIGNS, HORIZON, build, cohort, curves, scored, value
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import brier_score
from sksurv.nonparametric import cumulative_incidence_competing_risks, kaplan_meier_estimator
from sksurv.util import Surv
from support import ROOT, score_of

import harness
from harness.stages.score import estimates
from harness_scorers.brier import Brier, IntegratedBrier, Ipa
from harness_scorers.calibration import CalibrationSlope, Ici, ObservedOverExpected
from harness_scorers.concordance import HarrellC, UnoC
from harness_scorers.net_benefit import NetBenefit
from harness_scorers.over_time import TimeAuc
from harness_scorers.regression import CoxFit, cloglog, slope_of_risk

SHARED = ROOT.parent / "shared/data"
CLOSED = [Brier, Ipa, IntegratedBrier, ObservedOverExpected, NetBenefit, TimeAuc, HarrellC]


def made(scorer, *arguments):
    return build(scorer, *arguments, **({"threshold": 0.4} if scorer is NetBenefit else {}))


@pytest.mark.parametrize("name", ["stratos", "competing"])
def test_the_published_validations(name):
    if not (SHARED / name).exists():
        pytest.skip("needs the published cohorts in ../shared/data")
    expected = json.loads((SHARED / name / "expected.json").read_text())
    figures = {
        (f["model"], f["metric"]): f["value"] for f in [*expected["figures"], *expected["recommended"]["figures"]]
    }
    labels, answers = (pl.read_csv(SHARED / name / file) for file in ("labels.csv", "predictions.csv"))
    first, second = answers["model"].unique(maintain_order=True)
    threshold = expected["threshold"]
    settings = {"horizon_days": 1826, "thresholds": threshold, "bootstrap": 0, "baseline": first}
    whole = harness.score(labels, answers, **settings)
    failing = harness.score(labels, answers.filter(pl.col("subject_id") % 20 != 0), **settings)
    closed = {"brier": "brier", "ipa": "ipa", "time_auc": "auc", "oe_ratio": "oe"}
    closed |= {"uno_c": "c_index"} if name == "competing" else {"harrell_c": "harrell_c_all_follow_up"}
    closed["net_benefit"] = f"net_benefit_ipcw_{threshold}"
    for model in (first, second):
        for ours, theirs in closed.items():
            assert score_of(whole, model, metric=ours)["value"] == pytest.approx(figures[model, theirs], abs=1e-6)
        for metric in ("brier", "net_benefit"):
            found = score_of(failing, model, metric=metric)["value"]
            assert found == pytest.approx(figures[model, f"{closed[metric]}_penalised"], abs=1e-6)
        found = score_of(whole, model, metric="net_benefit")["kaplan_meier"]
        assert found == pytest.approx(figures[model, f"net_benefit_{threshold}"], abs=1e-6)
        ici = score_of(whole, model, metric="ici")
        found = [score_of(whole, model, metric="calibration_slope")["value"], ici["value"], ici["e50"], ici["e90"]]
        assert found == pytest.approx([figures[model, m] for m in ("calibration_slope", "ici", "e50", "e90")], abs=2e-4)
    if name == "stratos":
        assert whole["added_value"][0]["chi_squared"] == pytest.approx(figures["pgr|basic", "added_value_lr_chisq"])


@pytest.mark.parametrize("design", DESIGNS[:3])
def test_the_weights_give_the_kaplan_meier_or_aalen_johansen_risk(design):
    labels, _ = cohort(0, design)
    days, event = labels["days"].to_numpy(), labels["event"].to_numpy()
    if design == "competing":
        times, incidence = cumulative_incidence_competing_risks(event + 2 * labels["competing"].to_numpy(), days)
        risks = incidence[1]
    else:
        entry = {"time_enter": labels["entry"].to_numpy()} if design == "entry" else {}
        times, survival = kaplan_meier_estimator(event, days, **entry)
        risks = 1 - survival
    weighting = harness.Weighting(labels)
    for day in (7, 12.5, HORIZON):
        assert weighting.weights(day) @ weighting.cases(day) == pytest.approx(risks[times <= day][-1])
        assert weighting.event_free(days > 0, np.array([day]))[0] == pytest.approx(1 - risks[times <= day][-1])


def test_brier_scores_match_scikit_survival_without_ties():
    labels, log_hazard = cohort(1)
    labels = labels.with_columns(pl.col("days") + np.linspace(0.01, 0.9, 150))
    outcomes = Surv.from_arrays(labels["event"].to_numpy(), labels["days"].to_numpy())
    _, expected = brier_score(outcomes, outcomes, 1 - curves(log_hazard), np.arange(2, 21, 2))
    assert value(build(Brier, labels, log_hazard)) == pytest.approx(expected[-1])
    assert value(build(IntegratedBrier, labels, log_hazard)) == pytest.approx(np.trapezoid([0, *expected]) / 10)


def test_data_cut_at_the_horizon_score_the_same():
    labels, log_hazard = cohort(2, "competing and entry")
    in_time = pl.col("days") <= HORIZON
    cut = labels.with_columns(pl.col("days").clip(0, HORIZON), pl.col("event", "competing") & in_time)
    for scorer in [*CLOSED[:-1], UnoC, CalibrationSlope, Ici]:
        assert value(made(scorer, cut, log_hazard)) == pytest.approx(value(made(scorer, labels, log_hazard)))


def test_the_slope_matches_scikit_survival_on_cut_follow_up():
    labels, log_hazard = cohort(3)
    days = labels["days"].to_numpy()
    outcomes = Surv.from_arrays(labels["event"].to_numpy() & (days <= HORIZON), days)
    expected = CoxPHSurvivalAnalysis(ties="efron").fit(cloglog(curves(log_hazard)[:, -1:]), outcomes).coef_[0]
    assert value(build(CalibrationSlope, labels, log_hazard)) == pytest.approx(expected, abs=1e-5)


def test_the_cox_fit_under_delayed_entry_matches_r():
    labels, log_hazard = cohort(3, "entry")
    labels.with_columns(x=log_hazard).cast({"event": int}).write_csv("rows.csv")
    script = (
        "library(survival); fit <- coxph(Surv(entry, days, event & days <= 20) ~ x, read.csv('rows.csv'));"
        "cat(coef(fit), fit$loglik[2])"
    )
    done = shutil.which("Rscript") and subprocess.run(["Rscript", "-e", script], capture_output=True, text=True)
    if not done or done.returncode:
        pytest.skip("needs R and its survival package")
    fit = CoxFit(log_hazard[:, None], harness.Weighting(labels), HORIZON)
    assert [fit.coefficients[0], fit.log_likelihood] == pytest.approx(list(map(float, done.stdout.split())), rel=1e-5)


def test_rounded_answers_get_kaplan_meier_for_each_answer():
    labels, log_hazard = cohort(4)
    risks = np.where(log_hazard > 0.4, 0.8, 0.3)
    errors = np.zeros(150)
    for answer in (0.3, 0.8):
        own = labels.filter(risks == answer)
        times, survival = kaplan_meier_estimator(own["event"].to_numpy(), own["days"].to_numpy())
        errors[risks == answer] = abs(1 - survival[times <= HORIZON][-1] - answer)
    results = scored(labels, {"rounded": risks, "constant": np.full(150, 0.5)}, bootstrap=50)
    assert score_of(results, "rounded", metric="ici")["value"] == pytest.approx(errors.mean())
    overall = score_of(results, "constant", metric="oe_ratio")["observed"]
    assert score_of(results, "constant", metric="ici")["value"] == pytest.approx(abs(overall - 0.5))
    assert [score_of(results, "constant", metric="time_auc")[end] for end in ("low", "high")] == [0.5, 0.5]
    assert "same risk" in score_of(results, "constant", metric="calibration_slope")["reason"]


def test_concordance_under_entry_and_competing_events_equals_a_count_of_pairs():
    labels, log_hazard = cohort(5, "competing and entry", 60)
    log_hazard = np.where(np.arange(60) % 9, log_hazard.round(), np.nan)
    rows = labels["days", "event", "competing", "entry"].rows()
    survival, weight = 1.0, {}
    for day in sorted(set(labels["days"])):
        at_risk = [row for row in rows if row[3] < day <= row[0]]
        weight[day] = survival / len(at_risk)
        survival *= 1 - sum(row[0] == day and (row[1] or row[2]) for row in at_risk) / len(at_risk)
    sums = np.zeros(2)
    for (day, event, *_), own in zip(rows, log_hazard, strict=True):
        for (other_day, other_event, competing, entry), other in zip(rows, log_hazard, strict=True):
            is_at_risk = entry < day and (other_day > day or (other_day == day and not other_event))
            if event and day < HORIZON and (is_at_risk or (competing and other_day < day)):
                sums += weight[day] * weight[min(day, other_day)] * np.array([(own > other) + (own == other) / 2, 1])
    assert value(build(UnoC, labels, log_hazard)) == pytest.approx(sums[0] / sums[1])


@pytest.mark.parametrize("design", DESIGNS)
def test_a_resample_refits_the_weights_as_copies_or_sampling_weights_would(design):
    labels, log_hazard = cohort(6, design)
    counts = np.random.default_rng(0).integers(1, 4, (2, 150), dtype=np.int32)
    counts[1, ::3] = 0
    for scorer in [*CLOSED, UnoC] if design != "censoring" else CLOSED:
        copies = [np.repeat(np.arange(150), row) for row in counts]
        expected = [value(made(scorer, labels[rows], log_hazard[rows])) for rows in copies]
        assert made(scorer, labels, log_hazard).score(counts) == pytest.approx(expected), scorer
        assert value(made(scorer, labels, log_hazard, 1.0 * counts[0])) == pytest.approx(expected[0]), scorer


@pytest.mark.parametrize("design", DESIGNS)
def test_each_influence_is_the_derivative_of_its_score(design):
    labels, log_hazard = cohort(7, design)
    log_hazard = np.where(np.arange(150) % 20, log_hazard.round(1), np.nan)
    direction = np.random.default_rng(0).normal(size=150)
    for scorer in [*CLOSED, UnoC] if design != "censoring" else CLOSED:
        down, up = (value(made(scorer, labels, log_hazard, 1 + step * direction)) for step in (-1e-5, 1e-5))
        assert made(scorer, labels, log_hazard).influence() @ direction == pytest.approx((up - down) / 2e-5, 1e-4), (
            scorer
        )


def test_the_influence_on_a_cox_fit_is_its_derivative():
    labels, log_hazard = cohort(7, "entry")
    labels = labels.with_columns(pl.col("days") + np.linspace(0, 0.9, 150))
    direction = np.random.default_rng(0).normal(size=150)
    columns = np.column_stack([log_hazard, log_hazard**2])
    down, fit, up = (
        CoxFit(columns, harness.Weighting(labels, sampling=1 + step * direction), HORIZON) for step in (-0.01, 0, 0.01)
    )
    change = np.append(up.intercept, up.coefficients) - np.append(down.intercept, down.coefficients)
    assert direction @ fit.influence == pytest.approx(change / 0.02, abs=2e-3)


def test_influence_and_resampling_give_like_intervals(monkeypatch):
    labels, log_hazard = cohort(8, "competing and entry", 1000)
    noisy = log_hazard + np.random.default_rng(0).normal(0.5, 0.5, 1000)
    risks = {"sharp": curves(log_hazard)[:, -1], "noisy": curves(noisy)[:, -1]}
    risks["twin"] = risks["sharp"]
    resampled = scored(labels, risks, bootstrap=500)
    monkeypatch.setattr(estimates, "FEWEST_SUBJECTS", 1000)
    drawn = scored(labels, risks, bootstrap=500)
    assert drawn.scores["by_influence"].all(ignore_nulls=False)
    assert "by_influence" not in resampled.scores.columns
    for name in ("scores", "comparisons"):
        widths = [(each.table(name)["high"] - each.table(name)["low"]).to_numpy() for each in (drawn, resampled)]
        assert widths[0] == pytest.approx(widths[1], rel=0.25, abs=1e-7)
    chances = {record["model"]: record["best_probability"] for record in drawn["frontier"]}
    assert chances["sharp"] == chances["twin"] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("design", DESIGNS)
def test_failing_never_helps_in_the_penalised_view(design):
    """Whether a model is good, too high, too extreme or too timid, and whichever cases it chooses to fail on."""
    random = np.random.default_rng(9)
    for seed, (shift, factor) in enumerate([(0, 1), (1, 1), (-1, 1), (0, 3), (0, 0.3)]):
        labels, log_hazard = cohort(seed, design)
        log_hazard = shift + factor * log_hazard + random.normal(0, 0.2, 150)
        happened = harness.Weighting(labels).cases(HORIZON)
        worst_first = np.argsort(-abs(happened - curves(log_hazard)[:, -1]))
        choices = [worst_first[:1], worst_first[:15], np.argsort(log_hazard)[-15:], random.integers(150, size=2)]
        failing = [np.where(np.isin(np.arange(150), chosen), np.nan, log_hazard) for chosen in choices]
        for scorer in (CalibrationSlope, Ici):
            with pytest.raises(harness.Inestimable, match="failing could help"):
                value(made(scorer, labels, failing[0]))
        for scorer in [*CLOSED, UnoC]:
            values = np.array([value(made(scorer, labels, answers)) for answers in [log_hazard, *failing]])
            losses = abs(np.log(values)) if scorer.calibrates else values * (-1 if scorer.higher_is_better else 1)
            assert (losses[1:] >= losses[0] - 1e-12).all(), (scorer, seed, values)


def test_added_value_finds_new_information_and_not_a_reshaped_baseline():
    labels, log_hazard = cohort(10, size=600)
    part = 0.5 * log_hazard + np.random.default_rng(0).normal(0, 0.4, 600)
    answers = {
        "base": {"risk_score": part},
        "reshaped": {"days": np.exp(-3 * part)},
        "new": {"days": np.exp(-log_hazard)},
    }
    rows = pl.concat([labels.select("subject_id", model=pl.lit(m), **a) for m, a in answers.items()], how="diagonal")
    tests = harness.score(labels, rows, baseline="base", horizon_days=HORIZON, bootstrap=0).table("added_value")
    assert tests["model", "baseline", "clear"].rows() == [("reshaped", "base", False), ("new", "base", True)]
    assert tests["chi_squared"][0] == pytest.approx(0, abs=1e-6)


def test_an_unmoved_horizon_that_nobody_reaches_has_no_score():
    labels, log_hazard = cohort(0)
    scores = scored(labels, {"model": curves(log_hazard)[:, -1]}, horizon_days=500, conventions=2).scores
    assert set(scores.filter(~pl.col("metric").str.ends_with("_c"))["reason"]) == {
        "no patient is followed to the horizon"
    }


@pytest.mark.parametrize(
    ("ranking", "first"), [("uno_c", "inflated"), ("brier", "modest"), ("ici", "modest"), ("net_benefit", "modest")]
)
def test_any_score_with_a_direction_ranks(ranking, first):
    labels, log_hazard = cohort(11, size=400)
    noisy = log_hazard + np.random.default_rng(0).normal(0, 0.4, 400)
    risks = {"inflated": curves(log_hazard + 1.5)[:, -1], "modest": curves(0.8 * noisy)[:, -1]}
    (verdict,) = scored(labels, risks, ranking=ranking, thresholds=0.6, bootstrap=60)["verdicts"]
    assert (verdict["first"], verdict["miscalibrated"]) == ([first], ["inflated"] * (first == "inflated"))


@pytest.mark.parametrize(("ranking", "cause"), [("oe_ratio", "best at 1"), ("net_benefit", "give one threshold")])
def test_a_score_without_one_direction_cannot_rank(ranking, cause):
    labels, log_hazard = cohort(0)
    with pytest.raises(harness.InputError, match=cause):
        scored(labels, {"model": curves(log_hazard)[:, -1]}, ranking=ranking)


@pytest.mark.parametrize("design", DESIGNS)
def test_a_reference_of_the_same_subjects_gives_the_same_scores(design):
    labels, log_hazard = cohort(12, design)
    labels.write_csv("reference.csv")
    risks = {"model": curves(log_hazard)[:, -1]}
    own, held = (scored(labels, risks, reference=reference) for reference in ("test", "reference.csv"))
    for name, field in (("scores", "value"), ("auc_curve", "auc"), ("decision_curve", "net_benefit")):
        assert held.table(name)[field].to_list() == pytest.approx(own.table(name)[field].to_list(), abs=1e-9)
    assert own["auc_curve"][-1]["auc"] == pytest.approx(score_of(own, "model", metric="time_auc")["value"])


@pytest.mark.slow
def test_the_example_gives_the_published_figures_from_the_embedded_cohorts():
    example = runpy.run_path(ROOT / "examples/stratos.py")["STUDY"]
    study = example | {"model": example["model"][:3], "scoring": {"bootstrap": 0}}
    results = harness.run(**study)
    published = {
        "uno_c": (0.635, 0.657),
        "time_auc": (0.677, 0.701),
        "oe_ratio": (1.017, 0.994),
        "calibration_slope": (1.056, 1.144),
        "brier": (0.225, 0.217),
        "ipa": (0.101, 0.130),
    }
    for metric, figures in published.items():
        found = [score_of(results, model, metric=metric)["value"] for model in ("basic", "with_pgr")]
        assert found == pytest.approx(figures, abs=5e-4), metric
    assert score_of(results, "cox", metric="ipa")["value"] > 0.1


def test_a_far_prediction_has_a_flat_risk_without_overflow():
    with np.errstate(over="raise"):
        assert slope_of_risk(np.array([0.0, 1e14])).tolist() == [pytest.approx(np.exp(-1)), 0]
