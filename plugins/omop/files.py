"""Which files of a folder or a zip archive hold which CDM table."""

import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import IO

import polars as pl

import harness
from harness import tables

MAX_FILES = 100_000
MAX_DEPTH = 3
"""Files are looked for this many folders below the export's own."""
MAX_UNPACKED_GB = 4
"""For one packed file, which is unpacked in memory."""

VOCABULARY = ("concept", "concept_ancestor", "concept_relationship")
_CLINICAL = (
    *("person", "death", "observation_period", "visit_occurrence", "condition_occurrence", "drug_exposure"),
    *("measurement", "procedure_occurrence", "observation", "note", "episode"),
)
_TABLE = "|".join([*_CLINICAL, *VOCABULARY])
_PREFIX = r"(?:(?:cdm|omop)[_-]|\w+\.)?"
_SUFFIX = r"(?:\.snappy|\.zstd|\.gz)?\.(?:parquet|pq)|\.(?:csv|tsv|txt)(?:\.gz|\.zip)?|\.zip"
_FILE = re.compile(rf"{_PREFIX}({_TABLE})(?:[_.-](?:part[_-]?)?\d+)*(?:{_SUFFIX})", re.IGNORECASE)
_FOLDER = re.compile(rf"{_PREFIX}({_TABLE})(?:\.parquet|\.csv)?", re.IGNORECASE)
_ANY_TABLE = re.compile(rf".*(?:{_SUFFIX})", re.IGNORECASE)
_NAMED_LIKE_A_TABLE = re.compile(rf"(?:{_TABLE})s?(?![a-z])(?!_(?:nlp|event|class|synonym|cpt4)\b)", re.IGNORECASE)
_UNREADABLE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class File:
    path: Path
    """The file, or the archive that holds it."""
    member: str | None = None

    @property
    def name(self) -> Path:
        return self.path / self.member.lstrip("/") if self.member else self.path

    def unpacked(self) -> tuple[Path, bytes | None]:
        """A name that ends as the table's format does, and the content if the file is packed."""
        name = self.name
        content = None
        try:
            if self.member:
                with zipfile.ZipFile(self.path) as archive:
                    content = _member(archive, archive.getinfo(self.member), name)
            if name.suffix.lower() == ".gz":
                with gzip.open(name if content is None else io.BytesIO(content)) as stream:
                    return name, _within_limit(stream, name)
            if name.suffix.lower() == ".zip":
                with zipfile.ZipFile(name if content is None else io.BytesIO(content)) as archive:
                    inner = [info for info in archive.infolist() if _is_table(PurePosixPath(info.filename))]
                    if len(inner) != 1:
                        raise harness.InputError(f"{name}: must hold one table, but holds {len(inner):,}; unpack it")
                    return name / PurePosixPath(inner[0].filename).name, _member(archive, inner[0], name)
        except _UNREADABLE as error:
            raise harness.InputError(f"{name}: cannot be unpacked ({type(error).__name__})") from None
        return name, content


class Export:
    """The tables of one export."""

    def __init__(self, path: Path, reading: tables.Reading) -> None:
        self.path = path
        self.reading = reading
        self.files: dict[str, list[File]] = {}
        self.passed_over: list[str] = []
        """Files that are named almost as a table is."""
        self.read: dict[Path, None] = {}
        """The files that have been read so far, in order."""
        for inner, file in _listing(path):
            table = _table_of(inner)
            if table:
                self.files.setdefault(table, []).append(file)
            elif _NAMED_LIKE_A_TABLE.match(inner.name):
                self.passed_over.append(inner.name)

    def parts(self, table: str, required: Sequence[str], optional: Sequence[str] = ()) -> Iterator[tables.Table]:
        """The table's rows, a part at a time. An absent or empty table has none."""
        files = self.files.get(table, [])
        _refuse_copies(table, files)
        for file in files:
            self.read[file.path] = None
            name, content = file.unpacked()
            is_athena = table in VOCABULARY  # OHDSI's download has tabs between its cells, and quotes none
            layout = self.reading.layout
            yield from tables.read_parts(name, required, optional, layout=layout, content=content, bare_tabs=is_athena)


def is_export(path: Path) -> bool:
    """Whether there are two of the CDM's tables, not counting those whose names other data use too."""
    if not path.is_dir() and path.suffix.lower() != ".zip":
        return False
    if _is_meds(path):
        return False
    try:
        found = {_table_of(inner) for inner, _ in _listing(path)} - {None}
    except harness.InputError:
        return False
    return len(found) > 1 and not found <= {"death", "measurement", "observation", "note", "episode"}


def _is_meds(path: Path) -> bool:
    """MEDS is often made from OMOP, and may keep its tables' names, or the tables themselves in a folder."""
    shard = next(chain(path.glob("data/**/*.parquet"), path.glob("*.parquet")), None)
    try:
        columns = pl.scan_parquet(shard, glob=False).collect_schema().names() if shard else []
    except (OSError, pl.exceptions.PolarsError):
        return False
    return "subject_id" in columns and "code" in columns


def _listing(path: Path) -> list[tuple[PurePosixPath, File]]:
    """The files that may be tables, each with its path inside the export."""
    try:
        if path.is_dir():
            files = islice(_walk(path), MAX_FILES + 1)
            found = [(PurePosixPath(file.relative_to(path).as_posix()), File(file)) for file in files]
        else:
            with zipfile.ZipFile(path) as archive:
                names = [info.filename for info in archive.infolist() if not info.is_dir()]
            found = [(PurePosixPath(name.replace("\\", "/")), File(path, name)) for name in names]
    except _UNREADABLE as error:
        raise harness.InputError(f"{path}: not a readable folder or zip archive ({type(error).__name__})") from None
    if len(found) > MAX_FILES:
        raise harness.InputError(f"{path}: an OMOP export may hold at most {MAX_FILES:,} files")
    return sorted((pair for pair in found if _is_table(pair[0])), key=lambda pair: pair[0])


def _walk(root: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root, followlinks=True):
        is_deepest = len(Path(folder).relative_to(root).parts) == MAX_DEPTH
        subfolders[:] = [] if is_deepest else [name for name in subfolders if not name.startswith((".", "_"))]
        yield from (Path(folder, name) for name in names)


def _is_table(inner: PurePosixPath) -> bool:
    """macOS, Excel and Spark leave files of their own beside the tables."""
    is_hidden = any(part.startswith((".", "_", "~$")) for part in inner.parts)
    return not is_hidden and bool(_ANY_TABLE.fullmatch(inner.name))


def _table_of(inner: PurePosixPath) -> str | None:
    """By the file's name or, for a table in pieces as Spark writes it, by that of a folder above it."""
    names = [_FILE.fullmatch(inner.name), *map(_FOLDER.fullmatch, reversed(inner.parent.parts))]
    return next((name[1].lower() for name in names if name), None)


def _refuse_copies(table: str, files: list[File]) -> None:
    """The pieces of one table are numbered or share a folder of their own, and all have one format."""

    def place(file: File) -> tuple[Path, str]:
        named = [folder for folder in file.name.parents if _FOLDER.fullmatch(folder.name)]
        return next(iter(named), file.name.parent), file.name.suffix.lower()

    for file in files[1:]:
        is_beside_the_whole = any(_FOLDER.fullmatch(one.name.stem) for one in (files[0], file))
        if place(file) != place(files[0]) or is_beside_the_whole:
            raise harness.InputError(f"{files[0].name} and {file.name} both hold the table {table}; keep one of them")


def _member(archive: zipfile.ZipFile, info: zipfile.ZipInfo, name: Path) -> bytes:
    if info.file_size > MAX_UNPACKED_GB * 2**30:
        raise _too_large(name)
    with archive.open(info) as stream:
        return _within_limit(stream, name)


def _within_limit(stream: IO[bytes] | gzip.GzipFile, name: Path) -> bytes:
    content = io.BytesIO()
    while content.write(stream.read(2**24)):
        if content.tell() > MAX_UNPACKED_GB * 2**30:
            raise _too_large(name)
    return content.getvalue()


def _too_large(name: Path) -> harness.InputError:
    return harness.InputError(f"{name}: a packed table may hold at most {MAX_UNPACKED_GB} GB; unpack it first")
