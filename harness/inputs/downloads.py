"""Downloads public data on first use, and keeps it in the user's cache folder."""

import logging
import os
from pathlib import Path

from harness.api_keys import without_secrets
from harness.errors import InputError

MAX_BYTES = 2**30


class _SizeLimit:
    """Stops an oversized download. pooch takes it as a progress bar, which is told the size of every chunk."""

    def __init__(self) -> None:
        self._received = 0

    def update(self, chunk_bytes: int) -> None:
        self._received += chunk_bytes
        if self._received > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES >> 30} GB")

    def reset(self) -> None:
        self._received = 0

    def close(self) -> None:
        pass


def download(url: str, name: str, *, sha256: str | None, otherwise: str) -> Path:
    """The file `name` in the user's cache, fetched from `url` if need be. `otherwise` says what to do if that fails."""
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "onco-harness", name)
    downloader = pooch.HTTPDownloader(progressbar=_SizeLimit(), chunk_size=2**16, timeout=30)
    try:
        return Path(pooch.retrieve(url, sha256, path.name, path.parent, downloader=downloader))
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        if cause.startswith("SHA256 hash"):
            cause = "its checksum is not the expected one"
        raise InputError(without_secrets(f"could not download {url}: {cause}. {otherwise}")) from None
