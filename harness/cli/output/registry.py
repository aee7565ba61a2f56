"""What the plugins have registered."""

import inspect

from harness.cli.output.console import out
from harness.config.task import read_task
from harness.errors import InputError
from harness.plugin.registry import Registered, Registry


def show_registry(registry: Registry) -> None:
    for what in ("task", "predictor", "scorer", "source", "renderer"):
        items = sorted(registry.serving(what), key=lambda item: item.name)
        out.print(f"\n{what.capitalize()}s", style="bold")
        width = max((len(item.name) for item in items), default=0)
        for item in items:
            origin = "" if item.origin == "onco-harness" else f" (from {item.origin})"
            kinds = f" [{', '.join(item.value.kinds)}]" if what in ("predictor", "scorer") else ""
            out.print(f"  {item.name:{width}}  {_summary(item)}{kinds}{origin}")


def _summary(item: Registered) -> str:
    if item.what != "task":
        return inspect.cleandoc(item.value.__doc__ or "").partition("\n")[0]
    try:
        task = read_task(item.value, item.name)
    except InputError as error:
        return f"Broken: {error}"
    return task.title or task.question
