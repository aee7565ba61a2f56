import numpy as np
import polars as pl
import pytest
from hypothesis import given, strategies as st
from imblearn.over_sampling import SVMSMOTE
from omics_support import HODGKIN, needs_hodgkin, planted
from scipy import stats
from sklearn.feature_selection import RFE, mutual_info_classif
from sklearn.metrics import f1_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from harness_plugins.omics import spaces
from harness_plugins.omics.bayes import NaiveBayes
from harness_plugins.omics.biclusters import Biclusters
from harness_plugins.omics.fitting import stratified_sample
from harness_plugins.omics.information import Information
from harness_plugins.omics.logistic import RidgeLogistic
from harness_plugins.omics.selection import PermutationFilter, SvmRfe
from harness_plugins.omics.smote import SvmSmote
from harness_plugins.omics.svm import Svm
from harness_plugins.omics.tuning import TunedClassifier, best_threshold, inner_folds, spare_rows


@pytest.mark.parametrize(
    "estimator",
    [
        PermutationFilter(permutations=20, random_state=0),
        SvmRfe(2),
        Biclusters(iterations=1, levels=3, patterns=5, min_columns=1),
        Svm(),
        NaiveBayes(),
        RidgeLogistic(1.0),
        TunedClassifier(GaussianNB(), threshold=0.5),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learns_checks(estimator):
    statuses = {result["status"] for result in check_estimator(estimator, on_skip=None)}
    assert "passed" in statuses
    assert statuses <= {"passed", "skipped"}


@pytest.mark.parametrize("classes", [2, 4])
def test_information_and_rank_tests_equal_the_libraries(classes):
    X, y = planted(70, 12, classes)
    y[0] = classes if classes > 2 else y[0]  # a class of one
    fitted = PermutationFilter(random_state=0).fit(X, y)
    assert fitted.information_ == pytest.approx(mutual_info_classif(X, y, random_state=0), abs=1e-9)
    if classes == 2:
        assert fitted.pvalues_[3] == pytest.approx(stats.mannwhitneyu(X[y == 0, 3], X[y == 1, 3]).pvalue)
    assert fitted.support_[: 2 * classes - 2].all()


@pytest.mark.parametrize("classes", [2, 3])
def test_the_permutation_test_decides_as_if_it_ran_every_permutation(monkeypatch, classes):
    monkeypatch.setattr("harness_plugins.omics.information.WIDTH", 4)
    monkeypatch.setattr("harness_plugins.omics.information.ROUND", 7)
    X, y = planted(30, 14, classes, shift=1.5)
    kept = Information(X, y, np.random.RandomState(0)).significant(np.arange(14), 19, 0.25)

    random = np.random.RandomState(0)
    random.standard_normal(X.shape)  # the noise that breaks ties
    observed = mutual_info_classif(X, y, random_state=0)
    null = [mutual_info_classif(np.sort(X, axis=0), random.permutation(y), random_state=0) for _ in range(19)]
    p = (1 + (np.array(null) >= observed - 1e-9).sum(axis=0)) / 20
    assert 0 < len(kept) < 14
    assert kept.tolist() == np.flatnonzero(p <= 0.25).tolist()


def test_the_filter_finds_a_difference_in_spread_that_ranks_miss():
    y = np.arange(80) % 2
    X = np.random.default_rng(0).normal(size=(80, 3))
    X[:, 0] = np.repeat(np.linspace(-1, 1, 40), 2) * np.where(y, 20, 1)
    fitted = PermutationFilter(p=0.01, random_state=0).fit(X, y)
    assert fitted.pvalues_[0] > 0.9
    assert fitted.support_.tolist() == [True, False, False]


@pytest.mark.parametrize("tied", [False, True])
def test_the_permutation_test_keeps_its_level(tied):
    X, y = planted(60, 3000, shift=0)
    fitted = PermutationFilter(random_state=0).fit(np.maximum(X, 8.3) if tied else X, y)
    assert fitted.support_[fitted.pvalues_ > 0.1].mean() == pytest.approx(0.09, abs=0.035)


def test_a_one_sided_filter_looks_one_way():
    X, y = planted()
    assert PermutationFilter(0.001, 0, "greater").fit(X, y).support_[:2].all()
    assert PermutationFilter(0.001, 0, "less").fit(X, y).pvalues_[:2].min() > 0.99


@pytest.mark.parametrize("classes", [2, 3, 4])
def test_rfe_equals_scikit_learns(classes):
    X, y = planted(50, 40, classes, shift=1)
    assert (SvmRfe(8).fit(X, y).support_ == RFE(SVC(kernel="linear"), n_features_to_select=8).fit(X, y).support_).all()


@pytest.mark.slow
def test_rfe_halves_a_wide_matrix():
    X, y = planted(60, 5000, shift=3)
    assert SvmRfe(2).fit(X, y).get_support(indices=True).tolist() == [0, 1]


@pytest.mark.parametrize("classes", [2, 3])
def test_the_selectors_take_a_tall_matrix(classes):
    X, y = planted(21_000, 16, classes, shift=0.5)
    wanted = list(range(2 * classes - 2))
    assert SvmRfe(len(wanted)).fit(X, y).get_support(indices=True).tolist() == wanted
    assert PermutationFilter(1e-6, random_state=0).fit(X, y).get_support(indices=True).tolist() == wanted


def test_naive_bayes_keeps_the_order_of_odds_that_round_to_one():
    X, y = planted(80, 700, shift=0)
    X += np.random.default_rng(0).normal(size=(80, 1)) + y[:, None]
    plain, scores = GaussianNB().fit(X, y), NaiveBayes().fit(X, y).predict_proba(X)
    assert np.count_nonzero(plain.predict_proba(X)[:, 1] == 1) > 10
    assert (scores[:, 1].argsort() == np.diff(plain.predict_joint_log_proba(X))[:, 0].argsort()).all()
    assert (scores.argmax(axis=1) == plain.predict(X)).all()


def test_naive_bayes_gives_the_shares_if_no_feature_varies():
    assert NaiveBayes().fit(np.ones((4, 1)), [0, 0, 0, 1]).predict_proba([[0]])[0] == pytest.approx([0.75, 0.25])


@needs_hodgkin
def test_rfe_gives_the_papers_genes_from_its_250_features():
    table = pl.read_csv(HODGKIN / "dataset_union1.csv")
    genes = SvmRfe().fit(table.drop("id", "ipet2"), table["ipet2"]).get_feature_names_out()
    assert (
        " ".join(sorted(genes)) == "CCL8 CD80 CD8B CXCL2 ENTPD1 FCER2 HLA-C IL12RB1 IL2 MFGE8 S100B SH2D1A TLR5 VEGFA"
    )


def test_smote_balances_small_and_surrounded_classes():
    X, _ = planted(60, 5, shift=0)
    y = np.repeat([0, 1, 2, 3], [45, 12, 2, 1])
    grown, labels = SvmSmote(random_state=0).fit_resample(X, y)
    assert np.bincount(labels)[[0, 2, 3]].tolist() == [45, 45, 1]
    theirs, their_labels = SVMSMOTE(sampling_strategy={1: 45}, random_state=0).fit_resample(X, y)
    assert np.array_equal(grown[labels == 1], theirs[their_labels == 1])
    assert (grown[:60] == X).all()


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=1, max_size=20))
def test_no_threshold_has_a_better_f1(pairs):
    scores, positive = (np.array(column) for column in zip(*pairs, strict=True))
    f1 = [2 * (positive & (scores >= cut)).sum() / (positive.sum() + (scores >= cut).sum()) for cut in set(scores)]
    assert f1_score(positive, scores >= best_threshold(scores / 1, positive)) == pytest.approx(max(f1))


@given(st.lists(st.integers(0, 3), min_size=2, max_size=40))
def test_every_inner_fit_sees_every_class(labels):
    y = np.unique(labels, return_inverse=True)[1]
    folds = inner_folds(y, 5, np.random.RandomState(0), 200)
    assert all(len(rows) and set(np.delete(y, rows)) == set(y) for rows in folds)
    assert sum(map(len, folds)) == len({row for rows in folds for row in rows})


@pytest.mark.parametrize(
    ("sizes", "spare"),
    [([80, 20], [0, 0]), ([8000, 2000], [800, 200]), ([9975, 25], [0, 0]), ([4000] * 3, [0, 0])],
    ids=["small", "large", "the draw has most of a class", "three classes"],
)
def test_spare_rows_replace_inner_folds_only_where_they_are_as_good(sizes, spare):
    y, random = np.repeat(range(len(sizes)), sizes), np.random.RandomState(0)
    rows = spare_rows(y, drawn := stratified_sample(y, 2000, random), random)
    assert np.bincount(y[rows], minlength=2).tolist() == spare
    assert not set(rows) & set(drawn)


def test_tuning_finds_the_kernel_that_a_ring_needs():
    X = np.random.default_rng(0).normal(size=(160, 2))
    y = np.linalg.norm(X, axis=1) < 0.9
    model = TunedClassifier(Svm(), spaces.svm, trials=200, patience=12, random_state=0).fit(X[:80], y[:80])
    assert model.best_params_["kernel"] in ("rbf", "poly")
    assert 12 < model.n_trials_ < 200
    assert f1_score(y[80:], model.predict(X[80:])) > 0.85


def test_oversampling_never_reaches_held_out_rows():
    """If it did, one neighbour would find each rare row's copies, and look perfect on noise."""
    X, y = planted(90, 20, shift=0)
    held = []

    class Spy(KNeighborsClassifier):
        def predict_proba(self, rows):
            held.extend(map(tuple, rows))
            assert self.n_samples_fit_ > 72
            assert self.kneighbors(rows)[0].min() > 1
            return super().predict_proba(rows)

    TunedClassifier(Spy(1), sampler=SvmSmote(random_state=0), random_state=0).fit(X, y)
    assert sorted(held) == sorted(map(tuple, X))
