"""Leukaemia subtype classifiers, and their data."""

from collections.abc import Callable

import harness


@harness.hookimpl
def register_predictors(register: Callable[[str, type[harness.Predictor]], None]) -> None:
    pass
