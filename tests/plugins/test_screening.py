"""The names and the order of features decide nothing, in any built-in model."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sksurv.compare import compare_survival
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

import harness
from harness.plugin.case import SCHEMA
from harness.plugin.registry import Registry
from harness_plugins.baselines import terms
from harness_plugins.baselines.screening import Cells, screen, targets_of
from harness_plugins.omics import matrix

INFORMATIVE = 5


def cases_of(values, names):
    """A value of NaN gives no row, and `True` a bare code."""
    rows = pl.DataFrame(values, names).with_row_index("case").unpivot(index="case", variable_name="code")
    rows = rows.filter("value") if values.dtype == bool else rows.drop_nans()
    rows = rows.sort("case", "code").with_columns(
        day=0, text_value=None, numeric_value=None if values.dtype == bool else pl.col("value")
    )
    lengths = np.bincount(rows["case"], minlength=len(values))
    return harness.Cases.over(rows.select(*SCHEMA).cast(SCHEMA), [("", "", length) for length in lengths], {})


def cohort(size, columns):
    random = np.random.default_rng(0)
    values = random.normal(size=(size, columns))
    risk = values[:, :INFORMATIVE].sum(axis=1)
    days = np.ceil(random.exponential(500 * np.exp(-0.6 * risk)))
    labels = {"days": days, "event": random.random(size) < 0.8, "label": np.where(risk > 0, "b", "a"), "weight": 1.0}
    return values, pl.DataFrame(labels)


def predictions(name, kind, options, values, labels, first_letter):
    names = [f"{first_letter if n < INFORMATIVE else 'M'}{n}" for n in range(values.shape[1])]
    cases, half = cases_of(values, names), len(values) // 2
    task = harness.Brief(kind=kind, horizon_days=1000, classes=("a", "b"))
    model = Registry().find("predictor", name, kind).create(options, task=task)
    model.fit(harness.Cases(cases[:half]), labels[:half])
    tested = harness.Cases(cases[half:])
    if kind == "time_to_event":
        return -model.model.curves(model.encoder.transform(tested))[1].sum(axis=1)
    return np.array([getattr(answer, "scores", answer)[1] for answer in model.predict_many(tested)])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "options"), [("cox", {}), ("forest", {})])
def test_five_informative_columns_among_1200_are_found_under_any_name(name, options):
    values, labels = cohort(1000, 1200)  # enough for each of the five to stand out
    first, last = (predictions(name, "time_to_event", options, values, labels, letter) for letter in "AZ")
    assert first == pytest.approx(last)
    among_50 = predictions(name, "time_to_event", options, values[:, :50], labels, "A")
    outcomes = labels["event"][500:].to_numpy(), labels["days"][500:]
    assert concordance_index_censored(*outcomes, last)[0] > concordance_index_censored(*outcomes, among_50)[0] - 0.05


@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        ("forest", "time_to_event", {"trees": 5}),
        ("mlp", "ordinal", {"epochs": 2}),
        ("forest", "class", {"trees": 5, "threshold": 0.5}),
        ("tree", "class", {"threshold": 0.5}),
    ],
)
def test_renaming_a_few_columns_changes_no_answer(name, kind, options):
    values, labels = cohort(120, 20)
    values[np.random.default_rng(1).random(values.shape) < 0.1] = np.nan
    first, last = (predictions(name, kind, options, values, labels, letter) for letter in "AZ")
    assert first == pytest.approx(last)
    assert len(set(first)) > 1


def test_a_classifier_keeps_the_informative_categories_among_too_many(monkeypatch):
    monkeypatch.setattr(matrix, "MAX_CATEGORIES", 20)
    values, labels = cohort(600, 100)
    first, last = (predictions("logistic", "class", {}, values > 0.3, labels, letter) for letter in "AZ")
    assert first == pytest.approx(last)
    assert np.mean((last > 0.5) == (labels["label"][300:] == "b").to_numpy()) > 0.7


def test_terms_that_tie_at_the_cap_are_chosen_alike_under_any_spelling_and_in_any_blocks(monkeypatch):
    held = np.array([np.random.default_rng(n).permutation(40) < 10 for n in range(26)]).T
    letters = list("abcdefghijklmnopqrstuvwxyz")
    first = terms.Terms(12).fit_transform(cases_of(held, letters))
    monkeypatch.setattr(terms, "BLOCK_CHARACTERS", 30)
    last = terms.Terms(12).fit_transform(cases_of(held, letters[::-1]))
    assert first.shape == (40, 12)
    assert (first @ first.T).toarray() == pytest.approx((last @ last.T).toarray())


def test_the_screen_agrees_with_the_log_rank_test_and_with_scipy():
    values, labels = cohort(800, 40)
    marks = values > 0.5
    cells = Cells(*np.nonzero(marks), np.ones(marks.sum()), marks.shape)
    targets = targets_of(harness.Brief(), labels)
    strength, significant = screen(cells, targets)
    outcomes = Surv.from_arrays(labels["event"].to_numpy(), labels["days"].to_numpy())
    for mark, found in zip(marks.T[3:9], strength[3:9], strict=True):
        excess = compare_survival(outcomes, mark, return_stats=True)[2]["statistic"].iloc[1]  # observed less expected
        assert found == pytest.approx(abs(excess) / (mark.std() * targets.std() * 800**0.5), abs=1e-6)
    assert list(significant) == list(stats.false_discovery_control(2 * stats.norm.sf(strength)) <= 0.1)
    assert significant[:INFORMATIVE].all()
