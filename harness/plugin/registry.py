"""Finds plugins and holds what they register."""

import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

import pluggy
from pydantic import BaseModel

from harness.api_keys import without_secrets
from harness.config.model_objects import OBJECT_FAMILY
from harness.config.plugin_specs import ModelSpec
from harness.errors import InputError, unknown_name
from harness.plugin import hookspecs
from harness.plugin.loading import import_file, loading
from harness.plugin.predictor import Predictor
from harness.plugin.renderer import Renderer
from harness.plugin.scorer import Scorer
from harness.plugin.source import Source

log = logging.getLogger("harness")

_BASES: dict[str, type | None] = {
    "predictor": Predictor,
    "renderer": Renderer,
    "scorer": Scorer,
    "source": Source,
    "task": None,
}


@dataclass(frozen=True)
class Registered:
    what: str
    name: str
    value: Any
    origin: str
    """The distribution or file that it came from."""
    module: str


def _state_of_search_path() -> tuple[tuple[Path, int], ...]:
    """It changes when a package is installed or removed."""
    folders = [Path(entry).absolute() for entry in sys.path]
    return tuple((folder, folder.stat().st_mtime_ns) for folder in folders if os.access(folder, os.F_OK))


@lru_cache(maxsize=1)
def _installed_plugins(search_path: object) -> list[tuple[EntryPoint, str]]:
    """Each with its distribution's name. Reading every package's metadata takes a quarter of a small study's time."""
    points = sorted(entry_points(group="harness"), key=lambda point: point.name)
    names = {distribution: distribution.name for distribution in {point.dist for point in points} if distribution}
    return [(point, names[point.dist] if point.dist else point.name) for point in points]


def _with_hooks(plugin: object) -> pluggy.PluginManager:
    manager = pluggy.PluginManager("harness")
    manager.add_hookspecs(hookspecs)
    manager.register(plugin)
    manager.check_pending()
    return manager


@lru_cache(maxsize=100)
def _installed_hooks(point: EntryPoint, search_path: object) -> pluggy.PluginManager:
    """Finding a module's hooks takes longer than calling them."""
    return _with_hooks(point.load())


class Registry:
    def __init__(self, files: Iterable[Path] = ()) -> None:
        self.items: list[Registered] = []
        search_path = _state_of_search_path()
        for point, origin in _installed_plugins(search_path):
            try:
                with loading(point.name):
                    self._add(_installed_hooks(point, search_path), origin)
            except (Exception, SystemExit) as error:
                log.warning("The plugin %s was skipped: %s", point.name, _describe_import_error(error))
        self.files = tuple(dict.fromkeys(file.expanduser().resolve() for file in files))
        for path in self.files:
            if not path.is_file():
                raise InputError(f"plugin: {path} is not a file")
            try:
                with loading(path.name):
                    self._add(_with_hooks(import_file(path)), path.name)
            except (Exception, SystemExit) as error:
                raise InputError(
                    f"plugin: {path}{_line_in_plugin(error, path)}: {_describe_import_error(error)}"
                ) from error

    def _add(self, manager: pluggy.PluginManager, origin: str) -> None:
        """Take all that a plugin registers, or nothing if one of its hooks fails."""
        (plugin,) = manager.get_plugins()
        found: list[Registered] = []
        module = getattr(plugin, "__name__", "")
        for what in _BASES:
            getattr(manager.hook, f"register_{what}s")(register=partial(_register, found.append, what, origin, module))
        if not manager.get_hookcallers(plugin):
            raise ValueError("it registers nothing; is a register_* function marked with @harness.hookimpl?")
        self.items += found

    def serving(self, what: str, kind: str | None = None) -> list[Registered]:
        """Everything of one sort, such as `predictor`; with `kind`, only what serves that kind of outcome."""
        return [i for i in self.items if i.what == what and (kind is None or kind in i.value.kinds)]

    def find(self, what: str, name: str, kind: str | None = None) -> Any:
        return self.entry(what, name, kind).value

    def predictor(self, spec: ModelSpec, kind: str) -> Registered:
        """The predictor that a study's model names, or the class for the Python object that it is."""
        if spec.python_object is None:
            if spec.use.startswith(OBJECT_FAMILY):
                raise InputError(f"model {spec.label} is a Python object, which is not saved; pass it to model= again")
            return self.entry("predictor", spec.use, kind)
        value = spec.python_object.value
        if not (isinstance(value, type) and issubclass(value, Predictor)):
            value = self.find("predictor", spec.use).wrapping(value)
        found: list[Registered] = []
        try:
            _register(found.append, "predictor", "Python", "", spec.label, value)
        except TypeError as error:
            raise InputError(str(error)) from None
        if kind not in value.kinds:
            raise InputError(f"model {spec.label} is for {' and '.join(value.kinds)} outcomes; add {kind} to its kinds")
        return found[0]

    def entry(self, what: str, name: str, kind: str | None = None) -> Registered:
        """What is registered under this name. Two matches are an error, so that neither is used by mistake."""
        candidates = self.serving(what, kind)
        family, _, member = name.partition("/")
        exact = {name.casefold()}
        wildcard = {f"{family.casefold()}/*"}
        names = exact | wildcard if member and member != "*" else exact - wildcard
        matches = [item for item in candidates if item.name.casefold() in names]
        if not matches:
            others = [item.value for item in self.serving(what) if item.name.casefold() in names]
            if others:
                kinds = " and ".join(dict.fromkeys(served for value in others for served in value.kinds))
                choices = ", ".join(sorted({item.name for item in candidates}))
                raise InputError(f"the {what} {name!r} is for {kinds} outcomes; for {kind} choose from {choices}")
            model = member.strip("*") or "NAME"
            raise InputError(unknown_name(what, name, {item.name.replace("/*", f"/{model}") for item in candidates}))
        if len({item.value for item in matches}) > 1:
            origins = " and ".join(item.origin for item in matches)
            raise InputError(f"the {what} {name!r} is registered twice, by {origins}; rename or remove one")
        return matches[0]


def _register(add: Callable[[Registered], None], what: str, origin: str, module: str, name: str, value: Any) -> None:
    if not isinstance(name, str) or not name.isprintable() or not name:
        raise TypeError(f"register takes a name and then the {what}")
    base = _BASES[what]
    if base is None:
        value = Path(value)
    elif not (isinstance(value, type) and issubclass(value, base)):
        raise TypeError(f"the {what} {name!r} must be a subclass of harness.{base.__name__}")
    elif issubclass(value, Predictor) and not (value.defines("predict") or value.defines("predict_many")):
        raise TypeError(f"the predictor {name!r} defines neither predict nor predict_many")
    elif issubclass(value, Predictor) and not (isinstance(value.batch_size, int) and value.batch_size > 0):
        raise TypeError(f"the batch_size of {name!r} must be a whole number of at least 1")
    elif hasattr(value, "Options") and not issubclass(value.Options, BaseModel):
        raise TypeError(f"the Options of {name!r} must be a subclass of harness.Options")
    add(Registered(what, name, value, origin, module))


def _describe_import_error(error: BaseException) -> str:
    return without_secrets(f"{type(error).__name__}: {error}")


def _line_in_plugin(error: BaseException, path: Path) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    return f", line {lines[-1]}" if lines else ""
