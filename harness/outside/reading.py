"""Which files a predictor reads. The same ones identify it, and are visible to it under isolation."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..code_hash import hash_files, imported_beside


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


def paths_in(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, dict | list | tuple | set | frozenset):
        for item in value.values() if isinstance(value, dict) else value:
            yield from paths_in(item)


def installation(program: Path) -> Iterator[Path]:
    """A program, and the libraries beside its `bin` folder, as in a conda or virtual environment."""
    for path in (program, program.resolve()):
        yield path
        prefix = path.parent.parent
        if path.parent.name == "bin" and prefix not in (Path.home(), Path.home() / ".local", Path("/")):
            yield from (prefix / name for name in ("bin", "lib", "lib64", "libexec", "share", "etc", "pyvenv.cfg"))
