"""A slide's thumbnail and tiles. Tissue is found at low resolution, and only the chosen tiles are decoded.

Nothing here touches a slide's associated images, which hold its label, or any property but its scale and bounds.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import openslide
import PIL.Image
from numpy.typing import NDArray

import harness

from .pixels import Pixels, on_white
from .spread import spread
from .tissue import Mask, find_tissue, surroundings

MAX_SCANNED_MEGAPIXELS = 500
MOSTLY_TISSUE, SOME_TISSUE = 0.5, 0.1
_VIEW, _BLOCK = 2048, 2048


class Slide(harness.Series):
    """The squares of a grid that hold tissue."""

    kind, unit = "slide", "tile"

    def __init__(self, path: Path, settings: harness.ImageSettings) -> None:
        self._path = path
        with self._opened() as slide:
            self._levels = _true_levels(slide)
            bounds = zip(("x", "y", "width", "height"), (0, 0, *slide.dimensions), strict=True)
            box = [int(slide.properties.get(f"openslide.bounds-{name}", default)) for name, default in bounds]
            self._origin, extent = (box[0], box[1]), (box[2], box[3])
            microns = microns_per_pixel(slide.properties)
            view = self._read(slide, self._origin, extent, max(0.5, max(extent) / _VIEW), slack=2)

        shrink = max(1, settings.microns_per_pixel / microns) if microns else 1
        shrink = next((level for level in self._levels.values() if abs(level / shrink - 1) < 0.05), shrink)
        self._shrink, self._side = shrink, min(round(settings.tile_pixels * shrink), *extent)
        self._pixels = min(settings.tile_pixels, math.ceil(self._side / shrink))
        self.detail = f"{microns * self._side:.0f} microns across" if microns else "scale unknown"

        tissue = find_tissue(np.asarray(view.reduce(2) if max(view.size) > _VIEW / 2 else view))
        shares = _shares(tissue, extent, self._side)
        self._squares = _along_a_curve(np.argwhere(shares >= SOME_TISSUE))
        self._shares = shares[tuple(self._squares.T)]
        self.size = len(self._squares)
        if self.size and settings.thumbnails:
            self.thumbnail = _only_tissue(view, tissue, settings.max_pixels)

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


def _true_levels(slide: openslide.OpenSlide) -> dict[int, float]:
    """Each level's downsampling. In a generic TIFF a tiled label passes for a level, but has another shape."""
    width, height = slide.dimensions
    levels = enumerate(zip(slide.level_dimensions, slide.level_downsamples, strict=True))
    return {n: factor for n, ((w, h), factor) in levels if abs(w * height / width - h) <= 2 + 2 * height / width}


def _shares(tissue: Mask, extent: tuple[int, int], side: int) -> NDArray[np.float32]:
    """The share of tissue in each whole square of the grid."""
    columns, rows = (length // side for length in extent)
    mask = PIL.Image.fromarray(tissue.astype(np.float32))
    box = (0, 0, mask.width * (columns * side / extent[0]), mask.height * (rows * side / extent[1]))
    return np.asarray(mask.resize((columns, rows), PIL.Image.Resampling.BOX, box))


def _along_a_curve(squares: NDArray[np.intp]) -> NDArray[np.intp]:
    """In Z order, which keeps neighbours together: even steps along it cover the tissue evenly."""
    order = np.zeros(len(squares), dtype=np.int64)
    for bit in range(20):
        order |= (squares[:, 0] >> bit & 1) << (2 * bit + 1) | (squares[:, 1] >> bit & 1) << (2 * bit)
    return squares[np.argsort(order)]


def _only_tissue(view: PIL.Image.Image, tissue: Mask, side: int) -> Pixels:
    """Cropped to the tissue and white elsewhere, since writing on the glass or a scanned label can name the patient."""
    keep = PIL.Image.fromarray(surroundings(tissue)).convert("L").resize(view.size, PIL.Image.Resampling.BILINEAR)
    thumbnail = PIL.Image.composite(view, PIL.Image.new("RGB", view.size, "white"), keep).crop(keep.getbbox())
    thumbnail.thumbnail((side, side), PIL.Image.Resampling.LANCZOS)
    return np.asarray(thumbnail)
