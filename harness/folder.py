"""The run folder: the only place where the stages meet."""

import json
import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from .errors import InputError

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
FROZEN = "frozen"
RECORD = "record"
SCRATCH = ".harness.scratch-"
_LOCK = ".harness.lock"
SCORED = (RESULTS, PREDICTIONS, CALIBRATION, SETS)
OUTPUTS = (*SCORED, REPORT, CHARTS, TABLES)
_FORMULA = r"'*[-=+@\t\r]"
"""Text that only looks guarded is guarded too, so that the guard can be undone."""
_OURS = (PROTOCOL, SETTINGS, JOURNAL, *SCORED, REPORT, CHARTS, EVIDENCE, ANSWERS)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and hold it against other processes. The lock dies with this process."""
        self._check_ours()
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
        """Either sign is enough, so that losing one does not make an ordinary folder of it."""
        with suppress(InputError, OSError):
            return any((self / FROZEN).glob("000000-*.json")) or "frozen" in self.read(PROTOCOL)
        return False

    def discard_results(self) -> None:
        """Remove what `score` and `report` wrote, once it no longer matches the predictions."""
        for name in SCORED:
            (self / name).unlink(missing_ok=True)
        self.discard_report()

    def discard_report(self) -> None:
        """A user's own files in `charts/` and `tables/` stay. A folder of release 0.1 has no list of its charts."""
        (self / REPORT).unlink(missing_ok=True)
        written = set((self / WRITTEN).read_text(errors="replace").splitlines() if (self / WRITTEN).exists() else ())
        unlisted = () if written else ("-cost.svg", "-time.svg", "-differences.svg", "-gains.svg")
        for name in (CHARTS, TABLES):
            for file in (self / name).glob("*"):
                if f"{name}/{file.name}" in written or (name == CHARTS and file.name.endswith(unlisted)):
                    file.unlink()
        (self / WRITTEN).unlink(missing_ok=True)

    def _check_ours(self) -> None:
        if self.path.is_file():
            raise InputError(f"out: {self.path} is a file, not a folder")
        present = [name for name in _OURS if (self / name).exists()]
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
        with replacing(self / name) as path:
            text = json.dumps({"format": FORMAT, **document}, indent=1, allow_nan=False, default=str)
            path.write_text(text + "\n", encoding="utf-8")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write to the path given; it takes the place of `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_parquet(path: Path) -> pl.DataFrame:
    """Read one of the folder's own files, whose path may hold `*` or `=`."""
    return pl.read_parquet(path, glob=False, hive_partitioning=False)


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    """Write a CSV file in which a spreadsheet runs no text as a formula."""
    text = pl.col(pl.String)
    formula = text.str.contains(f"^{_FORMULA}") & ~text.str.contains(r"^[-+]?\d+(\.\d+)?$")
    with replacing(path) as draft:
        frame.with_columns(pl.when(formula).then(text.str.replace("^", "'")).otherwise(text)).write_csv(draft)


def unguarded(cells: pl.Series) -> pl.Series:
    """Text as it was before `write_csv` kept a spreadsheet from running it."""
    return cells.str.replace(f"^'({_FORMULA})", "$1")
