"""What every format does to its pixels."""

from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

import harness

Pixels = NDArray[np.uint8]

MAX_MEGAPIXELS = 80


def check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_MEGAPIXELS * 10**6:
        raise harness.InputError(f"{path}: {width:,} × {height:,} pixels is over the limit of {MAX_MEGAPIXELS} million")


def on_white(image: PIL.Image.Image) -> PIL.Image.Image:
    """An RGBA image as RGB. A plain conversion would turn what is transparent black."""
    white = PIL.Image.new("RGB", image.size, "white")
    white.paste(image, mask=image)
    return white


def stretch(values: NDArray[Any], low: float, high: float) -> NDArray[np.float64]:
    """0 at or below `low`, 1 above `high`, and a straight line between."""
    if high <= low:
        return (values > low).astype(np.float64)
    return np.clip((values.astype(np.float64) - low) / (high - low), 0, 1)


def eight_bits(shades: NDArray[np.float64]) -> Pixels:
    return np.rint(shades * 255).astype(np.uint8)
