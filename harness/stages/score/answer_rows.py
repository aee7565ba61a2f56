"""The rows of a predictions file, checked against the labels and divided by task, model and evidence condition."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from harness.config.study import CONDITIONS, MAX_MODELS
from harness.errors import InputError
from harness.files import unescape_formulas
from harness.inputs import cells
from harness.inputs.tables import Table
from harness.outcomes.label_type import LabelType

TAGS = {"task": "outcome", "model": "model", "evidence": "all"}
"""Each with its value in a file that lacks the column."""
MEASURES = {"seconds": "seconds", "cost_usd": "api_cost_usd"}
_COUNTS = ("repeat", "repetition")

RowsByEntry = dict[tuple[str, str], pl.DataFrame]
"""By model and evidence condition."""


def answer_rows(table: Table, label_type: LabelType, labels: pl.DataFrame) -> dict[str, RowsByEntry]:
    """By task. Each model's rows are in the order of their subjects' rows in `labels`."""
    for tag, main in (("permutation", 0), ("share", 1)):  # of a run folder's own file, only the leaderboard's rows
        if "status" in table and tag in table:
            table = table.filter(cells.numbers(table, tag).fill_null(main) == main)
    named_tasks = labels["task"].drop_nulls().unique()
    if "task" not in table and len(named_tasks) > 1:
        raise InputError(f"{table.name}: the labels cover several tasks, so a task column is needed")
    defaults = TAGS | {"task": named_tasks[0]} if len(named_tasks) else TAGS
    usual = {"task": named_tasks.to_list(), "evidence": list(CONDITIONS)}
    tags = [name for name in TAGS if name in table]
    rows = _answers(table, label_type).with_columns(
        *(_tag(table, name, usual.get(name, ())) for name in tags),
        *(_count(table, name) for name in _COUNTS if name in table),
        _folds(table),
        *(_measure(table, name).alias(ours) for name, ours in MEASURES.items() if name in table),
    )
    rows = _with_subjects(rows, table, labels, by_task="task" in table and bool(len(named_tasks)))

    by_task: dict[str, RowsByEntry] = {}
    parts = rows.partition_by(tags, as_dict=True, include_key=False) if tags else {(): rows}
    if len({key[tags.index("model")] for key in parts if "model" in tags}) > MAX_MODELS:
        raise InputError(f"predictions: at most {MAX_MODELS} models can be compared at once")
    for key, unordered in parts.items():
        part = unordered[np.argsort(unordered["_row"].to_numpy())]
        identity = ["_row", *(name for name in _COUNTS if name in table)]
        if (part["_row"].diff() == 0).any() and part.select(identity).is_duplicated().any():
            again = rows.select(~pl.struct(*tags, *identity).is_first_distinct()).to_series()
            cause = "is a duplicate patient; tell repeated answers apart by a model or repetition column"
            table.refuse(again, "subject_id", cause, quote=True)
        task, model, evidence = (defaults | dict(zip(tags, key, strict=True))).values()
        by_task.setdefault(task, {})[model, evidence] = _with_absent_columns(part, labels)
    return by_task


def _answers(table: Table, label_type: LabelType) -> pl.DataFrame:
    rows = label_type.answers.read(table)
    if "status" not in table or "days" in table:
        return rows
    # A run folder's own file names its kinds of failure.
    named = cells.text(table, "status").str.to_lowercase()
    table.refuse(~named.str.contains(r"^\w{1,40}$"), "status", "must be one word")
    failed = pl.lit((named != "accepted").fill_null(False))
    return rows.with_columns(
        status=pl.when(failed).then(named).otherwise("status"), value=pl.when(~failed).then("value")
    )


def _with_subjects(rows: pl.DataFrame, table: Table, labels: pl.DataFrame, *, by_task: bool) -> pl.DataFrame:
    """Add each subject's `_row` in the labels."""
    keys = ["task", "subject_id"] if by_task else ["subject_id"]
    known = labels.select(keys).with_row_index("_row")

    def places(ids: pl.Series) -> pl.Series:
        wanted = pl.DataFrame([rows["task"], ids] if by_task else [ids])
        return wanted.join(known, on=keys, how="left", maintain_order="left")["_row"]

    ids = cells.text(table, "subject_id")
    first = ids.head(labels.height)
    copies, rest = divmod(len(ids), labels.height)
    if not by_task and not rest and ids.equals(pl.concat([first] * copies)):  # the models list them in one order
        found = pl.concat([places(first)] * copies)
    else:
        found = places(ids)
    if found.has_nulls():  # they are not spelt exactly as the labels' were read
        found = places(unescape_formulas(cells.identifiers(table, "subject_id")))
        table.refuse(found.is_null(), "subject_id", "is unknown: it is not in the labels", quote=True)
    return rows.with_columns(found)


def _with_absent_columns(rows: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    seconds = pl.col("seconds") if "seconds" in rows.columns else pl.lit(None, pl.Float64)
    # A stated cost is the whole cost. Without one, the time is charged at the hourly rate.
    has_cost = "api_cost_usd" in rows.columns
    if "repetition" in rows.columns and rows["fold"].count():  # a case's repetitions are combined within its fold
        rows = rows.with_columns(pl.col("fold").min().over("_row", *{"repeat"}.intersection(rows.columns)))
    return rows.with_columns(
        labels["subject_id"].gather(rows["_row"]),
        *(pl.lit(1, pl.Int64).alias(name) for name in _COUNTS if name not in rows.columns),
        seconds=seconds,
        machine_seconds=pl.lit(0.0) if has_cost else seconds,
        api_cost_usd=pl.col("api_cost_usd") if has_cost else seconds * 0,
        attempts=pl.lit(None, pl.Int64),
        error=pl.lit(None, pl.String),
    ).drop("_row")


def _tag(table: Table, name: str, usual: Sequence[str]) -> pl.Series:
    def is_unfit(tags: pl.Series) -> pl.Series:
        return tags.str.contains(r"\p{Cc}") | (tags.str.len_chars() > 200)

    tags = cells.filled_text(table, name)
    distinct = tags.filter(tags.ne_missing(tags.shift())).unique(maintain_order=True)
    if is_unfit(distinct).any():
        table.refuse(is_unfit(tags), name, "must be one short line")
    standard = cells.one_spelling(unescape_formulas(distinct), usual)
    return tags if standard.equals(distinct) else tags.replace_strict(distinct, standard)


def _count(table: Table, name: str) -> pl.Series:
    numbers = cells.numbers(table, name).fill_null(1)
    table.refuse((numbers % 1 != 0) | (numbers.abs() > 1e9), name, "is not a whole number")
    return numbers.cast(pl.Int64)


def _folds(table: Table) -> pl.Series:
    """Each row's fold of a cross-validation, or null. Folds that have names are numbered."""
    names = cells.text(table, "fold")
    numbers = names.cast(pl.Int32, strict=False)
    return numbers if numbers.count() == names.count() else names.rank("dense").cast(pl.Int32)


def _measure(table: Table, name: str) -> pl.Series:
    numbers = cells.numbers(table, name)
    table.refuse(numbers < 0, name, "is negative")
    return numbers
