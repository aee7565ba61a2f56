import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.stats import logistic
from sklearn.linear_model import LogisticRegression
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import harness
from harness_plugins.baselines import ridge
from harness_plugins.baselines.heads import RidgeCox, RidgeLogistic, RidgeOrdinal


def classes(size, width, count, signal=1.0):
    random = np.random.default_rng([size, width, count])
    features = random.normal(size=(size, width)) * random.uniform(0.5, 2, width) + 3
    latent = signal * features[:, 0] + random.logistic(size=size)
    label = np.digitize(latent, np.quantile(latent, np.arange(1, count) / count))
    return features, label, np.eye(count, dtype=bool)[label], random.uniform(0.2, 3, size)


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize(
    ("size", "width", "form"),
    [(150, 6, np.asarray), (40, 300, np.asarray), (90, 20, sparse.csr_array), (5500, 4, np.asarray)],
)
def test_logistic_equals_scikit_learn(size, width, form, count):
    features, label, truth, weights = classes(size, width, count)
    ours = RidgeLogistic(5, 0)
    ours.fit(form(features), truth, weights)
    theirs = LogisticRegression(C=1 / 5, solver="newton-cg", tol=1e-10).fit(features, label, weights)
    assert ours.coefficients == pytest.approx(theirs.coef_.T, abs=2e-5)
    new = features[:20] + 1
    assert ours.probabilities(form(new)) == pytest.approx(theirs.predict_proba(new), abs=1e-4)


def test_several_labels_fit_each_class_against_the_rest():
    features, _, truth, _ = classes(120, 5, 3)
    truth[::7, 0] = True
    ours = RidgeLogistic(2, 0)
    ours.fit(features, truth)
    theirs = [LogisticRegression(C=0.5, tol=1e-10).fit(features, y).predict_proba(features)[:, 1] for y in truth.T]
    assert ours.probabilities(features) == pytest.approx(np.transpose(theirs), abs=1e-5)


@pytest.mark.parametrize(("size", "width", "count"), [(200, 4, 4), (25, 30, 3), (80, 3, 2)])
def test_ordinal_maximises_the_textbook_likelihood(size, width, count):
    features, _, truth, weights = classes(size, width, count)
    features -= 2.5

    def probabilities(point):
        cuts = np.r_[-np.inf, point[width:], np.inf]
        return np.diff(logistic.cdf(cuts - (features @ point[:width])[:, None]))

    def loss(point):
        return -weights @ np.log(probabilities(point)[truth].clip(1e-300)) + 1.5 * point[:width] @ point[:width]

    best = minimize(loss, np.r_[np.zeros(width), np.arange(count - 1)], method="BFGS", jac="3-point").x
    ours = RidgeOrdinal(3, 0)
    ours.fit(features, truth, weights)
    assert np.r_[ours.coefficients, ours.thresholds] == pytest.approx(best, abs=1e-4)
    assert ours.probabilities(features) == pytest.approx(probabilities(best), abs=1e-4)


@pytest.mark.parametrize("max_axes", [2000, 10])
def test_cox_on_more_columns_than_rows_equals_scikit_survival(max_axes, monkeypatch):
    monkeypatch.setattr(ridge, "MAX_AXES", max_axes)
    features, label, _, weights = classes(40, 70, 9)
    ours = RidgeCox(20, 0)
    ours.fit(features, label + 1.0, weights > 1, None)
    theirs = CoxPHSurvivalAnalysis(alpha=20).fit(features, Surv.from_arrays(weights > 1, label + 1.0))
    assert ours.coefficients == pytest.approx(theirs.coef_, abs=1e-5)


@pytest.mark.parametrize("head", [RidgeLogistic, RidgeOrdinal])
def test_tuning_shrinks_noise_more_than_signal_in_any_unit(head):
    features, _, truth, weights = classes(300, 20, 3, signal=2)
    signal, noise, rescaled = head(None, 0), head(None, 0), head(None, 0)
    signal.fit(features, truth, weights)
    noise.fit(features[:, 1:], truth, weights)
    rescaled.fit(features * 1000, truth, weights / 50)
    assert noise.alpha > 5 * signal.alpha
    assert rescaled.probabilities(features * 1000) == pytest.approx(signal.probabilities(features), abs=1e-4)


@pytest.mark.parametrize("head", [RidgeLogistic, RidgeOrdinal])
@pytest.mark.parametrize("seed", range(12))
def test_awkward_splits_still_give_probabilities(head, seed):
    random = np.random.default_rng(seed)
    size = random.integers(3, 40)
    label = np.r_[0, 3, random.choice([0, 1, 3, 4], size - 2, p=[0.6, 0.3, 0.05, 0.05])]
    features = random.normal(size=(size, random.integers(1, 60))) * (seed % 3 > 0) + label[:, None] * (seed % 2) * 50
    fitted = head(None, seed)
    fitted.fit(features, np.eye(5, dtype=bool)[label])
    answers = fitted.probabilities(features)
    assert answers.sum(axis=1) == pytest.approx(1)
    assert answers.min() >= 0
    assert not answers[:, 2].any()


@pytest.mark.parametrize("head", [RidgeLogistic, RidgeOrdinal])
def test_one_class_is_refused(head):
    with pytest.raises(harness.Failure, match="fewer than two classes"):
        head(None, 0).fit(np.eye(4), np.eye(2, dtype=bool)[[0, 0, 0, 0]])
