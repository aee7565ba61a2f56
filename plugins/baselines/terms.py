"""TF-IDF of the case text, with the vocabulary and the weights learnt from the development cases alone."""

from typing import Any

import polars as pl
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

import harness

MIN_CASES = 3
_CASES_AT_ONCE = 4096


class Terms:
    """Words and numbers, and pairs of them that are neighbours on one line."""

    def __init__(self, max_terms: int) -> None:
        self._max_terms = max_terms
        self._tfidf = TfidfTransformer(sublinear_tf=True)

    def fit_transform(self, cases: harness.Cases) -> Any:
        counts = _count(cases)
        common = counts.group_by("term").len().filter(pl.col("len") >= MIN_CASES)
        common = common.sort("len", "term", descending=[True, False]).head(self._max_terms)
        if common.is_empty():
            raise harness.Failure("fit_error", f"no word occurs in {MIN_CASES} development cases")
        self._vocabulary = common.select("term").with_row_index("column")
        return sparse.csr_array(self._tfidf.fit_transform(self._matrix(counts, len(cases))))

    def transform(self, cases: harness.Cases) -> Any:
        return self._tfidf.transform(self._matrix(_count(cases), len(cases)))

    def _matrix(self, counts: pl.DataFrame, cases: int) -> Any:
        cells = counts.join(self._vocabulary, on="term")
        places = cells["case"].to_numpy(), cells["column"].to_numpy()
        return sparse.csr_array((cells["len"].to_numpy(), places), (cases, self._vocabulary.height), dtype=float)


def _count(cases: harness.Cases) -> pl.DataFrame:
    """How often each case has each term. Records repeat their lines, so each distinct line is split once."""
    parts = []
    for start in range(0, len(cases), _CASES_AT_ONCE):
        texts = pl.DataFrame({"line": [case.text() for case in cases[start : start + _CASES_AT_ONCE]]})
        lines = texts.with_row_index("case", start).with_columns(pl.col("line").str.split("\n")).explode("line")
        split = pl.col("line").str.to_lowercase().str.extract_all(r"\d+(?:\.\d+)?|\p{L}+")
        words = lines.select("line").unique().with_columns(term=split).explode("term")
        pairs = words.with_columns(
            term=pl.when(pl.col("line") == pl.col("line").shift()).then(pl.col("term").shift() + " " + pl.col("term"))
        )
        terms = pl.concat([words, pairs]).drop_nulls()
        parts.append(lines.join(terms, on="line").group_by("case", "term").len())
    return pl.concat(parts)
