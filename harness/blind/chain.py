"""Numbered JSON files that are each named by their own SHA-256 and hold that of the one before."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harness.blind.hashes import sha256
from harness.errors import InputError
from harness.files import writing_atomically
from harness.store.folder import FORMAT, OUTPUTS, RunFolder

MOST_NAMED = 50


class Altered(InputError):
    """Files are not what was frozen, sealed or recorded."""

    def __init__(self, folder: RunFolder, faults: list[str]) -> None:
        self.faults = list(dict.fromkeys(faults))
        only_outputs = all(fault.startswith(OUTPUTS) for fault in faults)
        advice = "\nIf 'harness score' or 'harness report' was cut short, run it again." if only_outputs else ""
        super().__init__(f"{folder.path} does not match its record:{listing(self.faults)}{advice}")


def listing(lines: list[str]) -> str:
    more = [f"and {len(lines) - MOST_NAMED:,} more"] if len(lines) > MOST_NAMED else []
    return "".join(f"\n  {line}" for line in [*lines[:MOST_NAMED], *more])


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


@dataclass(frozen=True)
class Link:
    path: Path
    digest: str
    document: dict[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.document[key]


class Chain:
    def __init__(self, folder: RunFolder, name: str) -> None:
        self._path = folder / name
        self.links: list[Link] = []
        previous = None
        faults = []
        for path in sorted(self._path.glob("[0-9]*.json")):
            content = path.read_bytes()
            named = path.stem.partition("-")[2]
            if sha256(content) != named:
                faults.append(f"{name}/{path.name} was altered")
            else:
                link = Link(path, named, folder.read(f"{name}/{path.name}"))
                self.links.append(link)
                if link.document.get("previous") != previous:
                    faults.append(f"{name}/ lacks the entry that came before {path.name}")
            previous = named
        if faults:
            raise Altered(folder, faults)

    def add(self, **entry: Any) -> Link:
        previous = self.links[-1].digest if self.links else None
        document = {"format": FORMAT, "previous": previous, "at": now(), **entry}
        content = json.dumps(document, indent=1, allow_nan=False, default=str).encode() + b"\n"
        digest = sha256(content)
        path = self._path / f"{len(self.links):06}-{digest}.json"
        with writing_atomically(path) as draft:
            draft.write_bytes(content)
        self.links.append(Link(path, digest, json.loads(content)))
        return self.links[-1]

    def of(self, *events: str) -> list[Link]:
        return [link for link in self.links if link["event"] in events]
