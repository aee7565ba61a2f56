"""An image as a predictor sees it."""

from dataclasses import dataclass
from pathlib import Path

from .inputs.settings import Options


class ImageSettings(Options):
    """Which images `prepare` renders."""


@dataclass(frozen=True, slots=True)
class Image:
    """A rendered image. Its bytes stay on disk until `read` is called."""

    file: Path
    digest: str
    """The SHA-256 of its bytes."""
    media_type: str
    width: int
    height: int
    size: int
    """In bytes."""
    modality: str
    day: int | None
    caption: str
    """What it shows, such as `slide 1, tile 7 of 32`. Never a file's name or metadata."""

    def read(self) -> bytes:
        return self.file.read_bytes()
