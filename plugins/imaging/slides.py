"""A slide's thumbnail and tiles. Tissue is found at low resolution, and only the chosen tiles are decoded.

Nothing here touches a slide's associated images, which hold its label, or any property but its scale and bounds.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import openslide
import PIL.Image
from numpy.typing import NDArray

import harness

from .levels import is_true_level
from .paper import find_paper
from .pixels import Pixels, on_white
from .spread import spread
from .tissue import Mask, find_tissue, surroundings

MAX_SCANNED_MEGAPIXELS = 500
MOSTLY_TISSUE = 0.5
SOME_TISSUE = 0.1
_VIEW = 2048
_BLOCK = 2048


class Slide(harness.Series):
    """The squares of a grid that hold tissue."""

    kind = "slide"
    unit = "tile"

    def __init__(self, path: Path, settings: harness.ImageSettings) -> None:
        self._path = path
        with self._opened() as slide:
            bounds = zip(("x", "y", "width", "height"), (0, 0, *slide.dimensions), strict=True)
            box = [int(slide.properties.get(f"openslide.bounds-{name}", default)) for name, default in bounds]
            self._origin = (box[0], box[1])
            extent = (box[2], box[3])
            microns = microns_per_pixel(slide.properties)
            shrink = max(1, settings.microns_per_pixel / microns) if microns else 1
            view_shrink = max(0.5, max(extent) / _VIEW)
            self._levels = {0: 1.0}
            for level, factor in enumerate(slide.level_downsamples):
                wanted = level > 0 and factor <= max(2 * view_shrink, 1.05 * shrink)
                if wanted and is_true_level(slide, level, partial(self._read, slide)):
                    self._levels[level] = factor
            view = self._read(slide, self._origin, extent, view_shrink, slack=2)
            small = np.asarray(view.reduce(2) if max(view.size) > _VIEW / 2 else view)
            stained = find_tissue(small)
            scale = max(extent) / max(small.shape[:2])
            paper = find_paper(small, stained, partial(self._close_up, slide, scale) if scale >= 8 else None)

        shrink = next((level for level in self._levels.values() if abs(level / shrink - 1) < 0.05), shrink)
        self._shrink = shrink
        self._side = min(round(settings.tile_pixels * shrink), *extent)
        self._pixels = min(settings.tile_pixels, math.ceil(self._side / shrink))
        self.detail = f"{microns * self._side:.0f} microns across" if microns else "scale unknown"

        tissue = stained & ~paper
        shares = _shares(tissue, extent, self._side) * (_shares(paper, extent, self._side) == 0)
        self._squares = _in_z_order(np.argwhere(shares >= SOME_TISSUE))
        self._shares = shares[tuple(self._squares.T)]
        self.size = len(self._squares)
        if self.size and settings.thumbnails:
            self.thumbnail = _only_tissue(view, surroundings(tissue) & ~paper, settings.max_pixels)

    def render(self, count: int) -> Iterator[Pixels]:
        best = np.flatnonzero(self._shares >= MOSTLY_TISSUE)
        if len(best) < count:
            best = np.sort(np.argsort(-self._shares, kind="stable")[:count])
        with self._opened() as slide:
            for row, column in self._squares[best[spread(range(len(best)), count)]].tolist():
                corner = self._origin[0] + column * self._side, self._origin[1] + row * self._side
                tile = self._read(slide, corner, (self._side, self._side), self._shrink)
                yield np.asarray(tile.resize((self._pixels, self._pixels), PIL.Image.Resampling.LANCZOS))

    @contextmanager
    def _opened(self) -> Iterator[openslide.OpenSlide]:
        cause = "the slide is damaged, or is not a tiled image that OpenSlide reads"
        with harness.reading_image(self._path, cause), openslide.OpenSlide(self._path) as slide:
            yield slide

    def _close_up(self, slide: openslide.OpenSlide, scale: float, row: int, column: int) -> Pixels:
        """Four pixels across of a view that is `scale` times smaller, at a size that averages out a sensor's noise."""
        corner = self._origin[0] + round((column - 1.5) * scale), self._origin[1] + round((row - 1.5) * scale)
        return np.asarray(self._read(slide, corner, (round(4 * scale),) * 2, max(2, scale / 16)))

    def _read(
        self,
        slide: openslide.OpenSlide,
        corner: tuple[int, int],
        extent: tuple[int, int],
        shrink: float,
        slack: float = 1.01,
    ) -> PIL.Image.Image:
        """A region of level 0, about `shrink` times smaller. It is read in blocks, from the coarsest level that
        is within `slack` of being fine enough, so that memory does not depend on which levels the file has."""
        level = max(level for level, factor in self._levels.items() if factor <= shrink * slack)
        factor = self._levels[level]
        width, height = (max(1, round(length / factor)) for length in extent)
        if width * height > MAX_SCANNED_MEGAPIXELS * 10**6:
            raise harness.InputError(
                f"{self._path}: the slide has no level below {MAX_SCANNED_MEGAPIXELS} million pixels; "
                "save it as a pyramid"
            )
        step = max(1, int(shrink * slack / factor))
        block = step * max(1, _BLOCK // step)
        region = PIL.Image.new("RGB", (math.ceil(width / step), math.ceil(height / step)))
        for top in range(0, height, block):
            for left in range(0, width, block):
                place = corner[0] + round(left * factor), corner[1] + round(top * factor)
                part = slide.read_region(place, level, (min(block, width - left), min(block, height - top)))
                region.paste(on_white(part).reduce(step), (left // step, top // step))
        return region


def microns_per_pixel(properties: Mapping[str, str]) -> float | None:
    """The stated scale if a scanner could have it and the objective agrees; else the objective's usual one."""
    stated = float(properties.get(openslide.PROPERTY_NAME_MPP_X, 0))
    power = float(properties.get(openslide.PROPERTY_NAME_OBJECTIVE_POWER, 0))
    if 2 <= power <= 100:
        return stated if 1 / 3 < stated * power / 10 < 3 else 10 / power
    return stated if 0.1 <= stated <= 2.1 else None


def _shares(tissue: Mask, extent: tuple[int, int], side: int) -> NDArray[np.float32]:
    """The share of tissue in each whole square of the grid."""
    columns, rows = (length // side for length in extent)
    mask = PIL.Image.fromarray(tissue.astype(np.float32))
    box = (0, 0, mask.width * (columns * side / extent[0]), mask.height * (rows * side / extent[1]))
    return np.asarray(mask.resize((columns, rows), PIL.Image.Resampling.BOX, box))


def _in_z_order(squares: NDArray[np.intp]) -> NDArray[np.intp]:
    """The squares in Z order (Morton order), which keeps neighbours together, so that even steps cover the tissue."""
    order = np.zeros(len(squares), dtype=np.int64)
    for bit in range(20):
        order |= (squares[:, 0] >> bit & 1) << (2 * bit + 1) | (squares[:, 1] >> bit & 1) << (2 * bit)
    return squares[np.argsort(order)]


def _only_tissue(view: PIL.Image.Image, shown: Mask, side: int) -> Pixels:
    """Cropped to the tissue and white elsewhere, since writing on the glass or a scanned label can name the patient."""
    keep = PIL.Image.fromarray(shown).convert("L").resize(view.size, PIL.Image.Resampling.BILINEAR)
    thumbnail = PIL.Image.composite(view, PIL.Image.new("RGB", view.size, "white"), keep).crop(keep.getbbox())
    thumbnail.thumbnail((side, side), PIL.Image.Resampling.LANCZOS)
    return np.asarray(thumbnail)
