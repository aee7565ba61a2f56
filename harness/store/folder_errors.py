"""Locks a run folder, and explains errors of its disk and files, such as a full disk or a damaged journal."""

import errno
import os
import shlex
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import polars as pl

from harness.errors import InputError
from harness.store.folder import JOURNAL, RunFolder
from harness.store.history import reporting_history
from harness.store.journal import Journal, check_journal

_NEARLY_FULL = 2**20


@contextmanager
def lock_folder(folder: RunFolder, *, journal: bool = True) -> Iterator[RunFolder]:
    """Lock the folder. With `journal`, first check that it is undamaged, before anything is replaced."""
    with explain_folder_errors(folder), folder.locked():
        had_journal = (folder / JOURNAL).exists()
        if journal and had_journal:
            check_journal(folder / JOURNAL)
        try:
            with reporting_history(folder):
                yield folder
        except InputError:
            if not had_journal:
                _remove_unused_journal(folder)
            raise


def _remove_unused_journal(folder: RunFolder) -> None:
    """A refused command may have made it only to see what is pending."""
    if (folder / JOURNAL).exists():
        with closing(Journal(folder / JOURNAL)) as journal:
            is_used = journal.attempt_count() or journal.ledger.spend()["calls"]
        if not is_used:
            (folder / JOURNAL).unlink()


@contextmanager
def explain_folder_errors(folder: RunFolder) -> Iterator[None]:
    """Turn an error of the disk, of SQLite or of a Parquet file into an `InputError` that says what to do."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise InputError(_explain(error, folder)) from error
    except pl.exceptions.ComputeError as error:
        if "parquet" not in str(error).lower():
            raise
        raise InputError(_explain(error, folder)) from error


def _explain(error: Exception, folder: RunFolder) -> str:
    code = getattr(error, "sqlite_errorname", None) or getattr(error, "errno", None)
    path = folder.path
    if code in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
        repair = f"harness repair out={shlex.quote(str(path))}"
        return f"{folder / JOURNAL} is damaged. Restore a copy, or save what can be read with: {repair}"
    if code in ("SQLITE_FULL", errno.ENOSPC, errno.EDQUOT) or (
        path.is_dir() and shutil.disk_usage(path).free < _NEARLY_FULL
    ):
        return (
            f"the disk of {path} is full. Finished predictions are kept; free some space, and the same command resumes"
        )
    if code in ("SQLITE_READONLY", errno.EROFS) or (path.is_dir() and not os.access(path, os.W_OK)):
        return f"the run folder {path} is read-only. Nothing was changed; work on a copy, or choose another out"
    if isinstance(error, pl.exceptions.ComputeError):
        return f"a Parquet file in {path} is damaged. Finished predictions are kept; run 'harness prepare' again"
    return f"the run folder {path} cannot be used: {error}"
