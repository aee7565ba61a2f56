"""Patient resamples, as blocks of count vectors that every compared score shares."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

WIDENING = 2.0
"""Under cross-validation a patient moves the score twice: when tested, and through the fits that score the other folds.

Resamples of the saved predictions show only the first, and pooling the folds adds a bias. Their spread is multiplied
by this factor, which `benchmarks/coverage_of_folds.py` checks.
"""

_DRAWS_AT_ONCE = 2**15
_KEPT_SUBSETS = 8


class Block:
    """Some resamples. Scorers of the same subjects get the same array, so that they can share what they fit to it."""

    def __init__(self, counts: NDArray[np.int32]) -> None:
        self.counts = counts
        counts.flags.writeable = False
        self._of_rows = lru_cache(maxsize=_KEPT_SUBSETS)(self._select)

    def of(self, rows: NDArray[np.uint32] | None) -> NDArray[np.int32]:
        return self.counts if rows is None else self._of_rows(rows.astype(np.uint32).tobytes())

    def _select(self, rows: bytes) -> NDArray[np.int32]:
        counts = self.counts.T[np.frombuffer(rows, np.uint32)].T
        counts.flags.writeable = False
        return counts


def count_blocks(subjects: int, resamples: int, seed: int) -> Iterator[NDArray[np.int32]]:
    """Blocks of shape (resamples, subjects): how often each resample drew each subject.

    A subject's counts lie together in memory, so that a scorer can sweep the subjects once per block.
    """
    generator = np.random.default_rng(seed)
    width = 256 if subjects <= 1024 else 64
    step = max(1, _DRAWS_AT_ONCE // subjects)
    for start in range(0, resamples, width):
        block = np.empty((min(width, resamples - start), subjects), dtype=np.uint8)
        for first in range(0, len(block), step):
            part = block[first : first + step]
            draws = generator.integers(subjects, size=part.shape)
            if len(part) > 1:
                draws += np.arange(0, part.size, subjects)[:, None]
            part[:] = np.bincount(draws.ravel(), minlength=part.size).reshape(part.shape)
        yield np.asfortranarray(block, dtype=np.int32)
