"""A numeric matrix from cases. Every choice in it is learnt from the development cases alone."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

import harness

from .screening import Cells, Floats, best, screen

MAX_FEATURES = 1000
MAX_UNPROVEN = 50
"""The features that show no effect alone count, together, for at most this many: trees get no more of them."""
MAX_CATEGORY_LENGTH = 60
MIN_CASES = 3


class Features:
    """Per code: whether it is on record, its latest number, and its latest text if that is a short category.

    Missing numbers take the median. Right-skewed ones are logged. All are clipped to the development range
    and standardised. Among many, those that show an effect on the `targets` are kept first and weigh more.
    """

    def __init__(self, targets: Floats, *, for_trees: bool = False) -> None:
        self._targets = targets
        self._for_trees = for_trees

    def fit_transform(self, cases: harness.Cases) -> Floats:
        events = cases.events
        self._codes = events["code"].unique().str.to_lowercase().unique().sort()
        events = self._with_code_numbers(events)
        categories = _categories(events)
        self._levels = categories.select("code", "level").unique().sort("code", "level")
        self._levels = self._levels.with_row_index("feature", offset=2 * len(self._codes))
        facts = self._facts(events, categories)
        if _has_repeated_codes(events):
            facts = facts.filter((pl.col("case") * self._feature_count + pl.col("feature")).is_last_distinct())
        self._columns = self._describe(facts, len(cases))
        if self._columns.is_empty():
            raise harness.Failure("fit_error", "no code, number or category differs between development cases")
        kept, weights = self._choose(self._cells(facts, len(cases)))
        self._columns = self._columns[kept]
        matrix = _dense(self._cells(facts, len(cases)))
        self._mean = matrix.mean(axis=0)
        self._scale = np.maximum(matrix.std(axis=0), 1e-12) / weights
        self._weights = weights
        return self._standardised(matrix)

    def largest_terms(self, coefficients: Floats, count: int) -> list[dict[str, Any]]:
        """The largest of these columns' coefficients, for one standard deviation, as `Predictor.learnt` lists them."""
        values = coefficients * self._weights
        codes = len(self._codes)
        terms = []
        for column in np.argsort(-np.abs(values), kind="stable")[:count].tolist():
            feature = self._columns["feature"][column]
            level = None
            if feature < codes:
                code, form = feature, "present"
            elif feature < 2 * codes:
                code, form = feature - codes, "log" if self._columns["logged"][column] else "number"
            else:
                _, code, level = self._levels.row(feature - 2 * codes)
                form = "level"
            terms.append({"code": self._codes[code], "form": form, "level": level, "value": float(values[column])})
        return terms

    def transform(self, cases: harness.Cases) -> Floats:
        events = self._with_code_numbers(cases.events)
        return self._standardised(_dense(self._cells(self._facts(events, _categories(events)), len(cases))))

    @property
    def _feature_count(self) -> int:
        """Features are numbered: each code's presence, then each code's number, then the categories."""
        return 2 * len(self._codes) + self._levels.height

    def _with_code_numbers(self, events: pl.DataFrame) -> pl.DataFrame:
        written = events["code"].unique()
        numbers = written.str.to_lowercase().cast(pl.Enum(self._codes), strict=False).to_physical().cast(pl.UInt32)
        code = pl.col("code").replace_strict(written, numbers, return_dtype=pl.UInt32)
        return events.with_columns(code).drop_nulls("code")

    def _facts(self, events: pl.DataFrame, categories: pl.DataFrame) -> pl.DataFrame:
        """`case`, `feature` and `value`. Of several rows for one case and feature, the last counts."""
        code = pl.col("code")
        present = events.select("case", feature=code, value=1.0)
        numbers = events.select("case", feature=code + len(self._codes), value="numeric_value").drop_nulls()
        known = categories.join(self._levels, on=["code", "level"], maintain_order="left")
        return pl.concat([present, numbers, known.select("case", "feature", value=1.0)])

    def _describe(self, facts: pl.DataFrame, cases: int) -> pl.DataFrame:
        """A row for each feature that varies and is not rare."""
        value = pl.col("value")
        features = facts.group_by("feature").agg(
            cases=pl.len(), low=value.min(), high=value.max(), median=value.median(), skew=value.skew()
        )
        is_number = pl.col("feature") // len(self._codes) == 1
        varies = pl.when(is_number).then(pl.col("low") < pl.col("high")).otherwise(pl.col("cases") < cases)
        features = features.filter(varies, pl.col("cases") >= MIN_CASES).sort("feature")
        return features.with_columns(
            absent=pl.when(is_number).then("median").otherwise(0.0),
            logged=is_number & (pl.col("low") >= 0) & (pl.col("skew") > 1),
        )

    def _cells(self, facts: pl.DataFrame, cases: int) -> Cells:
        """Each value's difference from what a case without the feature gets."""
        columns = {name: self._columns[name].to_numpy() for name in ("feature", "low", "high", "absent", "logged")}
        column_of = np.full(self._feature_count, -1, dtype=np.int32)
        column_of[columns["feature"]] = np.arange(self._columns.height)
        column = column_of[facts["feature"].to_numpy()]
        used = np.flatnonzero(column >= 0)
        column = column[used]
        value = facts["value"].to_numpy()[used].clip(columns["low"][column], columns["high"][column])
        np.log1p(value, out=value, where=columns["logged"][column])
        absent = np.log1p(columns["absent"], out=columns["absent"].copy(), where=columns["logged"])
        return Cells(facts["case"].to_numpy()[used], column, value - absent[column], (cases, self._columns.height))

    def _choose(self, cells: Cells) -> tuple[NDArray[np.intp], Any]:
        """The columns to keep, in the order of their signatures, and their weights."""
        signatures = cells.signatures()
        if len(signatures) <= MAX_UNPROVEN:
            return np.argsort(signatures, kind="stable"), 1.0
        strength, significant = screen(cells, self._targets)
        if self._for_trees:
            kept = best(min(int(significant.sum()) + MAX_UNPROVEN, MAX_FEATURES), strength, signatures)
        else:
            # The rest are chosen blind to the outcome: the luckiest of them would mislead the tuning of a penalty.
            kept = best(MAX_FEATURES, strength * significant, self._columns["cases"].to_numpy(), signatures)
        kept = kept[np.argsort(signatures[kept], kind="stable")]
        unproven = max(int((~significant[kept]).sum()), MAX_UNPROVEN)
        return kept, np.where(significant[kept], 1, np.sqrt(MAX_UNPROVEN / unproven))

    def _standardised(self, matrix: Floats) -> Floats:
        matrix -= self._mean
        matrix /= self._scale
        return matrix


def _has_repeated_codes(events: pl.DataFrame) -> bool:
    """Whether any case has two rows of one code. In a table with one row per patient, none does."""
    codes = events["code"].to_numpy()
    keys = events["case"].to_numpy() * (int(codes.max(initial=0)) + 1) + codes
    keys.sort()
    return bool((keys[1:] == keys[:-1]).any())


def _categories(events: pl.DataFrame) -> pl.DataFrame:
    """`case`, `code` and `level`: each code's latest text, if that is short."""
    text = pl.col("text_value")
    latest = events.select("case", "code", text).drop_nulls().unique(["case", "code"], keep="last", maintain_order=True)
    return latest.filter(text.str.len_chars() <= MAX_CATEGORY_LENGTH).select(
        "case", "code", level=text.str.to_lowercase()
    )


def _dense(cells: Cells) -> Floats:
    matrix = np.zeros(cells.shape)
    matrix[cells.case, cells.column] = cells.value
    return matrix
