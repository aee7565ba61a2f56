"""The built-in scorers."""

from collections.abc import Callable

import harness

from .concordance import HarrellC, UnoC
from .execution import Execution


@harness.hookimpl
def register_scorers(register: Callable[[str, type[harness.Scorer]], None]) -> None:
    register("uno_c", UnoC)
    register("harrell_c", HarrellC)
    register("execution", Execution)
