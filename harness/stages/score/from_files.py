"""Labels and predictions that were made elsewhere."""

import logging
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import polars as pl

from harness.config.study import CONDITIONS, MAX_MODELS, Study
from harness.errors import InputError
from harness.inputs.by_subject import read_by_subject
from harness.inputs.dates import DAYS_PER
from harness.inputs.tables import Table
from harness.outcomes.answer_format import AnswerFormat
from harness.outcomes.answer_type import FallbackBasis
from harness.outcomes.label_type import LabelType
from harness.outcomes.labels import MULTI_LABEL, answer_columns, label_type_of_files
from harness.outcomes.sampled_weighting import asked, is_sampled, with_sampling_weights
from harness.plugin.registry import Registry
from harness.stages.score.answer_rows import MEASURES, TAGS, RowsByEntry, answer_rows
from harness.stages.score.horizon import asked_horizon, supported_horizon
from harness.stages.score.own_files import EarlierScoring
from harness.stages.score.partial import RUN_STOPPED, stopped_run_error
from harness.stages.score.task_predictions import (
    GUESSER,
    Entry,
    TaskPredictions,
    of_task,
    read_labels,
    warn_of_lost_risks,
)
from harness.store.characteristics import Describer
from harness.store.records.study import CohortFlow, TaskDetails
from harness.store.upgrades import conventions_of

_KEPT_DETAILS = ("title", "question", "headline", "endpoint")
_LIKE_A_RISK = re.compile(r"(risk|surv(ival)?:?)[ _.@-]*(at[ _.]*)?\d.*", re.IGNORECASE)
_MOST_YEARS = 15
"""A horizon of up to this many days may have been meant in years."""

log = logging.getLogger("harness")


def predictions_from_files(
    labels: Any, predictions: Any, study: Study, registry: Registry, earlier: EarlierScoring
) -> list[TaskPredictions]:
    optional = [*answer_columns(), "event", "status", "repetition", "repeat", "fold", RUN_STOPPED, *TAGS, *MEASURES]
    table = read_by_subject(predictions, [], optional, what="predictions")
    if RUN_STOPPED in table:
        raise stopped_run_error(table.name)
    label_type = label_type_of_files(table, labels)
    if label_type.is_censored:
        _warn_of_unread_risks(table)
    scoring = study.scoring
    all_labels = read_labels(labels, label_type).sort("subject_id")
    by_task = answer_rows(table, label_type, all_labels)
    if scoring.reference == "development":
        raise InputError("scoring.reference: predictions made elsewhere have no development split; give a path")
    reference = None
    if scoring.reference not in ("test", "all"):
        reference = read_labels(scoring.reference, label_type, "reference")
    ranking = next(item.name for item in registry.serving("scorer", label_type.name) if item.value.ranks_by_default)
    data_name = Path(labels).name if isinstance(labels, str | Path) else "data frame"
    guessers = {record["model"] for record in earlier.model_settings if record["use"] == GUESSER}
    tasks = []
    for name, by_entry in by_task.items():
        tested = of_task(all_labels, name)
        answers = pl.concat(by_entry.values())
        before = earlier.tasks.get(name, {})
        flow = earlier.cohorts.get(name, {})
        own_reference = tested if reference is None else of_task(reference, name)
        chosen = scoring.horizon_days or before.get("horizon_days")
        wanted = asked_horizon(label_type, tested, chosen)
        if not chosen:
            wanted = label_type.answers.horizon_of(answers, table.name, wanted)
        _warn_of_years(wanted, tested)
        horizon = supported_horizon(wanted, conventions_of(scoring), tested, own_reference)
        asked_days = label_type.answers.asked_days_in(answers, table.name)
        if horizon.days < wanted:  # a risk is still by the day that was asked for
            asked_days = asked_days or wanted
        fallback_days = scoring.fallback_days or before.get("fallback_days")
        basis = FallbackBasis(pl.DataFrame(), asked_days, horizon.days, fallback_days, scoring.fallback_risk)
        is_cross_validated = answers["fold"].drop_nulls().n_unique() > 1 or answers["repeat"].n_unique() > 1
        details = {"title": "", "question": "", "fallback_days": fallback_days, "cross_validated": is_cross_validated}
        details |= {key: before[key] for key in _KEPT_DETAILS if key in before}
        if before and earlier.models.issuperset(model for model, _ in by_entry):
            details["fitted"] = before["fitted"]
        cohort = _cohort(name, flow.get("data", data_name), tested, label_type)
        described = {}
        if study.out:  # only a report shows them
            sides = {"test": pl.repeat(True, tested.height, eager=True)}
            describer = Describer(name, sides, study.blind.smallest_group)
            described["characteristics"] = list(describer.outcome(tested, label_type, horizon.days))
        groups = label_type.add_groups(tested, single_only=MULTI_LABEL in flow.get("groups", ()))
        task = TaskPredictions(
            name=name,
            label_type=label_type,
            ranking=scoring.ranking or before.get("ranking", ranking),
            scoring=scoring,
            seed=study.seed,
            baseline=study.baseline,
            labels=tested,
            reference=own_reference,
            horizon_days=horizon.days,
            entries=_entries(by_entry, tested, label_type.answers, basis, scoring.hourly_rate_usd, guessers),
            details=cast(TaskDetails, details),
            cohort=horizon.noted_in({**cohort, **label_type.further_counts(tested), **described}, tested),
            facts=groups.drop(label_type.columns_in(tested)),
        )
        tasks.append(task)
    return tasks


def _warn_of_unread_risks(table: Table) -> None:
    unread = [name for name in table.frame.columns if _LIKE_A_RISK.fullmatch(name)]
    if unread:
        message = "%s: the column %s is not read. A risk by a day goes in a column such as risk:365."
        log.warning(message, table.name, unread[0])


def _warn_of_years(horizon_days: float, labels: pl.DataFrame) -> None:
    if horizon_days <= _MOST_YEARS and (labels["days"] >= horizon_days * DAYS_PER["years"]).any():
        message = "The horizon is day %g, but follow-up lasts for years. horizon_days and risk:DAY count days."
        log.warning(message, horizon_days)


def _entries(
    by_entry: RowsByEntry,
    labels: pl.DataFrame,
    answers: AnswerFormat,
    basis: FallbackBasis,
    hourly_rate_usd: float,
    guessers: set[str],
) -> list[Entry]:
    if len(by_entry) > len(CONDITIONS) * MAX_MODELS:
        raise InputError(f"predictions: at most {MAX_MODELS} models can be compared at once")
    horizon = basis.horizon_days or math.inf
    fallback = answers.fallback(basis)
    entries = []
    for (model, evidence), given in by_entry.items():
        rows = answers.of_one_model(given.with_columns(answers.at_horizon(given["value"], basis.asked_days, horizon)))
        warn_of_lost_risks(model, given["value"], rows["value"], horizon)
        has_lost_curves = answers.has_curves(given["value"]) and not answers.has_curves(rows["value"])
        is_aligned = rows["subject_id"].equals(labels["subject_id"]) and rows["repeat"].n_unique() == 1
        is_aligned = is_aligned and not is_sampled(labels)
        if not is_aligned:
            rows = _complete(rows, _eligible(by_entry, evidence, asked(labels)))
        rows = with_sampling_weights(rows, labels)
        rows = rows.with_columns(fallback.new_from_index(0, rows.height), share=1.0, permutation=0, role=pl.lit("test"))
        entry = Entry(model, evidence, rows, None, hourly_rate_usd, is_aligned=is_aligned, is_guess=model in guessers)
        entries.append(replace(entry, scale="unknown") if has_lost_curves else entry)
    return entries


def _cohort(task: str, data_name: str, labels: pl.DataFrame, label_type: LabelType) -> CohortFlow:
    events = label_type.count_events(labels)
    unchecked = "These predictions were made elsewhere. What their models saw was not checked."
    notes, alarms = label_type.remarks(labels)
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
        "notes": [unchecked, *label_type.notes_on_files(), *notes],
    }
    class_counts = label_type.class_counts(labels)
    if class_counts:
        cohort["classes"] = class_counts
    if alarms:
        cohort["alarms"] = [{"kind": kind, "alarm": alarm} for kind, alarm in alarms.items()]
    return cohort


def _eligible(by_entry: RowsByEntry, evidence: str, labels: pl.DataFrame) -> pl.DataFrame:
    """A named evidence condition takes only some subjects: those whom any model was given."""
    if evidence == "all":
        return labels
    given = pl.concat(rows.select("subject_id") for (_, condition), rows in by_entry.items() if condition == evidence)
    return labels.join(given, on="subject_id", how="semi")


def _complete(rows: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """Add a failure for each subject who has no prediction."""
    everyone = rows.select("repeat").unique().join(labels.select("subject_id"), how="cross")
    absent = everyone.join(rows, on=["repeat", "subject_id"], how="anti").with_columns(
        *(pl.lit(0.0).alias(name) for name in ("machine_seconds", "api_cost_usd")),
        repetition=pl.lit(1, pl.Int64),
        status=pl.lit("missing"),
    )
    return pl.concat([rows, absent], how="diagonal")
