"""Closed itemsets by prefix-preserving closure extension (LCM; Uno 2004), with sets of rows as bits."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

MAX_STEPS = 200_000_000
"""Intersections of 64 rows in one search: about a second."""
MAX_FOUND = 20_000


class Found(NamedTuple):
    rows: NDArray[np.uint64]
    """Each itemset's supporting rows, as bits."""
    columns: NDArray[np.uint64]
    """The columns of its items, as bits."""
    complete: bool
    """False if the search stopped at one of its bounds."""


def pack(flags: NDArray[np.bool_]) -> NDArray[np.uint64]:
    padded = np.zeros((len(flags), -(-flags.shape[1] // 64) * 64), dtype=bool)
    padded[:, : flags.shape[1]] = flags
    return np.packbits(padded, axis=1, bitorder="little").view(np.uint64)


def unpack(bits: NDArray[np.uint64], width: int) -> NDArray[np.bool_]:
    return np.unpackbits(bits.view(np.uint8), axis=1, count=width, bitorder="little").view(bool)


def count(bits: NDArray[np.uint64]) -> NDArray[np.int64]:
    return np.asarray(np.bitwise_count(bits).sum(axis=-1, dtype=np.int64))


def closed_itemsets(
    items: NDArray[np.uint64],
    column: NDArray[np.int64],
    classes: NDArray[np.uint64],
    min_rows: int,
    min_columns: int,
    lift: float,
) -> Found:
    """The closed itemsets with enough rows and columns, and at least `lift` for some class.

    `items` and `classes` have the rows of each item and class, and `column` has each item's column.
    """
    needed = lift * count(classes) / count(classes).sum() - 1e-12
    rows = np.zeros((MAX_FOUND, items.shape[1]), dtype=np.uint64)
    columns = np.zeros((MAX_FOUND, column.max() // 64 + 1), dtype=np.uint64)
    found, complete = _search(items, column, classes, needed, min_rows, min_columns, MAX_STEPS, rows, columns)
    return Found(rows[:found], columns[:found], complete)


def _population_count(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, words: builder.ctpop(words[0])


_ones: Any = intrinsic(_population_count)


@njit(cache=True, nogil=True, inline="always")
def _shared(sets: Any, which: Any, rows: Any) -> Any:
    total = 0
    for word in range(len(rows)):
        total += _ones(sets[which, word] & rows[word])
    return total


@njit(cache=True, nogil=True)
def _search(
    items: Any,
    column: Any,
    classes: Any,
    needed: Any,
    min_rows: Any,
    min_columns: Any,
    steps: Any,
    out_rows: Any,
    out_columns: Any,
) -> Any:
    """Depth first. Each level of the stack holds a closed itemset, and the other items that are frequent beside it."""
    rows = np.zeros(items.shape[1], dtype=np.uint64)
    for label in range(len(classes)):
        rows |= classes[label]
    stack = [(rows.copy(), np.zeros(out_columns.shape[1], dtype=np.uint64), np.arange(len(items)))]
    places = [-1]  # the candidate to add next; -1 closes the empty itemset
    frequent = np.empty(len(items), dtype=np.int64)
    inside = np.empty(len(items), dtype=np.int64)
    found = 0
    while stack:
        parent_rows, parent_columns, candidates = stack[-1]
        place = places[-1]
        if place == len(candidates):
            stack.pop()
            places.pop()
            continue
        places[-1] = len(candidates) if place < 0 else place + 1
        support = 0
        for word in range(len(rows)):
            rows[word] = parent_rows[word] if place < 0 else parent_rows[word] & items[candidates[place], word]
            support += _ones(rows[word])

        kept = held = earlier = 0
        seen = support < min_rows
        for other in range(len(candidates) * (support >= min_rows)):
            steps -= len(rows)
            shared = _shared(items, candidates[other], rows)
            if shared == support:
                if other < place:  # an earlier item leads to the same closed itemset
                    seen = True
                    break
                inside[held] = candidates[other]
                held += 1
            elif shared >= min_rows:
                frequent[kept] = candidates[other]
                kept += 1
                earlier += other < place
        if steps < 0:
            return found, False
        if seen:
            continue

        columns = parent_columns.copy()
        width = 0
        for item in inside[:held]:
            columns[column[item] >> 6] |= np.uint64(1) << np.uint64(column[item] & 63)
        for word in columns:
            width += _ones(word)
        discriminates = False
        for label in range(len(classes)):
            discriminates |= _shared(classes, label, rows) >= needed[label] * support
        if width >= min_columns and discriminates:
            if found == len(out_rows):
                return found, False
            out_rows[found], out_columns[found] = rows, columns
            found += 1
        if earlier < kept:
            stack.append((rows.copy(), columns, frequent[:kept].copy()))
            places.append(earlier)
    return found, True
