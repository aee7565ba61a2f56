"""Public data that is fetched on first use and then kept."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from ..code_hash import file_hash
from ..errors import InputError
from ..privacy import without_secrets

MAX_BYTES = 2**30


def download(url: str, name: str, *, sha256: str | None, otherwise: str) -> Path:
    """The file `name` in the user's cache, fetched from `url` if need be. `otherwise` says what to do if that fails."""
    import httpx2

    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "onco-harness", name)
    if path.exists() and sha256 in (None, file_hash(path).hex()):
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            with draft.open("wb") as file, httpx2.stream("GET", url, follow_redirects=True, timeout=30) as reply:
                for block in reply.raise_for_status().iter_bytes():
                    file.write(block)
                    if file.tell() > MAX_BYTES:
                        raise ValueError(f"it is over {MAX_BYTES >> 30} GB")
            if sha256 not in (None, file_hash(draft).hex()):
                raise ValueError("its checksum is not the expected one")
            draft.replace(path)
    except (OSError, ValueError, httpx2.HTTPError) as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(without_secrets(f"could not download {url}: {cause}. {otherwise}")) from None
    return path
