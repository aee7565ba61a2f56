"""Takes a few named files out of a tar or zip archive."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

import harness

SUFFIXES = (".tar", ".tar.gz", ".tgz", ".zip")
MAX_MEMBERS = 100_000
MAX_GB = 32
MAX_EXTRACTED_GB = 2


def extract(archive: Path, wanted: Callable[[str], object], folder: Path) -> None:
    """Copy the plain files whose names are `wanted` into `folder`. The paths in the archive are never used."""
    total = extracted = 0
    try:
        for count, (path, size, open_member) in enumerate(_members(archive), 1):
            name = PurePosixPath(path.replace("\\", "/")).name
            total = total + size
            extracted = extracted + size * bool(wanted(name))
            if count > MAX_MEMBERS or total > MAX_GB * 2**30 or extracted > MAX_EXTRACTED_GB * 2**30:
                limits = (
                    f"{MAX_MEMBERS:,} files and {MAX_GB} GB unpacked, {MAX_EXTRACTED_GB} GB of it in tables to read"
                )
                raise harness.InputError(f"{archive}: an archive may hold at most {limits}; unpack it first")
            if wanted(name) and (member := open_member()):
                if (folder / name).exists():
                    raise harness.InputError(f"{archive}: holds {name} twice; unpack it and give one folder")
                with member, (folder / name).open("wb") as copy:
                    shutil.copyfileobj(member, copy)
    except (OSError, EOFError, RuntimeError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
        raise harness.InputError(f"{archive}: not a readable archive ({type(error).__name__})") from None


def _members(archive: Path) -> Iterator[tuple[str, int, Callable[[], IO[bytes] | None]]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                yield info.filename, info.file_size, partial(zipped.open, info)
    else:
        with tarfile.open(archive) as tar:
            for member in tar:
                yield member.name, member.size, partial(tar.extractfile, member) if member.isfile() else lambda: None
