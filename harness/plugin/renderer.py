"""The base classes of image formats."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from harness.config.images import ImageSettings
from harness.errors import InputError

MAX_FILES = 50_000


class Series:
    """Images that belong together, such as a slide's tiles or a scan's slices. None is decoded until `render`.

    Pixels are bare arrays, (height, width) for grey or (height, width, 3) for RGB, so no metadata can follow them.
    """

    kind: str = "series"
    unit: str = "image"
    detail: str = ""
    """These three make the caption `KIND 1, UNIT 7 of 32, DETAIL`. They must hold no text from the file."""
    size: int
    """How many images it can give."""
    thumbnail: NDArray[np.uint8] | None = None
    """The whole of it in one image."""

    def render(self, count: int) -> Iterator[NDArray[np.uint8]]:
        """`count` images, spread over the series, and the same ones every time. `count` is at most `size`."""
        raise NotImplementedError


class Renderer:
    """Reads one image format. The engine chooses how many images each series gives, and encodes and stores them.

    Its methods are called from several threads at once.
    """

    modalities: ClassVar[tuple[str, ...]] = ("pathology", "radiology")
    priority: ClassVar[int] = 0
    """Of several renderers that claim a path, the highest reads it."""

    def __init__(self, settings: ImageSettings) -> None:
        self.settings = settings

    def claims(self, path: Path, start: bytes) -> bool:
        """Whether it reads `path`. `start` is the file's first 256 bytes, and empty for a folder."""
        raise NotImplementedError

    def files(self, path: Path) -> list[Path]:
        """The files that `path` stands for. It is rendered again when one of them changes."""
        if not path.is_dir():
            return [path]
        found = list(islice(path.rglob("[!.]*"), MAX_FILES + 1))
        if len(found) > MAX_FILES:
            raise InputError(f"{path} holds more than {MAX_FILES:,} files; give each study its own row")
        return sorted(filter(Path.is_file, found))

    def open(self, paths: Sequence[Path]) -> Iterator[Series | str]:
        """The series in one patient's files of one day; and for each file that is left out, the reason."""
        raise NotImplementedError


@contextmanager
def reading_image(path: Path, cause: str) -> Iterator[None]:
    """Turn a library's error into one that names the file. Its own message is dropped: it may quote a header."""
    try:
        yield
    except InputError:
        raise
    except ModuleNotFoundError as error:
        raise InputError(f'{path}: reading it needs {error.name}; run pip install ".[imaging]"') from None
    except Exception as error:
        detail = error.strerror if isinstance(error, OSError) and error.errno else type(error).__name__
        raise InputError(f"{path}: {cause} ({detail})") from None
