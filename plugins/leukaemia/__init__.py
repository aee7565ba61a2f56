"""Leukaemia subtype classifiers, and their data."""

from collections.abc import Callable

import harness

from .allcop import Allcop
from .expression import Expression
from .score_table import ScoreTable
from .scores import GivenScores
from .tools import Allcatchr, Allium, Allsorts


@harness.hookimpl
def register_predictors(register: Callable[[str, type[harness.Predictor]], None]) -> None:
    register("allcatchr", Allcatchr)
    register("allium", Allium)
    register("allsorts", Allsorts)
    register("scores", GivenScores)


@harness.hookimpl
def register_sources(register: Callable[[str, type[harness.Source]], None]) -> None:
    register("allcop", Allcop)
    register("expression", Expression)
    register("score_table", ScoreTable)
