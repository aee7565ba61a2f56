"""TF-IDF of the case text, with the vocabulary and the weights learnt from the development cases alone."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

import harness

from .screening import best, case_weights

MIN_CASES = 3
BLOCK_CHARACTERS = 2**21
_TOKEN = r"\d+(?:\.\d+)?|\p{L}+|\n"
_PAIR_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Terms:
    """Words and numbers, and pairs of them that are neighbours on one line. Each is known by a 64-bit hash."""

    def __init__(self, max_terms: int) -> None:
        self._max_terms = max_terms
        self._tfidf = TfidfTransformer(sublinear_tf=True)

    def fit_transform(self, cases: harness.Cases) -> Any:
        blocks = [_counts(terms) for terms in _terms(cases)]
        common, holders = _common_terms(blocks, self._max_terms)
        if not len(common):
            raise harness.Failure("fit_error", f"no word occurs in {MIN_CASES} development cases")
        self._vocabulary = pl.DataFrame({"term": common}).with_row_index("column")
        counts = _matrix(pl.concat(map(self._known, blocks)), len(cases), len(common))
        del blocks
        kept = best(self._max_terms, holders, (case_weights(len(cases)) @ counts).round(9))
        self._vocabulary = pl.DataFrame({"term": common[kept]}).with_row_index("column")
        counts = counts[:, kept]
        return sparse.csr_array(self._tfidf.fit(counts).transform(counts, copy=False))

    def transform(self, cases: harness.Cases) -> Any:
        cells = pl.concat(self._known(_counts(terms)) for terms in _terms(cases))
        return self._tfidf.transform(_matrix(cells, len(cases), self._vocabulary.height), copy=False)

    def _known(self, counts: pl.DataFrame) -> pl.DataFrame:
        return counts.join(self._vocabulary, on="term").drop("term")


def _terms(cases: harness.Cases) -> Iterator[pl.DataFrame]:
    """A row for each `term` of each `case`. The text is read in blocks, since its words take far more memory."""
    line_end = pl.Series(["\n"]).hash()[0]
    start = 0
    for texts in _text_blocks(cases):
        tokens = pl.Series(texts).str.to_lowercase().str.extract_all(_TOKEN)
        case = np.repeat(np.arange(start, start + len(texts), dtype=np.uint32), tokens.list.len().to_numpy())
        word = tokens.explode().hash().to_numpy()
        is_word = word != line_end
        is_pair = is_word[:-1] & is_word[1:]
        pair = word[:-1][is_pair] * _PAIR_MULTIPLIER + word[1:][is_pair]
        yield pl.DataFrame({"case": np.r_[case[is_word], case[1:][is_pair]], "term": np.r_[word[is_word], pair]})
        start += len(texts)


def _text_blocks(cases: harness.Cases) -> Iterator[list[str]]:
    """Each text ends its last line, so that no pair spans two cases."""
    texts: list[str] = []
    characters = 0
    for case in cases:
        if characters > BLOCK_CHARACTERS:
            yield texts
            texts = []
            characters = 0
        texts.append(case.text() + "\n")
        characters += len(texts[-1])
    yield texts


def _counts(terms: pl.DataFrame) -> pl.DataFrame:
    return terms.group_by("case", "term").len()


def _common_terms(blocks: list[pl.DataFrame], count: int) -> tuple[NDArray[np.uint64], NDArray[np.intp]]:
    """The `count` terms that most cases have, with any that tie with the last; and how many cases have each."""
    terms = np.concatenate([np.empty(0, np.uint64), *(block["term"].to_numpy() for block in blocks)])
    terms.sort()
    # Most pairs are rare. A term that is still the same MIN_CASES - 1 places on is not.
    repeated = terms[MIN_CASES - 1 :]
    distinct, holders = np.unique(repeated[repeated == terms[: len(repeated)]], return_counts=True)
    is_common = holders >= (np.sort(holders)[-count] if len(holders) > count else 0)
    return distinct[is_common], holders[is_common] + MIN_CASES - 1


def _matrix(cells: pl.DataFrame, cases: int, columns: int) -> Any:
    places = (cells[name].cast(pl.Int32).to_numpy() for name in ("case", "column"))
    return sparse.csr_array((cells["len"].to_numpy(), tuple(places)), (cases, columns), dtype=float)
