"""Imports `plugin=FILE.py` as it is now, even in a process that has imported it before."""

import hashlib
import importlib.util
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from .code_hash import imported_beside

_added_to_path: list[str] = []


def import_file(path: Path) -> ModuleType:
    """Run the file, never from cached bytecode. It may import the files beside it."""
    _forget_helpers(path)
    name = f"harness_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    module.__spec__ = importlib.util.spec_from_file_location(name, path)
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return module


def _forget_helpers(path: Path) -> None:
    """Have the files beside it imported afresh, ahead of any of the same name beside another plugin."""
    folder = str(path.parent)
    if folder in _added_to_path or folder not in sys.path:
        _added_to_path[:] = dict.fromkeys([folder, *_added_to_path])
        sys.path[:] = [*(entry for entry in sys.path if entry not in _added_to_path), *_added_to_path]
    helpers = imported_beside(path) - {path}
    tops = {file.relative_to(folder).parts[0].removesuffix(".py") for file in helpers}
    for name, module in list(sys.modules.items()):
        if (top := name.partition(".")[0]) in tops:
            homes = tuple(str(Path(home, top)) for home in (folder, *_added_to_path))
            if str(getattr(module, "__file__", "")).startswith(homes):
                del sys.modules[name]
    for file in helpers:  # bytecode goes by whole seconds, and so can miss an edit
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(file))).unlink()
    importlib.invalidate_caches()
