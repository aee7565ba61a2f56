"""Turns clinical records into events, with their concepts by name."""

import polars as pl

from .records import CONDITION, NOTE, Records
from .vocabulary import Vocabulary

MIN_PERSONS = 5
"""A source value becomes part of a code only if this many persons share it. Codes are not masked, and text is."""

_OPERATORS = {4171756: "<", 4171754: "<=", 4171755: ">=", 4172704: ">"}
_NOT_IN_LIFE = r"(?i)rule[sd]?.out|exclu|refuted|cause of death|post.?mortem"
"""Statuses of a condition that the patient did not have, or that was recorded only after death."""


def described(records: Records, vocabulary: Vocabulary) -> pl.DataFrame:
    """The records' kinds, with the `name` that the vocabulary or the source gives each, and whether it `counts`."""
    kinds = records.kinds
    status = pl.lit(vocabulary.names(kinds["qualifier"]))
    return kinds.with_columns(
        known_name=vocabulary.names(kinds["concept"]).fill_null(vocabulary.names(kinds["source_concept"])),
        counts=~status.str.contains(_NOT_IN_LIFE).fill_null(False) | (records.domain is not CONDITION),
    ).with_columns(name=pl.coalesce("known_name", "source_value"))


def as_events(records: Records, kinds: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    """An event for each row whose kind, among the `described` ones, counts."""
    labels = _labels(records, kinds, vocabulary)
    rows = records.rows
    if not kinds["counts"].all():
        rows = rows.filter(kinds["counts"].gather(rows["kind"]))

    def of_kind(column: str) -> pl.Expr:
        return pl.lit(labels[column]).gather("kind")

    rows = rows.with_columns(code=of_kind("code"), modality=of_kind("modality"))
    is_worded = labels.select(pl.any_horizontal(pl.exclude("code", "modality", "has_unit").is_not_null()))
    changes = pl.lit(is_worded.to_series()).gather("kind")
    if "numeric_value" in rows.columns:
        changes |= _may_be_a_date(of_kind("has_unit"))
    changes_row = rows.select(changes).to_series()
    if not changes_row.any():
        return rows.drop("kind")

    plain, worded = rows.filter(~changes_row), rows.filter(changes_row)
    empty = pl.DataFrame(schema={"numeric_value": pl.Float64, "text_value": pl.String})
    worded = pl.concat([worded, empty], how="diagonal")
    number = pl.col("numeric_value")
    # A bound is no value, and a date must be masked, so both become text.
    is_text = of_kind("operator").is_not_null() | _may_be_a_date(of_kind("has_unit"))
    in_words = pl.concat_str(of_kind("operator"), number.cast(pl.String).str.strip_suffix(".0"), ignore_nulls=True)
    text = pl.concat_str(
        of_kind("before"),
        pl.when(is_text & number.is_not_null()).then(in_words),
        pl.coalesce(of_kind("answer"), "text_value", of_kind("unnamed_answer")),
        of_kind("after"),
        separator=" ",
        ignore_nulls=True,
    )
    worded = worded.with_columns(numeric_value=pl.when(~is_text).then(number), text_value=text.replace("", None))
    return pl.concat([plain, worded], how="diagonal").drop("kind")


def _may_be_a_date(has_unit: pl.Expr) -> pl.Expr:
    """Tumour registries record dates as numbers, such as 20200131."""
    number = pl.col("numeric_value")
    return (number.is_between(1900_01_01, 2099_12_31) & (number == number.floor()) & ~has_unit).fill_null(False)


def _labels(records: Records, kinds: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    """For each kind: its code and modality, and the words that go into its rows' text."""
    name = pl.col("known_name")
    unit = pl.col("unit_code")
    says_more_than_id = pl.col("concept").is_null() | pl.col("source_value").str.contains(r"\p{L}{2}")
    kinds = kinds.with_columns(
        unit_code=vocabulary.detail(kinds["unit"], "code"),
        answer_name=vocabulary.names(kinds["answer"]),
        source_name=vocabulary.names(kinds["source_concept"]),
        qualifier_name=vocabulary.names(kinds["qualifier"]) if records.domain is not CONDITION else None,
    ).with_columns(
        source_value=pl.when(name.is_null() & says_more_than_id).then("source_value"),
        unit_source_value=pl.when(unit.is_null() & pl.col("has_number")).then("unit_source_value"),
    )
    source_is_shared = _is_shared(records, kinds["source_value"])
    unit_is_shared = _is_shared(records, kinds["unit_source_value"])

    unnamed = pl.lit(None if records.domain is NOTE else "unmapped", pl.String)
    shown = pl.coalesce(name, pl.when(source_is_shared).then("source_value"), _by_id("concept"), unnamed)
    rare_unit = pl.when(~unit_is_shared).then("unit_source_value")
    shown_unit = pl.coalesce(
        unit,
        pl.when(unit_is_shared).then("unit_source_value"),
        _by_id("unit"),
        pl.when(rare_unit.is_not_null()).then(pl.lit("other unit")),
    )
    shown_unit = pl.when("has_number").then(shown_unit)
    code = pl.concat_str(pl.lit(records.domain.code), shown, shown_unit, separator="//", ignore_nulls=True)
    answer = pl.col("answer_name")
    return kinds.select(
        code=code.cast(pl.Categorical),
        modality=(_modality_of_note() if records.domain is NOTE else pl.repeat("ehr", pl.len())).cast(pl.Categorical),
        has_unit=shown_unit.is_not_null(),
        before=pl.when(~source_is_shared).then("source_value"),
        operator=pl.col("operator").replace_strict(_OPERATORS, default=None, return_dtype=pl.String),
        answer=answer,
        unnamed_answer=pl.when(~pl.col("has_number")).then(_by_id("answer")),
        after=pl.concat_str(rare_unit, pl.format("({})", "qualifier_name"), separator=" ", ignore_nulls=True),
    ).with_columns(pl.col("after").replace("", None))


def _by_id(column: str) -> pl.Expr:
    return pl.format("concept {}", column)


def _modality_of_note() -> pl.Expr:
    names = pl.concat_str("known_name", "source_name", separator=" ", ignore_nulls=True)
    return (
        pl.when(names.str.contains(r"(?i)(^|\W|histo|cyto)patholog") & ~names.str.contains("(?i)speech"))
        .then(pl.lit("pathology"))
        .when(names.str.contains("(?i)radiolog|imaging"))
        .then(pl.lit("radiology"))
        .otherwise(pl.lit("ehr"))
    )


def _is_shared(records: Records, values: pl.Series) -> pl.Series:
    """For each kind, whether its value is on the rows of `MIN_PERSONS` persons."""
    if not values.count():
        return values.is_not_null()
    rows = records.rows.lazy().select("subject_id", value=pl.lit(values.rank("dense")).gather("kind")).drop_nulls()
    persons = rows.group_by("value").agg(pl.col("subject_id").n_unique())
    shared = persons.filter(pl.col("subject_id") >= MIN_PERSONS).collect()["value"]
    return values.rank("dense").is_in(shared.implode()).fill_null(False)
