"""Predictors that need no key and no download."""

from collections.abc import Callable

import harness

from .predictors import Cox, Forest, Random, TextProbe
from .probe import Probe as Probe


@harness.hookimpl
def register_predictors(register: Callable[[str, type[harness.Predictor]], None]) -> None:
    register("cox", Cox)
    register("forest", Forest)
    register("text_probe", TextProbe)
    register("random", Random)
