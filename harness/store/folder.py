"""The names of a run folder's files, its lock, and reading and writing its JSON files."""

import json
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness.errors import InputError
from harness.files import link_or_copy, writing_atomically
from harness.store.permissions import kept_private
from harness.store.upgrades import CHART_ENDINGS_OF_0_1

FORMAT = 1

PROTOCOL = "protocol.json"
SETTINGS = "settings.json"
JOURNAL = "journal.sqlite"
PREDICTIONS = "predictions.csv"
CALIBRATION = "calibration.csv"
SETS = "sets.csv"
RESULTS = "results.json"
REPORT = "report.html"
CHARTS = "charts"
EVIDENCE = "evidence"
ANSWERS = "answers"
CACHE = "cache"
RENDERED = f"{CACHE}/rendered"
"""Images that have been rendered, as by `plan`, but are not in the evidence yet."""
HISTORY = "history"
CONTACT_SHEETS = "contact-sheets"
APPLIED = "applied.json"
CONFIGURATIONS = "configurations.json"
TABLES = "tables"
WRITTEN = f"{CHARTS}/.written"
"""Lists the charts and tables that the report wrote."""
FROZEN = "frozen"
RECORD = "record"
SCRATCH = ".harness.scratch-"
LOCK = ".harness.lock"
SCORED = (RESULTS, PREDICTIONS, CALIBRATION, SETS)
OUTPUTS = (*SCORED, REPORT, CHARTS, TABLES)
_RUN_FILES = (PROTOCOL, SETTINGS, JOURNAL, *SCORED, REPORT, CHARTS, EVIDENCE, ANSWERS)
_OTHER_FILES = (
    APPLIED,
    CACHE,
    CONFIGURATIONS,
    CONTACT_SHEETS,
    FROZEN,
    HISTORY,
    RECORD,
    TABLES,
    f"{JOURNAL}-*",
    "damaged-*",
    ".harness.*",
)
_HISTORY_ENTRY = "[0-9][0-9][0-9][0-9]-*"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Create the folder, for its owner only. If nothing is then saved in it, it is removed again."""
        self._check_is_run_folder()
        with kept_private(self.path, (*_RUN_FILES, *_OTHER_FILES)):
            yield

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Open the folder and hold it against other processes. The lock dies with this process."""
        with self.opened(), _holding_lock(self.path):
            for left in self.path.glob(f"{SCRATCH}*"):  # by a process that was killed
                with suppress(InputError, sqlite3.Error), _holding_lock(left):
                    shutil.rmtree(left, ignore_errors=True)
            try:
                yield
            finally:
                if not any((self / name).exists() for name in _RUN_FILES):
                    (self / LOCK).unlink(missing_ok=True)

    @contextmanager
    def scratch(self) -> Iterator["RunFolder"]:
        """A temporary folder inside this one, so that even a killed process leaves no patient data elsewhere.

        It has a lock of its own, since `plan` uses one while another process may hold the run folder.
        """
        with (
            TemporaryDirectory(prefix=SCRATCH, dir=self.path, ignore_cleanup_errors=True) as path,
            _holding_lock(Path(path)),
        ):
            yield RunFolder(Path(path).resolve())

    def is_frozen(self) -> bool:
        """It has a frozen protocol, or `protocol.json` says so. Deleting one of the two does not make it ordinary."""
        with suppress(InputError, OSError):
            return any((self / FROZEN).glob("000000-*.json")) or "frozen" in self.read(PROTOCOL)
        return False

    def discard_results(self) -> None:
        """Move what `score` and `report` wrote to `history/`, once it no longer matches the predictions."""
        files = self.result_files()
        if (self / RESULTS).exists():
            scored = datetime.fromtimestamp((self / RESULTS).stat().st_mtime, UTC)
            number = 1 + max((int(entry.path.name[:4]) for entry in self.history()), default=0)
            entry = self / HISTORY / f"{number:04}-{scored:%Y-%m-%d-%H%M%S}"
            for file in filter(Path.exists, [*files, self / PROTOCOL]):
                link_or_copy(file, entry / file.relative_to(self.path))
        for file in files:
            file.unlink()

    def discard_report(self) -> None:
        """Remove the report with its charts and tables. A user's own files in those folders stay."""
        for file in self._report_files():
            file.unlink()

    def discard_rendered(self) -> None:
        """Once the evidence has taken the images that it needs."""
        shutil.rmtree(self / RENDERED, ignore_errors=True)
        with suppress(OSError):  # unless a model keeps something there
            (self / CACHE).rmdir()

    def history(self) -> list["RunFolder"]:
        """The earlier results, oldest first."""
        return [RunFolder(path) for path in sorted((self / HISTORY).glob(_HISTORY_ENTRY))]

    def result_files(self) -> list[Path]:
        """What `score` and `report` wrote."""
        return [*filter(Path.exists, (self / name for name in SCORED)), *self._report_files()]

    def _report_files(self) -> list[Path]:
        written = set((self / WRITTEN).read_text(errors="replace").splitlines() if (self / WRITTEN).exists() else ())
        unlisted = () if written else CHART_ENDINGS_OF_0_1
        figures = [
            file
            for name in (CHARTS, TABLES)
            for file in (self / name).glob("*")
            if f"{name}/{file.name}" in written or (name == CHARTS and file.name.endswith(unlisted))
        ]
        return list(filter(Path.exists, [self / REPORT, *figures, self / WRITTEN]))

    def _check_is_run_folder(self) -> None:
        if self.path.is_file():
            raise InputError(f"out: {self.path} is a file, not a folder")
        present = [name for name in _RUN_FILES if (self / name).exists()]
        if present and not (self / LOCK).exists() and PROTOCOL not in present and RESULTS not in present:
            raise InputError(f"out: {self.path} is no run folder, and its {present[0]} would be overwritten")
        for name in {PROTOCOL, RESULTS}.intersection(present):
            self.read(name)

    def read(self, name: str) -> dict[str, Any]:
        """Read one of the folder's JSON files."""
        path = self / name
        try:
            document = json.loads(path.read_bytes())
        except FileNotFoundError:
            stage = "score" if name == RESULTS else "prepare"
            raise InputError(f"{path} does not exist; run 'harness {stage}' first") from None
        except ValueError as error:
            raise InputError(f"{path} is damaged: {error}") from None
        if not isinstance(document, dict) or not isinstance(document.get("format"), int):
            raise InputError(f"{path} was not written by harness; choose another out")
        if document["format"] > FORMAT:
            raise InputError(f"{path} has format {document['format']}; upgrade onco-harness to open it")
        return document

    def write(self, name: str, document: dict[str, Any]) -> None:
        with writing_atomically(self / name) as path:
            text = json.dumps({"format": FORMAT, **document}, indent=1, allow_nan=False, default=str)
            path.write_text(text + "\n", encoding="utf-8")


@contextmanager
def _holding_lock(folder: Path) -> Iterator[None]:
    with closing(sqlite3.connect(folder / LOCK, timeout=0, isolation_level=None)) as lock:
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY":
                raise
            raise InputError(f"{folder} is in use by another harness process") from None
        yield
