"""A ReLU network with a softmax output, trained by Adam in single precision.

A step on a small batch takes microseconds, so a whole epoch is one compiled call. All the parameters lie in one
vector: for each layer, its matrix and then its biases.
"""

import zlib
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import softmax

import harness

from .losses import LOSSES, to_slopes

MAX_CLASSES = 50
"""With more, the square of a weight of 2^d nears the largest single-precision number."""


class Network:
    def __init__(
        self, loss: str, hidden: Sequence[int], epochs: int, batch: int, learning_rate: float, seed: int
    ) -> None:
        self._loss = LOSSES.index(loss)
        self._hidden = hidden
        self._seed = seed
        self._epochs = epochs
        self._batch = batch
        self._rate = learning_rate

    def fit(self, features: NDArray[np.float64], truth: NDArray[np.bool_], weights: NDArray[np.float64]) -> None:
        """`truth` is rows × classes, from the lowest.

        The start and the batches follow the seed and the labels. So they are the same for every loss, and a learning
        curve's repeats do not all share one lucky start.
        """
        if truth.shape[1] > MAX_CLASSES:
            raise harness.Failure("fit_error", "mlp takes at most 50 classes")
        random = np.random.default_rng([self._seed, zlib.crc32(truth.tobytes())])
        self.sizes = np.array([features.shape[1], *self._hidden, truth.shape[1]])
        self.parameters = np.concatenate(  # Glorot's uniform start
            [random.uniform(-1, 1, (a + 1) * b) * np.sqrt(6 / (a + b)) for a, b in pairwise(self.sizes)],
            dtype=np.float32,
        )
        moments = np.zeros((2, len(self.parameters)), dtype=np.float32)
        steps = 0
        data = np.ascontiguousarray(features, dtype=np.float32), truth.argmax(axis=1), weights / weights.mean()
        for _ in range(self._epochs):
            order = random.permutation(len(features))
            rows = tuple(column.take(order, axis=0) for column in data)
            steps = _epoch(self.parameters, self.sizes, rows, self._loss, self._batch, self._rate, moments, steps)
        self.probabilities(features[:1])  # so that compiling it is not timed as a prediction

    def probabilities(self, features: NDArray[np.float64]) -> NDArray[np.float64]:
        """In double precision, so that the rounding of a case's answer hardly depends on its batch."""
        logits = forward(self.parameters.astype(np.float64), self.sizes, np.ascontiguousarray(features))[-1]
        return np.asarray(softmax(logits, axis=1))


@njit(cache=True, nogil=True)
def _layer(vector: Any, sizes: Any, layer: int) -> tuple[Any, Any]:
    """Views of one layer's matrix and biases."""
    start = 0
    for earlier in range(layer):
        start += (sizes[earlier] + 1) * sizes[earlier + 1]
    inputs = sizes[layer]
    outputs = sizes[layer + 1]
    end = start + inputs * outputs
    return vector[start:end].reshape(inputs, outputs), vector[end : end + outputs]


@njit(cache=True, nogil=True)
def forward(parameters: Any, sizes: Any, features: Any) -> list[Any]:
    """The features, each hidden layer's activations, and the logits."""
    values = [features]
    for layer in range(len(sizes) - 1):
        matrix, biases = _layer(parameters, sizes, layer)
        out = np.dot(values[layer], matrix)
        floor = out.dtype.type(0 if layer < len(sizes) - 2 else -np.inf)
        for row in range(out.shape[0]):
            for unit in range(out.shape[1]):
                out[row, unit] = max(out[row, unit] + biases[unit], floor)
        values.append(out)
    return values


@njit(cache=True, nogil=True)
def gradient(parameters: Any, sizes: Any, features: Any, truth: Any, weights: Any, loss: int) -> Any:
    """Of the rows' weighted mean loss."""
    values = forward(parameters, sizes, features)
    result = np.zeros_like(parameters)
    slopes = values[-1]
    to_slopes(slopes, truth, weights, loss)
    for layer in range(len(sizes) - 2, -1, -1):
        inputs = values[layer]
        (by_matrix, by_biases) = _layer(result, sizes, layer)
        np.dot(inputs.T, slopes, by_matrix)
        for row in range(slopes.shape[0]):
            for unit in range(slopes.shape[1]):
                by_biases[unit] += slopes[row, unit]
        if layer:
            slopes = np.dot(slopes, _layer(parameters, sizes, layer)[0].T)
            for row in range(slopes.shape[0]):
                for unit in range(slopes.shape[1]):
                    slopes[row, unit] *= inputs[row, unit] > 0
    return result


@njit(cache=True, nogil=True, error_model="numpy")
def _epoch(parameters: Any, sizes: Any, rows: Any, loss: int, batch: int, rate: float, moments: Any, steps: int) -> int:
    """Kingma and Ba's Adam, with their constants. Returns the steps taken so far."""
    (features, truth, weights) = rows
    mean = moments[0]
    square = moments[1]
    single = np.float32
    for start in range(0, len(truth), batch):
        end = start + batch
        steps = steps + 1
        slopes = gradient(parameters, sizes, features[start:end], truth[start:end], weights[start:end], loss)
        stride = single(rate * np.sqrt(1 - 0.999**steps) / (1 - 0.9**steps))
        for i in range(len(parameters)):
            slope = slopes[i] + single(1e-16)  # or a dead unit's moments decay into the slow subnormal numbers
            mean[i] += single(0.1) * (slope - mean[i])
            square[i] += single(0.001) * (slope * slope - square[i])
            parameters[i] -= stride * mean[i] / (np.sqrt(square[i]) + single(1e-8))
    return steps
