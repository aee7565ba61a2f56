"""Hashes a plugin's code, so that an edit never gets a stale result."""

import ast
import hashlib
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path


def code_hash(cls: type, registered_by: str = "") -> str:
    """Covers the class, its bases and the module that registered it: a whole package, or a file and its imports."""
    return _first_hash((cls, registered_by))


@cache  # a class runs the code that it was imported from, whatever is on disk later
def _first_hash(plugin: tuple[type, str]) -> str:
    cls, registered_by = plugin
    files: set[Path] = set()
    for module in {registered_by, *(base.__module__ for base in cls.__mro__)} - {""}:
        top = module.partition(".")[0]
        if top == "harness" or top in sys.stdlib_module_names:
            continue
        if folders := getattr(sys.modules.get(top), "__path__", None):
            files.update(file for folder in folders for file in Path(folder).rglob("*.py"))
        elif file := getattr(sys.modules.get(module), "__file__", None):
            installed = Path(file).parent.name in ("site-packages", "dist-packages")
            files.update([Path(file)] if installed else imported_beside(Path(file)))
    return hashlib.sha256(f"{cls.__qualname__}:{hash_files(sorted(files))}".encode()).hexdigest()[:32]


def imported_beside(file: Path) -> set[Path]:
    """`file`, and the files in its folder or below that it imports, however indirectly."""
    found, pending = set(), [file]
    while pending:
        if (current := pending.pop()) in found:
            continue
        found.add(current)
        for node in ast.walk(ast.parse(current.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [a.name for a in node.names] if isinstance(node, ast.Import) else [node.module or ""]
                for top in {name.partition(".")[0] for name in names} - {"", "harness"}:
                    pending += file.parent.glob(f"{top}.py")
                    found.update((file.parent / top).rglob("*.py"))
    return found


def file_hash(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def hash_files(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(map(file_hash, filter(Path.is_file, paths)))).hexdigest()
