"""The names of a run folder's files, its lock, and reading and writing its JSON files."""

import json
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness.errors import InputError
from harness.files import writing_atomically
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
TABLES = "tables"
WRITTEN = f"{CHARTS}/.written"
"""Lists the charts and tables that the report wrote."""
FROZEN = "frozen"
RECORD = "record"
SCRATCH = ".harness.scratch-"
_LOCK = ".harness.lock"
SCORED = (RESULTS, PREDICTIONS, CALIBRATION, SETS)
OUTPUTS = (*SCORED, REPORT, CHARTS, TABLES)
_RUN_FILES = (PROTOCOL, SETTINGS, JOURNAL, *SCORED, REPORT, CHARTS, EVIDENCE, ANSWERS)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and hold it against other processes. The lock dies with this process."""
        self._check_is_run_folder()
        if not self.path.exists():
            self.path.mkdir(parents=True, exist_ok=True)
            (self / ".gitignore").write_text("*\n")  # it holds patient data
        with closing(sqlite3.connect(self / _LOCK, timeout=0, isolation_level=None)) as lock:
            try:
                lock.execute("PRAGMA journal_mode = OFF")
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY":
                    raise
                raise InputError(f"{self.path} is in use by another harness process") from None
            for left in self.path.glob(f"{SCRATCH}*"):  # by a process that was killed
                shutil.rmtree(left, ignore_errors=True)
            yield

    @contextmanager
    def scratch(self) -> Iterator["RunFolder"]:
        """A temporary folder inside this one, so that even a killed process leaves no patient data elsewhere."""
        with TemporaryDirectory(prefix=SCRATCH, dir=self.path, ignore_cleanup_errors=True) as path:
            yield RunFolder(Path(path).resolve())

    def is_frozen(self) -> bool:
        """It has a frozen protocol, or `protocol.json` says so. Deleting one of the two does not make it ordinary."""
        with suppress(InputError, OSError):
            return any((self / FROZEN).glob("000000-*.json")) or "frozen" in self.read(PROTOCOL)
        return False

    def discard_results(self) -> None:
        """Remove what `score` and `report` wrote, once it no longer matches the predictions."""
        for name in SCORED:
            (self / name).unlink(missing_ok=True)
        self.discard_report()

    def discard_report(self) -> None:
        """Remove the report with its charts and tables. A user's own files in those folders stay."""
        (self / REPORT).unlink(missing_ok=True)
        written = set((self / WRITTEN).read_text(errors="replace").splitlines() if (self / WRITTEN).exists() else ())
        unlisted = () if written else CHART_ENDINGS_OF_0_1
        for name in (CHARTS, TABLES):
            for file in (self / name).glob("*"):
                if f"{name}/{file.name}" in written or (name == CHARTS and file.name.endswith(unlisted)):
                    file.unlink()
        (self / WRITTEN).unlink(missing_ok=True)

    def _check_is_run_folder(self) -> None:
        if self.path.is_file():
            raise InputError(f"out: {self.path} is a file, not a folder")
        present = [name for name in _RUN_FILES if (self / name).exists()]
        if present and not (self / _LOCK).exists() and PROTOCOL not in present and RESULTS not in present:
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
