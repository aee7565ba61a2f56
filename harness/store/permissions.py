"""Keeps a run folder from other users and from git."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

GITIGNORE = ".gitignore"
IGNORE_ALL = b"*\n"
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


@contextmanager
def kept_private(folder: Path, own_patterns: Sequence[str]) -> Iterator[None]:
    """Create the folder, for its owner only and with a `.gitignore`. That is undone if it ends up holding no run.

    A folder that also holds other things, as with `out=.`, is not ours to close or to hide from git. There, only the
    entries that match `own_patterns` are.
    """

    def own_entries() -> set[Path]:
        return {path for pattern in own_patterns for path in folder.glob(pattern)}

    created = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(mode=stat.S_IRWXU, parents=True, exist_ok=True)
    mode = stat.S_IMODE(folder.stat().st_mode)
    ignore = folder / GITIGNORE
    ignored = ignore.read_bytes() if ignore.exists() else b""
    is_ours = ignored == IGNORE_ALL or not set(folder.iterdir()) - own_entries() - {ignore}
    rules = [b"*"] if is_ours else [f"/{pattern}".encode() for pattern in own_patterns]
    lacking = b"".join(rule + b"\n" for rule in rules if rule not in ignored.splitlines())

    def undo_if_unused() -> None:
        if own_entries():
            return
        with suppress(OSError):
            if lacking and ignored:
                ignore.write_bytes(ignored)
            elif lacking:
                ignore.unlink()
            folder.chmod(mode)
            for path in created:
                path.rmdir()

    with ExitStack() as stack:
        stack.callback(undo_if_unused)
        if lacking:
            ignore.write_bytes(ignored + b"\n" + lacking if ignored else lacking)
        for path in [folder] if is_ours else own_entries():
            make_private(path)
        if not is_ours and mode & _OTHERS:
            stack.callback(os.umask, os.umask(_OTHERS))
        yield


def make_private(path: Path) -> None:
    mode = stat.S_IMODE(path.stat().st_mode)
    if mode & _OTHERS:
        with suppress(OSError):  # another user's, or on a disk that has no permissions
            path.chmod(mode & ~_OTHERS)
