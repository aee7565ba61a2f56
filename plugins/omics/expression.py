"""Whether expression values are logs already."""

import numpy as np
from numpy.typing import NDArray

LARGEST_LOG = 50
"""No assay counts to 2^50, so values above it are not logs."""


def unlogged(values: NDArray[np.float64]) -> bool:
    """Whether over one in a thousand values is too large to be a logarithm."""
    return bool(1000 * np.count_nonzero(values > LARGEST_LOG) > np.count_nonzero(~np.isnan(values)))


def log2p(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """log2(1 + x). Subtracting a background can leave negative values, which count as 0."""
    return np.asarray(np.log2(1 + np.maximum(values, 0)))
