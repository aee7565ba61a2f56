"""The cases of one task under one evidence condition, with each model's answer to each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from harness.outcomes.labels import label_type_of
from harness.outcomes.single_cases import CaseReader, Floats, case_reader
from harness.store.evidence import IS_MAIN_SPLIT, NUDGED, TaskEvidence
from harness.store.folder import EVIDENCE, RunFolder
from harness.viewer.journal_rows import ACCEPTED, PENDING
from harness.viewer.patients import Patients, patients_of, unnamed

HAS_FAILED = ~pl.col("status").is_in([ACCEPTED, PENDING])


@dataclass(frozen=True)
class ModelColumn:
    entry: int
    cells: pl.DataFrame
    """A row for each case: the answer's `value`, how `wrong` it is, and the totals of its repetitions."""
    positions: Floats


@dataclass(frozen=True)
class CaseTable:
    task: Mapping[str, Any]
    """As the protocol has it."""
    evidence: str
    reader: CaseReader
    cases: pl.DataFrame
    """`row`, `case_id`, `digest`, `role` and `place_by_name`. Everything else here lists the cases in this order."""
    patients: Patients
    models: dict[str, ModelColumn]

    @property
    def address(self) -> dict[str, str]:
        return {"task": self.task["name"], "evidence": self.evidence}

    def outcome(self, row: int) -> str | None:
        labels = self.patients.labels
        return None if labels is None else self.reader.outcome_text(labels.row(row, named=True))

    def cells(self, model: str, rows: list[int]) -> list[dict[str, Any]]:
        """With the `answer` in words."""
        cells = self.models[model].cells[rows]
        answers = self.reader.answer_texts(cells["value"]) if rows else []
        return [cell | {"answer": text} for cell, text in zip(cells.drop("value").to_dicts(), answers, strict=True)]


def case_table(
    folder: RunFolder,
    task: Mapping[str, Any],
    condition: str,
    repetitions: Mapping[str, tuple[int, pl.DataFrame]],
    *,
    with_outcomes: bool,
) -> CaseTable:
    """`repetitions` gives each model's entry and its rows of `Repetitions.wanted`."""
    evidence = TaskEvidence(folder / EVIDENCE / task["name"])
    reader = case_reader(label_type_of(task["outcome"]["kind"], evidence.classes))
    predicted = evidence.predicted(condition, fitted=False).filter(IS_MAIN_SPLIT, pl.col("role") != NUDGED)
    # Under cross-validation a case is tested in one split, and may calibrate in the others.
    cases = predicted.group_by("case_id", maintain_order=True).agg(pl.col("digest").first(), pl.col("role").max())
    cases = cases.with_row_index("row")
    ids = cases["case_id"]
    patients = patients_of(folder, task["name"], ids, reader) if with_outcomes else unnamed(ids)
    # Shorter names first, so that 9 comes before 10.
    by_name = pl.arg_sort_by(pl.lit(patients.names.str.len_chars()), pl.lit(patients.names))
    cases = cases.with_columns(place_by_name=by_name.arg_sort())
    models = {}
    for model, (entry, rows) in repetitions.items():
        cells = _cells(rows, cases, reader)
        wrong = pl.Series(dtype=pl.Float64).extend_constant(None, cases.height)
        if patients.labels is not None:
            wrong = pl.Series(reader.wrongness(cells["value"], patients.labels), nan_to_null=True)
        models[model] = ModelColumn(entry, cells.with_columns(wrong=wrong), reader.positions(cells["value"]))
    return CaseTable(task, condition, reader, cases, patients, models)


def _cells(rows: pl.DataFrame, cases: pl.DataFrame, reader: CaseReader) -> pl.DataFrame:
    rows = rows.filter(IS_MAIN_SPLIT).join(cases.select("row", "case_id", "role"), on=["case_id", "role"])
    rows = rows.unique(["row", "job", "repetition"], maintain_order=True)
    rows = rows.with_columns(reader.decode(rows["value"]))
    is_accepted = pl.col("status") == ACCEPTED
    totals = rows.group_by("row").agg(
        reader.answers.combine(rows["value"]),
        pl.col("unknown_costs", "calls").sum(),
        *(pl.when(pl.col(name).count() > 0).then(pl.col(name).sum()) for name in ("cost_usd", "seconds")),
        repetitions=pl.len(),
        accepted=is_accepted.sum(),
        pending=(pl.col("status") == PENDING).sum(),
        failed=HAS_FAILED.sum(),
        failure=pl.col("status").filter(HAS_FAILED).first(),
        retried=(is_accepted & (pl.col("attempts") > 1)).any(),
        repaired=(is_accepted & (pl.col("repairs") > 0)).any(),
    )
    return cases.select("row").join(totals, on="row", how="left", maintain_order="left")
