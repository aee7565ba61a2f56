"""The label types: time to event, class and ordinal."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, get_args

import numpy as np
import polars as pl

from harness.errors import InputError
from harness.inputs import cells
from harness.inputs.by_subject import read_by_subject
from harness.inputs.outcome_names import names_a_competing_event, names_an_entry
from harness.inputs.tables import Table
from harness.outcomes.class_names import classes_among, indicators, read_class_names
from harness.outcomes.class_scores import SCORE_PREFIX, ClassScores, score_columns
from harness.outcomes.curves import Curves
from harness.outcomes.days import Days
from harness.outcomes.delayed_entry import KEPT_NOTE, THIN_START, has_thin_start
from harness.outcomes.kaplan_meier import default_horizon
from harness.outcomes.label_type import LabelType, Wording
from harness.outcomes.risks import Risks, RiskScores
from harness.outcomes.sampled_weighting import SAMPLING_WEIGHT, sample_counts
from harness.outcomes.survival_answers import HORIZON, SurvivalAnswers

Kind = Literal["time_to_event", "class", "ordinal"]
ALL_KINDS: tuple[str, ...] = get_args(Kind)
DEFAULT_KIND: Kind = "time_to_event"
MULTI_LABEL = "multi-label"
UNKNOWN_CLASS = "unknown"
"""The two groups of subjects that may be scored apart from `all`."""


class TimeToEvent(LabelType):
    name = "time_to_event"
    columns = ("days", "event")
    optional_columns = ("competing", "entry", SAMPLING_WEIGHT)
    answer_types = (Days, RiskScores, Risks, Curves)
    answer_format = SurvivalAnswers
    strata_column = "event"
    is_censored = True
    can_be_pooled = True
    wording = Wording(
        event="event",
        event_qualifier="",
        events_heading="Events",
        with_event_heading="With an event",
        degrees_of_freedom="events",
        method=(
            "A case's answer is the median of its accepted repetitions. Concordance and AUC show whether patients are "
            "put in order of risk, not whether the predicted times or risks are right."
        ),
        reversal=(
            "A risk score or a probability may have been given as days. "
            "More days mean a better outlook, and a higher risk or risk_score a worse one."
        ),
    )

    @classmethod
    def check_settings(cls, *, has_label: bool, has_classes: bool, has_quantiles: bool) -> None:
        if has_label or has_classes or has_quantiles:
            raise ValueError("label, classes and quantiles need the kind class or ordinal")

    def read(self, table: Table) -> list[pl.Series]:
        days = cells.numbers(table, "days")
        table.refuse(days.is_null(), "days", "is empty")
        table.refuse(days < 0, "days", "is negative")
        _refuse_other_name(table, "competing", names_a_competing_event)
        _refuse_other_name(table, "entry", names_an_entry)
        is_coded_two = cells.text(table, "event").is_in(["2", "2.0"]) & ("event" not in table.coded)
        advice = "must be 1 (event) or 0 (censored); a competing event has event 0, and 1 in a column named competing"
        table.refuse(is_coded_two, "event", advice)
        event = cells.events(table, "event")
        columns = [days, event]
        if table.column("competing").count():
            competing = cells.events(_with_empty_as_zero(table, "competing"), "competing")
            table.refuse(competing & event, "competing", "is 1, so event must be 0: only the first event counts")
            columns.append(competing)
        if table.column("entry").count():
            entry = cells.numbers(table, "entry").fill_null(0).clip(0)
            cause = "is not before days, so the patient was never at risk; both count from the landmark"
            table.refuse((entry > 0) & (entry >= days), "entry", cause)
            columns.append(entry)
        if table.column(SAMPLING_WEIGHT).count():
            columns.append(_sampling_weights(table))
        return columns

    def count_events(self, labels: pl.DataFrame) -> int:
        return int(labels["event"].sum())

    def horizon_days(self, labels: pl.DataFrame, chosen: float | None) -> float | None:
        if chosen or labels.is_empty():
            return chosen
        return default_horizon(labels["days"])

    def further_counts(self, labels: pl.DataFrame) -> dict[str, int]:
        names = {"competing": "competing_events", "entry": "late_entrants"}
        counts = {names[column]: int(np.count_nonzero(labels[column])) for column in names if column in labels.columns}
        return {name: count for name, count in counts.items() if count} | sample_counts(labels)

    def remarks(self, labels: pl.DataFrame) -> tuple[list[str], dict[str, str]]:
        if "late_entrants" not in self.further_counts(labels):
            return [], {}
        return [KEPT_NOTE], {"thin_risk_sets": THIN_START} if has_thin_start(labels) else {}


def _sampling_weights(table: Table) -> pl.Series:
    weights = cells.numbers(table, SAMPLING_WEIGHT).fill_null(1)
    cause = "must be 0 for a patient who was not asked about, or else 1 over their chance of being drawn"
    table.refuse((weights != 0) & (weights < 1), SAMPLING_WEIGHT, cause)
    if not (weights == 0).any():
        cause = "is above 1, but no patient has 0; list those who were not drawn too, for the censoring weights"
        table.refuse(weights > 1, SAMPLING_WEIGHT, cause)
    return weights


def _refuse_other_name(table: Table, column: str, is_named_like: Callable[[str], bool]) -> None:
    """Under another name the column would be ignored, and every score be wrong."""
    other = next(filter(is_named_like, table.frame.columns), None)
    if other and column not in table:
        raise InputError(
            f"{table.name}: the column {other!r} looks like {column!r}, which the table lacks. "
            "If it is that column, rename it; if not, leave it out"
        )


def _with_empty_as_zero(table: Table, column: str) -> Table:
    return replace(table, frame=table.frame.with_columns(cells.text(table, column).fill_null("0")))


class Classes(LabelType):
    """Unordered classes. A subject may have several, or none that is known."""

    name = "class"
    columns: ClassVar[tuple[str, ...]] = ("label",)
    answer_types = (ClassScores,)
    strata_column = "label"
    stratifies_folds = True
    allows_several_classes = True
    has_prediction_sets = True
    shows_all_metrics_first = True
    unaudited_modalities = ("expression",)  # one gene can rightly mark a class, and some are named like outcomes
    wording = Wording(
        event="patient",
        event_qualifier=" outside the commonest class",
        events_heading="Outside the commonest class",
        with_event_heading="Outside the commonest class",
        degrees_of_freedom="patients outside the commonest class",
        method="A case's score for each class is the mean of its accepted repetitions.",
        reversal="Check that its scores are not under the wrong classes, and that a higher score means more likely.",
        fallback="each class's share of the development patients",
    )

    @classmethod
    def check_settings(cls, *, has_label: bool, has_classes: bool, has_quantiles: bool) -> None:
        if has_quantiles or not has_label:
            raise ValueError("the kind class needs a label, and takes no quantiles")

    def read(self, table: Table) -> list[pl.Series]:
        return [read_class_names(table, "label", self.classes)]

    def count_events(self, labels: pl.DataFrame) -> int:
        """The subjects outside the commonest class."""
        known = labels["label"].drop_nulls()
        return len(known) - int(indicators(known, self.classes).sum(axis=0).max())

    def arrays(self, labels: pl.DataFrame) -> dict[str, Any]:
        weights = labels["weight"].to_numpy() if "weight" in labels.columns else np.ones(labels.height)
        return {"classes": self.classes, "truth": indicators(labels["label"], self.classes), "weights": weights}

    def add_groups(self, subjects: pl.DataFrame, *, single_only: bool) -> pl.DataFrame:
        """Also add `labelled`, which says how many classes a subject has."""
        has_several = pl.col("label").str.contains(",", literal=True)
        labelled = has_several.replace_strict({True: MULTI_LABEL, False: "single-label"}).fill_null(UNKNOWN_CLASS)
        apart = [UNKNOWN_CLASS, MULTI_LABEL] if single_only else [UNKNOWN_CLASS]
        group = pl.when(labelled.is_in(apart)).then(labelled).otherwise(pl.lit("all"))
        return subjects.with_columns(labelled=labelled, _group=group)

    def class_counts(self, labels: pl.DataFrame) -> dict[str, int]:
        counts = indicators(labels["label"], self.classes).sum(axis=0).tolist()
        return dict(zip(self.classes, counts, strict=True))

    def notes_on_files(self) -> list[str]:
        if len(self.classes) == 2:
            return [f"The positive class is {self.classes[1]}, whose scores are in the last column."]
        return []


class Ordinal(Classes):
    """Ordered classes, lowest first. A subject has exactly one, and a weight."""

    name = "ordinal"
    columns = ("label", "weight")
    allows_several_classes = False
    has_prediction_sets = False

    @classmethod
    def check_settings(cls, *, has_label: bool, has_classes: bool, has_quantiles: bool) -> None:
        from_rows = has_label and has_classes and not has_quantiles
        from_survival = has_quantiles and not has_label and not has_classes
        if not (from_rows or from_survival):
            raise ValueError("the kind ordinal needs either label and classes, or quantiles")

    def read(self, table: Table) -> list[pl.Series]:
        label = read_class_names(table, "label", self.classes)
        weight = cells.numbers(table, "weight").fill_null(1)
        table.refuse(label.str.contains(",", literal=True), "label", "names several classes")
        table.refuse(weight <= 0, "weight", "is not above zero")
        return [label, weight]

    def notes_on_files(self) -> list[str]:
        return []


_LABEL_TYPES: dict[str, type[LabelType]] = {each.name: each for each in (TimeToEvent, Classes, Ordinal)}


def label_type_of(kind: str, classes: Sequence[str] = ()) -> LabelType:
    return _LABEL_TYPES[kind](classes)


def answer_columns() -> list[str]:
    """The columns of a predictions file that may hold answers, besides those named after classes."""
    answer_types = (answer_type for each in _LABEL_TYPES.values() for answer_type in each.answer_types)
    return [*dict.fromkeys(column for answer_type in answer_types for column in answer_type.table_columns), HORIZON]


def label_type_of_files(predictions: Table, labels: Any) -> LabelType:
    """Columns such as `score:A` name classes. They are ordered, lowest first, if the labels have a `weight`."""
    classes = [column[len(SCORE_PREFIX) :].strip() for column in score_columns(predictions)]
    if not classes and TimeToEvent().answers.is_in(predictions):
        return TimeToEvent()
    if len(classes) < 2:
        lacks = f"only one {SCORE_PREFIX} column" if classes else "no column named days"
        for_classes = f"a column {SCORE_PREFIX}CLASS for each of two or more classes"
        needed = f"subject_id, and either days, risk_score, risk, columns risk:DAY, or {for_classes}"
        raise InputError(f"{predictions.name}: {lacks}; needed are {needed}")
    if len(classes_among(classes, predictions.name)) != len(classes):
        raise InputError(f"{predictions.name}: each {SCORE_PREFIX} column must name one class of its own")
    is_weighted = "weight" in read_by_subject(labels, ["label"], ["weight"], what="labels")
    return Ordinal(classes) if is_weighted else Classes(classes)
