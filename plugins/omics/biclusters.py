"""Features that say how near a patient is to each of a set of discriminative expression patterns.

The steps are those of BicPAMS (Henriques 2017) for constant patterns, with patients as rows.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .fitting import Supervised
from .mining import Found, closed_itemsets, count, pack, unpack

MAX_COLUMNS = 5000
OVERLAP = 0.2
NONE = -1


class Pattern(NamedTuple):
    rows: NDArray[np.intp]
    """The training rows that show it."""
    columns: NDArray[np.intp]
    levels: NDArray[np.int64]
    """Its level in each of the columns."""
    lift: float
    """The largest, over classes, of the class's share among its rows over its share among all rows."""
    p: float
    """The chance of this many rows or more if the columns were independent. It is not corrected for the search."""


class Biclusters(Supervised, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Mines closed constant patterns over `levels` overlapping expression levels, and gives a feature for each.

    Each of `iterations` lowers the support until `patterns` have at least `lift`, or to `min_rows`; drops the redundant
    ones; and masks the cells used most. Of all those with at most `p`, the `patterns` of highest lift are kept.
    A feature is the Euclidean distance to the pattern; with a `tolerance`, it is 1 if every level is that near, else 0.
    `cut_short_` says whether a search met one of its bounds.
    """

    def __init__(
        self,
        iterations: int = 9,
        lift: float = 1.3,
        levels: int = 10,
        patterns: int = 250,
        min_rows: int = 4,
        min_columns: int = 3,
        p: float = 1.0,
        tolerance: float | None = None,
    ) -> None:
        self.iterations = iterations
        self.lift = lift
        self.levels = levels
        self.patterns = patterns
        self.min_rows = min_rows
        self.min_columns = min_columns
        self.p = p
        self.tolerance = tolerance

    def fit(self, X: Any, y: Any) -> Self:
        X, y, classes = self._training(X, y)
        if X.shape[1] > MAX_COLUMNS:  # the number is spelt out, or it could be blanked as a patient's value
            raise ValueError("biclusters are mined from at most 5,000 features; select fewer with filter or rfe")
        if self.levels < 3:
            raise ValueError("levels must be at least 3")
        self.mean_ = X.mean(axis=0)
        self.scale_ = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)
        own, neighbour = discretise((X - self.mean_) / self.scale_, self.levels)
        level = _level(own, neighbour)
        holds = self._holds(own, neighbour)
        frequency = holds.sum(axis=2) / holds.sum(axis=(1, 2))[:, None]
        members = pack(y == np.arange(len(classes))[:, None])
        own[:, np.ptp(X, axis=0) == 0] = neighbour[:, np.ptp(X, axis=0) == 0] = NONE

        self.cut_short_ = False
        patterns = []
        for _ in range(self.iterations):
            found = self._mine(self._holds(own, neighbour), members)
            if not len(found.rows):
                break
            kept = without_redundant(found)
            rows = unpack(found.rows[kept], len(X))
            columns = unpack(found.columns[kept], X.shape[1])
            patterns += _described(rows, columns, level, frequency, y)
            masked = most_covered(rows, columns)
            own = np.where(masked, neighbour, own)
            neighbour = np.where(masked, NONE, neighbour)
        significant = [pattern for pattern in patterns if pattern.p <= self.p]
        self.patterns_ = sorted(significant, key=lambda pattern: (-pattern.lift, pattern.p))[: self.patterns]
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        level = _level(*discretise((self._checked(X) - self.mean_) / self.scale_, self.levels))
        features = np.empty((len(level), len(self.patterns_)))
        for place, pattern in enumerate(self.patterns_):
            gaps = np.abs(level[:, pattern.columns] - pattern.levels)
            if self.tolerance is None:
                features[:, place] = np.linalg.norm(gaps, axis=1)
            else:
                features[:, place] = (gaps <= self.tolerance).all(axis=1)
        return features

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        check_is_fitted(self)
        return np.array([f"pattern{place}" for place in range(len(self.patterns_))], dtype=object)

    def _holds(self, own: NDArray[np.int64], neighbour: NDArray[np.int64]) -> NDArray[np.bool_]:
        """By column, level and row, whether the cell has that level."""
        levels = np.arange(self.levels)[:, None]
        return np.asarray((own.T[:, None] == levels) | (neighbour.T[:, None] == levels))

    def _mine(self, holds: NDArray[np.bool_], members: NDArray[np.uint64]) -> Found:
        columns, levels, rows = holds.shape
        items = pack(holds.reshape(-1, rows))
        column = np.repeat(np.arange(columns), levels)
        found = Found(items[:0], items[:0], True)
        for support in supports(rows, self.min_rows):
            lower = closed_itemsets(items, column, members, support, self.min_columns, self.lift)
            found = max(found, lower, key=lambda one: len(one.rows))
            self.cut_short_ |= not lower.complete
            if len(found.rows) >= self.patterns or not lower.complete:
                break
        return found


def supports(rows: int, least: int) -> list[int]:
    """From all the rows down to `least`, a tenth lower each time."""
    steps = np.arange(int(np.log(rows) / np.log(1.1)) + 2)
    return sorted({max(int(support), least) for support in rows / 1.1**steps}, reverse=True)


def discretise(z: NDArray[np.float64], levels: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each z-score's level, and the next one if it is within a fifth of its bin's width of that boundary."""
    cuts = stats.norm.ppf(np.arange(1, levels) / levels).round(2)
    own = np.searchsorted(cuts, z, side="right")
    margin = OVERLAP * np.pad(np.diff(cuts), 1, mode="edge")[own]
    edges = np.r_[-np.inf, cuts, np.inf]
    return own, np.select([z - edges[own] < margin, edges[own + 1] - z < margin], [own - 1, own + 1], NONE)


def without_redundant(found: Found) -> list[int]:
    """From the largest down, a pattern drops those that share half the larger's columns and half its cells."""
    widths = count(found.columns)
    areas = count(found.rows) * widths
    left = np.argsort(-areas, kind="stable")
    kept = []
    while len(left):
        first = left[0]
        left = left[1:]
        kept.append(int(first))
        columns = count(found.columns[left] & found.columns[first])
        cells = columns * count(found.rows[left] & found.rows[first])
        left = left[(columns < np.maximum(widths[left], widths[first]) // 2) | (cells < areas[first] // 2)]
    return kept


def most_covered(rows: NDArray[np.bool_], columns: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The cells that as many patterns cover as cover the 70th percentile of the covered cells."""
    covers = rows.T.astype(np.float32) @ columns.astype(np.float32)
    used = np.sort(covers[covers > 0])
    return np.asarray(covers >= used[int(0.7 * len(used))])


def _level(own: NDArray[np.int64], neighbour: NDArray[np.int64]) -> NDArray[np.float64]:
    return np.where(neighbour == NONE, own, (own + neighbour) / 2)


def _described(
    rows: NDArray[np.bool_],
    columns: NDArray[np.bool_],
    level: NDArray[np.float64],
    frequency: NDArray[np.float64],
    y: NDArray[np.intp],
) -> list[Pattern]:
    support = rows.sum(axis=1)
    weights = rows.astype(np.float64)
    levels = np.floor(weights @ level / support[:, None] + 0.5).astype(np.int64)
    chance = np.where(columns, frequency[np.arange(len(frequency)), levels], 1).prod(axis=1)
    p = stats.binom.sf(support - 1, len(y), chance)
    classes = y[:, None] == np.arange(y.max() + 1)
    lift = (weights @ classes / support[:, None] / classes.mean(axis=0)).max(axis=1)
    return [
        Pattern(np.flatnonzero(rows[i]), np.flatnonzero(columns[i]), levels[i, columns[i]], float(lift[i]), float(p[i]))
        for i in range(len(rows))
    ]
