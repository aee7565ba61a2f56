import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from omics_support import HODGKIN, hodgkin_like, needs_hodgkin, planted, saved, soft
from sklearn.metrics import roc_auc_score
from support import score_of

import harness
from harness import extras
from harness_plugins.omics.fitting import stratified_sample
from harness_plugins.omics.matrix import Matrix
from harness_plugins.omics.predictors import PREDICTORS
from harness_plugins.omics.tuning import best_threshold


def cases_of(X, extra=lambda n: []):
    def rows(n):
        genes = [{"day": 0, "code": f"GENE//G{j}", "numeric_value": x} for j, x in enumerate(X[n]) if x == x]
        return genes + [{"day": 0} | row for row in extra(n)]

    return harness.Cases(harness.Case(str(n), rows(n)) for n in range(len(X)))


def fitted(name, cases, labels, classes="ab", **options):
    model = PREDICTORS[name].create(options, task=harness.Brief(kind="class", classes=tuple(classes)))
    model.fit(harness.Cases(cases), pl.DataFrame({"label": list(labels)}))
    return model


def scores(model, cases):
    return np.array([answer.scores for answer in model.predict_many(harness.Cases(cases))])


@pytest.mark.parametrize("name", PREDICTORS)
def test_each_model_learns_with_every_step(name):
    X, y = planted(90, 12, shift=3)
    cases, tune = (
        cases_of(X),
        {} if name in ("logistic", "naive_bayes") else {"tune": {"trials": 10 if name == "tree" else 2}},
    )
    steps = {"filter": True, "rfe": {"features": 2}, "smote": True} | tune
    model = fitted(name, cases[:60], np.array(["a", "b"])[y[:60]], **steps)
    answers, learnt = model.predict_many(harness.Cases(cases[60:])), json.loads(json.dumps(model.learnt()))
    assert roc_auc_score(y[60:], [answer.scores[1] for answer in answers]) > 0.85
    assert learnt["selected"] == ["GENE//G0", "GENE//G1"]
    assert [list(one.call) for one in answers] == [["ab"[one.scores[1] >= learnt["threshold"]]] for one in answers]


@pytest.mark.parametrize("name", PREDICTORS)
def test_absent_rare_and_several_labels(name):
    X, y = planted(80, 8, classes=3, shift=4)
    labels = np.array(["a", "c", "d"], dtype=object)[y]
    labels[:2] = "e", "a,c"
    cases = cases_of(X)
    answers = scores(fitted(name, cases[:60], labels[:60], "abcde"), cases[60:])
    assert (answers[:, 1] == 0).all()
    assert np.mean(answers.argmax(axis=1) == np.array([0, 2, 3])[y[60:]]) >= 0.8


def test_a_large_fold_is_drawn_down_and_keeps_its_rare_class():
    X, y = planted(120, 4, shift=3)
    labels = np.array(["a", "b"])[y]
    labels[:3], X[:3, 3] = "c", 20
    cases = cases_of(X)
    model = fitted("svm", cases, labels, "abc", max_cases=70)
    assert 68 <= model.learnt()["cases"] <= 73
    assert np.mean(scores(model, cases).argmax(axis=1) == y) > 0.9
    assert scores(model, cases[:3]).argmax(axis=1).tolist() == [2, 2, 2]
    assert fitted("svm", cases, labels, "abc", max_cases=None).learnt()["cases"] == 120


def test_cases_left_out_of_the_draw_set_the_threshold():
    X, y = planted(150, 4, shift=1)
    cases, drawn = cases_of(X), stratified_sample(y, 75, np.random.RandomState(0))
    model = fitted("logistic", cases, np.array(["a", "b"])[y], max_cases=75)
    seen, truth = np.delete(scores(model, cases)[:, 1], drawn), np.delete(y, drawn)
    assert model.learnt()["threshold"] == pytest.approx(best_threshold(seen, truth == 1))
    fixed = fitted("logistic", cases, np.array(["a", "b"])[y], max_cases=75, threshold=0.9)
    assert fixed.learnt()["threshold"] == 0.9
    assert (scores(fixed, cases) == scores(model, cases)).all()


def test_a_limit_keeps_its_number_in_the_message():
    data = saved(soft(*hodgkin_like(12, 5001)))
    model = {"use": "svm", "biclusters": True}
    harness.run(task="response_hodgkin", data=data, model=model, split={"folds": 2}, out="run")
    assert "at most 5,000 features" in Path("run/report.html").read_text()


def test_one_class_cannot_be_learnt():
    with pytest.raises(harness.Failure, match="fewer than two classes"):
        fitted("forest", cases_of(np.eye(3)), "aaa")


def test_without_a_pattern_the_answer_is_the_share_of_each_class():
    cases = cases_of(planted(8, 4)[0])
    model = fitted("svm", cases, "aaaaaabb", biclusters={"lift": 5})
    assert scores(model, cases[:1]).tolist() == [[0.75, 0.25]]
    assert model.learnt()["patterns"] == 0


def test_a_category_reaches_the_model_but_not_the_results():
    def extra(n):
        return [{"code": "SITE>=2", "text_value": ["Neck", "chest"][n % 2]}]

    cases = cases_of(planted(40, 600, shift=0)[0], extra)
    model = fitted("tree", cases[:30], "ab" * 15, filter={"p": 1e-4})
    assert scores(model, cases[30:])[:, 1].tolist() == [0, 1] * 5
    assert (model.learnt()["features"], model.learnt()["selected"]) == (601, ["SITE>=2"])


def test_counts_are_scaled_and_logged_and_gaps_take_the_training_median():
    counts = np.random.default_rng(0).poisson(200, (3, 5000)).astype(float)
    matrix = Matrix()
    matrix.fit_transform(cases_of(counts, lambda n: [{"code": "AGE", "numeric_value": [20, 30, 70][n]}]), np.eye(3))
    deeper = dict(zip(matrix.names, matrix.transform(cases_of(counts[:1] * 7))[0], strict=True))
    assert deeper["GENE//G9"] == pytest.approx(np.log2(1 + 1e6 * counts[0, 9] / counts[0].sum()))
    assert deeper["AGE"] == 30


@pytest.mark.parametrize(
    "model", ["xgboost", {"use": "svm", "smote": True}, {"use": "knn", "tune": True}], ids=["xgboost", "smote", "tune"]
)
def test_a_missing_extra_gives_the_install_command(monkeypatch, model):
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    with pytest.raises(harness.InputError, match=re.escape('pip install ".[omics]"')):
        harness.run(task="response_hodgkin", data=saved(soft(*hodgkin_like())), model=model)


@pytest.mark.slow
def test_the_default_run_imports_nothing_of_the_extra():
    code = f"""
import sys
sys.modules.update(optuna=None, imblearn=None, xgboost=None)
import harness
results = harness.run(task="response_hodgkin", data={str(saved(soft(*hodgkin_like())))!r}, split={{"folds": 3}})
assert results.execution["failed"].to_list() == [0] * 4
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.slow
@needs_hodgkin
def test_ridge_on_gse132348():
    data = HODGKIN / "GSE132348_family.soft"
    out = harness.prepare(task="response_hodgkin", data=data, model="logistic", scoring={"bootstrap": 0})
    results = harness.score(out=harness.predict(out=out))
    assert results.cohorts["eligible", "events"].rows() == [(103, 21)]
    assert 0.72 <= score_of(results, "logistic", metric="auc")["value"] <= 0.80
    assert set(results.scores["metric"]) == {"auc", "accuracy", "precision", "recall", "specificity", "f1"}
