"""The hooks that a plugin may implement.

Hooks only register. Each fires once per command, before any work, for installed plugins (the `harness`
entry-point group) and then for `plugin=FILE.py`. Keep heavy imports inside methods: every command pays for
what a plugin imports at the top of its module.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from harness.plugin.predictor import Predictor
    from harness.plugin.renderer import Renderer
    from harness.plugin.scorer import Scorer
    from harness.plugin.source import Source

hookspec = pluggy.HookspecMarker("harness")
hookimpl = pluggy.HookimplMarker("harness")


@hookspec
def register_predictors(register: Callable[[str, type["Predictor"]], None]) -> None:
    """Call `register(name, cls)` for each predictor. A name is unique within an outcome kind.

    A name such as `vendor/*` serves every `vendor/MODEL`.
    """


@hookspec
def register_renderers(register: Callable[[str, type["Renderer"]], None]) -> None:
    """Call `register(name, cls)` for each image format. It renders the pathology and radiology files it claims."""


@hookspec
def register_scorers(register: Callable[[str, type["Scorer"]], None]) -> None:
    """Call `register(name, cls)` for each scorer. The name is the `metric` in the results."""


@hookspec
def register_sources(register: Callable[[str, type["Source"]], None]) -> None:
    """Call `register(name, cls)` for each source. `data=NAME` picks it, as does a path that it claims."""


@hookspec
def register_tasks(register: Callable[[str, Path], None]) -> None:
    """Call `register(name, path)` for each task's YAML file."""
