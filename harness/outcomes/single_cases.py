"""One subject's outcome and answer in words, and how wrong that answer was. These guide reading; they are no scores."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.outcomes.class_names import indicators
from harness.outcomes.class_scores import CLASS_CALLS, ClassScores
from harness.outcomes.label_type import LabelType
from harness.outcomes.labels import Classes, Ordinal, TimeToEvent

Floats = NDArray[np.float64]
MOST_CLASSES_NAMED = 3


class CaseReader(ABC):
    """Answers are structs, as `AnswerFormat.decode` gives them. They are null for a subject that has none."""

    label_schema: ClassVar[dict[str, type]]
    wrong_means: ClassVar[str]
    disagreement_means: ClassVar[str]

    def __init__(self, label_type: LabelType) -> None:
        self.answers = label_type.answers
        self.classes = label_type.classes

    def decode(self, texts: pl.Series) -> pl.Series:
        return self.answers.decode(texts)

    @abstractmethod
    def outcome_text(self, label: Mapping[str, Any]) -> str: ...

    @abstractmethod
    def outcome_order(self) -> pl.Expr:
        """Sorts subjects by their labels."""

    @abstractmethod
    def answer_texts(self, answers: pl.Series) -> list[list[str]]:
        """For each answer: its main part, then any others."""

    @abstractmethod
    def positions(self, answers: pl.Series) -> Floats:
        """A row of numbers from 0 to 1 for each answer, or of NaN. Models disagree by the widest gap in a column."""

    @abstractmethod
    def wrongness(self, answers: pl.Series, labels: pl.DataFrame) -> Floats:
        """From 0 to 1. NaN without an answer or a label."""


class _TimeToEventReader(CaseReader):
    label_schema = {"days": float, "event": int, "competing": int, "entry": float}
    wrong_means = (
        "the share of the other patients against whom the model put this one in the wrong order, as far as the "
        "outcomes tell. A tie counts half"
    )
    disagreement_means = "the gap between the patient's percentiles of predicted risk"

    def decode(self, texts: pl.Series) -> pl.Series:
        """Without curves: an answer that has one also has the risk that follows from it."""
        answers = self.answers.decode(texts)
        kept = [
            answers.struct.field(name) for name in answers.struct.fields if name != "curve"
        ] or answers.struct.unnest()
        return pl.select(
            pl.when(texts.is_not_null()).then(pl.DataFrame(kept).to_struct()).alias(texts.name)
        ).to_series()

    def outcome_text(self, label: Mapping[str, Any]) -> str:
        if label["days"] is None:
            return "unknown"
        ending = "event" if label["event"] else "competing event" if label["competing"] else "censored"
        entry = f", entered on day {_days(label['entry'])}" if label["entry"] else ""
        return f"{ending} on day {_days(label['days'])}{entry}"

    def outcome_order(self) -> pl.Expr:
        return pl.col("days")

    def answer_texts(self, answers: pl.Series) -> list[list[str]]:
        return [self._answer_text(answer or {}) for answer in answers.to_list()]

    def _answer_text(self, answer: Mapping[str, Any]) -> list[str]:
        parts = []
        if answer.get("days") is not None:
            parts.append("never" if math.isinf(answer["days"]) else f"{_days(answer['days'])} days")
        if answer.get("risk_score") is not None:
            parts.append(f"score {answer['risk_score']:.4g}")
        if answer.get("risk") is not None:
            parts.append(f"risk {answer['risk']:.1%}")
        return parts

    def positions(self, answers: pl.Series) -> Floats:
        risks = self._risks(answers)
        return np.asarray(((risks.rank() - 0.5) / max(risks.count(), 1)).to_numpy()[:, None], dtype=np.float64)

    def wrongness(self, answers: pl.Series, labels: pl.DataFrame) -> Floats:
        """Over the pairs of Harrell's C. After a competing event, the event never comes."""
        days = pl.when(pl.col("competing") == 1).then(math.inf).otherwise("days")
        rows = labels.select("event", days=days).with_columns(risk=self._risks(answers)).with_row_index().drop_nulls()
        # A subject who was censored on the day of an event outlived it.
        ranks = rows.select(time=2 * pl.col("days").rank("dense") - pl.col("event"), risk=pl.col("risk").rank("dense"))
        times, risks = (column.cast(pl.Int64).to_numpy() for column in ranks)
        wrong = np.full(labels.height, np.nan)
        if rows.height > 1:
            wrong[rows["index"].to_numpy()] = _misordered(times, rows["event"].to_numpy() == 1, risks) / (
                len(times) - 1
            )
        return wrong

    def _risks(self, answers: pl.Series) -> pl.Series:
        """Higher for an earlier event, from the type that most answers have."""
        given = answers.struct.unnest()
        name = max((name for name in ("days", "risk_score", "risk") if name in given), key=lambda n: given[n].count())
        return -given[name] if name == "days" else given[name]


def _misordered(times: NDArray[np.int64], events: NDArray[np.bool_], risks: NDArray[np.int64]) -> Floats:
    """For each subject, the pairs in which the earlier event has the lower risk. Times and risks are ranks.

    A pair is counted at the highest bit in which its two times differ, so this takes a sort for each bit.
    """
    counts = np.zeros(len(times))
    width = int(risks.max()) + 1
    for bit in range(int(times.max()).bit_length()):
        starts = (times >> (bit + 1)) * width
        keys = starts + risks
        order = np.argsort(keys)
        is_later = ((times >> bit) & 1).astype(bool)
        later = order[is_later[order]]
        earlier = order[(events & ~is_later)[order]]
        counts[earlier] += np.searchsorted(keys[later], starts[earlier] + width) - _below(keys[later], keys[earlier])
        counts[later] += _below(keys[earlier], keys[later]) - np.searchsorted(keys[earlier], starts[later])
    return counts


def _below(ordered: NDArray[np.int64], values: NDArray[np.int64]) -> Floats:
    """How many lie below each value. A tie counts half."""
    return np.asarray((np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2)


def _days(days: float) -> str:
    return f"{days:,.0f}" if 10 <= days < 1e9 else f"{days:.3g}"


class _ClassReader(CaseReader):
    label_schema = {"label": str}
    wrong_means = "the largest gap between a class's score and the truth, which is 1 for a true class and else 0"
    disagreement_means = "the largest gap between the scores for one class"

    def outcome_text(self, label: Mapping[str, Any]) -> str:
        return str(label["label"] or "unknown").replace(",", ", ")

    def outcome_order(self) -> pl.Expr:
        return pl.col("label").str.split(",").list.first().cast(pl.Enum(self.classes), strict=False).to_physical()

    def answer_texts(self, answers: pl.Series) -> list[list[str]]:
        arrays = self.answers.arrays(answers)
        return list(map(self._answer_text, arrays[ClassScores.name], arrays[CLASS_CALLS]))

    def _answer_text(self, scores: Floats, calls: NDArray[np.bool_]) -> list[str]:
        if np.isnan(scores).all():
            return []
        order = np.argsort(-scores, kind="stable")
        called = [f"{self.classes[at]} {scores[at]:.0%}" for at in order if calls[at]]
        others = [f"{self.classes[at]} {scores[at]:.0%}" for at in order if not calls[at] and scores[at] >= 0.005]
        return [", ".join(called) or "no call", *others[: MOST_CLASSES_NAMED - 1]]

    def positions(self, answers: pl.Series) -> Floats:
        return self.answers.arrays(answers)[ClassScores.name]

    def wrongness(self, answers: pl.Series, labels: pl.DataFrame) -> Floats:
        gaps = np.abs(self.positions(answers) - indicators(labels["label"], self.classes)).max(axis=1)
        return np.where(labels["label"].is_null().to_numpy(), np.nan, gaps)


class _OrdinalReader(_ClassReader):
    wrong_means = "the expected distance from the true class, as a share of that from the lowest class to the highest"
    disagreement_means = "the gap between the expected classes, as a share of that from the lowest to the highest"

    def positions(self, answers: pl.Series) -> Floats:
        return (self._shares(answers) @ self._places)[:, None]

    def wrongness(self, answers: pl.Series, labels: pl.DataFrame) -> Floats:
        true_places = indicators(labels["label"], self.classes) @ self._places
        distances = (self._shares(answers) * np.abs(self._places - true_places[:, None])).sum(axis=1)
        return np.where(labels["label"].is_null().to_numpy(), np.nan, distances)

    @property
    def _places(self) -> Floats:
        return np.linspace(0, 1, len(self.classes))

    def _shares(self, answers: pl.Series) -> Floats:
        scores = super().positions(answers)
        totals = scores.sum(axis=1, keepdims=True)
        return np.asarray(scores / np.where(totals > 0, totals, np.nan))


_READERS: dict[type[LabelType], type[CaseReader]] = {
    TimeToEvent: _TimeToEventReader,
    Classes: _ClassReader,
    Ordinal: _OrdinalReader,
}


def case_reader(label_type: LabelType) -> CaseReader:
    return _READERS[type(label_type)](label_type)
