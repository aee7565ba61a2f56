import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sksurv.datasets import load_gbsg2
from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis, IPCRidge
from sksurv.metrics import concordance_index_ipcw
from sksurv.preprocessing import OneHotEncoder
from sksurv.svm import FastSurvivalSVM
from support import ROOT, cli, patients, score_of
from table_support import cohort, data, labels, scored

import harness
from harness.plugin.object_hash import object_hash
from harness.store.evidence import TaskEvidence


def by_row(results, model):
    rows = results.predictions.filter(model=model).with_columns(row=pl.col("subject_id").cast(int) - 1)
    return rows.sort("row")


def test_a_pipeline_predicts_as_it_does_outside():
    """A forest follows the order of the rows, the columns and the categories."""
    features, outcomes = load_gbsg2()
    features["tgrade"] = features["tgrade"].cat.reorder_categories(["III", "I", "II"])
    features["many nodes"] = features["pnodes"] > 3
    features = features[features.columns[::-1]]
    frame = features.assign(time=outcomes["time"], status=outcomes["cens"])
    models = {
        "cox": make_pipeline(OneHotEncoder(), CoxPHSurvivalAnalysis(alpha=5)),
        "forest": make_pipeline(OneHotEncoder(), RandomSurvivalForest(10, random_state=3)),
    }
    results = scored(data(frame), model=models, scoring={"bootstrap": 0, "horizon_days": 1500})
    for name, model in models.items():
        assert not hasattr(model[-1], "unique_times_")
        rows = by_row(results, name)
        is_test = np.isin(np.arange(len(frame)), rows["row"])
        fitted = clone(model).fit(features[~is_test], outcomes[~is_test])
        expected = fitted.predict(features[is_test])
        assert rows["risk_score"].to_numpy() == pytest.approx(expected, abs=1e-9)
        risks = [1 - curve(1500) for curve in fitted.predict_survival_function(features[is_test])]
        assert rows["risk"].to_numpy() == pytest.approx(risks, abs=1e-9)
        concordance = concordance_index_ipcw(outcomes[is_test], outcomes[is_test], expected, tau=1500)[0]
        assert score_of(results, name)["value"] == pytest.approx(concordance, abs=1e-9)
        assert score_of(results, name, metric="integrated_brier")["value"] < 0.25


def test_the_direction_of_each_estimator_is_known():
    regressing_svm = make_pipeline(StandardScaler(), FastSurvivalSVM(rank_ratio=0, fit_intercept=True))
    estimators = [
        IPCRidge(),
        FastSurvivalSVM(),
        CoxnetSurvivalAnalysis(),
        GradientBoostingSurvivalAnalysis(n_estimators=10, max_depth=1),
        GradientBoostingSurvivalAnalysis(loss="ipcwls", n_estimators=10, max_depth=1),
        GridSearchCV(regressing_svm, {"fastsurvivalsvm__alpha": [1]}, cv=2),
        make_pipeline(StandardScaler(), GridSearchCV(CoxPHSurvivalAnalysis(), {"alpha": [1]}, cv=2)),
    ]
    results = scored(data(cohort(300), exclude=["stage", "age"]), model=estimators)
    assert results["failures"] == []
    scores = results.scores.filter(metric="uno_c", view="penalised")
    assert "GradientBoostingSurvivalAnalysis 2" in scores["model"]
    assert scores["value"].min() > 0.65


@pytest.mark.parametrize("as_polars", [False, True])
def test_a_classifier_gets_the_frame_as_it_was(as_polars):
    frame = cohort(150).drop("time").with_columns(pl.when(pl.col("age") > 35).then("marker").cast(pl.Float32))
    features = frame.drop("status").to_pandas()
    columns = make_column_transformer(
        (OrdinalEncoder(), make_column_selector(dtype_include="str")),
        (SimpleImputer(), make_column_selector(dtype_include=["float32", "int64"])),
    )
    forest = make_pipeline(columns, RandomForestClassifier(10, class_weight={0: 2, 1: 1}, random_state=0))
    given = {"use": frame if as_polars else frame.to_pandas(), "label": "status"}
    results = scored(given, model={"forest": forest, "svm": make_pipeline(columns, LinearSVC())})
    rows = by_row(results, "forest")
    is_test = np.isin(np.arange(150), rows["row"])
    expected = (
        clone(forest).fit(features[~is_test], frame["status"].to_numpy()[~is_test]).predict_proba(features[is_test])
    )
    assert rows["score:1"].to_numpy() == pytest.approx(expected[:, 1])
    assert score_of(results, "svm", metric="auc")["value"] > 0.6


def test_an_estimator_reads_an_event_table_and_its_own_variables():
    seen = []

    class Watching(CoxPHSurvivalAnalysis):
        def fit(self, features, outcomes):
            seen.append(list(features.columns))
            return super().fit(features[["N"]], outcomes)

        def predict(self, features):
            return super().predict(features[["N"]])

    results = scored(patients(), task="os_breast", model={"use": Watching(), "exclude": "NOTE"})
    assert seen == [["DIAGNOSIS//breast", "LINE_OF_THERAPY", "N"]]
    assert results["failures"] == []


def test_functions_and_classes():
    async def later(case):
        return harness.RiskScore(case.value("marker"))

    class Signed(harness.Predictor):
        class Options(harness.Options):
            sign: int = 1

        def predict(self, case):
            return harness.RiskScore(self.options.sign * case.value("marker"))

    by_score = {"use": lambda case: case.value("marker"), "answer": "risk_score", "name": "score"}
    models = [
        lambda case: np.exp(-case.value("marker")),
        by_score,
        later,
        Signed,
        {"use": Signed, "sign": -1},
        "column/marker",
    ]
    results = scored(data(), model=models)
    found = dict(results.scores.filter(metric="uno_c", view="penalised")["model", "value"].iter_rows())
    expected = found.pop("column/marker")
    assert found == pytest.approx(
        dict.fromkeys(["lambda", "score", "later", "Signed"], expected) | {"Signed 2": 1 - expected}
    )
    assert "pass it to model= again" in cli("predict", "out=run", status=2).stderr


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CoxPHSurvivalAnalysis, r"such as CoxPHSurvivalAnalysis\(\)"),
        (RandomForestClassifier(), "it is a classifier, but the task has a time"),
        (type("Fitter", (), {"fit": None})(), "no scikit-learn estimator"),
        (type("Empty", (harness.Predictor,), {}), "defines neither predict"),
    ],
)
def test_a_wrong_object_is_named(model, message):
    with pytest.raises(harness.InputError, match=message):
        scored(data(), model=[model])


def test_what_an_estimator_cannot_do_is_said():
    def first_error(given, model):
        return scored(given, model=model)["failures"][0]["first_error"]

    assert "put an encoder" in first_error(data(), CoxPHSurvivalAnalysis())
    late = cohort().with_columns(joined=pl.when(pl.col("age") > 70).then(pl.col("time") / 3).otherwise(0))
    assert "delayed entry" in first_error(data(late, entry="joined"), make_pipeline(OneHotEncoder(), IPCRidge()))
    with pytest.raises(harness.InputError, match="it is no classifier"):
        scored({"use": cohort().drop("time"), "label": "status"}, model=LinearRegression())
    with pytest.raises(harness.InputError, match="takes no Python object"):
        harness.freeze(data=data(), model=IPCRidge(), out="frozen")


CELL = """
import functools, threading
import numpy as np
import harness
import helpers

WEIGHTS = np.array([1.0, 2.0])
LOCK = threading.Lock()

@functools.cache
def scale():
    return 3 if "a" in {"a", "b", "c"} else scale()

class Mine(harness.Predictor):
    class Options(harness.Options):
        shift: float = 4

    @property
    def offset(self):
        return 5

    def predict(self, case):
        import late_helpers
        with LOCK:
            return harness.RiskScore(helpers.sign() * case.value("marker") * WEIGHTS[1] * scale() + self.offset)
"""


def run_cell(text, name="<ipython-input-1>"):
    namespace = {"__name__": "__main__"}
    exec(compile(text, name, "exec"), namespace)
    return namespace


@pytest.fixture
def helpers(monkeypatch):
    Path("helpers.py").write_text("def sign():\n    return 1\n")
    Path("late_helpers.py").write_text("")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys.modules["__main__"], "__file__", None, raising=False)
    yield
    sys.modules.pop("helpers", None)
    sys.modules.pop("late_helpers", None)


def test_only_an_edit_changes_the_hash_of_a_cell(helpers):
    first = object_hash(run_cell(CELL)["Mine"])
    assert object_hash(run_cell("# a comment\n\n" + CELL, "<ipython-input-2>")["Mine"]) == first
    edits = [("2.0", "2.5"), ("return 3", "return 4"), ("= 4", "= 5"), ("return 5", "return 6"), ("] * s", "] / s")]
    hashes = {first, *(object_hash(run_cell(CELL.replace(*edit))["Mine"]) for edit in edits)}
    sys.modules["helpers"].sign = run_cell("def sign():\n    return -1")["sign"]
    hashes.add(object_hash(run_cell(CELL)["Mine"]))
    Path("late_helpers.py").write_text("x = 1")
    hashes.add(object_hash(run_cell(CELL)["Mine"]))
    assert len(hashes) == len(edits) + 3


def test_an_estimator_is_hashed_by_its_parameters_and_a_frame_by_its_values():
    hashes = [object_hash(make_pipeline(OneHotEncoder(), IPCRidge(alpha))) for alpha in (1, 1, 2)]
    frames = [object_hash(pd.DataFrame({"a": [1, n], "b": ["x", "y"]})) for n in (1, 1, 2)]
    lookups = [object_hash(pl.DataFrame({"a": [1, n]})) for n in (1, 1, 2)]
    for same, again, other in (hashes, frames, lookups):
        assert same == again != other


def test_an_edited_cell_is_predicted_again_and_an_unedited_one_is_not(helpers):
    def pending(text):
        return harness.plan(data=data(), model=run_cell(text)["Mine"], out="run")["work"][0]["pending"]

    before = scored(data(), model=run_cell(CELL)["Mine"])
    assert pending(CELL) == 0
    edited = CELL.replace("2.0]", "-2.0]")
    assert pending(edited) == labels().height
    after = scored(data(), model=run_cell(edited)["Mine"])
    assert score_of(after, "Mine")["value"] == pytest.approx(1 - score_of(before, "Mine")["value"])


def test_an_error_shows_the_users_own_line():
    text = "import pandas as pd\n\ndef rule(case):\n    return pd.DataFrame({'a': [1]})['age']\n"
    Path("mine.py").write_text(text)
    models = {"file": runpy.run_path("mine.py")["rule"], "cell": run_cell(text.replace("[1]", "[2]"))["rule"]}
    errors = [failure["first_error"] for failure in scored(data(), model=models, limit=2)["failures"]]
    assert errors == ["KeyError: 'age' (mine.py, line 4)", "KeyError: 'age' (rule, line 4 of its cell)"]


def test_the_stored_layout_opens():
    layout = TaskEvidence(ROOT / "tests/format_1/table_layout").layout()
    assert list(layout.columns) == ["age", "marker", "stage"]
    assert layout.columns["stage"].categories == ("III", "II", "I")
    assert len(layout.development_order) == len(set(layout.development_order)) > 0


@pytest.mark.slow
def test_objects_run_on_a_cluster():
    pytest.importorskip("distributed", reason="needs the cluster extra")
    rule = run_cell("import harness\ndef rule(case):\n    return harness.RiskScore(case.value('marker'))")["rule"]
    models = [rule, make_pipeline(OneHotEncoder(), RandomSurvivalForest(5))]
    harness.prepare(data=data(), model=models, out="cluster")
    harness.predict(out="cluster", model=models, executor="dask", workers=1)
    expected = scored(data(), model=models).predictions["risk_score"]
    assert harness.score(out="cluster", bootstrap=0).predictions["risk_score"].equals(expected)
