from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, strategies as st

from harness_scorers.conformal.rule import class_thresholds, fewest_subjects, rank, thresholds
from harness_scorers.conformal.splits import Splits

ALPHAS = st.integers(1, 39).map(lambda n: Fraction(n, 40))


@st.composite
def cohorts(draw, most_labels=4, failures=True):
    """Scores from a few levels, so that ties abound."""
    subjects, classes, levels = draw(st.integers(2, 30)), draw(st.integers(2, 5)), draw(st.integers(1, 12))
    random = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    scores = random.integers(levels + 1, size=(subjects, classes)) / levels
    labels = random.integers(1, draw(st.integers(1, most_labels)) + 1, size=(subjects, 1))
    if failures:
        scores[random.random(subjects) < draw(st.sampled_from([0, 0.1]))] = np.nan
    return scores, random.random((subjects, classes)).argsort(axis=1) < labels


def loss(scores, truth, threshold):
    return Fraction(int((truth & ~(scores >= threshold)).sum()), int(truth.sum()))


def by_definition(scores, truth, alpha):
    def meets(threshold):
        return sum(loss(*row, threshold) for row in zip(scores, truth, strict=True)) + 1 <= alpha * (len(scores) + 1)

    return max(filter(meets, set(scores[~np.isnan(scores)])), default=0)


def left_out(scores, truth):
    for at in range(len(scores)):
        yield scores[at], truth[at], (np.delete(scores, at, 0), np.delete(truth, at, 0))


@given(cohorts(), ALPHAS)
def test_the_threshold_is_the_largest_that_meets_the_bound(cohort, alpha):
    assert thresholds(*cohort, [float(alpha)])[0] == by_definition(*cohort, alpha)


@given(cohorts(), ALPHAS)
def test_the_leave_one_out_fnr_is_never_above_alpha(cohort, alpha):
    losses = [loss(own, true, thresholds(*rest, [float(alpha)])[0]) for own, true, rest in left_out(*cohort)]
    failed = int(np.isnan(cohort[0][:, 0]).sum())  # a failure is a miss whatever the set
    assert sum(losses) <= max(alpha * len(losses), failed)


@given(cohorts(failures=False), ALPHAS)
def test_per_class_thresholds_keep_every_class_within_alpha(cohort, alpha):
    missed = sum(true & (own < class_thresholds(*rest, [float(alpha)])[0]) for own, true, rest in left_out(*cohort))
    assert all(misses <= alpha * int(total) for misses, total in zip(missed, cohort[1].sum(axis=0), strict=True))


@pytest.mark.parametrize(("alpha", "subjects", "k"), [(0.29, 99, 29), (0.57, 99, 57), (0.1, 9, 1), (0.1, 8, 0)])
def test_rounding_does_not_move_the_rank(alpha, subjects, k):
    scores = np.arange(1, subjects + 1)[:, None] / 100
    assert rank(alpha, subjects) == k
    assert thresholds(scores, scores > 0, [alpha])[0] == k / 100
    assert rank(alpha, fewest_subjects(alpha)) == 1 + rank(alpha, fewest_subjects(alpha) - 1) == 1


def test_a_class_without_calibration_subjects_is_always_included():
    scores, truth = np.full((20, 2), 0.8), np.tile([True, False], (20, 1))
    assert class_thresholds(scores, truth, [0.1]).tolist() == [[0.8, 0]]


def test_label_counts_whose_common_multiple_passes_64_bits_are_exact():
    scores, truth = np.random.default_rng(0).random((50, 50)).round(1), np.tri(50, dtype=bool)
    assert thresholds(scores, truth, [0.3])[0] == by_definition(scores, truth, Fraction(3, 10))


@given(cohorts(most_labels=1), ALPHAS)
def test_each_repeated_split_follows_the_rule(cohort, alpha):
    scores, truth = cohort
    splits = Splits(scores, truth.argmax(axis=1), seed=0)
    missed, sizes = splits.outcomes(float(alpha))
    assert missed.shape == (1000, max(1, len(scores) // 10))
    for at, rows in enumerate(splits.rows[:5]):
        threshold = by_definition(np.delete(scores, rows, 0), np.delete(truth, rows, 0), alpha)
        assert missed[at].tolist() == [loss(scores[row], truth[row], threshold) for row in rows]
        assert sizes[at].tolist() == (~(scores[rows] < threshold)).sum(axis=1).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_the_mean_fnr_of_the_splits_is_near_its_expectation(seed):
    random = np.random.default_rng(seed)
    splits = Splits(random.random((851, 3)), random.integers(3, size=851), seed)
    assert np.bincount(splits.rows.ravel()).min() > 95
    assert splits.outcomes(0.1)[0].mean() == pytest.approx(76 / 767, abs=5e-4)
