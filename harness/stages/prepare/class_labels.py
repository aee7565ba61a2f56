"""Class and ordinal labels: read from rows of the event table, or cut from survival times."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.config.task import Task
from harness.errors import InputError
from harness.inputs.cells import is_missing
from harness.outcomes.class_names import classes_among, standardise_labels
from harness.outcomes.kaplan_meier import kaplan_meier
from harness.outcomes.labels import label_type_of
from harness.stages.prepare.codes import Codes
from harness.stages.prepare.data import Data
from harness.stages.prepare.table_rows import table_classes

CENSORED = "censored before the last class"


def add_classes(subjects: pl.DataFrame, data: Data, task: Task, codes: Codes) -> tuple[pl.DataFrame, list[str]]:
    """Add `label` and `weight`, and give the classes. A label dated before the landmark's day does not count."""
    outcome = task.outcome
    included = subjects.filter(pl.col("excluded").is_null())
    if data.table:
        where = f"{data.name}, the column of data.label"
        rows = table_classes(data.table, task).join(included, on="subject_id", how="semi").with_columns(early=False)
    else:
        where = f"{data.name}, code {' or '.join(task.outcome.label)}"
        rows = _label_rows(data.events.filter(codes.label).join(included, on="subject_id"), outcome.classes)
    found = rows.filter(~pl.col("early")).group_by("subject_id").agg(pl.col("label").sort().str.join(","))
    if subjects["excluded"].null_count() == 0:
        return subjects, []
    classes = outcome.classes or classes_among([*found["label"].unique(), *data.dataset.classes], where)
    standard, unknown_names = standardise_labels(found["label"], classes)
    several = standard.str.contains(",", literal=True) & (not label_type_of(outcome.kind).allows_several_classes)
    for wrong, cause in (
        (unknown_names.is_not_null(), f"a label that is none of {', '.join(classes)}"),
        (several, "several classes"),
    ):
        if wrong.any():
            subject, label = found.filter(wrong).sort("subject_id").row(0)
            raise InputError(f"{where}: patient {subject!r} has {cause}: {label[:80]!r}")

    labelled = subjects.join(found.with_columns(label=standard), on="subject_id", how="left", maintain_order="left")
    unknown = pl.col("label").is_null()
    early = unknown & pl.col("subject_id").is_in(rows.filter("early")["subject_id"].implode())
    excluded = pl.coalesce(
        "excluded",
        pl.when(early).then(pl.lit("outcome before the landmark")),
        pl.when(unknown & (outcome.unknown == "exclude")).then(pl.lit("no known class")),
    )
    return labelled.select("subject_id", "label", weight=1.0, excluded=excluded), classes


def _label_rows(events: pl.DataFrame, classes: list[str]) -> pl.DataFrame:
    number = pl.col("numeric_value").cast(pl.String).str.strip_suffix(".0")
    rows = events.select(
        "subject_id",
        label=pl.coalesce("text_value", number),
        early=(pl.col("time").dt.date() < pl.col("landmark").dt.date()).fill_null(False),
    )
    named = rows["label"].str.to_lowercase().is_in([name.lower() for name in classes])
    return rows.filter(named | ~is_missing(rows["label"]))


def cut_survival(
    subjects: pl.DataFrame, developing: NDArray[np.bool_], task: Task
) -> tuple[pl.DataFrame, list[str], list[float]]:
    """Add `label` and `weight`, and give the classes and the cut points: the development split's quantiles.

    A subject censored before the last cut point has no label. The others are weighted by the inverse probability of
    staying in follow-up until their class was known, estimated on their own side of the split.
    """
    count = task.outcome.quantiles or 0
    days = subjects["days"].to_numpy()
    event = subjects["event"].to_numpy()
    times, survival, _ = kaplan_meier(days[developing], event[developing])
    places = np.searchsorted(1 - survival, np.arange(1, count) / count - 1e-12)
    if places[-1] == len(times):
        raise InputError(
            f"{task.name}: the development split's Kaplan-Meier curve falls only to {survival.min(initial=1):.0%}, "
            f"so the cut point at {1 / count:.0%} survival is not reached; use longer follow-up or fewer quantiles"
        )
    cuts = times[places]
    if len(set(cuts)) < len(cuts):
        raise InputError(f"{task.name}: two cut points fall on one day; use more patients or fewer quantiles")

    classes = [f"Q{number}" for number in range(1, count + 1)]
    position = np.where(event, np.searchsorted(cuts, days), count - 1)
    known = event | (days >= cuts[-1])
    weight = np.ones(len(days))
    for side in (developing, ~developing):
        times, _, followed = kaplan_meier(days[side], event[side])
        if (followed[times < cuts[-1]] == 0).any():
            raise InputError(
                f"{task.name}: the test patients' follow-up ends on day {times[-1]:,.0f}, before the last cut point "
                f"on day {cuts[-1]:,.0f}, so none can be in the last class; use another split or fewer quantiles"
            )
        weight[side] = 1 / np.append(1, followed)[np.searchsorted(times, np.minimum(days[side], cuts[-1]))]
    label = pl.Series("label", classes).gather(position).set(pl.Series(~known), None)
    return subjects.with_columns(label, weight=weight), classes, cuts.tolist()
