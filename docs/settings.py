"""Writes reference/settings.md from the pydantic models: `python docs/settings.py`."""

import ast
import inspect
import json
import textwrap
from itertools import pairwise
from pathlib import Path
from typing import get_args

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from harness.config.plugin_specs import DataSpec, ModelSpec
from harness.config.study import Study
from harness.config.task import Task
from harness.plugin.registry import Registry

PAGE = Path(__file__).parent / "reference/settings.md"
INTRODUCTION = """# Settings

Every key of a [study](../how-to/studies.md), of a [task file](tasks.md) and of the built-in plugins.
`python docs/settings.py` writes this page from the models that validate them.
A list of one item may be written as that item.
"""
FIRST = (
    *("cox", "forest", "column/*", "text_probe", "probe/*", "embeddings"),
    *("openai/*", "anthropic/*", "google/*", "chat/*", "hf/*", "command"),
    *("table", "event_table", "mapping", "omop", "meds", "cbioportal", "geo"),
)
"""The plugins that come first, since an option that several share is described under the first of them."""
BOUNDS = {
    "gt": "above {:,}",
    "ge": "at least {:,}",
    "lt": "below {:,}",
    "le": "at most {:,}",
    "max_length": "up to {:,}",
}


def docstrings(model):
    """The string under each field, in the class or its bases."""
    found = {}
    for cls in reversed([cls for cls in model.__mro__ if cls.__module__.startswith("harness")]):
        body = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0].body
        for field, after in pairwise(body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[field.target.id] = " ".join(after.value.value.split())
    return found


def within(annotation):
    """The types, literal values and constraints that an annotation mentions."""
    yield annotation
    for part in (*get_args(annotation), *getattr(annotation, "metadata", ())):
        yield from within(part)


def rows(model, prefix=""):
    meanings = docstrings(model)
    described = {}
    for name, field in model.model_fields.items():
        if name in ("relative_to", "frame", "python_object"):
            continue
        parts = [*within(field.annotation), *field.metadata]
        inner = next((part for part in parts if isinstance(part, type) and issubclass(part, BaseModel)), None)
        default = "required" if field.is_required() else field.get_default(call_default_factory=True)
        if not field.is_required():
            empty = default in (None, [], {}, "", Path()) or isinstance(default, BaseModel)
            default = "" if empty else json.dumps(to_jsonable_python(default)).replace('"', "")
            default = "built in" if len(default) > 80 else default and f"`{default}`"
        allowed = [f"`{part}`" for part in parts if isinstance(part, str)]
        allowed += [
            text.format(getattr(part, key))
            for part in parts
            for key, text in BOUNDS.items()
            if getattr(part, key, None) is not None
        ]
        meaning = meanings.get(name, "").replace("|", "\\|")
        if inner in described:
            meaning = f"{meaning} It has the keys of `{described[inner]}`."
            inner = None
        elif inner:
            described[inner] = f"{prefix}{name}"
        if meaning or not inner:
            yield f"| `{prefix}{name}` | {default} | {', '.join(dict.fromkeys(allowed))} | {meaning} |"
        if inner and not (
            model is Task and inner in (DataSpec, ModelSpec, *(f.annotation for f in Study.model_fields.values()))
        ):
            yield from rows(inner, f"{prefix}{name}.")


def table(heading, lines, note=""):
    return "\n".join(
        [
            heading,
            "",
            *([note, ""] if note else []),
            "| Key | Default | Allowed | Meaning |",
            "|---|---|---|---|",
            *lines,
            "",
        ]
    )


def place(item):
    is_first = item.name in FIRST and getattr(item.value, "kinds", None) != ("class",)
    return FIRST.index(item.name) if is_first else len(FIRST)


def plugins(what):
    """A table for each plugin, without the options that an earlier one has just as they are."""
    shown = {}
    built_in = [item for item in Registry().serving(what) if item.origin == "onco-harness"]
    for item in sorted(built_in, key=place):
        kinds = f" ({', '.join(item.value.kinds)})" if what == "predictor" else ""
        lines, own, others = list(rows(item.value.Options)), [], {}
        for line in lines:
            key = line.split()[1]
            if line not in shown:
                own.append(line)
            elif "." not in key:
                others.setdefault(shown[line], []).append(key)
        shown |= dict.fromkeys(own, item.name)
        note = " ".join(f"As for `{name}`: {', '.join(keys)}." for name, keys in others.items())
        heading = f"### `{item.name}`{kinds}"
        if lines:
            yield table(heading, own, note) if own else f"{heading}\n\n{note}\n"


def page():
    parts = [INTRODUCTION, table("## Study", rows(Study)), table("## Task", rows(Task))]
    return "\n".join([*parts, "## Predictors\n", *plugins("predictor"), "## Sources\n", *plugins("source")])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
