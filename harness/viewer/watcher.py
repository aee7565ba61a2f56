"""Keeps a snapshot up to date with a folder that may be being written."""

import threading
import time

from harness.errors import InputError
from harness.store.folder import ANSWERS, FROZEN, JOURNAL, PROTOCOL, RECORD, RESULTS, RunFolder
from harness.store.folder_errors import explain_folder_errors
from harness.store.journal_reader import file_stamp
from harness.viewer.journal_rows import NO_TEXTS
from harness.viewer.snapshot import Snapshot, take_snapshot

LONGEST_WAIT_SECONDS = 0.15
"""If a snapshot takes longer than this, a page shows the one before."""
PAUSE_FACTOR = 3
"""After a slow snapshot, the next waits this many times as long, so that the run keeps most of the processor."""
_WATCHED = (PROTOCOL, JOURNAL, f"{JOURNAL}-wal", RESULTS, ANSWERS, FROZEN, RECORD)


class Watcher:
    """It reads the folder again only when a page asks, and a file has changed."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._version = 0
        self._lock = threading.Lock()
        self._reading = threading.Thread()
        self._stamps: object = None
        self._seconds = 0.0
        self._not_before = 0.0
        self._texts = NO_TEXTS
        self._found: Snapshot | str
        self._read()

    def snapshot(self) -> Snapshot:
        """Raises an `InputError` while the folder cannot be read."""
        with self._lock:
            is_due = not self._reading.is_alive() and time.monotonic() >= self._not_before
            if is_due and self._stamps != self._stamps_now():
                self._reading = threading.Thread(target=self._read, daemon=True)
                self._reading.start()
            reading = self._reading
        if reading.is_alive() and self._seconds < LONGEST_WAIT_SECONDS:
            reading.join(LONGEST_WAIT_SECONDS)
        found = self._found
        if isinstance(found, str):
            raise InputError(found)
        return found

    def _stamps_now(self) -> object:
        return [file_stamp(self.folder / name) for name in _WATCHED]

    def _read(self) -> None:
        started = time.monotonic()
        stamps = self._stamps_now()
        protocol = file_stamp(self.folder / PROTOCOL)
        found: Snapshot | str
        try:
            with explain_folder_errors(self.folder):
                found = take_snapshot(self.folder, self._texts, self._version)
            self._texts = found.texts
        except InputError as error:
            found = str(error)
        except Exception as error:  # its message may quote a patient's record
            found = f"{self.folder.path} has files that cannot be read, or that do not match ({type(error).__name__})"
        if file_stamp(self.folder / PROTOCOL) != protocol:  # its files may be from two preparations
            found = f"{self.folder.path} is being rewritten"
        self._found = found
        self._stamps = stamps
        self._version += 1
        self._seconds = time.monotonic() - started
        if self._seconds > LONGEST_WAIT_SECONDS:
            self._not_before = time.monotonic() + PAUSE_FACTOR * self._seconds
