"""Intervals for large samples, from each subject's influence on the scores in place of resampling.

The scores that are compared with each other are close to jointly normal there, with a covariance that is the sum of
the products of their influences. Draws from that distribution stand for their resamples.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

FEWEST_SUBJECTS = 5000
"""In a task's test set. Below it, resampling is quick."""
FEWEST_EVENTS = 200
"""In each score. From here on, simulation shows that both methods cover alike."""


def joint_shifts(influences: Sequence[NDArray[np.float64]], draws: int, seed: int) -> list[NDArray[np.float64]]:
    """For each matrix of parameters by subjects: draws by parameters, of their shifts from the estimates.

    The draws have exactly the mean 0 and the covariance that the influences give. There may be more than asked for.
    """
    stacked = np.concatenate(influences)
    variances, axes = np.linalg.eigh(stacked @ stacked.T)
    root = (axes * np.sqrt(np.where(variances > 1e-13 * variances.max(initial=0), variances, 0))) @ axes.T
    draws = max(draws, 2 * len(root) + 1)
    noise = np.random.default_rng(seed).standard_normal((draws, len(root)))
    uncorrelated = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(draws - 1)
    shifts = (uncorrelated @ root).round(14)  # so that two models with the same answers tie in every draw
    return np.hsplit(shifts, np.cumsum([len(influence) for influence in influences])[:-1])
