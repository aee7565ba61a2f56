"""The built-in predictors and data sources."""

from collections.abc import Callable

import harness

from .baselines.predictors import Cox, Forest, Random, TextProbe
from .sources.event_table import EventTable
from .sources.simulated import Simulated


@harness.hookimpl
def register_predictors(register: Callable[[str, type[harness.Predictor]], None]) -> None:
    register("cox", Cox)
    register("forest", Forest)
    register("text_probe", TextProbe)
    register("random", Random)


@harness.hookimpl
def register_sources(register: Callable[[str, type[harness.Source]], None]) -> None:
    register("event_table", EventTable)
    register("simulated", Simulated)
