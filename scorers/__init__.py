"""The built-in scorers."""

from collections.abc import Callable

import harness

from . import classes, conformal, genes, ordinal, over_time
from .concordance import HarrellC, UnoC
from .execution import Execution


@harness.hookimpl
def register_scorers(register: Callable[[str, type[harness.Scorer]], None]) -> None:
    register("uno_c", UnoC)
    register("harrell_c", HarrellC)
    register("execution", Execution)
    for module in (over_time, classes, conformal, ordinal, genes):
        for name, scorer in module.SCORERS.items():
            register(name, scorer)
