"""Plain JPEG and PNG files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ImageOps

import harness

from .pixels import Pixels, check_size, eight_bits, on_white, stretch
from .spread import spread


class PictureSet(harness.Series):
    """One day's pictures, in the order of their paths."""

    kind = "set"
    unit = "picture"

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self.size = len(paths)
        for path in paths:
            with _opened(path) as picture:
                check_size(path, *picture.size)

    def render(self, count: int) -> Iterator[Pixels]:
        for index in spread(range(self.size), count):
            with _opened(self._paths[index]) as picture:
                pixels = _pixels(ImageOps.exif_transpose(picture))
            yield pixels


@contextmanager
def _opened(path: Path) -> Iterator[PIL.Image.Image]:
    with harness.reading_image(path, "the picture is damaged or too large"), PIL.Image.open(path) as picture:
        yield picture


def _pixels(picture: PIL.Image.Image) -> Pixels:
    if picture.mode.startswith("I"):  # 16 bits, which a conversion would clip
        values = np.asarray(picture)
        return eight_bits(stretch(values, float(values.min()), float(values.max())))
    if picture.has_transparency_data:
        return np.asarray(on_white(picture.convert("RGBA")))
    return np.asarray(picture.convert("L" if picture.mode in ("1", "L") else "RGB"))
