"""Of a run that has stopped: the patients that every model has finished with."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from harness.errors import InputError
from harness.stages.score.task_predictions import TaskPredictions
from harness.store.evidence import NUDGED, TaskEvidence
from harness.store.journal import Journal, has_retries_left
from harness.store.leaderboards import Leaderboard
from harness.store.partial_alarm import PARTIAL, has_partial_alarm
from harness.store.records.decisions import Alarm
from harness.store.upgrades import untested_server_faults

MIN_PATIENTS = 10
RUN_STOPPED = "run_stopped"
"""A column that only a stopped run's predictions have, so that a copy of them is not taken for a finished run's."""


def unfinished_cases(
    lines: Iterable[Mapping[str, Any]], retries: int, evidence: TaskEvidence, journal: Journal
) -> pl.DataFrame:
    """The `case_id` of each test or calibration case that is pending under these lines of the manifest."""
    unfinished = [pl.DataFrame(schema={"case_id": pl.String})]
    for line in lines:
        cases = evidence.predicted(line["evidence"], fitted=line["fitted"]).filter(pl.col("role") != NUDGED)
        cases = cases.with_columns(pl.Series("job", line["jobs"]).gather(cases["split"]))
        rows = journal.repetitions(cases, line["repetitions"], untested_server_faults() if line["asked"] else None)
        has_ended = pl.col("status").is_in(["accepted", "fit_error"]).fill_null(False)
        pending = rows.filter(~has_ended, has_retries_left(retries))
        unfinished.append(pending.select("case_id"))
    return pl.concat(unfinished).unique()


def from_first_unfinished(unfinished: pl.DataFrame, cases: pl.DataFrame) -> pl.DataFrame:
    """Every case from the first unfinished one on, since a later one may be finished only because it had an event.

    Calls go in the seeded order of `cases`, or in that of their ids. Both are random, and the longer start is kept.
    """
    is_left_out = pl.col("case_id").is_in(unfinished["case_id"].implode()).cum_max()
    return min((rows.filter(is_left_out).select("case_id") for rows in (cases, cases.sort("case_id"))), key=len)


def who_is_scored(*, had_sample: bool) -> str:
    """A clause to follow the word "patients"."""
    if had_sample:
        return "that come before the first unfinished one, since this folder has had a weighted sample"
    return "that every model has finished with"


def marked_as_partial(cohort: dict[str, Any], scored: int, tested: int, *, had_sample: bool) -> dict[str, Any]:
    which = who_is_scored(had_sample=had_sample)
    alarm = (
        f"PARTIAL: the run has not ended. The scores are on the {scored:,} of {tested:,} patients {which}. "
        "The command that stopped does the rest."
    )
    return cohort | {"alarms": [{"kind": PARTIAL, "alarm": alarm}, *cohort.get("alarms", ())]}


def partial_summary_alarm(summary: Leaderboard) -> Alarm:
    alarm = "PARTIAL: the run has not ended. The scores are on only some of the patients of these tasks."
    return {**summary.tags, "kind": PARTIAL, "model": None, "alarm": alarm}


def with_run_stopped_column(rows: pl.DataFrame, tasks: Iterable[TaskPredictions]) -> pl.DataFrame:
    """The rows of a file about these tasks, with the column `RUN_STOPPED` if any is partial."""
    is_partial = any(has_partial_alarm(task.cohort) for task in tasks)
    return rows.with_columns(pl.lit(True).alias(RUN_STOPPED)) if is_partial else rows


def stopped_run_error(predictions: str, folder: str = "FOLDER") -> InputError:
    return InputError(
        f"{predictions} is of a run that has not ended, so its pending patients would count as failures; "
        f"use 'harness score out={folder}'"
    )
