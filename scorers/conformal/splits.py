"""Repeated calibration splits: shuffle single-label subjects, calibrate on 90%, and test the rest.

Each shuffle serves ten splits, which test its tenths in turn. Every split is as random as a shuffle of its own would
make it, but every subject is tested about as often, so the means owe much less to chance.
"""

import numpy as np
from numpy.typing import NDArray

from .rule import FAILED, Floats, rank

SPLITS = 1000
FEWEST_SPLITS = 20
TESTED_SHARE = 0.1
_SCORES_HELD = 10_000_000
"""A cohort so large that the splits would test more scores than this gets fewer splits."""


class Splits:
    """The subjects are sorted once by their true class's score, so no split sorts or searches its calibration part."""

    def __init__(self, scores: Floats, labels: NDArray[np.intp], seed: int) -> None:
        """`labels` has the position of each subject's class. There are two subjects or more."""
        subjects, self._classes = scores.shape
        true_scores = np.nan_to_num(scores[np.arange(subjects), labels], nan=FAILED)
        order = np.argsort(true_scores, kind="stable")
        self.tested = max(1, int(subjects * TESTED_SHARE))
        self.calibrated = subjects - self.tested
        self.count = min(SPLITS, max(FEWEST_SPLITS, _SCORES_HELD // (self.tested * self._classes)))
        generator = np.random.default_rng(seed)
        parts = subjects // self.tested
        shuffles = [generator.permutation(subjects)[: parts * self.tested] for _ in range(0, self.count, parts)]
        places = np.sort(np.reshape(shuffles, (-1, self.tested))[: self.count])
        self.rows = order[places]
        """Splits × tested: the subjects that each split tests."""
        self._sorted = true_scores[order]
        self._calibrated_before = places - np.arange(self.tested)
        self._true_scores = true_scores[self.rows]
        self._labels = labels[self.rows]
        self._scores = np.nan_to_num(scores.T, nan=np.inf).take(self.rows, axis=1)  # a failure gets the full set

    def thresholds(self, alpha: float) -> Floats:
        """Each split's: the k-th smallest score, stepping over the tested subjects that come before it."""
        k = rank(alpha, self.calibrated)
        if not k:
            return np.zeros(self.count)
        return np.asarray(np.maximum(self._sorted[k - 1 + (self._calibrated_before < k).sum(axis=1)], 0))

    def outcomes(self, alpha: float) -> tuple[NDArray[np.bool_], NDArray[np.uint16]]:
        """Splits × tested: whether the set missed the true class, and its size."""
        cut = self.thresholds(alpha)[:, None]
        return self._true_scores < cut, (self._scores >= cut).sum(axis=0, dtype=np.uint16)

    def by_class(self, alpha: float) -> tuple[Floats, Floats]:
        """Each true class's FNR and mean set size, over all the splits. NaN for a class never tested."""
        labels = self._labels.ravel()
        tested = np.bincount(labels, minlength=self._classes)
        missed, size = (np.bincount(labels, part.ravel(), self._classes) for part in self.outcomes(alpha))
        with np.errstate(invalid="ignore"):
            return missed / tested, size / tested
