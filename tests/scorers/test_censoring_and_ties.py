"""The test for dependent censoring, the scores that allow for it, and tied pairs; with their alarms."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm, rankdata
from sksurv.compare import compare_survival
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import harness
from harness.blind.suppression import aggregates
from harness.plugin.registry import Registry
from harness.stages.score.alarms import alarms_of
from harness.stages.score.decisions import with_decisions
from harness_scorers.censoring_model import _score_tests
from harness_scorers.censoring_weights import CovariateWeighting
from harness_scorers.concordance import UnoC

HORIZON = 1000


def scored(days, event, answers, column="risk_score", **labels):
    ids = [f"p{n:05}" for n in range(len(days))]
    parts = [pl.DataFrame({"subject_id": ids, "model": name, column: own}) for name, own in answers.items()]
    return harness.score(
        labels=pl.DataFrame({"subject_id": ids, "days": days, "event": event, **labels}),
        predictions=pl.concat(parts),
        scoring={"bootstrap": 0, "horizon_days": HORIZON},
    )


def raised(results):
    return [(alarm["kind"], alarm["model"]) for alarm in results["alarms"]]


def credit_of(risk):
    return (1 + np.sign(risk[:, None] - risk)) / 2


def concordance(days, event, risk, weights=1):
    pairs = weights * (event & (days < HORIZON))[:, None] * (days[:, None] < days)
    return (pairs * credit_of(risk)).sum() / pairs.sum()


def leaving_by_stage(count, dependence):
    """Stage and grade both raise the hazard, stage a little more. Patients of a high stage leave sooner."""
    random = np.random.default_rng(0)
    stage, grade = random.normal(size=(2, count))
    death = random.exponential(1000 * np.exp(-0.7 * stage - 0.66 * grade))
    leaving = random.exponential(1200 * np.exp(-dependence * stage))
    return np.minimum(death, leaving), death < leaving, death, {"stage": stage, "grade": grade}


@pytest.fixture(scope="module")
def dependent():
    days, event, death, risks = leaving_by_stage(2500, 1)
    return days, event, death, risks, scored(days, event, risks)


def adjusted(results, metric="uno_c"):
    return {score["model"]: score["value"] for score in results["censoring_scores"] if score["metric"] == metric}


def test_the_weights_restore_the_order_of_the_uncensored_data(dependent):
    days, _, death, risks, results = dependent
    usual = dict(results.scores.filter(metric="uno_c", view="penalised")["model", "value"].rows())
    truth = {model: concordance(death, np.ones(len(days), bool), risk) for model, risk in risks.items()}
    assert truth["stage"] > truth["grade"]
    assert usual["stage"] < usual["grade"]
    assert adjusted(results) == pytest.approx(truth, abs=0.015)
    assert raised(results) == [("dependent_censoring", None)]


def test_the_weighted_scores_are_those_from_scikit_survivals_cox_model():
    days, event, _, risks = leaving_by_stage(500, 0.5)
    probabilities = {model: norm.cdf(risk) for model, risk in risks.items()}
    results = scored(days, event, probabilities, "risk")
    covariates = np.column_stack([norm.ppf((rankdata(risk) - 0.5) / len(days)) for risk in risks.values()])
    model = CoxPHSurvivalAnalysis().fit(covariates, Surv.from_arrays(~event & (days < HORIZON), days))
    until = np.minimum(days, HORIZON)
    # By the subject whose day it is, and by the subject who is still followed on it.
    staying = np.array([curve(until) for curve in model.predict_survival_function(covariates)]).T
    own = staying.diagonal()
    happened = event & (days <= HORIZON)
    weights = (happened | (days >= HORIZON)) / own
    for name, risk in probabilities.items():
        expected = concordance(days, event, risk, 1 / (own[:, None] * staying))
        assert adjusted(results)[name] == pytest.approx(expected, abs=0.002)
        brier = np.average((happened - risk) ** 2, weights=weights)
        assert adjusted(results, "brier")[name] == pytest.approx(brier, abs=0.002)


def test_with_equal_hazards_the_weights_are_the_usual_ones():
    random = np.random.default_rng(2)
    kind = random.integers(3, size=6000)
    labels = pl.DataFrame({"days": random.integers(1, 40, 6000), "event": kind == 1, "competing": kind == 2})
    usual, equal = harness.Weighting(labels), CovariateWeighting(labels, np.ones(6000), 30)
    np.testing.assert_allclose(equal.weights(30), usual.weights(30))
    answers = random.random(6000) + labels["days"].to_numpy() / 40
    samples = [
        harness.Sample(labels, answers, labels, 30, labels, None, 0, find_weighting=lambda own=own: own)
        for own in (usual, equal)
    ]
    first, second = (UnoC(sample).score(np.ones((1, 6000), np.int32)) for sample in samples)
    assert first == pytest.approx(second)


def test_independent_censoring_gives_a_test_and_nothing_else():
    days, event, _, risks = leaving_by_stage(500, 0)
    results = scored(days, event, risks)
    assert results["censoring_tests"][0]["p_value"] > 0.05
    assert (results.get("censoring_scores"), raised(results)) == (None, [])


def test_a_dependence_that_leaves_the_order_alone_raises_no_alarm(dependent):
    days, event, _, risks, _ = dependent
    results = scored(days, event, {"both": risks["stage"] + risks["grade"], "stage": risks["stage"]})
    assert (len(adjusted(results)), raised(results)) == (2, [])


def test_the_default_cohorts_censoring_depends_on_age_but_the_order_stands(breast):
    assert breast["censoring_tests"][0]["p_value"] < 0.05
    assert set(adjusted(breast)) == {"cox", "forest", "text_probe", "random"}
    assert breast["alarms"] == []
    assert "Scores that allow for who leaves follow-up" in (breast.out / "report.html").read_text()


def test_a_categorys_score_test_is_the_log_rank_test():
    days, event, _, risks = leaving_by_stage(200, 0.3)
    days, is_high = np.ceil(days / 100), risks["stage"] > 0
    found = _score_tests(is_high[:, None] * 1.0, harness.Weighting(pl.DataFrame({"days": days, "event": event})))
    assert found[0] == pytest.approx(compare_survival(Surv.from_arrays(event, days), is_high)[0])


def test_there_is_no_test_under_delayed_entry():
    days, event, _, risks = leaving_by_stage(200, 1)
    (test,) = scored(days, event, risks, entry=np.where(np.arange(200) % 9, 0, days / 2))["censoring_tests"]
    assert "delayed entry" in test["reason"]


@pytest.fixture(scope="module")
def tied():
    random = np.random.default_rng(1)
    risk = random.normal(size=400)
    days = random.exponential(500 * np.exp(-risk))
    risks = {
        "fine": risk,
        "rounded": risk.round(1),
        "lazy": np.where(random.random(400) < 0.6, 0, risk),
        "constant": np.zeros(400),
        "failing": np.where(random.random(400) < 0.3, np.nan, risk.round(1)),
    }
    columns = {name: pl.Series(risk).fill_nan(None) for name, risk in risks.items()}
    return days, risks, scored(days, np.ones(400, bool), columns)


def test_the_share_of_tied_pairs_and_its_cost_equal_their_definitions(tied):
    days, risks, results = tied
    assert len(results["tied_pairs"]) == len(risks)
    for found in results["tied_pairs"]:
        credit = credit_of(risks[found["model"]])[(days < HORIZON)[:, None] & (days[:, None] < days)]
        credit = credit[~np.isnan(credit)]
        assert found["share"] == pytest.approx(np.mean(credit == 0.5))
        if found["model"] != "constant":
            assert found["cost"] == pytest.approx(credit[credit != 0.5].mean() - credit.mean())
    assert {model for kind, model in raised(results) if kind == "ties"} == {"constant", "lazy"}


def test_a_classifiers_ties_count_only_where_the_auc_ranks():
    random = np.random.default_rng(1)
    is_b = random.random(300) < 0.5
    score = np.where(random.random(300) < 0.6, 0.5, norm.cdf(is_b + random.normal(size=300) - 0.5))
    ids = list(map(str, range(300)))
    files = {
        "labels": pl.DataFrame({"subject_id": ids, "label": np.where(is_b, "b", "a")}),
        "predictions": pl.DataFrame({"subject_id": ids, "score:a": 1 - score, "score:b": score}),
    }
    results = harness.score(**files, scoring={"bootstrap": 0})
    assert results["tied_pairs"][0]["share"] == pytest.approx(np.mean(score[is_b][:, None] == score[~is_b]))
    assert raised(results) == [("ties", "model")]
    assert raised(harness.score(**files, scoring={"bootstrap": 0, "ranking": "accuracy"})) == []


def test_a_release_raises_the_same_alarms(dependent, tied):
    for results in (dependent[-1], tied[-1]):
        released = aggregates(json.loads(json.dumps(dict(results))), 11)
        released["alarms"] = alarms_of(released, Registry())
        assert with_decisions(released)["alarms"] == results["alarms"]
