"""Hashes a model that lives in memory, so that running an edited notebook cell never gets a stale result.

The user's functions and classes count by their bytecode and by the values that they refer to, but not by where they
stand in a file. Installed code counts by its name and its package's version. Anything else counts as it pickles.
"""

import dis
import hashlib
import importlib.util
import pickle
import secrets
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from pydantic import BaseModel

from harness.plugin.source_hash import content_hash, is_installed, is_users_code, package_of

_PROTOCOL = 5
_NOT_BEHAVIOUR = {"__dict__", "__weakref__", "__module__", "__doc__", "__firstlineno__", "__slotnames__", "_abc_impl"}


def object_hash(value: object) -> str:
    """An object that is nested too deeply to hash counts as new each time."""
    digest = _Digest()
    try:
        _Hasher(digest, _PROTOCOL).dump(value)
    except RecursionError:
        return secrets.token_hex(16)
    return digest.sha256.hexdigest()[:32]


class _Digest:
    def __init__(self) -> None:
        self.sha256 = hashlib.sha256()

    def write(self, data: Any) -> None:
        self.sha256.update(data.raw() if isinstance(data, pickle.PickleBuffer) else data)


class _Hasher(pickle.Pickler):
    """What it writes is never read back, so a description can stand in for an object.

    A description is given as the object's state, which pickle saves after noting the object, so cycles end.
    """

    def persistent_id(self, obj: Any) -> Any:
        """Pickle would tell equal texts apart by whether they are one object, and list a set in any order."""
        if type(obj) is str:
            return obj.encode(errors="surrogatepass")
        if type(obj) in (set, frozenset) and all(type(item) in (str, int, float) for item in obj):
            return repr(sorted(map(repr, obj))).encode()
        return None

    def reducer_override(self, obj: Any) -> Any:
        if obj is list:  # the constructor of every description
            return NotImplemented
        if isinstance(obj, CodeType):
            return list, (), _of_code(obj)
        if isinstance(obj, FunctionType) and is_users_code(obj.__globals__):
            return list, (), _of_function(obj)
        if isinstance(obj, type) and _is_users(sys.modules.get(obj.__module__)):
            return list, (), _of_class(obj)
        if isinstance(obj, type | FunctionType):
            closure = _closure(obj) if isinstance(obj, FunctionType) else []  # a decorator holds what it wraps
            return list, (), (_installed(obj.__module__ or ""), obj.__qualname__, closure)
        if isinstance(obj, ModuleType):
            return list, (), obj.__name__ if _is_users(obj) else _installed(obj.__name__)
        if isinstance(obj, staticmethod | classmethod):
            return list, (), obj.__func__
        if isinstance(obj, property):
            return list, (), (obj.fget, obj.fset)
        if isinstance(obj, cached_property):
            return list, (), obj.func
        if hasattr(obj, "__wrapped__") and callable(obj):  # as under functools.cache
            return list, (), obj.__wrapped__
        return _reduced(obj)


def _reduced(obj: Any) -> Any:
    """As pickle would reduce it, without pickle's checks. What cannot be pickled, such as a lock, is its type."""
    try:
        parts = obj.__reduce_ex__(_PROTOCOL)
    except Exception:
        return list, (), (type(obj), getattr(obj, "__dict__", None))
    if isinstance(parts, str):
        return list, (), parts
    return list, (), [list(part) if isinstance(part, Iterator) else part for part in parts]


def _is_users(module: ModuleType | None) -> bool:
    return module is None or is_users_code(vars(module))


def _installed(module: str) -> tuple[str, str]:
    package = sys.modules.get(package_of(module))
    return module, str(vars(package).get("__version__", "")) if package else ""


def _of_code(code: CodeType) -> tuple[Any, ...]:
    return code.co_code, code.co_consts, code.co_names, code.co_varnames, code.co_exceptiontable


def _of_class(cls: type) -> tuple[Any, ...]:
    """A pydantic class counts by its fields; the rest of what pydantic adds differs from one process to the next."""
    members = {name: value for name, value in vars(cls).items() if name not in _NOT_BEHAVIOUR}
    members = {name: value for name, value in members.items() if not name.startswith(("__pydantic", "__signature"))}
    fields = repr(cls.model_fields) if issubclass(cls, BaseModel) else None
    return cls.__qualname__, cls.__bases__, members, fields


def _closure(function: FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            values.append(cell.cell_contents)
    return values


def _of_function(function: FunctionType) -> tuple[Any, ...]:
    steps = list(_instructions(function.__code__))
    names = sorted({step.argval for step in steps if step.opcode in dis.hasname})
    loaded = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
    values = {name: function.__globals__[name] for name in loaded if name in function.__globals__}
    closure = _closure(function)
    from_modules = _members_of_users_modules([*values.values(), *closure], names)
    imported = [_imported_file(step.argval) for step in steps if step.opname == "IMPORT_NAME"]
    return function.__code__, function.__defaults__, function.__kwdefaults__, closure, values, from_modules, imported


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _members_of_users_modules(values: list[Any], names: list[str]) -> list[Any]:
    """What `helpers.score` may refer to: those members of the user's own modules that the code names."""
    found = list(values)
    seen = set()
    for value in found:  # it grows, for `package.module.score`
        if isinstance(value, ModuleType) and value not in seen and _is_users(value):
            seen.add(value)
            found += [vars(value)[name] for name in names if name in vars(value)]
    return found[len(values) :]


def _imported_file(module: str) -> str:
    """A hash of a module of the user's that is imported inside a function, and so may not be loaded yet."""
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(package_of(module))
        if spec and spec.has_location and spec.origin and not is_installed(Path(spec.origin)):
            file = Path(spec.origin)
            return content_hash(file.parent if spec.submodule_search_locations else file)
    return module
