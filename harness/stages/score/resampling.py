"""Patient resamples, as blocks of count vectors that every compared score shares."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

_DRAWS_AT_ONCE = 2**15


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
