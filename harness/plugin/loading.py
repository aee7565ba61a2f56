"""Imports plugins: under a time limit, and a plugin file always as it is on disk now."""

import hashlib
import importlib.util
import logging
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

from harness.plugin.source_hash import imported_beside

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
        top = name.partition(".")[0]
        if top in tops:
            homes = tuple(str(Path(home, top)) for home in (folder, *_added_to_path))
            if str(getattr(module, "__file__", "")).startswith(homes):
                del sys.modules[name]
    for file in helpers:  # bytecode goes by whole seconds, and so can miss an edit
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(file))).unlink()
    importlib.invalidate_caches()


log = logging.getLogger("harness")

SECONDS_TO_WARN = 10.0
SECONDS_TO_LOAD = 120.0


@contextmanager
def loading(plugin: str) -> Iterator[None]:
    """Warn of a slow import, and end one that hangs.

    It needs the alarm signal, so it does nothing on Windows, off the main thread, or if an alarm is already set.
    """
    can_signal = hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
    if not can_signal or any(signal.getitimer(signal.ITIMER_REAL)):
        yield
        return
    started = time.monotonic()

    def on_alarm(*_: object) -> None:
        waited = time.monotonic() - started
        if waited >= SECONDS_TO_LOAD:
            raise TimeoutError(f"it had not loaded after {SECONDS_TO_LOAD:g} seconds; do slow work inside a method")
        log.warning("The plugin %s is still loading after %.0f s. The limit is %g s.", plugin, waited, SECONDS_TO_LOAD)
        signal.setitimer(signal.ITIMER_REAL, SECONDS_TO_LOAD - waited, 1)

    previous = signal.signal(signal.SIGALRM, on_alarm)
    signal.setitimer(signal.ITIMER_REAL, SECONDS_TO_WARN)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        if signal.getsignal(signal.SIGALRM) is on_alarm:  # the plugin may have set its own
            signal.signal(signal.SIGALRM, previous)
