"""Labels and predictions that were made elsewhere."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from harness.config.study import CONDITIONS, MAX_MODELS, Scoring, Study
from harness.errors import InputError
from harness.files import unescape_formulas
from harness.inputs import cells
from harness.inputs.tables import Table, read_table
from harness.outcomes.answer_format import AnswerFormat
from harness.outcomes.answer_type import FallbackBasis
from harness.outcomes.label_type import LabelType
from harness.outcomes.labels import answer_columns, label_type_of_files
from harness.plugin.registry import Registry
from harness.stages.score.task_predictions import (
    Entry,
    TaskPredictions,
    of_task,
    read_labels,
    scoring_horizon,
    warn_of_lost_risks,
)
from harness.store.records import CohortFlow

_TAGS = {"task": "outcome", "model": "model", "evidence": "all"}
_MEASURES = {"seconds": "seconds", "cost_usd": "api_cost_usd"}


def predictions_from_files(labels: Any, predictions: Any, study: Study, registry: Registry) -> list[TaskPredictions]:
    optional = [*answer_columns(), "event", "status", "repetition", "repeat", *_TAGS, *_MEASURES]
    table = read_table(predictions, ["subject_id"], optional, what="predictions")
    label_type = label_type_of_files(table, labels)
    scoring = study.scoring
    all_labels = read_labels(labels, label_type)
    rows = _read_predictions(table, label_type, all_labels)
    if scoring.reference == "development":
        raise InputError("scoring.reference: predictions made elsewhere have no development split; give a path")
    reference = None
    if scoring.reference not in ("test", "all"):
        reference = read_labels(scoring.reference, label_type, "reference")
    ranking = next(item.name for item in registry.serving("scorer", label_type.name) if item.value.ranks_by_default)
    data_name = Path(labels).name if isinstance(labels, str | Path) else "data frame"
    tasks = []
    for (name,), answers in rows.group_by("task", maintain_order=True):
        tested = of_task(all_labels, name).sort("subject_id")
        horizon = scoring_horizon(label_type, tested, scoring.horizon_days)
        if not scoring.horizon_days:
            horizon = label_type.answers.horizon_of(answers, table.name, horizon)
        entries = _entries(answers, tested, label_type.answers, scoring, horizon, table.name)
        task = TaskPredictions(
            name=name,
            label_type=label_type,
            ranking=scoring.ranking or ranking,
            scoring=scoring,
            seed=study.seed,
            labels=tested,
            reference=tested if reference is None else of_task(reference, name),
            horizon_days=horizon,
            entries=entries,
            details={"title": "", "question": "", "fallback_days": scoring.fallback_days, "cross_validated": False},
            cohort=dict(_cohort(name, data_name, tested, label_type)),
            facts=label_type.add_groups(tested, single_only=False).drop(label_type.columns),
        )
        tasks.append(task)
    return tasks


def _entries(
    answers: pl.DataFrame,
    labels: pl.DataFrame,
    answer_format: AnswerFormat,
    scoring: Scoring,
    horizon: float,
    file: str,
) -> list[Entry]:
    groups = answers.drop("task").partition_by("model", "evidence", as_dict=True, include_key=False)
    if len(groups) > len(CONDITIONS) * MAX_MODELS or answers["model"].n_unique() > MAX_MODELS:
        raise InputError(f"predictions: at most {MAX_MODELS} models can be compared at once")
    asked_days = answer_format.asked_days_in(answers, file)
    basis = FallbackBasis(pl.DataFrame(), asked_days, horizon, scoring.fallback_days, scoring.fallback_risk)
    fallback = answer_format.fallback(basis)
    entries = []
    for (model, evidence), given in groups.items():
        rows = given.with_columns(answer_format.at_horizon(given["value"], asked_days, horizon))
        rows = _complete(answer_format.of_one_model(rows), _eligible(answers, evidence, labels))
        rows = rows.with_columns(fallback.new_from_index(0, rows.height))
        warn_of_lost_risks(model, given["value"], rows["value"], horizon)
        entries.append(Entry(model, evidence, rows, None, scoring.hourly_rate_usd))
    return entries


def _cohort(task: str, data_name: str, labels: pl.DataFrame, label_type: LabelType) -> CohortFlow:
    events = label_type.count_events(labels)
    unchecked = "These predictions were made elsewhere. What their models saw was not checked."
    cohort: CohortFlow = {
        "task": task,
        "data": data_name,
        "simulated": bool(labels["subject_id"].str.starts_with("simulated-").any()),
        "subjects": labels.height,
        "excluded": {},
        "eligible": labels.height,
        "events": events,
        "event_types": {},
        "split": "made elsewhere",
        "development": 0,
        "test": labels.height,
        "test_events": events,
        "unused": 0,
        "notes": [unchecked, *label_type.notes_on_files()],
    }
    class_counts = label_type.class_counts(labels)
    if class_counts:
        cohort["classes"] = class_counts
    return cohort


def _read_predictions(table: Table, label_type: LabelType, labels: pl.DataFrame) -> pl.DataFrame:
    for tag, main in (("permutation", 0), ("share", 1)):  # of a run folder's own file, only the leaderboard's rows
        if "status" in table and tag in table:
            table = table.filter(cells.numbers(table, tag).fill_null(main) == main)
    rows = label_type.answers.read(table)
    if "status" in table and "days" not in table:  # a run folder's own file names its kinds of failure
        named = cells.text(table, "status").str.to_lowercase()
        table.refuse(~named.str.contains(r"^\w{1,40}$"), "status", "must be one word")
        failed = pl.lit((named != "accepted").fill_null(False))
        rows = rows.with_columns(
            status=pl.when(failed).then(named).otherwise("status"), value=pl.when(~failed).then("value")
        )

    named_tasks = labels["task"].drop_nulls().unique()
    if "task" not in table and len(named_tasks) > 1:
        raise InputError(f"{table.name}: the labels cover several tasks, so a task column is needed")
    defaults = _TAGS | {"task": named_tasks[0]} if len(named_tasks) else _TAGS
    usual = {"task": named_tasks.to_list(), "evidence": list(CONDITIONS)}
    rows = rows.with_columns(
        unescape_formulas(cells.identifiers(table, "subject_id")),
        *(_tag(table, name, default, usual.get(name, ())) for name, default in defaults.items()),
        *(_count(table, name) for name in ("repetition", "repeat")),
        *(_measure(table, name).alias(ours) for name, ours in _MEASURES.items()),
        attempts=pl.lit(None, pl.Int64),
        error=pl.lit(None, pl.String),
    )
    # A stated cost is the whole cost. Without one, the time is charged at the hourly rate.
    if "cost_usd" in table:
        rows = rows.with_columns(machine_seconds=pl.lit(0.0))
    else:
        rows = rows.with_columns(machine_seconds="seconds", api_cost_usd=pl.col("seconds") * 0)

    on = ["task", "subject_id"] if len(named_tasks) else ["subject_id"]
    matched = rows.join(labels.select(*on, known=True), on=on, how="left", maintain_order="left")
    table.refuse(matched["known"].is_null(), "subject_id", "is unknown: it is not in the labels", quote=True)
    again = rows.select(~pl.struct(*_TAGS, "subject_id", "repeat", "repetition").is_first_distinct()).to_series()
    cause = "is a duplicate subject; tell repeated answers apart by a model or repetition column"
    table.refuse(again, "subject_id", cause, quote=True)
    return rows


def _tag(table: Table, name: str, default: str, usual: Sequence[str]) -> pl.Series:
    if name not in table:
        return table.column(name).fill_null(default)
    tags = cells.filled_text(table, name)
    table.refuse(tags.str.contains(r"\p{Cc}") | (tags.str.len_chars() > 200), name, "must be one short line")
    return cells.one_spelling(unescape_formulas(tags), usual)


def _count(table: Table, name: str) -> pl.Series:
    numbers = cells.numbers(table, name).fill_null(1)
    table.refuse((numbers % 1 != 0) | (numbers.abs() > 1e9), name, "is not a whole number")
    return numbers.cast(pl.Int64)


def _measure(table: Table, name: str) -> pl.Series:
    numbers = cells.numbers(table, name)
    table.refuse(numbers < 0, name, "is negative")
    return numbers


def _eligible(answers: pl.DataFrame, evidence: str, labels: pl.DataFrame) -> pl.DataFrame:
    """A named evidence condition takes only some subjects: those whom any model was given."""
    return labels if evidence == "all" else labels.join(answers.filter(evidence=evidence), on="subject_id", how="semi")


def _complete(rows: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """Add a failure for each subject who has no prediction."""
    everyone = rows.select("repeat").unique().join(labels.select("subject_id"), how="cross")
    absent = everyone.join(rows, on=["repeat", "subject_id"], how="anti").with_columns(
        *(pl.lit(0.0).alias(name) for name in ("machine_seconds", "api_cost_usd")),
        repetition=pl.lit(1, pl.Int64),
        status=pl.lit("missing"),
    )
    whole = pl.concat([rows, absent], how="diagonal")
    return whole.with_columns(fold=pl.lit(None, pl.Int32), share=1.0, permutation=0, role=pl.lit("test"))
