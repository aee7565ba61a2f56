"""The built-in tasks, and the small public cohorts that they default to."""

from collections.abc import Callable
from pathlib import Path

import harness

from .chiaretti import Chiaretti
from .embedded import Ncctg, Ova, Rotterdam
from .rotterdam_gbsg import RotterdamGbsg


@harness.hookimpl
def register_tasks(register: Callable[[str, Path], None]) -> None:
    for path in sorted(Path(__file__).parent.glob("*.yaml")):
        register(path.stem, path)


@harness.hookimpl
def register_sources(register: Callable[[str, type[harness.Source]], None]) -> None:
    register("rotterdam", Rotterdam)
    register("rotterdam_gbsg", RotterdamGbsg)
    register("ncctg", Ncctg)
    register("ova", Ova)
    register("chiaretti", Chiaretti)
