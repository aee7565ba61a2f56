"""Puts a run folder back as it was when a command is refused."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from harness.errors import InputError, Stopped
from harness.files import link_or_copy
from harness.store.folder import ANSWERS, APPLIED, CONFIGURATIONS, EVIDENCE, JOURNAL, PROTOCOL, SETTINGS, RunFolder
from harness.store.folder_errors import lock_folder
from harness.store.journal import Journal


class _JournalState(NamedTuple):
    manifest: Any = None
    begun: Any = None
    attempts: int = 0
    calls: int = 0
    batches: int = 0

    def is_empty(self) -> bool:
        return not (self.manifest or self.attempts or self.calls or self.batches)


@contextmanager
def changing(folder: RunFolder, *, prepares: bool = False) -> Iterator[RunFolder]:
    """Lock the folder for a command that replaces its files, which include the evidence and answers if it `prepares`.

    They are put back if the command is refused, or ends in any other way before it has made an attempt or a batch.
    The journal keeps what was added to it, since that may have been paid for.
    """
    with lock_folder(folder), folder.scratch() as backup:
        before = _journal_state(folder)
        history = folder.history()
        saved = _files(folder, prepares)
        for name in saved:
            link_or_copy(folder.path / name, backup.path / name)
        try:
            yield folder
        except BaseException as error:
            after = _journal_state(folder)
            is_refused = isinstance(error, InputError)
            has_worked = (after.attempts, after.batches) != (before.attempts, before.batches)
            if saved and (is_refused or not has_worked):
                _restore(folder, backup, saved, prepares)
                for added in set(folder.history()) - set(history):
                    _remove(folder, [path.relative_to(folder.path) for path in added.path.rglob("*") if path.is_file()])
                if (after.manifest, after.begun) != (before.manifest, before.begun):
                    with closing(Journal(folder / JOURNAL)) as journal:
                        journal.note_begun(before.begun)
                        journal.set_manifest(before.manifest)
            elif not saved and after.is_empty() and not isinstance(error, Stopped):
                _remove(folder, [*_files(folder, prepares), Path(JOURNAL)])
            raise
        if prepares:
            folder.discard_rendered()


def _journal_state(folder: RunFolder) -> _JournalState:
    if not (folder / JOURNAL).exists():
        return _JournalState()
    with closing(Journal(folder / JOURNAL)) as journal:
        calls = journal.ledger.spend()["calls"]
        batches = len(journal.batches.all())
        return _JournalState(journal.manifest(), journal.begun(), journal.attempt_count(), calls, batches)


def _files(folder: RunFolder, prepares: bool) -> set[Path]:
    """Those that the command may replace, relative to the folder. None is ever rewritten in place."""
    files = [*folder.result_files(), *(folder / name for name in (PROTOCOL, SETTINGS, APPLIED, CONFIGURATIONS))]
    if prepares:
        files += [path for name in (EVIDENCE, ANSWERS) for path in (folder / name).rglob("*")]
    return {path.relative_to(folder.path) for path in files if path.is_file()}


def _restore(folder: RunFolder, backup: RunFolder, saved: set[Path], prepares: bool) -> None:
    """The protocol is removed first and put back last, so that a folder that has one is complete."""
    (folder / PROTOCOL).unlink(missing_ok=True)
    _remove(folder, _files(folder, prepares) - saved)
    for name in sorted(saved, key=lambda name: name == Path(PROTOCOL)):
        (folder.path / name).parent.mkdir(parents=True, exist_ok=True)
        (backup.path / name).replace(folder.path / name)


def _remove(folder: RunFolder, names: Iterable[Path]) -> None:
    """Remove these files, and the folders that this leaves empty."""
    for name in names:
        (folder.path / name).unlink(missing_ok=True)
        with suppress(OSError):
            for parent in name.parents[:-1]:
                (folder.path / parent).rmdir()
