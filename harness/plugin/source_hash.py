"""Hashes a plugin's source code, and the files among its options, so that an edit never gets a stale result."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.hashing import file_hash, hash_files

_OWN_PACKAGES = ("harness", "harness_plugins", "harness_scorers", "harness_tasks")
_LIBRARY_FOLDERS = frozenset(["site-packages", "dist-packages"])
_code_hashes: dict[tuple[type, str, frozenset[str]], str] = {}


def code_hash(cls: type, registered_by: str = "", skipped_packages: frozenset[str] = frozenset()) -> str:
    """A hash of the class's name and of its `source_files`.

    It is taken once, because a class runs the code that it was imported from, whatever is on disk later.
    """
    key = cls, registered_by, skipped_packages
    if key not in _code_hashes:
        _code_hashes[key] = hash_of_source(cls, [file_hash(file) for file in source_files(*key)])
    return _code_hashes[key]


def hash_of_source(cls: type, file_hashes: Sequence[bytes]) -> str:
    contents = hashlib.sha256(b"".join(file_hashes)).hexdigest()
    return hashlib.sha256(f"{cls.__qualname__}:{contents}".encode()).hexdigest()[:32]


def source_files(cls: type, registered_by: str, skipped_packages: frozenset[str]) -> list[Path]:
    """The code of the class, its bases and the module that registered it: packages, or files and their imports."""
    files: set[Path] = set()
    for module in {registered_by, *(base.__module__ for base in cls.__mro__)} - {""}:
        package = package_of(module)
        if package == "harness" or package in skipped_packages or package in sys.stdlib_module_names:
            continue
        folders = getattr(sys.modules.get(package), "__path__", None)
        file = getattr(sys.modules.get(module), "__file__", None)
        if folders:
            files.update(file for folder in folders for file in Path(folder).rglob("*.py"))
        elif file:
            files.update([Path(file)] if Path(file).parent.name in _LIBRARY_FOLDERS else imported_beside(Path(file)))
    return sorted(filter(Path.is_file, files))


def package_of(module: str) -> str:
    return module.partition(".")[0]


def is_users_code(namespace: Mapping[str, Any]) -> bool:
    """Whether the module with these globals is a script, a notebook or a file of the user's, and no library."""
    package = package_of(str(namespace.get("__name__")))
    file = namespace.get("__file__")
    if package in _OWN_PACKAGES:
        return False
    if not isinstance(file, str):
        return package == "__main__" or (package not in sys.stdlib_module_names and package not in sys.modules)
    return not is_installed(Path(file))


def is_installed(file: Path) -> bool:
    return not _LIBRARY_FOLDERS.isdisjoint(file.parts) or file.is_relative_to(sysconfig.get_path("stdlib"))


def imported_beside(file: Path) -> set[Path]:
    """`file`, and the files in its folder or below that it imports, however indirectly."""
    found = set()
    pending = [file]
    while pending:
        current = pending.pop()
        if current in found:
            continue
        found.add(current)
        for node in ast.walk(ast.parse(current.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [a.name for a in node.names] if isinstance(node, ast.Import) else [node.module or ""]
                for top in {name.partition(".")[0] for name in names} - {"", "harness"}:
                    pending += file.parent.glob(f"{top}.py")
                    found.update((file.parent / top).rglob("*.py"))
    return found


def with_imports(path: Path) -> list[Path]:
    """A file or folder; and for a Python file, those beside it that it imports, unless they link to elsewhere."""
    try:
        beside = imported_beside(path) if path.suffix == ".py" else set()
    except (OSError, SyntaxError, ValueError):  # it may be written for another Python
        beside = set()
    return sorted({path, *(file for file in beside if file.resolve().is_relative_to(path.parent.resolve()))})


def content_hash(path: Path) -> str:
    if path.is_dir():
        return hash_files(sorted(file for file in path.rglob("*") if "__pycache__" not in file.parts))
    return hash_files(with_imports(path))
