"""Classifiers of gene expression, and the GEO source."""

from collections.abc import Callable

import harness


@harness.hookimpl
def register_predictors(register: Callable[[str, type[harness.Predictor]], None]) -> None:
    pass
