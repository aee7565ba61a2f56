"""Tells a slide's true pyramid levels from other pages of its file. In TIFF, a tiled label can look like a level."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import openslide
import PIL.Image

from .pixels import on_white
from .spread import spread

Reader = Callable[[tuple[int, int], tuple[int, int], float], PIL.Image.Image]
"""Reads a region of the levels that are known to be true, given its corner, extent and downsampling."""

_BLOCK = 256
_PATCH = 32
_COMPARED = (8, 8)
_PROBES = 11


class _Patch(NamedTuple):
    left: int
    top: int
    image: PIL.Image.Image
    contrast: float


def is_true_level(slide: openslide.OpenSlide, level: int, read_above: Reader) -> bool:
    """Whether it has the scan's shape, and the pixels of the level above both all over and where it has most detail.

    A white label and a slide that is mostly glass agree nearly everywhere, except at the writing.
    """
    (width, height) = slide.dimensions
    (w, h) = slide.level_dimensions[level]
    if abs(w * height / width - h) > 2 + 2 * height / width:
        return False
    factor = slide.level_downsamples[level]

    def agrees(patch: _Patch) -> bool:
        corner = round(patch.left * factor), round(patch.top * factor)
        above = read_above(corner, (round(patch.image.width * factor), round(patch.image.height * factor)), factor)
        ours, theirs = (np.asarray(i.resize(_COMPARED, PIL.Image.Resampling.BOX), float) for i in (patch.image, above))
        return bool(np.sqrt(np.mean((ours - theirs) ** 2)) < min(20, 4 + 0.6 * patch.contrast))

    patches = list(_patches(slide, level))
    all_over = [patches[index] for index in spread(range(len(patches)), min(_PROBES, len(patches)))]
    patches.sort(key=lambda patch: -patch.contrast)
    detailed = [patch for patch in patches[:_PROBES] if patch.contrast >= patches[0].contrast / 2]
    return all(2 * sum(map(agrees, probes)) > len(probes) for probes in (detailed, all_over))


def _patches(slide: openslide.OpenSlide, level: int) -> Iterator[_Patch]:
    """The patch of most contrast in each block of a small level, or in a sample of the blocks of a large one."""
    size = slide.level_dimensions[level]
    factor = slide.level_downsamples[level]
    most = 8 if max(size) <= 4096 else 4
    starts = [range(0, max(1, length - _PATCH + 1), _BLOCK) for length in size]
    lefts, tops = ([along[index] for index in spread(along, min(most, len(along)))] for along in starts)
    wide, high = (min(_PATCH, length) for length in size)
    for top in tops:
        for left in lefts:
            columns = min(_BLOCK, size[0] - left) // wide
            rows = min(_BLOCK, size[1] - top) // high
            place = round(left * factor), round(top * factor)
            block = on_white(slide.read_region(place, level, (columns * wide, rows * high)))
            contrast = np.asarray(block.convert("L"), np.float32).reshape(rows, high, columns, wide).std(axis=(1, 3))
            row, column = divmod(int(contrast.argmax()), columns)
            x = column * wide
            y = row * high
            yield _Patch(left + x, top + y, block.crop((x, y, x + wide, y + high)), float(contrast.max()))
