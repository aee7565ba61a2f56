"""Every gene and clinical field of the cases as one matrix. The training cases decide everything about it."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

import harness

from ..baselines.screening import Cells, best, screen, signature_order
from ..sources.samples import GENE
from .expression import log2p, unlogged

MAX_CELLS = 250_000_000
MAX_CATEGORY_LENGTH = 60
MAX_CATEGORIES = 2000
LARGE = 1000
GENOME_WIDE = 5000


class Matrix:
    """A column for each code's latest number, and for each text or bare code that two training cases share.

    A missing number takes the training median, and a column that never varies is left out. Genes that are not logs
    are logged; genome-wide ones are first scaled to counts per million. Any other column is logged if it passes 1,000.
    The columns are in an order that follows from their values, since a tree or a search favours the first of a tie.
    """

    names: list[str]
    """Each column's code. A category's text is a patient's, so it is no part of the name."""

    def __init__(self, *, by_name: bool = False) -> None:
        self._by_name = by_name

    def fit_transform(self, cases: harness.Cases, targets: NDArray[np.float64]) -> NDArray[np.float64]:
        """Among too many texts and bare codes, those that show an effect on the `targets` are kept first."""
        events = cases.events
        self._codes = sorted(events["code"].filter(events["numeric_value"].is_not_null()).unique())
        words = _words(events)
        del events
        if len(cases) * len(self._codes) > MAX_CELLS:
            cause = "cases times numeric codes may be at most 250 million; narrow the task's evidence.include"
            raise harness.Failure("fit_error", cause)
        numbers = cases.numbers(self._codes)[1]
        self._genes = np.array([code.upper().startswith(GENE) for code in self._codes], dtype=bool)
        self._counts = unlogged(numbers[:, self._genes])
        large = (numbers > LARGE).any(axis=0) & ~(numbers < 0).any(axis=0)
        self._logged = np.where(self._genes, self._counts, large)
        numbers = self._scaled(numbers)
        self._medians = np.median(numbers, axis=0)
        gaps = np.isnan(self._medians)
        self._medians[gaps] = np.nanmedian(numbers[:, gaps], axis=0)

        word = pl.col("word")
        count = pl.col("len")
        implied = (pl.len() == 2) & (count.sum() == len(cases)) & (word == word.min())  # as female is by not male
        shared = words.group_by("code", "word").len().filter(count.is_between(2, len(cases) - 1), ~implied.over("code"))
        self._words = shared.sort("len", "word", descending=[True, False]).with_row_index("column")
        kept = self._best_words(words, targets) if shared.height > MAX_CATEGORIES and not self._by_name else slice(None)
        self._words = self._words[kept].head(MAX_CATEGORIES).drop("column").with_row_index("column")
        matrix = self._joined(numbers, words)
        self._columns = np.flatnonzero(np.ptp(matrix, axis=0) > 0)
        if not self._by_name:
            self._columns = self._columns[signature_order(matrix.take(self._columns, axis=1))]
        names = [*self._codes, *self._words["code"]]
        self.names = [names[column] for column in self._columns]
        return matrix.take(self._columns, axis=1)

    def transform(self, cases: harness.Cases) -> NDArray[np.float64]:
        numbers = self._scaled(cases.numbers(self._codes)[1])
        return self._joined(numbers, _words(cases.events)).take(self._columns, axis=1)

    def _best_words(self, words: pl.DataFrame, targets: NDArray[np.float64]) -> NDArray[np.intp]:
        held = words.join(self._words, on="word").sort("case")
        shape = len(targets), self._words.height
        cells = Cells(held["case"].to_numpy(), held["column"].to_numpy(), np.ones(held.height), shape)
        strength, significant = screen(cells, targets)
        return best(MAX_CATEGORIES, strength * significant, self._words["len"].to_numpy(), cells.signatures())

    def _scaled(self, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
        if self._counts and self._genes.sum() >= GENOME_WIDE:
            library = np.nansum(numbers[:, self._genes], axis=1, keepdims=True)
            numbers = numbers * np.where(self._genes, 1e6 / np.maximum(library, 1), 1)
        return np.where(self._logged, log2p(numbers), numbers) if self._logged.any() else numbers

    def _joined(self, numbers: NDArray[np.float64], words: pl.DataFrame) -> NDArray[np.float64]:
        present = np.zeros((len(numbers), self._words.height))
        cells = words.join(self._words, on="word")
        present[cells["case"].to_numpy(), cells["column"].to_numpy()] = 1
        return np.hstack([np.where(np.isnan(numbers), self._medians, numbers), present])


def _words(events: pl.DataFrame) -> pl.DataFrame:
    """Per case and code without a number: `CODE=text` for its latest text, or `CODE` if that is long or absent."""
    rows = events.filter(pl.col("numeric_value").is_null())
    text = pl.col("text_value")
    code = pl.col("code")
    latest = rows.group_by("case", code.cast(pl.String).str.to_uppercase()).agg(text.last(ignore_nulls=True))
    short = text.str.len_chars() <= MAX_CATEGORY_LENGTH
    return latest.select("case", "code", word=pl.when(short).then(code + "=" + text.str.to_lowercase()).otherwise(code))
