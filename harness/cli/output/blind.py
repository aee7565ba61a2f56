"""What several steps of a blind study print. A digest gets a line to itself, so that it can be copied."""

import shlex
from pathlib import Path

from harness.blind.chain import Chain
from harness.blind.frozen import FrozenStudy
from harness.cli.output.console import out, show_next
from harness.store.folder import ANSWERS, JOURNAL, RECORD, RunFolder


def show_frozen(frozen: FrozenStudy) -> None:
    out.print(f"The protocol is {frozen.fixed.path}\nPublish its digest now, before any prediction is made:")
    out.print(frozen.digest, style="bold")
    show_next("export", frozen.folder.path)


def show_seal(folder: Path, seal: str) -> None:
    out.print("\nThe journal is sealed. Publish the seal, or send it to the custodian apart from the file:")
    out.print(seal, style="bold")
    if (folder / ANSWERS).exists():
        show_next("score", folder)
    else:
        out.print(f"\nNext: copy {shlex.quote(str(folder / JOURNAL))} into the custodian's folder, and there run")
        out.print(f"harness score out=FOLDER seal={seal}")


def show_receipt(folder: Path) -> None:
    receipt = Chain(RunFolder(folder), RECORD).links[-1].digest
    out.print(f"\nThis scoring is recorded. Its receipt, to publish:\n{receipt}")
