"""`harness repair`: copies what can still be read of a damaged journal into a new one."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp

from harness.errors import InputError
from harness.files import writing_atomically
from harness.store.folder import JOURNAL, RunFolder
from harness.store.folder_errors import lock_folder
from harness.store.journal import Journal, check_journal

_ORDERS = {"charges": ("job", "case_id", "digest", "repetition", "call")}
_PREDICTIONS = ("jobs", "attempts", "charges", "failed_replies", "learnt", "job_days")


def repair(folder: RunFolder) -> str:
    """Returns what was saved, in words. The damaged file is kept."""
    path = folder / JOURNAL
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    with lock_folder(folder, journal=False):
        try:
            check_journal(path)
        except sqlite3.DatabaseError as error:
            if isinstance(error, sqlite3.OperationalError):  # the disk's fault, not the file's
                raise
        else:
            return f"{path} is not damaged."
        with writing_atomically(path) as draft:
            Journal(draft).close()
            with closing(sqlite3.connect(path)) as old, closing(sqlite3.connect(draft)) as new:
                broken = _copy(old, new)
                attempts, calls = new.execute("SELECT count(*), (SELECT count(*) FROM calls) FROM attempts").fetchone()
            kept = Path(mkdtemp(prefix="damaged-", dir=folder.path))
            for file in folder.path.glob(f"{JOURNAL}*"):
                file.rename(kept / file.name)
    saved = f"Saved {attempts:,} attempts and {calls:,} model calls. The damaged journal is in {kept}."
    if "calls" in broken:
        saved += " Some calls are lost: they no longer count against the budget, and may be paid for again."
    return saved + (" Run the study again to make what is missing." if broken else " Nothing was lost.")


def _copy(old: sqlite3.Connection, new: sqlite3.Connection) -> set[str]:
    """Returns the tables that could not be read whole."""
    try:
        tables = dict(old.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'"))
    except sqlite3.DatabaseError:
        return {"calls"}
    present = {name for (name,) in new.execute("SELECT name FROM sqlite_master")}
    broken = set()
    with new:
        for name, sql in tables.items():
            if name not in present:
                new.execute(sql)
            if not _copy_rows(old, new, name, "ASC"):
                broken.add(name)
                _copy_rows(old, new, name, "DESC")
        if broken:
            new.execute("DELETE FROM manifest")
            new.execute("DROP TABLE IF EXISTS seal")
        # An attempt without its job or its calls would be misplaced or undercharged. Saved calls are still reused.
        for name in tables.keys() & _PREDICTIONS if broken - {"attempts", "manifest"} else ():
            new.execute(f"DELETE FROM {name}")
    return broken


def _copy_rows(old: sqlite3.Connection, new: sqlite3.Connection, table: str, direction: str) -> bool:
    """From one end, until the damage. Returns whether it reached the other."""
    name = '"' + table.replace('"', '""') + '"'
    columns = [column for (column,) in new.execute("SELECT name FROM pragma_table_info(?)", [table])]
    listed = ", ".join(columns if table in _ORDERS else ["rowid", *columns])
    order = ", ".join(f"{key} {direction}" for key in _ORDERS.get(table, ["rowid"]))
    try:
        for row in old.execute(f"SELECT {listed} FROM {name} ORDER BY {order}"):
            new.execute(f"INSERT OR IGNORE INTO {name} ({listed}) VALUES ({', '.join('?' * len(row))})", row)
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "") == "SQLITE_FULL":
            raise
        return False
    return True
