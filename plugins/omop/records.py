"""Reads the clinical tables into few columns.

Nothing that was written after a row's own time is read: no end date, stop reason, quantity, days' supply or era.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from harness import tables

from .cells import TIME, concept_ids, record_ids, times
from .people import People


@dataclass(frozen=True)
class Domain:
    """One clinical table."""

    code: str
    """What its codes begin with."""
    table: str
    time: str
    """The name of its date column, without `_date`."""
    columns: Mapping[str, str]
    """By a column of `Records.kinds`, the table's column."""
    has_numbers: bool = False
    texts: tuple[str, ...] = ()
    """The columns that may hold a result in words, best first."""


def _named_by(stem: str) -> dict[str, str]:
    return {
        "concept": f"{stem}_concept_id",
        "source_concept": f"{stem}_source_concept_id",
        "source_value": f"{stem}_source_value",
    }


_RESULT = {"unit": "unit_concept_id", "unit_source_value": "unit_source_value", "answer": "value_as_concept_id"}
CONDITION = Domain(
    "CONDITION",
    "condition_occurrence",
    "condition_start",
    _named_by("condition") | {"qualifier": "condition_status_concept_id"},
)
DRUG = Domain("DRUG", "drug_exposure", "drug_exposure_start", _named_by("drug"))
PROCEDURE = Domain("PROCEDURE", "procedure_occurrence", "procedure", _named_by("procedure"))
MEASUREMENT = Domain(
    "MEASUREMENT",
    "measurement",
    "measurement",
    _named_by("measurement") | _RESULT | {"operator": "operator_concept_id"},
    has_numbers=True,
    texts=("value_source_value",),
)
OBSERVATION = Domain(
    "OBSERVATION",
    "observation",
    "observation",
    _named_by("observation") | _RESULT | {"qualifier": "qualifier_concept_id"},
    has_numbers=True,
    texts=("value_as_string", "value_source_value"),
)
NOTE = Domain(
    "NOTE",
    "note",
    "note",
    {"concept": "note_class_concept_id", "source_concept": "note_type_concept_id"},
    texts=("note_title", "note_text"),
)
DOMAINS = (CONDITION, DRUG, PROCEDURE, MEASUREMENT, OBSERVATION, NOTE)

_CONCEPTS = ("concept", "source_concept", "unit", "answer", "operator", "qualifier")
_WORDS = ("source_value", "unit_source_value")
_KINDS = pl.Schema(
    [*((name, pl.Int64) for name in _CONCEPTS), *((name, pl.String) for name in _WORDS), ("has_number", pl.Boolean)]
)
_ROWS = pl.Schema({"subject_id": pl.String(), "time": TIME, "kind": pl.UInt32()})


@dataclass(frozen=True)
class Records:
    domain: Domain
    rows: pl.DataFrame
    """`subject_id`, `time` and `kind`; where any row has one, also `available_time`, `numeric_value`, `text_value`."""
    kinds: pl.DataFrame
    """The concepts and source values that rows share. A row's `kind` is a position here."""

    @property
    def concepts(self) -> list[pl.Series]:
        return self.kinds.select(_CONCEPTS).get_columns()


def read_records(domain: Domain, people: People, visits: pl.DataFrame) -> Records:
    required = [f"{domain.time}_date", "note_text" if domain is NOTE else domain.columns["concept"]]
    optional = [f"{domain.time}_datetime", *domain.columns.values(), *domain.texts]
    if domain.has_numbers:
        required.append("value_as_number")
    if domain is CONDITION:
        optional.append("visit_occurrence_id")

    rows = [pl.DataFrame(schema=_ROWS)]
    kinds = [pl.DataFrame(schema=_KINDS)]
    for ids, part in people.parts(domain.table, required, [name for name in optional if name not in required]):
        time, known = times(part, domain.time, people.export.reading)
        if domain is CONDITION:
            known = _at_discharge(part, time, known, visits)
        number = tables.numbers(part, "value_as_number")
        positions, new_kinds = _kinds(part, domain, number)
        further = {"available_time": known, "numeric_value": number, "text_value": _text(part, domain, number)}
        found = ids.to_frame().with_columns(time=time, kind=positions + sum(map(len, kinds)))
        rows.append(found.with_columns(cells.alias(name) for name, cells in further.items() if cells.count()))
        kinds.append(new_kinds)
    return Records(domain, pl.concat(rows, how="diagonal"), pl.concat(kinds))


def read_visits(people: People) -> pl.DataFrame:
    """`subject_id`, `visit`, `time` and `end`."""
    frames = [pl.DataFrame(schema={"subject_id": pl.String, "visit": pl.String, "time": TIME, "end": TIME})]
    dates = ["visit_start_date", "visit_end_date"]
    for ids, part in people.parts("visit_occurrence", ["visit_occurrence_id", *dates]):
        start, end = people.export.reading.times(part, dates)
        frames.append(ids.to_frame().with_columns(visit=record_ids(part, "visit_occurrence_id"), time=start, end=end))
    return pl.concat(frames)


def _at_discharge(part: tables.Table, time: pl.Series, known: pl.Series, visits: pl.DataFrame) -> pl.Series:
    """A stay's diagnoses are often coded at discharge and dated at admission, so they are known only from its end."""
    stays = visits.filter(pl.col("end").dt.date() > pl.col("time").dt.date()).group_by("visit").agg(pl.col("end").max())
    visit = record_ids(part, "visit_occurrence_id").to_frame("visit")
    end = visit.join(stays, on="visit", how="left", maintain_order="left")["end"]
    end_of_day = end.dt.truncate("1d").dt.offset_by("1d") - pl.duration(seconds=1)
    return pl.select(pl.max_horizontal(pl.when(end_of_day > time).then(end_of_day), known)).to_series()


def _kinds(part: tables.Table, domain: Domain, number: pl.Series) -> tuple[pl.Series, pl.DataFrame]:
    """Each row's position among the part's distinct kinds, and those kinds. Only they need to be parsed and named."""
    columns = [name for name in domain.columns.values() if name in part]
    has_number = number.is_not_null().alias("has_number")
    keys = pl.DataFrame([*map(part.column, columns), has_number]).hash_rows()
    is_first = keys.is_first_distinct()
    firsts = part.filter(is_first)
    kinds = pl.DataFrame(
        [
            *(concept_ids(firsts, domain.columns.get(name, "")).alias(name) for name in _CONCEPTS),
            *(tables.stated_text(firsts, domain.columns.get(name, "")).alias(name) for name in _WORDS),
            has_number.filter(is_first),
        ]
    )
    positions = pl.int_range(kinds.height, dtype=pl.UInt32, eager=True)
    return keys.replace_strict(keys.filter(is_first), positions), kinds


def _text(part: tables.Table, domain: Domain, number: pl.Series) -> pl.Series:
    """A note under its title, or a result in words where there is no number."""
    if not domain.texts or not number.has_nulls():
        return pl.Series(dtype=pl.String)
    cells = [pl.lit(tables.stated_text(part, name)) for name in domain.texts]
    if domain is NOTE:
        text = pl.concat_str(cells, separator="\n", ignore_nulls=True).replace("", None)
    else:
        text = pl.when(number.is_null()).then(pl.coalesce(cells))
    return pl.select(text.str.normalize("NFC")).to_series()
