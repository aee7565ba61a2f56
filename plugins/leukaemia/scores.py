"""The predictor that answers with the scores that came with the data."""

from collections.abc import Sequence
from typing import Any

import polars as pl

import harness

from .sheets import CALL, SCORE, to_answer

_ANY_TOOL = r"(?:\w+//)??"


class GivenScores(harness.Predictor):
    """The scores and calls of a score table."""

    answers_version = 1
    kinds = ("class",)
    deterministic = True
    uses_seed = False
    batch_size = 4096

    @classmethod
    def measured(cls, options: Any) -> bool:
        return False

    def check(self, cases: harness.Cases) -> None:
        tools = tools_in(cases)
        if not tools:
            raise harness.InputError("no sample has scores; it needs a score table as its data, as in data=scores.csv")
        if len(tools) > 1:
            raise harness.InputError(f"the data hold the scores of several tools; give model={','.join(tools)}")

    def predict_many(self, cases: harness.Cases) -> list[Any]:
        return given_answers(cases, self.task.classes)


def tools_in(cases: harness.Cases) -> list[str]:
    """The tools whose scores are in the evidence. A table that names none gives the empty name."""
    codes = cases.events["code"].unique().cast(pl.String)
    return sorted({code.partition(SCORE)[0].removesuffix("//") for code in codes if SCORE in code})


def given_answers(cases: harness.Cases, classes: Sequence[str], tool: str | None = None) -> list[Any]:
    """Answers from the evidence: those of `tool`, or of the only tool there."""
    rows: list[dict[str, Any]] = [{} for _ in cases]
    events = cases.events.select(
        "case",
        pl.col("code").cast(pl.String).str.extract(f"^{tool + '//' if tool else _ANY_TOOL}({SCORE}.+|{CALL})$"),
        "numeric_value",
        "text_value",
    )
    for case, code, number, text in events.drop_nulls("code").iter_rows():
        rows[case][code] = text if number is None else number
    return [to_answer(row, classes) for row in rows]
