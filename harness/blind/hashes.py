"""Hashes of a folder's files, and how two sets of them differ."""

import hashlib
import hmac
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.hashing import file_hash
from harness.store.folder import ANSWERS, PROTOCOL, SETTINGS, RunFolder

SALT = f"{ANSWERS}/salt"
_THREADS = 4


def hashes_of(folder: RunFolder, names: Iterable[str]) -> dict[str, str]:
    """Of these files, and of every file in these folders, by their paths in the run folder."""
    found = sorted(file for name in names for file in (folder / name, *(folder / name).rglob("*")) if file.is_file())

    def some(start: int) -> dict[Path, str]:
        return {file: file_hash(file).hex() for file in found[start::_THREADS]}

    with ThreadPoolExecutor(_THREADS) as pool:
        hashes = {file: hash for part in pool.map(some, range(_THREADS)) for file, hash in part.items()}
    return {file.relative_to(folder.path).as_posix(): hashes[file] for file in found}


def private_hashes(folder: RunFolder) -> dict[str, str]:
    """Of what stays with the custodian. Under the salt, nobody else can test a guess at the labels against them."""
    plain = hashes_of(folder, [ANSWERS, PROTOCOL, SETTINGS])
    salt = (folder / SALT).read_bytes() if SALT in plain else b""
    return {name: hmac.digest(salt, f"file\0{name}\0{hash}".encode(), "sha256").hex() for name, hash in plain.items()}


def as_listing(hashes: Mapping[str, str]) -> bytes:
    """In the form that `sha256sum --check` reads."""
    return "".join(f"{hash}  {name}\n" for name, hash in hashes.items()).encode()


def read_listing(content: bytes) -> dict[str, str]:
    return {line[66:]: line[:64] for line in content.decode().splitlines()}


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def faults(expected: Mapping[str, str], found: Mapping[str, str]) -> list[str]:
    return [
        f"{name} {'is missing' if name not in found else 'was added' if name not in expected else 'was altered'}"
        for name in sorted({*expected, *found})
        if expected.get(name) != found.get(name)
    ]
