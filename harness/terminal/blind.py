"""What the steps of a blind study print. A digest gets a line to itself, to be copied."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..blind.chain import Chain
from ..blind.seal import seal_of
from ..folder import ANSWERS, FROZEN, JOURNAL, RECORD, REPORT, RunFolder
from ..reporting import words
from .console import out, show_next


def show_frozen(folder: RunFolder, changes: list[str]) -> None:
    for change in changes:
        out.print(f"Amended: {change}")
    protocol = Chain(folder, FROZEN).links[-1]
    out.print(f"The protocol is {protocol.path}\nPublish its digest now, before any prediction is made:")
    out.print(protocol.digest, style="bold")
    show_next("export", folder.path)


def show_export(folder: Path) -> None:
    out.print(f"{folder} is for the model host. It holds the test patients' records, but not their labels.")
    show_next("predict", folder)


def show_kit(folder: Path, counts: Mapping[str, int]) -> None:
    for task, count in counts.items():
        out.print(f"{task}: {words.plural(count, 'development patient')}, with labels")
    out.print(f"The kit is in {folder}. No subject or image of it is in the test set.")


def show_seal(folder: RunFolder) -> None:
    seal = seal_of(folder)
    out.print("\nThe journal is sealed. Publish the seal, or send it to the custodian apart from the file:")
    out.print(seal.digest, style="bold")
    if (folder / ANSWERS).exists():
        show_next("score", folder.path)
    else:
        out.print(f"\nNext: copy {shlex.quote(str(folder / JOURNAL))} into the custodian's folder, and there run")
        out.print(f"harness score out=FOLDER seal={seal.digest}")


def show_receipt(folder: RunFolder) -> None:
    out.print(f"\nThis scoring is recorded. Its receipt, to publish:\n{Chain(folder, RECORD).links[-1].digest}")


def show_verified(verified: Mapping[str, Any]) -> None:
    for line in verified["checked"]:
        out.print(line)
    out.print("Verified.", style="bold")


def show_release(folder: Path) -> None:
    out.print(f"Released: {folder / REPORT}", style="bold")
