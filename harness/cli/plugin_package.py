"""Writes a plugin package that installs, passes its own test and shows in `harness list`."""

import re
import shlex
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from harness.errors import InputError, unknown_name
from harness.plugin.registry import Registry

KINDS = ("predictor", "scorer", "task")


def write_plugin(folder: Path, kind: str) -> str:
    """Write the package, and return what to do next."""
    name = folder.name.lower().replace("-", "_")
    if kind not in KINDS:
        raise InputError(unknown_name("kind of plugin", kind, KINDS))
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or len(name) > 60:
        raise InputError(f"{folder.name!r}: a plugin's name is letters, digits and '_', and starts with a letter")
    if any(item.name == name for item in Registry().serving(kind)):
        raise InputError(f"there is already a {kind} named {name!r}; choose another name")
    if folder.exists():
        raise InputError(f"{folder} already exists; choose another name")

    package = f"{name}_plugin"
    files = {
        "pyproject.toml": "pyproject.toml.jinja",
        f"{package}/__init__.py": f"{kind}.py.jinja",
        f"test_{name}.py": "test.py.jinja",
    }
    if kind == "task":
        files[f"{package}/{name}.yaml"] = "task.yaml.jinja"
    loader = FileSystemLoader(Path(__file__).with_name("plugin_templates"))
    templates = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    names = {"name": name, "package": package, "cls": name.title().replace("_", "") + kind.title(), "kind": kind}
    try:
        (folder / package).mkdir(parents=True)
        for path, template in files.items():
            (folder / path).write_text(templates.get_template(template).render(names), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None

    place = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")
    use = {"predictor": f"task=os_breast model=cox,{name}", "scorer": "task=os_breast", "task": f"task={name}"}
    steps = [f"pip install pytest -e {place}", f"pytest {place}", f"harness run {use[kind]}"]
    return "\n  ".join([f"Wrote the {kind} {name} to {folder / package}. Next:", *steps])
