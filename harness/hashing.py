"""Hashes of values and files. Only SHA-256 is used, so that a library upgrade cannot change a saved key."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_hash(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def hash_files(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(map(file_hash, filter(Path.is_file, paths)))).hexdigest()
