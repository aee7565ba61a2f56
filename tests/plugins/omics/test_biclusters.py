from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, strategies as st
from omics_support import planted
from scipy import stats

from harness_plugins.omics import mining
from harness_plugins.omics.biclusters import Biclusters, discretise, most_covered, without_redundant
from harness_plugins.omics.mining import Found, closed_itemsets, pack, unpack


def brute_force(holds, column, y, min_rows, min_columns, lift):
    found = set()
    for size in range(len(holds) + 1):
        for items in combinations(range(len(holds)), size):
            rows = holds[list(items)].all(axis=0)
            if rows.sum() >= min_rows and set(np.flatnonzero(holds[:, rows].all(axis=1))) == set(items):
                best = max(np.mean(y[rows] == label) / np.mean(y == label) for label in set(y))
                if len(columns := set(column[list(items)])) >= min_columns and best >= lift - 1e-9:
                    found.add((tuple(np.flatnonzero(rows)), tuple(sorted(columns))))
    return sorted(found)


@given(st.integers(0, 10**6), st.sampled_from([6, 20, 70, 130]), st.integers(1, 6), st.integers(1, 3), st.floats(1, 2))
def test_the_miner_equals_brute_force(seed, rows, min_rows, min_columns, lift):
    random = np.random.default_rng(seed)
    holds = random.random((8, rows)) < random.choice([0.3, 0.6, 0.9, 1], (8, 1))
    column, y = np.sort(random.choice([0, 1, 2, 63, 64, 70], 8)), np.arange(rows) % 3
    found = closed_itemsets(pack(holds), column, pack(y == np.arange(3)[:, None]), min_rows, min_columns, lift)
    pairs = zip(unpack(found.rows, rows), unpack(found.columns, column.max() + 1), strict=True)
    mined = sorted((tuple(np.flatnonzero(a)), tuple(np.flatnonzero(b))) for a, b in pairs)
    assert found.complete
    assert mined == brute_force(holds, column, y, min_rows, min_columns, lift)


def test_levels_overlap_near_their_boundaries():
    # With four levels the cuts are -0.67, 0 and 0.67, and a fifth of a bin is 0.134.
    own, neighbour = discretise(np.array([-3, -0.7, -0.6, -0.3, 0, 0.5, 0.6, 0.8, 0.81]), 4)
    assert own.tolist() == [0, 0, 1, 1, 2, 2, 2, 3, 3]
    assert neighbour.tolist() == [-1, 1, 0, -1, 1, -1, 3, 2, -1]


def with_two_patterns():
    X = np.random.default_rng(0).normal(size=(100, 40))
    X[:15, 5:10] = [2.5, -2.5, 2.5, 2.5, -2.5]
    X[15:28, 20:24] = [-2.5, -2.5, 2.5, -2.5]
    return X, np.arange(100) < 30


def test_planted_patterns_are_recovered():
    X, y = with_two_patterns()
    fitted = Biclusters(patterns=20, p=1e-10).fit(X, y)
    found = {(tuple(one.rows), tuple(one.columns), tuple(one.levels)): one for one in fitted.patterns_}
    first = found[tuple(range(15)), (5, 6, 7, 8, 9), (9, 0, 9, 9, 0)]
    assert (tuple(range(15, 28)), (20, 21, 22, 23), (0, 0, 9, 0)) in found
    assert first.lift == pytest.approx(100 / 30)
    levels = np.stack(discretise(stats.zscore(X), 10))
    chance = np.prod(
        [(levels[..., j] == v).sum() / (levels[..., j] >= 0).sum() for j, v in zip(*first[1:3], strict=True)]
    )
    assert np.log(first.p) == pytest.approx(np.log(stats.binomtest(15, 100, chance, alternative="greater").pvalue))


def test_new_rows_are_measured_with_the_training_statistics():
    X, y = with_two_patterns()
    distances, flags = (Biclusters(patterns=5, tolerance=tolerance).fit(X, y) for tolerance in (None, 0.5))
    place = next(i for i, one in enumerate(distances.patterns_) if one.columns.tolist() == [5, 6, 7, 8, 9])
    new = np.vstack([X[0], -X[0]])
    assert distances.transform(new)[:, place] == pytest.approx([0, 9 * 5**0.5])
    assert flags.transform(new)[:, place].tolist() == [1, 0]
    assert (distances.transform(X[:1]) == distances.transform(X)[:1]).all()


def test_redundant_patterns_go_and_the_most_used_cells_are_masked():
    rows = np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 0], [0, 0, 0, 1, 1]], dtype=bool)
    columns = np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 0], [0, 0, 1, 1, 1]], dtype=bool)
    assert without_redundant(Found(pack(rows), pack(columns), True)) == [1, 2]
    assert (most_covered(rows, columns) == (rows.T.astype(int) @ columns == 2)).all()


@pytest.mark.parametrize("bound", ["MAX_STEPS", "MAX_FOUND"])
def test_the_search_is_bounded_and_says_so(monkeypatch, bound):
    monkeypatch.setattr(mining, bound, 50)
    assert Biclusters(iterations=1).fit(*planted(80, 60)).cut_short_


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="at most 5,000 features"):
        Biclusters().fit(*planted(6, 5001))
