"""The entries of a folder's last complete `predict`."""

import sqlite3
from contextlib import closing
from typing import Any

from harness.store.folder import JOURNAL, PROTOCOL, RunFolder
from harness.store.journal import Journal


def finished_entries(folder: RunFolder) -> list[dict[str, Any]]:
    """The lines of the journal's manifest, with each job's key in place of its number. Empty while any is pending."""
    if not (folder / JOURNAL).exists():
        return []
    with closing(Journal(folder / JOURNAL)) as journal:
        manifest = journal.manifest()
    if not manifest or manifest["prepared"] != folder.read(PROTOCOL)["prepared"]:
        return []
    with closing(sqlite3.connect(folder / JOURNAL)) as db:
        keys = dict(db.execute("SELECT id, key FROM jobs"))
    entries = {_tags(line): line | {"jobs": [keys[job] for job in line["jobs"]]} for line in manifest["entries"]}
    for refit in manifest.get("without_suspects", ()):
        entries[_tags(refit)]["refit_jobs"] = [keys[job] for job in refit["jobs"]]
    return list(entries.values())


def _tags(line: dict[str, Any]) -> tuple[str, str, str]:
    return line["task"], line["model"], line["evidence"]
