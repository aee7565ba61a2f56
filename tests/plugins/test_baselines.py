import numpy as np
import polars as pl
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv
from support import patients, row, score_of, table

import harness
from harness_plugins.baselines.features import Features
from harness_plugins.baselines.forest import BinnedForest
from harness_plugins.baselines.heads import RidgeCox
from harness_plugins.baselines.terms import Terms


def cohort(size, noise_columns=3):
    random = np.random.default_rng(size)
    features = random.normal(size=(size, 1 + noise_columns))
    return features, np.ceil(random.exponential(60 * np.exp(-features[:, 0]))), random.random(size) < 0.7


def cases(*records):
    def fact(code, value):
        return {"day": 0, "code": code, "text_value" if isinstance(value, str) else "numeric_value": value}

    return harness.Cases(harness.Case("", [fact(*item) for item in record.items()]) for record in records)


def test_scores_on_the_real_cohort(breast):
    assert 0.65 <= score_of(breast, "cox")["value"] <= 0.71
    assert score_of(breast, "forest")["value"] > 0.65
    assert score_of(breast, "text_probe")["low"] > 0.55
    assert score_of(breast, "random")["value"] == pytest.approx(0.5, abs=0.06)
    assert breast.predictions["value"].max() <= 1826


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_ridge_cox_equals_scikit_survival(form):
    features, days, event = cohort(200)
    ours, theirs = RidgeCox(7, 0), CoxPHSurvivalAnalysis(alpha=7).fit(features, Surv.from_arrays(event, days))
    ours.fit(form(features), days, event, 100)
    assert ours.coefficients == pytest.approx(theirs.coef_, abs=1e-5)
    expected = [curve(np.arange(100)).sum() for curve in theirs.predict_survival_function(features[:9])]
    first_day = 1 - theirs.predict_survival_function(features[:9], return_array=True)[:, 0]  # it has no step at 1
    assert harness.restricted_mean(*ours.curves(form(features[:9])), 100) == pytest.approx(
        expected + first_day, rel=1e-4
    )


def test_tuning_shrinks_noise_more_than_signal():
    features, days, event = cohort(300, 20)
    signal, noise = RidgeCox(None, 0), RidgeCox(None, 0)
    signal.fit(features, days, event, None)
    noise.fit(features[:, 1:], days, event, None)
    assert noise.alpha > 5 * signal.alpha


def test_the_forest_bounds_its_times_and_each_trees_sample():
    features, days, event = cohort(5000)
    model = BinnedForest(trees=5, min_leaf=10, time_bins=12, max_samples=300, seed=0)
    model.fit(features, days, event, 100)
    assert len(model.forest.unique_times_) <= 13
    assert all(tree.tree_.n_node_samples[0] <= 300 for tree in model.forest.estimators_)
    assert np.corrcoef(harness.restricted_mean(*model.curves(features), 100), features[:, 0])[0, 1] < -0.7


def test_features_impute_and_scale_from_development_alone():
    features = Features(np.zeros((6, 1)))
    features.fit_transform(cases(*({"LAB": n, "SEX": "fm"[n % 2]} for n in (1, 2, 3, 4, 5, 6))))
    alone = features.transform(cases({"LAB": 3.5}))
    among = features.transform(cases({"NEW": 1.0}, {"LAB": 900, "SEX": "F"}, {"LAB": 6, "SEX": "f"}))
    assert among[0] == pytest.approx(alone[0])
    assert among[1] == pytest.approx(among[2])
    assert sorted(among[2]) == pytest.approx([-1, 1, 2.5 / np.std([1, 2, 3, 4, 5, 6])])


def test_terms_equal_scikit_learns_tf_idf():
    notes = ["no pain today", "pain pain and weight loss", "weight 61.5 stable", "no weight loss"] * 3
    given = cases(*({"NOTE": note} for note in notes))
    by_line = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\d+(?:\.\d+)?|[a-z]+").build_analyzer()
    oracle = TfidfVectorizer(
        analyzer=lambda text: [t for line in text.split("\n") for t in by_line(line)], sublinear_tf=True
    )
    ours, theirs = Terms(1000).fit_transform(given), oracle.fit_transform([case.text() for case in given])
    assert (ours @ ours.T).toarray() == pytest.approx((theirs @ theirs.T).toarray())


@pytest.mark.slow
def test_no_test_patient_changes_anothers_prediction():
    before = harness.run(task="os_breast", data=patients(90), audit={"allow": "N"}).predictions
    changed = before["subject_id"][0]
    more = table(
        [row(changed, -1, "N", 1e6), row(changed, -1, "NOTE", text="remark " * 50), row(changed, 2, "MEDS_DEATH")]
    )
    after = harness.run(
        task="os_breast", data=pl.concat([patients(90), more]), out="other", audit={"allow": "N"}
    ).predictions
    assert before.filter(pl.col("subject_id") != changed).equals(after.filter(pl.col("subject_id") != changed))
    assert not before.equals(after)
