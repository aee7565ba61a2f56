"""The part that each row plays in a task."""

import re
from collections.abc import Sequence

import polars as pl

from ..task import Task

AGE = "AGE"
"""The one code that the engine adds itself, from the date of birth."""


class Codes:
    """Matches a task's codes, in any letter case and with `*`, against those in the data."""

    def __init__(self, events: pl.DataFrame, task: Task) -> None:
        self._present: set[str] = {AGE, *events["code"].unique().to_list()}
        self.diagnosis = self.matching(task.population.diagnosis)
        self.line = self.matching([task.landmark.code])
        self.death = self.matching(task.outcome.death)
        self.alive = self.matching(task.outcome.alive)
        self.review = self.matching(task.outcome.review)
        self.birth = self.matching(task.evidence.birth)
        self.undated = self.matching(task.evidence.undated)
        self.first_line = self.line
        if task.landmark.line is not None:
            self.first_line = self.line & pl.col("numeric_value").eq_missing(task.landmark.line)

    def matching(self, patterns: Sequence[str]) -> pl.Expr:
        """True for the rows whose code fits one of the patterns."""
        pieces = [pattern.casefold().split("*") for pattern in patterns]
        fits = re.compile("|".join(".*".join(map(re.escape, piece)) for piece in pieces), re.DOTALL).fullmatch
        found = [code for code in self._present if fits(code.casefold())]
        if len(found) in (0, len(self._present)):
            return pl.repeat(bool(found), pl.len())
        return pl.col("code").is_in(found)
