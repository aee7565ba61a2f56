"""`history/`: the results that a later command replaced. `RunFolder.discard_results` moves them there."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from harness.errors import InputError
from harness.hashing import hash_files
from harness.store.agreement import agree
from harness.store.folder import HISTORY, RESULTS, SCORED, RunFolder

log = logging.getLogger("harness")

_TIMES = ("preparation_seconds",)


@contextmanager
def reporting_history(folder: RunFolder) -> Iterator[None]:
    """Around a command: say where the earlier results went, or drop them if the same ones have been written again."""
    before = folder.history()
    scored_before = _results_file_id(folder)
    try:
        yield
    finally:
        kept = folder.history()
        if kept and _results_file_id(folder) != scored_before and _same_results(folder, kept[-1]):
            shutil.rmtree(kept.pop().path)
            with suppress(OSError):  # unless it holds others
                (folder / HISTORY).rmdir()
        for earlier in kept:
            if earlier not in before:
                log.warning("The earlier results were replaced. They are kept in %s.", earlier.path)


def _results_file_id(folder: RunFolder) -> tuple[int, int] | None:
    if not (folder / RESULTS).exists():
        return None
    status = (folder / RESULTS).stat()
    return status.st_ino, status.st_mtime_ns


def _same_results(one: RunFolder, other: RunFolder) -> bool:
    tables = [name for name in SCORED if name != RESULTS]
    if hash_files(one / name for name in tables) != hash_files(other / name for name in tables):
        return False
    try:
        return agree(_without_times(one.read(RESULTS)), _without_times(other.read(RESULTS)))
    except InputError:
        return False


def _without_times(results: dict[str, Any]) -> dict[str, Any]:
    cohorts = [{key: cohort[key] for key in cohort if key not in _TIMES} for cohort in results.get("cohorts", ())]
    return results | {"cohorts": cohorts}
