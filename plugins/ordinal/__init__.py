"""Predictors of ordered classes, and simulated data to try them on."""

from collections.abc import Callable

import harness

from .predictors import Middle, Mlp, ProportionalOdds
from .synthetic import SyntheticOrdinal


@harness.hookimpl
def register_predictors(register: Callable[[str, type[harness.Predictor]], None]) -> None:
    register("mlp", Mlp)
    register("proportional_odds", ProportionalOdds)
    register("middle", Middle)


@harness.hookimpl
def register_sources(register: Callable[[str, type[harness.Source]], None]) -> None:
    register("synthetic_ordinal", SyntheticOrdinal)
