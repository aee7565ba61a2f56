"""Labels and predictions that were made elsewhere."""

import math
from pathlib import Path
from typing import Any

import polars as pl

from ..errors import InputError
from ..folder import unguarded
from ..inputs import cells
from ..inputs.tables import Table, read_table
from ..outcomes import OutcomeKind, kind_of
from ..outcomes.classes import SCORE, add_groups, classes_among, indicators
from ..registry import Registry
from ..study import MAX_MODELS, Study
from ..survival import default_horizon
from .contest import Contest, Entry, of_task, read_labels

_TAGS = {"task": "outcome", "model": "model", "evidence": "all"}
_MEASURES = {"seconds": "seconds", "cost_usd": "api_cost_usd"}


def contests_of_files(labels: Any, predictions: Any, study: Study, registry: Registry) -> list[Contest]:
    optional = ["days", "value", "event", "status", "repetition", "repeat", *_TAGS, *_MEASURES]
    table = read_table(predictions, ["subject_id"], optional, what="predictions")
    kind, scoring = _kind(table, labels), study.scoring
    truth = read_labels(labels, kind)
    stand_in = None if kind.classes or not scoring.fallback_days else str(scoring.fallback_days)
    rows = _read_predictions(table, kind, truth).join(
        kind.decode(pl.Series("fallback", [stand_in], pl.String)).to_frame(), how="cross"
    )
    if scoring.reference == "development":
        raise InputError("scoring.reference: predictions made elsewhere have no development split; give a path")
    reference = None if scoring.reference in ("test", "all") else read_labels(scoring.reference, kind, "reference")
    ranking = next(item.name for item in registry.serving("scorer", kind.name) if item.value.ranks_by_default)

    contests = []
    for (task,), answers in rows.group_by("task", maintain_order=True):
        tested = of_task(truth, task).sort("subject_id")
        groups = answers.drop("task").partition_by("model", "evidence", as_dict=True, include_key=False)
        if len(groups) > 5 * MAX_MODELS or answers["model"].n_unique() > MAX_MODELS:
            raise InputError(f"predictions: at most {MAX_MODELS} models can be compared at once")
        entries = [
            Entry(
                model, evidence, _complete(group, _eligible(answers, evidence, tested)), None, scoring.hourly_rate_usd
            )
            for (model, evidence), group in groups.items()
        ]
        events = kind.events(tested)
        cohort: dict[str, Any] = {
            "task": task,
            "data": Path(labels).name if isinstance(labels, str | Path) else "data frame",
            "simulated": bool(tested["subject_id"].str.starts_with("simulated-").any()),
            "subjects": tested.height,
            "excluded": {},
            "eligible": tested.height,
            "events": events,
            "event_types": {},
            "split": "made elsewhere",
            "development": 0,
            "test": tested.height,
            "test_events": events,
            "unused": 0,
            "notes": ["These predictions were made elsewhere. What their models saw was not checked."],
        }
        if kind.classes:
            counts = indicators(tested["label"], kind.classes).sum(axis=0).tolist()
            cohort["classes"] = dict(zip(kind.classes, counts, strict=True))
        if kind.name == "class" and len(kind.classes) == 2:
            cohort["notes"].append(f"The positive class is {kind.classes[1]}, whose scores are in the last column.")
        about = {"title": "", "question": "", "fallback_days": scoring.fallback_days, "cross_validated": False}
        horizon = math.inf if kind.classes else scoring.horizon_days or default_horizon(tested["days"])
        weights_from = tested if reference is None else of_task(reference, task)
        facts = add_groups(tested, single_only=False).drop(kind.label_columns)
        given = task, kind, ranking, scoring, study.seed, tested, weights_from, horizon
        contests.append(Contest(*given, entries, about, cohort, facts))
    return contests


def _kind(predictions: Table, labels: Any) -> OutcomeKind:
    """Columns such as `score:A` name classes. They are ordered, lowest first, if the labels have a `weight`."""
    classes = [name[len(SCORE) :].strip() for name in predictions.frame.columns if name.lower().startswith(SCORE)]
    if not classes and ("days" in predictions or "value" in predictions):
        return kind_of("time_to_event")
    if len(classes) < 2:
        lacks = f"only one {SCORE} column" if classes else "no column named days"
        needed = f"subject_id, and either days or a column {SCORE}CLASS for each of two or more classes"
        raise InputError(f"{predictions.name}: {lacks}; needed are {needed}")
    if len(classes_among(classes, predictions.name)) != len(classes):
        raise InputError(f"{predictions.name}: each {SCORE} column must name one class of its own")
    weighted = "weight" in read_table(labels, ["subject_id", "label"], ["weight"], what="labels")
    return kind_of("ordinal" if weighted else "class", classes)


def _read_predictions(table: Table, kind: OutcomeKind, labels: pl.DataFrame) -> pl.DataFrame:
    for tag, main in (("permutation", 0), ("share", 1)):  # of a run folder's own file, only the leaderboard's rows
        if "status" in table and tag in table:
            table = table.filter(cells.numbers(table, tag).fill_null(main) == main)
    rows = kind.read_answers(table)
    if "status" in table and "days" not in table:  # a run folder's own file names its kinds of failure
        named = cells.text(table, "status").str.to_lowercase()
        table.refuse(~named.str.contains(r"^\w{1,40}$"), "status", "must be one word")
        failed = pl.lit((named != "accepted").fill_null(False))
        rows = rows.select(status=pl.when(failed).then(named).otherwise("status"), value=pl.when(~failed).then("value"))

    named_tasks = labels["task"].drop_nulls().unique()
    if "task" not in table and len(named_tasks) > 1:
        raise InputError(f"{table.name}: the labels cover several tasks, so a task column is needed")
    defaults = _TAGS | {"task": named_tasks[0]} if len(named_tasks) else _TAGS
    rows = rows.with_columns(
        unguarded(cells.identifiers(table, "subject_id")),
        *(_tag(table, name, default) for name, default in defaults.items()),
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


def _tag(table: Table, name: str, default: str) -> pl.Series:
    if name not in table:
        return table.column(name).fill_null(default)
    tags = cells.filled_text(table, name)
    table.refuse(tags.str.contains(r"\p{Cc}") | (tags.str.len_chars() > 200), name, "must be one short line")
    return unguarded(tags)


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
    whole = pl.concat([rows, absent.join(rows.select("fallback").head(1), how="cross")], how="diagonal")
    return whole.with_columns(fold=pl.lit(None, pl.Int32), share=1.0, permutation=0, role=pl.lit("test"))
