"""Finds labels in a small view of a slide. Coloured paper can have a stain's colour, but it has no texture."""

from collections.abc import Callable, Iterator

import numpy as np
import PIL.Image
from PIL import ImageDraw
from scipy import ndimage, spatial

from .pixels import Pixels
from .spread import spread
from .tissue import Mask, grow

FLAT = 0.04
"""Paper varies by less than this share of its depth of colour. Fading leaves the share of tissue as it was."""
_WINDOW = 5
_MARGIN = 4
_PROBES = 24

_Box = tuple[slice, ...]


def find_paper(view: Pixels, stained: Mask, close_up: Callable[[int, int], Pixels] | None = None) -> Mask:
    """True on each label, with all that its outline encloses.

    `stained` is what has the colour of tissue. `close_up` enlarges the few pixels around a row and column.
    """
    least = max(100, stained.size // 1000)
    paper = np.zeros_like(stained)
    flat = _flat(view) & ~grow(~stained, _WINDOW // 2)
    for box, region in _parts(grow(flat, _MARGIN), flat, least):
        outline = _hull(region)
        ground = region & flat[box]
        if not _is_plain(view[box], ground, outline) or _has_nuclei(view[box], ground, outline):
            continue
        # At low resolution a uniform organ is as flat as paper. Paper has texture too, so a rectangle is always paper.
        if close_up and not _is_rectangle(outline):
            places = np.argwhere(ground) + [part.start for part in box]
            probes = places[spread(np.arange(len(places)), _PROBES)].tolist()
            if sum(_has_texture(close_up(row, column)) for row, column in probes) >= _PROBES - 1:
                continue
        paper[box] |= outline

    # A white label in a coloured frame would pass for a hole in the tissue.
    holes = ndimage.binary_fill_holes(grow(stained, 1)) & ~grow(stained, 1)
    red, green, blue = np.moveaxis(view, 2, 0)
    lightest = np.maximum(np.maximum(red, green), blue)
    darkest = np.minimum(np.minimum(red, green), blue)
    writing = (lightest < 160) & (lightest - darkest < 20)
    for box, hole in _parts(holes, holes & writing, least // 20):
        if hole.sum() > max(4 * least, 0.85 * (outline := _hull(hole)).sum()):
            paper[box] |= outline
    if not paper.any():
        return paper

    # The rim of a label, and writing that runs off it, are no tissue either.
    pieces, _ = ndimage.label(stained | grow(paper, 2))
    mostly_paper = np.bincount(pieces.ravel(), paper.ravel()) > 0.5 * np.bincount(pieces.ravel())
    return grow(paper | mostly_paper[pieces] & grow(paper, max(paper.shape) // 25), 1)


def _flat(view: Pixels) -> Mask:
    """Where the colour hardly varies. It is judged in the green channel, which every stain absorbs."""
    green = view[..., 1].astype(np.float32)
    mean = ndimage.uniform_filter(green, _WINDOW)
    variance = ndimage.uniform_filter(green**2, _WINDOW) - mean**2
    depth = 255 - np.minimum(np.minimum(view[..., 0], view[..., 1]), view[..., 2])
    return np.asarray(variance < np.maximum(1, FLAT * depth) ** 2)


def _parts(mask: Mask, counted: Mask, least: int) -> Iterator[tuple[_Box, Mask]]:
    """Each connected part of `mask` that has at least `least` pixels of `counted`, cut to its box."""
    numbers, _ = ndimage.label(mask)
    boxes = ndimage.find_objects(numbers)
    for index in np.flatnonzero(np.bincount(numbers[counted])[1:] >= least):
        yield boxes[index], numbers[boxes[index]] == index + 1


def _hull(region: Mask) -> Mask:
    edge = np.argwhere(region & ~ndimage.binary_erosion(region))[:, ::-1]
    image = PIL.Image.new("1", region.shape[::-1])
    corners = edge[spatial.ConvexHull(edge, qhull_options="QJ").vertices]
    ImageDraw.Draw(image).polygon(corners.ravel().tolist(), 1)
    return np.asarray(np.asarray(image) | region)


def _is_rectangle(outline: Mask) -> bool:
    """At any angle. An ellipse fills 79% of its box."""
    edge = np.argwhere(outline & ~ndimage.binary_erosion(outline))
    turns = np.radians(np.arange(180))
    widths = np.ptp(edge @ [np.cos(turns), np.sin(turns)], axis=0) + 1
    return bool(outline.sum() > 0.9 * (widths[:90] * widths[90:]).min())


def _has_texture(patch: Pixels) -> bool:
    return bool(patch[..., 1].std() > max(2, 2 * FLAT * (255 - patch.mean(axis=(0, 1)).min())))


def _is_plain(view: Pixels, ground: Mask, outline: Mask) -> bool:
    """Much of a label is flat or, between close lines of print, of one colour. Tissue is smooth only in patches."""
    colour = np.median(view[ground][::7], axis=0)
    alike = np.abs(view[outline][::7] - colour).max(axis=1) <= max(2, 2 * FLAT * (255 - colour.min()))
    return bool(ground.sum() > 0.4 * outline.sum() or alike.mean() > 0.45)


def _has_nuclei(view: Pixels, ground: Mask, outline: Mask) -> bool:
    """Whether the marks on a flat ground are round, coloured and all over it, like cells and unlike print."""
    colour = np.median(view[ground][::7], axis=0)
    marks, count = ndimage.label(outline & (view[..., 1] < 0.75 * colour[1]))
    if not count:
        return False
    sides = np.array([[part.stop - part.start for part in box] for box in ndimage.find_objects(marks)])
    numbers = marks[marks > 0] - 1
    values = view[marks > 0]
    areas = np.bincount(numbers)
    coloured = np.bincount(numbers, np.ptp(values, axis=1)) / areas > np.ptp(colour)  # black print only dulls paper
    nuclei = coloured & (areas > 0.65 * sides.prod(axis=1)) & (sides.max(axis=1) < 2 * sides.min(axis=1))
    near = grow(np.append(False, nuclei)[marks], max(12, max(ground.shape) // 20))
    return bool(nuclei.mean() > 0.4 and near[ground].mean() > 0.8)
