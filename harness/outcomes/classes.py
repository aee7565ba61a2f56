"""Classes, unordered or ordered: the answer is a score for each, and perhaps the predictor's own call."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..errors import Failure, InputError
from ..folder import unguarded
from ..inputs import cells
from ..inputs.tables import Table
from .kind import OutcomeKind, as_number, object_schema, with_status

MAX_CLASSES = 200
SCORE = "score:"
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Scores:
    """An answer with the predictor's own call. Without one, the class with the top score is called."""

    scores: Mapping[str, float] | Sequence[float] | NDArray[np.floating]
    """From 0 to 1: by class, where an absent one scores 0, or in the order of the task's classes."""
    call: Sequence[str] | None = None
    """The classes called. Empty for no call."""


def indicators(labels: pl.Series, classes: Sequence[str]) -> NDArray[np.bool_]:
    """Whether each subject has each class. A label is the true classes joined by commas, or null if unknown."""
    texts = labels.cast(pl.String).fill_null("")
    distinct = texts.unique()
    rows = np.array([[name in text.split(",") for name in classes] for text in distinct], dtype=bool)
    return rows.reshape(len(distinct), len(classes)).take(texts.cast(pl.Enum(distinct)).to_physical(), axis=0)


def spell(labels: pl.Series, classes: Sequence[str]) -> tuple[pl.Series, pl.Series]:
    """Labels with each class spelt and ordered as in `classes`; and for each, the first name that is none of them."""
    known = {name.casefold(): name for name in classes}
    spelt, strange = {}, {}
    for text in labels.drop_nulls().unique():
        names = names_in(text)
        found = {known.get(name.casefold()) for name in names}
        spelt[text] = ",".join(name for name in classes if name in found) or None
        strange[text] = next((name for name in names if name.casefold() not in known), None)
    as_spelt, as_strange = (labels.replace_strict(m, default=None, return_dtype=pl.String) for m in (spelt, strange))
    return as_spelt, as_strange


def names_in(label: str) -> list[str]:
    return [name for name in map(str.strip, label.split(",")) if name]


def classes_among(labels: Sequence[str], where: str) -> list[str]:
    """The classes that some labels name, each in one spelling, sorted."""
    names = sorted({name for label in labels for name in names_in(label)}, reverse=True)
    classes = sorted({name.casefold(): name for name in names}.values(), key=str.casefold)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(f"{where} has {len(classes):,} classes, but from 2 to {MAX_CLASSES} are needed")
    return classes


def add_groups(subjects: pl.DataFrame, *, single_only: bool) -> pl.DataFrame:
    """Add `labelled`, which says how many classes a subject has, and the `_group` in which they are scored."""
    if "label" not in subjects.columns:
        return subjects.with_columns(_group=pl.lit("all"))
    several = pl.col("label").str.contains(",", literal=True)
    kinds = several.replace_strict({True: "multi-label", False: "single-label"}).fill_null("unknown")
    apart = ["unknown", *(["multi-label"] if single_only else [])]
    return subjects.with_columns(
        labelled=kinds, _group=pl.when(kinds.is_in(apart)).then(kinds).otherwise(pl.lit("all"))
    )


class Classes(OutcomeKind):
    """A `value` has a field for each class's score, then one for whether it was called, or nulls for no own call."""

    name = "class"
    label_columns: ClassVar[tuple[str, ...]] = ("label",)
    answer_field = "probabilities"

    def _field_schema(self) -> dict[str, Any]:
        return object_schema({name: {"type": "number", "description": "From 0 to 1."} for name in self.classes})

    def accept(self, answer: object) -> dict[str, Any]:
        call = None
        if isinstance(answer, Scores):
            call, answer = answer.call, answer.scores
        elif isinstance(answer, dict) and isinstance(answer.get("scores"), list | dict):  # `Scores` as JSON
            call, answer = answer.get("call"), answer["scores"]
        if isinstance(answer, str):
            answer = {answer: 1}
        if call is not None:
            call = list(call) if isinstance(call, Iterable) and not isinstance(call, str | Mapping) else [call]
        named = [*(call or ()), *(answer if isinstance(answer, Mapping) else ())]
        if not all(name in self.classes for name in named):
            raise Failure("invalid", "it names a class that the task does not have")
        if isinstance(answer, Mapping):
            answer = [answer.get(name, 0) for name in self.classes]
        if isinstance(answer, np.ndarray):
            answer = answer.tolist()
        if not isinstance(answer, list | tuple) or len(answer) != len(self.classes):
            raise Failure("invalid", f"expected a score for each of the {len(self.classes)} classes")
        scores = [score if type(score) is float else as_number(score, "a score") for score in answer]
        if not all(0 <= score <= 1 + _ROUNDING for score in scores):
            raise Failure("invalid", "a score is not a number from 0 to 1")
        return {"scores": [min(score, 1.0) for score in scores], "call": call}

    def decode(self, accepted: pl.Series) -> pl.Series:
        texts = accepted.unique()  # every fold repeats the answers of a model that is not fitted
        answers = texts.str.json_decode(pl.Struct({"scores": pl.List(pl.Float64), "call": pl.List(pl.String)}))
        scores = [answers.struct["scores"].list.get(position) for position in range(len(self.classes))]
        value = self._value(scores, answers.struct["call"])
        decoded = pl.DataFrame({"text": texts, "decoded": value})
        return accepted.to_frame("text").join(decoded, "text", "left", maintain_order="left")[:, 1].alias(accepted.name)

    def combine(self, values: pl.Expr) -> pl.Expr:
        means = [values.struct.field(str(position)).mean() for position in range(2 * len(self.classes))]
        return pl.when(values.count() > 0).then(pl.struct(means)).alias("value")

    def arrays(self, cases: pl.DataFrame) -> dict[str, Any]:
        scores, calls = self._scores_and_calls(cases["value"])
        weights = cases["weight"].to_numpy() if "weight" in cases.columns else np.ones(cases.height)
        truth = indicators(cases["label"], self.classes)
        return {"classes": self.classes, "predictions": scores, "calls": calls, "truth": truth, "weights": weights}

    def columns(self, values: pl.Series) -> list[pl.Series]:
        scores, calls = self._scores_and_calls(values)
        top = pl.Series("value", self.classes).gather(scores.argmax(axis=1))
        called = [pl.when(pl.Series(calls[:, at])).then(pl.lit(name)) for at, name in enumerate(self.classes)]
        call = pl.select(call=pl.concat_str(called, separator=",", ignore_nulls=True)).to_series().replace("", None)
        each = [pl.Series(SCORE + name, scores[:, at], nan_to_null=True) for at, name in enumerate(self.classes)]
        return [top.set(pl.Series((scores > 0).sum(axis=1) == 0), None), call, *each]

    def read_labels(self, table: Table) -> list[pl.Series]:
        return [self._read_names(table, "label")]

    def read_answers(self, table: Table) -> pl.DataFrame:
        columns = {column.lower(): column for column in table.frame.columns}
        scores = [cells.numbers(table, columns[key], lenient=True) for key in columns if key.startswith(SCORE)]
        call = pl.repeat(None, table.frame.height, dtype=pl.List(pl.String), eager=True)
        if "call" in columns:
            call = self._read_names(table, columns["call"]).fill_null("").str.split(",")
        missing = pl.select(pl.all_horizontal(score.is_null() for score in scores)).to_series()
        valid = pl.select(pl.all_horizontal(score.is_between(0, 1) for score in scores)).to_series()
        return with_status(self._value(scores, call), missing, valid)

    def fallback(self, development: pl.DataFrame, horizon_days: float | None) -> dict[str, Any]:
        """Each class's share of the development subjects."""
        weights = development["weight"] if "weight" in development.columns else None
        return self.accept(np.average(indicators(development["label"], self.classes), axis=0, weights=weights))

    def events(self, labels: pl.DataFrame) -> int:
        """The subjects outside the commonest class."""
        known = labels["label"].drop_nulls()
        return len(known) - int(indicators(known, self.classes).sum(axis=0).max())

    def _read_names(self, table: Table, column: str) -> pl.Series:
        spelt, strange = spell(unguarded(cells.text(table, column)), self.classes)
        table.refuse(strange.is_not_null(), column, f"is none of {', '.join(self.classes)}", quote=True)
        return spelt

    def _value(self, scores: list[pl.Series], call: pl.Series) -> pl.Series:
        fields = [*scores, *(call.list.contains(name).cast(pl.Float64) for name in self.classes)]
        return pl.DataFrame({str(position): field for position, field in enumerate(fields)}).to_struct("value")

    def _scores_and_calls(self, values: pl.Series) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """A class is called if at least half of the repetitions called it. A failure calls none; nor do scores of 0."""
        scores, votes = np.hsplit(values.struct.unnest().to_numpy(order="c"), 2)
        top = (np.arange(len(self.classes)) == scores.argmax(axis=1)[:, None]) & (scores > 0)
        return np.ascontiguousarray(scores), np.where(np.isnan(votes), top, votes >= 0.5)


class Ordinal(Classes):
    """Ordered classes, lowest first. A subject has one, and a weight."""

    name = "ordinal"
    label_columns = ("label", "weight")

    def read_labels(self, table: Table) -> list[pl.Series]:
        label, weight = self._read_names(table, "label"), cells.numbers(table, "weight").fill_null(1)
        table.refuse(label.str.contains(",", literal=True), "label", "names several classes")
        table.refuse(weight <= 0, "weight", "is not above zero")
        return [label, weight]
