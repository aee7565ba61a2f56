import itertools

import numpy as np
import polars as pl
import pytest
import vl_convert
from classes import class_study
from sklearn import metrics
from support import plugin

import harness
from harness_scorers import classes, ordinal

SCORERS = classes.SCORERS | ordinal.SCORERS
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def sample(truth, scores, calls=None, weights=None, facts=None, repeats=None):
    """`truth` and `calls` are class numbers or bool matrices. The default call is the top score."""
    scores = np.asarray(scores, dtype=float)
    size, width = scores.shape
    truth, calls = (
        np.eye(width, dtype=bool)[given] if np.ndim(given) == 1 else np.asarray(given, dtype=bool)
        for given in (truth, scores.argmax(axis=1) if calls is None else calls)
    )
    every = []
    made = harness.Sample(
        **dict.fromkeys(["labels", "reference", "horizon_days", "repetitions", "fit_seconds", "hourly_rate_usd"]),
        classes=tuple("abcdef"[:width]),
        predictions=scores,
        truth=truth,
        calls=calls & ~np.isnan(scores),
        weights=np.ones(size) if weights is None else np.asarray(weights, dtype=float),
        facts=pl.DataFrame({"subject_id": range(size)} | (facts or {})),
        subgroups=list(facts or ()),
        repeats=every,
    )
    every += [made, *(repeats or [])]
    return made


def drawn(seed, width, size=40):
    """Tied scores, uneven weights and a rare first class."""
    random = np.random.default_rng(seed)
    truth = random.choice(width, size, p=np.r_[0.06, np.full(width - 1, 0.94 / (width - 1))])
    scores = (random.random((size, width)) * 0.7 + 0.3 * np.eye(width)[truth]).round(1)
    return truth, scores, random.uniform(1, 3, size), random.multinomial(size, np.ones(size) / size, 6)


def values(metric, sample, counts=None):
    counts = np.ones((1, len(sample.truth))) if counts is None else counts
    try:
        with np.errstate(invalid="ignore", divide="ignore"):
            return SCORERS[metric](sample).score(counts.astype(np.int32))
    except harness.Inestimable:
        return np.full(len(counts), np.nan)


def oracle(metric, truth, scores, weights):
    calls, width, weighted = scores.argmax(axis=1), scores.shape[1], {"sample_weight": weights}
    judged = [1] if width == 2 else np.unique(truth)
    empty = {"zero_division": np.nan if width == 2 else 0}
    if metric == "accuracy":
        return metrics.accuracy_score(truth, calls, **weighted)
    if metric == "class_mae":
        return metrics.mean_absolute_error(truth, calls, **weighted)
    if metric == "quadratic_kappa":
        return metrics.cohen_kappa_score(truth, calls, labels=range(width), weights="quadratic", **weighted)
    if metric == "auc":
        return np.mean([metrics.roc_auc_score(truth == c, scores[:, c], **weighted) for c in judged])
    if metric == "specificity":
        return np.mean([metrics.recall_score(truth != c, calls != c, **empty, **weighted) for c in judged])
    return getattr(metrics, f"{metric}_score")(truth, calls, labels=judged, average="macro", **empty, **weighted)


METRICS = [name for name, scorer in SCORERS.items() if scorer.views]


@pytest.mark.parametrize("width", [2, 3, 5])
@pytest.mark.parametrize("metric", METRICS)
def test_each_resample_equals_scikit_learn_on_the_drawn_rows(metric, width):
    for seed in range(4):
        truth, scores, weights, counts = drawn(seed, width)
        resamples = [np.repeat(np.arange(len(truth)), row) for row in counts]
        expected = [oracle(metric, truth[rows], scores[rows], weights[rows]) for rows in resamples]
        assert values(metric, sample(truth, scores, weights=weights), counts) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("width", [2, 4])
@pytest.mark.parametrize("metric", METRICS)
def test_no_answer_scores_below_a_failure(metric, width):
    sign = 1 if SCORERS[metric].higher_is_better else -1
    for seed in range(12):
        truth, scores, weights, counts = drawn(seed, width, size=12)
        scores = 1 - scores if seed % 2 else scores  # the worst class differs for a model that is worse than chance
        answered = []
        for answers in itertools.product(range(width), repeat=3):
            scores[:3] = np.eye(width)[list(answers)]
            answered.append(sign * values(metric, sample(truth, scores, weights=weights), counts))
        scores[:3] = np.nan
        penalised = sign * values(metric, sample(truth, scores, weights=weights), counts)
        assert not (penalised > np.array(answered) + 1e-12).any()
        if metric in ("accuracy", "class_mae", "quadratic_kappa"):
            assert penalised == pytest.approx(np.fmin.reduce(answered), nan_ok=True)


def test_failures_worked_by_hand():
    nothing = [np.nan, np.nan]
    made = sample([1, 1, 1, 0, 0], [[0.1, 0.9], [0.2, 0.8], nothing, [1, 0], nothing])
    expected = {"auc": 2 / 6, "accuracy": 3 / 5, "precision": 2 / 3, "recall": 2 / 3, "specificity": 1 / 2, "f1": 2 / 3}
    assert {metric: values(metric, made)[0] for metric in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "truth", "reason"),
    [
        ("precision", [0, 1], "called positive"),
        ("recall", [0, 0], "no patient is positive"),
        ("specificity", [1, 1], "no patient is negative"),
        ("f1", [0, 0], "no patient is positive"),
        ("auc", [1, 1], "same class"),
        ("quadratic_kappa", [1, 1], "same class"),
    ],
)
def test_an_undefined_value_has_a_reason(metric, truth, reason):
    with pytest.raises(harness.Inestimable, match=reason), np.errstate(invalid="ignore"):
        SCORERS[metric](sample(truth, [[1, 0], [1, 0]])).score(np.ones((1, 2), dtype=np.int32))


def test_several_labels_must_all_be_called_and_nothing_else():
    truth = np.array([[1, 1, 0], [1, 1, 0], [1, 0, 0], [0, 0, 1], [0, 1, 0]])
    calls = np.array([[1, 1, 0], [1, 0, 0], [1, 1, 0], [0, 0, 0], [0, 1, 0]])
    made = sample(truth, calls * 0.9, calls)
    assert values("accuracy", made)[0] == pytest.approx(2 / 5)
    for metric in ("precision", "recall", "f1"):
        expected = getattr(metrics, f"{metric}_score")(truth, calls, average="macro", zero_division=0)
        assert values(metric, made)[0] == pytest.approx(expected)
    assert values("auc", made)[0] == pytest.approx(metrics.roc_auc_score(truth, calls))


def test_an_ordinal_answer_without_one_call_gets_the_farthest_class():
    made = sample([0, 1, 3], np.full((3, 4), 0.25), [[0, 0, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1]])
    assert values("class_mae", made)[0] == pytest.approx((3 + 2 + 0) / 3)


@pytest.mark.parametrize("order", ["[A, B]", "[B, A]"])
def test_the_rarer_class_limits_certainty(order):
    outcome = f"{{kind: class, label: TYPE, classes: {order}}}"
    scores = harness.run(**class_study(outcome, split={"folds": 2}, scoring={"bootstrap": 0})).scores
    assert scores.filter(metric="auc", group="all")["events"].unique().to_list() == [20]


def test_curves_follow_scikit_learn_and_average_the_repeats():
    random = np.random.default_rng(0)
    truth = random.integers(2, size=3000)
    scores = [1 / (1 + np.exp(-random.normal(gap * truth))) for gap in (0.5, 2)]
    first, second = (np.column_stack([1 - s, s]) for s in scores)
    tables = classes.Auc(sample(truth, first, repeats=[sample(truth, second)])).tables()
    roc, precision = pl.DataFrame(tables["roc"]), pl.DataFrame(tables["precision_recall"])
    assert roc.height <= 102
    assert (roc.row(0), roc.row(-1)) == ((0, 0), (1, 1))
    assert metrics.auc(*roc) == pytest.approx(np.mean([metrics.roc_auc_score(truth, s) for s in scores]), abs=0.002)
    expected = np.mean([metrics.average_precision_score(truth, s) for s in scores])
    assert metrics.auc(*precision) == pytest.approx(expected, abs=0.005)


MIXED = {
    "truth": [[1, 0], [1, 0], [0, 1], [0, 1], [0, 1], [1, 1], [0, 0]],
    "scores": [[1, 0], [0, 1], [0, 1], [np.nan] * 2, [0, 0], [1, 1], [1, 0]],
    "calls": [[1, 0], [0, 1], [0, 1], [0, 0], [0, 0], [1, 1], [1, 0]],
    "facts": {"SEX": ["f", "m", "f", "f", None, "m", "m"], "site": ["x"] * 7},
}


def test_the_confusion_matrix_has_every_labelled_subject():
    table = SCORERS["confusion"](sample(**MIXED, weights=[3, 1, 1, 1, 2, 1, 1])).tables()["confusion"]
    assert {(r["label"], r["call"]): (r["subjects"], r["share_of_label"]) for r in table} == {
        ("a", "a"): (1, 0.75),
        ("a", "b"): (1, 0.25),
        ("b", "b"): (1, 0.25),
        ("b", "(failed)"): (1, 0.25),
        ("b", "(no call)"): (1, 0.5),
        ("(several)", "(several)"): (1, 1),
    }


def test_subjects_without_labels_give_empty_tables():
    made = sample(np.zeros((3, 2)), np.full((3, 2), 0.5), facts={"SEX": ["f", "m", "f"]})
    assert [any(SCORERS[name](made).tables().values()) for name in ("auc", "confusion", "errors")] == [False] * 3


def test_errors_by_subgroup_count_a_patient_once():
    perfect = sample(MIXED["truth"], MIXED["truth"], MIXED["truth"], facts=MIXED["facts"])
    table = SCORERS["errors"](sample(**MIXED, repeats=[perfect])).tables()["errors"]
    columns = ["by", "level", "subjects", "wrong", "false_negatives", "false_positives"]
    assert pl.DataFrame(table)[columns].rows() == [
        ("SEX", "f", 3, 0.5, 0.5, 0),
        ("SEX", "m", 2, 0.5, 0, 0.5),
        ("SEX", None, 1, 0.5, 0.5, 0),
    ]


FRAIL = """
kinds = ("class",)

def predict(self, case):
    return 1 / 0 if case.value("X") < -1 else "AB"[int(case.value("X") > 1)]
"""


@pytest.mark.slow
def test_a_cross_validated_run_with_failures_and_its_figures():
    study = class_study(split={"folds": 3, "repeats": 2}, subgroups="SITE", retries=0, scoring={"bootstrap": 50})
    study["plugin"].append(plugin(FRAIL, "frail"))
    results = harness.run(**study | {"model": ["nearest", "cut", "frail"]})
    labels = pl.read_csv("run/answers/labels.csv")
    repeats = results.predictions.filter(model="nearest").join(labels, on="subject_id").partition_by("repeat")
    expected = np.mean([metrics.roc_auc_score(rows["label"] == "B", rows["score:B"]) for rows in repeats])
    value = {
        (r["model"], r["metric"]): r["value"]
        for r in results["scores"]
        if (r["view"], r["group"]) == ("penalised", "all")
    }
    assert value["nearest", "auc"] == pytest.approx(expected)
    assert all(value["frail", metric] < value["cut", metric] for metric in ("auc", "accuracy", "precision", "f1"))
    assert results.table("confusion").group_by("model").agg(pl.sum("subjects"))["subjects"].to_list() == [60] * 3

    records = {name: results[name] for name in ("scores", "roc", "precision_recall", "confusion", "errors")}
    *charts, errors = [figure for name in ("auc", "confusion", "errors") for figure in SCORERS[name].figures(records)]
    assert ["frail" in vl_convert.vegalite_to_svg(figure.chart) for figure in charts] == [True] * 3
    assert [(row["Subgroup"], row["Patients"]) for row in errors.table] == [
        ("SITE: South", "30"),
        ("SITE: north", "30"),
    ]


def test_figures_show_the_best_models_and_say_so():
    tags = {"metric": "auc", "view": "penalised", "group": "all", "share": 1.0}
    scores = [tags | {"model": f"m{n}", "value": n / 100} for n in range(100)]
    roc = [{"model": score["model"], "false_positive_rate": 0, "recall": 0} for score in scores]
    (figure,) = classes.Auc.figures({"scores": scores, "roc": roc})
    assert [point["model"] for point in figure.chart["data"]["values"]] == [f"m{n}" for n in range(99, 91, -1)]
    assert "best 8 of 100" in figure.caption
