"""Leukaemia subtype classifiers, and their data."""

from collections.abc import Callable

import harness

from .allcop import Allcop
from .score_table import ScoreTable
from .scores import GivenScores


@harness.hookimpl
def register_predictors(register: Callable[[str, type[harness.Predictor]], None]) -> None:
    register("scores", GivenScores)


@harness.hookimpl
def register_sources(register: Callable[[str, type[harness.Source]], None]) -> None:
    register("allcop", Allcop)
    register("score_table", ScoreTable)
