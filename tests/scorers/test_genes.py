import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from classes import class_study
from omics_support import hodgkin_like, planted, saved, soft
from sklearn.metrics import roc_auc_score

import harness
from harness_scorers.genes import separation, stability


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Two genes tell the classes apart, but the first patient has the other class's label."""
    values, facts = hodgkin_like(shift=5)
    wrong = facts[0]["interim pet response"] = {"negative": "positive"}.get(
        facts[0]["interim pet response"], "negative"
    )
    out = tmp_path_factory.mktemp("genes")
    models = ["logistic", "random", {"use": "naive_bayes", "filter": {"p": 1e-4}, "threshold": 0.4}]
    data, split = saved(soft(values, facts), out / "data.soft"), {"folds": 3, "repeats": 2}
    results = harness.run(
        task="response_hodgkin", data=data, model=models, split=split, permutations=1, out=out / "run"
    )
    return results, out / "run", wrong


@pytest.mark.slow
def test_each_folds_threshold_is_reported(run):
    thresholds = run[0].table("thresholds")
    assert thresholds.filter(model="naive_bayes")["threshold"].to_list() == [0.4] * 6
    assert thresholds.filter(model="logistic")["threshold"].n_unique() == 6
    assert "random" not in thresholds["model"]


def test_genes_that_every_fold_selects_are_stable(run):
    assert run[0].table("selected_genes")["gene", "fits", "of"].rows() == [("G0", 6, 6), ("G1", 6, 6)]
    assert run[0].table("gene_stability")["model", "stability"].rows() == [("naive_bayes", 1)]


def test_the_mislabelled_patient_is_missed_and_lies_with_the_other_class(run):
    results, _, wrong = run
    assert results.table("missed_patients").filter(missed=1)["class", "models"].rows() == [(wrong, 2)]
    assert results.table("missed_patients")["missed"].sum() == 1
    bins = results.table("missed_on_genes")
    assert set(bins["gene"].unique(maintain_order=True)[:2]) == {"G0", "G1"}
    assert bins.filter(gene="G0")["subjects"].sum() == 45
    assert (bins.filter(gene="G0", missed=1)["low"].item() > 10.5) == (wrong == "negative")


def test_the_report_shows_the_figures_and_no_sample_id(run):
    page = (run[1] / "report.html").read_text()
    for title in ("Decision thresholds", "Stability of the selected genes", "Patients that every model misses"):
        assert title in page
    assert "GSM" not in page


def test_a_task_without_genes_has_no_gene_tables():
    harness.run(**class_study())
    results = json.loads(Path("run/results.json").read_text())
    assert not any(results.get(name) for name in ("thresholds", "gene_stability", "missed_on_genes"))


def test_stability_equals_kunchevas_index_for_sets_of_one_size():
    random = np.random.default_rng(0)
    sets = [set(random.choice(12, 5, replace=False)) for _ in range(7)]
    kuncheva = np.mean([(len(a & b) * 40 - 25) / (5 * 35) for a, b in combinations(sets, 2)])
    assert stability(np.bincount([gene for one in sets for gene in one]), 7, 40) == pytest.approx(kuncheva)


def test_separation_is_the_auc():
    X, y = planted()
    X = X.round()
    assert separation(X, y == 1) == pytest.approx([roc_auc_score(y, column) for column in X.T])
    X[2:, 0] = np.nan
    assert separation(X, y == 1)[0] == pytest.approx(0.5, abs=0.01)
