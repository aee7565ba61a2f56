"""The facts by which test subjects are scored apart."""

from collections.abc import Sequence
from itertools import pairwise

import polars as pl

from harness.config.study import Subgroup
from harness.errors import InputError, unknown_name
from harness.inputs.column_names import column_key
from harness.stages.prepare.codes import Codes
from harness.stages.prepare.data import Data, comparable

MAX_VALUES = 50
MAX_LENGTH = 60


def subgroup_values(
    subgroups: Sequence[Subgroup], ids: pl.Series, known: pl.DataFrame, data: Data, codes: Codes, *, required: bool
) -> list[pl.Series]:
    """Each subject's subgroup, from a further column of the data or else the latest `known` row of a code."""
    found = []
    for subgroup in subgroups:
        values = data.fact(ids, subgroup.by)
        if values is None:
            values = _latest(known.filter(codes.matching([subgroup.by])), len(ids))
        if values.count():
            found.append(_named(values, subgroup, data.name))
        elif required:
            names = {*data.facts, *known["code"].unique()}
            if column_key(subgroup.by) not in map(column_key, names):
                raise InputError(f"subgroups: {data.name}: {unknown_name('column or code', subgroup.by, names)}")
    return found


def _latest(rows: pl.DataFrame, subjects: int) -> pl.Series:
    """A row without a value, such as `SEX//female`, is named by its code."""
    value = pl.coalesce(pl.col("numeric_value", "text_value", "code").cast(pl.String))
    rows = rows.unique("position", keep="last", maintain_order=True).select("position", value=value)
    return pl.repeat(None, subjects, dtype=pl.String, eager=True).scatter(rows["position"], rows["value"])


def _named(values: pl.Series, subgroup: Subgroup, data: str) -> pl.Series:
    cuts = sorted(set(subgroup.cuts))
    if cuts:
        numbers = values.cast(pl.Float64, strict=False)
        if not numbers.count():
            raise InputError(f"subgroups: {subgroup.by} of {data} holds no numbers to cut")
        between = [f"{low:g} to under {high:g}" for low, high in pairwise(cuts)]
        bands = pl.Series(subgroup.by, [f"under {cuts[0]:g}", *between, f"{cuts[-1]:g} and over"])
        banded = bands.gather(pl.Series(cuts).search_sorted(numbers, "right")).set(numbers.is_null(), None)
        return banded.cast(pl.Enum(bands.unique(maintain_order=True)))  # so that they sort from low to high
    frame = pl.DataFrame({"text": values.str.strip_suffix(".0"), "key": comparable(values)})
    names = frame.select(pl.when(pl.col("key").is_not_null()).then(pl.col("text").min().over("key"))).to_series()
    if names.drop_nulls().n_unique() > MAX_VALUES or (names.str.len_chars() > MAX_LENGTH).any():
        raise InputError(
            f"subgroups: {subgroup.by} of {data} must have at most {MAX_VALUES} values of {MAX_LENGTH} characters; "
            f"for numbers give bands, as in {{by: {subgroup.by}, cuts: [50, 65]}}"
        )
    return names.alias(subgroup.by)
