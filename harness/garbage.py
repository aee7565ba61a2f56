"""Keeps Python's cycle collector from walking a large run's objects again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000
"""At Python's own 700, collecting took a sixth of a run on 100,000 patients."""


@contextmanager
def collecting_rarely() -> Iterator[None]:
    before = gc.get_threshold()
    if before[0]:  # 0 means that it is turned off
        gc.set_threshold(max(before[0], ALLOCATIONS_BETWEEN_COLLECTIONS), *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
