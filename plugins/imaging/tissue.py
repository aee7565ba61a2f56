"""Tells stained tissue from glass, pen and paper, by colour, in a small view of a slide."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .pixels import Pixels

Mask = NDArray[np.bool_]


def find_tissue(view: Pixels) -> Mask:
    """True where an RGB view has the pink, purple, pale blue or brown of a stain.

    The thresholds are fixed. One fitted to the slide, such as Otsu's, loses pale tissue beside dark tissue or ink.
    """
    red, green, blue = (view[..., channel] * np.float32(255 / white) for channel, white in enumerate(_glass(view)))
    lightest = np.maximum(np.maximum(red, green), blue)
    darkest = np.minimum(np.minimum(red, green), blue)
    colour = lightest - darkest
    stained = colour > np.maximum(8, 0.15 * (255 - darkest))  # glass edges, dust and shadows are grey
    ink = (
        (lightest < 60)
        | ((green > red + 15) & (green > blue - 10))
        | ((blue > red + 70) & (green > red - 10))
        | ((red > green + 110) & (red > blue + 110))
        | ((green > blue + 30) & (red - green < 0.3 * (green - blue)))
    )  # black, green, blue, red and yellow
    ink |= _solid(stained & (np.abs(blue - green) < 0.15 * (red - green)))  # faint red pen: less blue than eosin
    return _solid(stained & ~grow(ink, 1))


def surroundings(tissue: Mask) -> Mask:
    """The tissue with its holes, such as fat, and a narrow margin."""
    return np.asarray(ndimage.binary_fill_holes(grow(tissue, 1 + max(tissue.shape) // 200)))


def grow(mask: Mask, pixels: int) -> Mask:
    return np.asarray(ndimage.maximum_filter(mask, 2 * pixels + 1))


def _solid(mask: Mask) -> Mask:
    """Without specks and thin lines."""
    return grow(~grow(~mask, 1), 1)


def _glass(view: Pixels) -> NDArray[np.float64]:
    """The colour of empty glass, which scanners tint. Pure white is what was not scanned."""
    sample = view[::4, ::4].reshape(-1, 3)
    scanned = sample[sample.min(axis=1) < 255]
    if not len(scanned):
        return np.full(3, 255.0)
    # Whole pixels are ranked, since a coloured label can be lighter than the glass in one channel.
    darkest = scanned.min(axis=1)
    low, high = np.percentile(darkest, [93, 97], method="nearest")
    glass = np.median(scanned[(low <= darkest) & (darkest <= high)], axis=0)
    is_tissue = glass.min() < 180 or np.ptp(glass) > 25 or glass[1] < min(glass[0], glass[2]) - 8
    return np.full(3, 255.0) if is_tissue else glass
