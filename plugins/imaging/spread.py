"""Chooses evenly spaced items, the same ones every time."""

import numpy as np
from numpy.typing import ArrayLike


def spread(places: ArrayLike, count: int) -> list[int]:
    """The indexes of `count` of the ascending `places`: those nearest to the middles of equal stretches."""
    free = np.array(places, dtype=np.float64)
    margin = (free[-1] - free[0]) / max(1, len(free) - 1) / 2
    edges = np.linspace(free[0] - margin, free[-1] + margin, count + 1)
    chosen = []
    for middle in (edges[:-1] + edges[1:]) / 2:
        nearest = int(np.abs(free - middle).argmin())
        chosen.append(nearest)
        free[nearest] = np.inf
    return sorted(chosen)
