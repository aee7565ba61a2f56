"""Quantiles among all the patients, from a sample of them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def quantiles_of(values: ArrayLike, shares: ArrayLike, weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """With equal weights they are interpolated, as NumPy's are by default. With others, each is one of the values."""
    values, shares = np.asarray(values), np.asarray(shares)
    if np.ptp(weights) == 0:
        return np.asarray(np.quantile(values, shares))
    return np.asarray(np.quantile(values, shares, weights=weights, method="inverted_cdf"))
