"""Keeps embeddings between jobs, and scales them for a head."""

import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import harness

MAX_DEVIATIONS = 8


class VectorCache:
    """Vectors by key, each with the seconds that it took. Without a folder nothing is kept."""

    def __init__(self, folder: Path | None) -> None:
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        self._file = folder / "embeddings.sqlite" if folder else ":memory:"

    def get_or_compute(
        self, keys: Sequence[str], compute: Callable[[list[int]], Any]
    ) -> tuple[NDArray[np.float32], list[float]]:
        """The vectors, and the seconds saved on each. `compute` gets one position for each key that is new."""
        with closing(sqlite3.connect(self._file, timeout=600)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB, seconds REAL)")
            ask = "SELECT vector, seconds FROM vectors WHERE key = ?"
            found = {key: db.execute(ask, [key]).fetchone() for key in keys}
            new = {key: position for position, key in enumerate(keys) if found[key] is None}
            if new:
                started = time.perf_counter()
                vectors = np.asarray(compute(list(new.values())), dtype="<f4")
                each = (time.perf_counter() - started) / len(new)
                found |= {key: (vector.tobytes(), each) for key, vector in zip(new, vectors, strict=True)}
                with db:
                    db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?, ?)", [(k, *found[k]) for k in new])
        saved = [0.0 if new.get(key) == position else found[key][1] for position, key in enumerate(keys)]
        return np.stack([np.frombuffer(found[key][0], dtype="<f4") for key in keys]), saved


class Standardised:
    """Columns in standard deviations of the development cases. NaN takes their mean, and a constant column is 0."""

    def __init__(self, vectors: Callable[[harness.Cases], NDArray[np.float32]]) -> None:
        self._vectors = vectors
        self.weights: NDArray[np.float64] = np.ones(1)
        """What `transform` then multiplies the columns by."""

    def fit_transform(self, cases: harness.Cases) -> NDArray[np.float64]:
        vectors = self._vectors(cases)
        known = ~np.isnan(vectors)
        counts = known.sum(axis=0).clip(1)
        self._mean = vectors.sum(axis=0, where=known, dtype=np.float64) / counts
        spread = np.sqrt(np.square(vectors - self._mean).sum(axis=0, where=known) / counts)
        self._spread = np.where(
            spread > 1e-6 * np.abs(self._mean), spread, np.inf
        )  # a smaller spread is rounding error
        return self._scaled(vectors)

    def transform(self, cases: harness.Cases) -> NDArray[np.float64]:
        return self._scaled(self._vectors(cases)) * self.weights

    def _scaled(self, vectors: NDArray[np.float32]) -> NDArray[np.float64]:
        scaled: NDArray[np.float64] = vectors - self._mean
        scaled /= self._spread
        scaled[np.isnan(scaled)] = 0
        return scaled.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS, out=scaled)
