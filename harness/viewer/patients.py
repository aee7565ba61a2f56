"""What `answers/` says of each case. This is the only part of the viewer that opens it."""

from typing import NamedTuple

import polars as pl

from harness.files import unescape_formulas
from harness.outcomes.single_cases import CaseReader
from harness.store.answer_key import AnswerKey
from harness.store.folder import ANSWERS, RECORD, RESULTS, RunFolder


def why_no_outcomes(folder: RunFolder) -> str | None:
    """`None` if outcomes may be shown."""
    if folder.is_frozen() and not is_scored(folder):
        return "This study is frozen and not scored yet, so outcomes, subgroups and patient ids are not shown."
    if not (folder / ANSWERS).exists():
        return f"This folder has no {ANSWERS}/, so outcomes, subgroups and patient ids are not known here."
    return None


def is_scored(folder: RunFolder) -> bool:
    """In a frozen folder, results that were merely copied into it do not count."""
    events = (folder.read(f"{RECORD}/{path.name}").get("event") for path in (folder / RECORD).glob("[0-9]*.json"))
    return (folder / RESULTS).exists() and (not folder.is_frozen() or "scoring" in events)


class Patients(NamedTuple):
    """Each has a row for each case."""

    names: pl.Series
    labels: pl.DataFrame | None
    subgroups: pl.DataFrame


def unnamed(case_ids: pl.Series) -> Patients:
    return Patients(case_ids, None, pl.DataFrame())


def patients_of(folder: RunFolder, task: str, case_ids: pl.Series, reader: CaseReader) -> Patients:
    key = AnswerKey(folder)
    subjects = case_ids.to_frame().join(key.subjects().filter(task=task), "case_id", "left", maintain_order="left")
    subjects = subjects.select("subject_id")

    tested = pl.read_csv(key.labels_path, infer_schema=False, glob=False).filter(task=task)
    tested = pl.DataFrame([unescape_formulas(column) for column in tested])
    facts, others = key.task_tables(task, tested)
    labels = [tested, others.filter(permutation=0)] if others.height else [tested]
    known = pl.concat(_typed(part, reader) for part in labels).unique("subject_id", keep="first")

    def aligned(table: pl.DataFrame) -> pl.DataFrame:
        return subjects.join(table, on="subject_id", how="left", maintain_order="left").drop("subject_id")

    subgroups = [column for column in aligned(facts.drop("_group")) if column.drop_nulls().n_unique() > 1]
    return Patients(subjects["subject_id"].fill_null(case_ids), aligned(known), pl.DataFrame(subgroups))


def _typed(labels: pl.DataFrame, reader: CaseReader) -> pl.DataFrame:
    """With every column that the reader knows. An optional one that the labels lack is null."""
    schema = pl.Schema({"subject_id": str} | reader.label_schema)
    return labels.select((pl.col(name) if name in labels else pl.lit(None).alias(name)) for name in schema).cast(schema)
