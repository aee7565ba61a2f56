"""Which rows of the event table are a task's diagnosis, landmark, death and so on."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import filterfalse

import polars as pl

from harness.config.task import OutcomeSettings, Task
from harness.errors import InputError
from harness.inputs.cells import wildcard

AGE = "AGE"
"""The one code that the engine adds itself, from the date of birth."""

_WITH_DETAILS = {"MEDS_BIRTH", "MEDS_DEATH", "LAST_CONTACT", "LAST_TREATMENT_REVIEW", "COHORT_ENTRY", "COMPETING_EVENT"}
"""Codes that keep their meaning with details after `//`, as in `MEDS_DEATH//in_hospital`."""


class Codes:
    """Matches a task's codes, in any letter case and with `*`, against those in the data."""

    def __init__(self, present: Iterable[str], task: Task) -> None:
        self.names = sorted({AGE, task.landmark.code, *present})
        self.diagnosis = self.matching(task.population.diagnosis)
        self.line = self.matching([task.landmark.code])
        self.label = self.matching(task.outcome.label)
        ending = self._found(task.outcome.death)
        competing = self._found(task.outcome.competing)
        if not competing <= ending:  # a code that both name belongs to the narrower list
            competing -= ending
        self.competing = self._among(competing)
        self.outcome = self._among(ending - competing)
        self.ending = self._among(ending | competing)
        self.death = self._among((ending | competing) & self._found(["*DEATH*", "*DIED*", "*DEAD*", "*DECEASED*"]))
        """The rows of `ending` after which nothing more can happen to a subject, as it can after a recurrence."""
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
        return self._among(self._found(patterns))

    def enumerated(self, codes: pl.Series) -> pl.Series:
        """The codes as an enumeration of `names`, which is matched and sorted several times faster than text."""
        names = pl.Enum(self.names)
        if isinstance(codes.dtype, pl.Enum):  # a cast would look up each row's text
            return codes.dtype.categories.cast(names, strict=False).gather(codes.to_physical()).alias(codes.name)
        return codes.to_frame().lazy().cast(names).collect().to_series()

    def _found(self, patterns: Sequence[str]) -> set[str]:
        return set(filter(_pattern(patterns).fullmatch, self.names))

    def _among(self, found: set[str]) -> pl.Expr:
        if len(found) in (0, len(self.names)):
            return pl.repeat(bool(found), pl.len())
        return pl.col("code").is_in(sorted(found))


def _pattern(codes: Sequence[str]) -> re.Pattern[str]:
    return wildcard([*codes, *(f"{code}//*" for code in codes if code.upper() in _WITH_DETAILS)])


def check_codes(codes: Codes, task: Task, data: str) -> list[str]:
    """Refuse what looks like a misspelt code, since a rule on it would do nothing. Note one that is just absent."""
    usual = OutcomeSettings()
    chosen = {
        "evidence.include": task.evidence.include,
        "evidence.exclude": task.evidence.exclude,
        "population.require": [rule.code for rule in task.population.require],
        "population.exclude": [rule.code for rule in task.population.exclude],
        "outcome.death": [code for code in task.outcome.death if code not in usual.death],
        "outcome.competing": [code for code in task.outcome.competing if code not in usual.competing],
        "outcome.alive": [code for code in task.outcome.alive if code not in usual.alive],
    }
    present = {name.casefold(): name for name in codes.names}
    notes = []
    for key, patterns in chosen.items():
        for pattern in (p for p in patterns if not any(map(_pattern([p]).fullmatch, codes.names))):
            unnamed = list(filterfalse(_pattern(patterns).fullmatch, present))
            absent = f"{data} has no code {pattern!r}, which {task.name} names in {key}"
            near = get_close_matches(pattern.casefold(), unnamed, n=1, cutoff=0.85)
            if near:
                raise InputError(f"{absent}; did you mean {present[near[0]]!r}?")
            notes.append(f"{absent}.")
    return notes
