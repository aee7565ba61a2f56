"""The part that each row plays in a task."""

from collections.abc import Iterable, Sequence

import polars as pl

from ..inputs.cells import wildcard
from ..task import Task

AGE = "AGE"
"""The one code that the engine adds itself, from the date of birth."""


class Codes:
    """Matches a task's codes, in any letter case and with `*`, against those in the data."""

    def __init__(self, present: Iterable[str], task: Task) -> None:
        self.names = sorted({AGE, task.landmark.code, *present})
        self.diagnosis = self.matching(task.population.diagnosis)
        self.line = self.matching([task.landmark.code])
        self.death = self.matching(task.outcome.death)
        self.alive = self.matching(task.outcome.alive)
        self.review = self.matching(task.outcome.review)
        self.therapy = self.matching(task.landmark.therapy)
        self.progression = self.matching(task.outcome.progression)
        self.entry = self.matching(task.population.entry)
        self.birth = self.matching(task.evidence.birth)
        self.undated = self.matching(task.evidence.undated)
        self.first_line = self.line
        if task.landmark.line is not None:
            self.first_line = self.line & pl.col("numeric_value").eq_missing(task.landmark.line)

    def matching(self, patterns: Sequence[str]) -> pl.Expr:
        """True for the rows whose code fits one of the patterns."""
        found = list(filter(wildcard(patterns).fullmatch, self.names))
        if len(found) in (0, len(self.names)):
            return pl.repeat(bool(found), pl.len())
        return pl.col("code").is_in(found)
