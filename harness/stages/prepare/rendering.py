"""Renders one patient's files of one modality: shares out the quota, then encodes and stores each image."""

import hashlib
import io
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from harness.config.images import ImageSettings
from harness.files import writing_atomically
from harness.plugin.renderer import Renderer, Series, reading_image

_WRITING = threading.Lock()
"""Held while an image is written, since two patients can have the very same one."""


class _Opened(NamedTuple):
    series: Series
    visit: int


def render(
    modality: str, file_groups: Sequence[tuple[Renderer, list[Path]]], settings: ImageSettings, folder: Path
) -> dict[str, Any]:
    """Store the images in `folder`, and return the record of them."""
    started = time.perf_counter()
    opened: list[_Opened] = []
    left_out: Counter[str] = Counter()
    for visit, (renderer, paths) in enumerate(file_groups):
        with reading_image(paths[0], "it cannot be opened"):
            for found in renderer.open(paths):
                if isinstance(found, str):
                    left_out[found] += 1
                else:
                    opened.append(_Opened(found, visit))

    # Where there is not room for all, the latest come first, and of those the largest.
    favoured = sorted(opened, key=lambda item: (-item.visit, -item.series.size))
    tiled = modality == "pathology"
    shares = share_out(settings.tiles if tiled else settings.radiology, [item.series.size for item in favoured])
    counts = dict(zip(map(id, favoured), shares, strict=True))
    whole = [id(item) for item in favoured if item.series.thumbnail is not None][: settings.thumbnails * tiled]

    images = []
    numbers: Counter[str] = Counter()
    for item in opened:
        series = item.series
        count = counts[id(item)]
        if not count and id(item) not in whole:
            continue
        numbers[series.kind] += 1
        name = f"{series.kind} {numbers[series.kind]}"
        for caption, pixels in _captioned(series, name, count, id(item) in whole, file_groups[item.visit][1][0]):
            is_tile = tiled and pixels.shape[:2] == (settings.tile_pixels,) * 2
            side = settings.tile_pixels if is_tile else settings.max_pixels
            file, about = _store(pixels, side, settings.max_kilobytes * 1000, folder)
            images.append({"file": file, "visit": item.visit, "about": about | {"caption": caption}})
    return {"images": images, "left_out": dict(left_out), "seconds": time.perf_counter() - started}


def share_out(quota: int, sizes: Sequence[int]) -> list[int]:
    """Divide `quota` among series of these sizes, as equally as the sizes allow. Earlier ones get the remainder."""
    shares = [0] * len(sizes)
    quota = min(quota, sum(sizes))
    while quota:
        for position, size in enumerate(sizes):
            if quota and shares[position] < size:
                shares[position] += 1
                quota -= 1
    return shares


def _captioned(
    series: Series, name: str, count: int, whole: bool, path: Path
) -> Iterator[tuple[str, NDArray[np.uint8]]]:
    if whole and series.thumbnail is not None:
        yield f"{name}, thumbnail", series.thumbnail
    with reading_image(path, "it cannot be rendered"):
        for number, pixels in zip(range(1, count + 1), series.render(count) if count else (), strict=True):
            if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
                raise TypeError("a renderer gives 8-bit grey or RGB arrays")
            yield ", ".join(filter(None, [name, f"{series.unit} {number} of {count}", series.detail])), pixels


def _store(pixels: NDArray[np.uint8], side: int, limit: int, folder: Path) -> tuple[str, dict[str, Any]]:
    image, kind, data = next(found for found in _encodings(pixels, side) if len(found[2]) <= limit)
    digest = hashlib.sha256(data).hexdigest()
    name = f"{digest}.{kind}"
    with _WRITING, writing_atomically(folder / name) as draft:
        draft.write_bytes(data)
    size = {"width": image.width, "height": image.height, "size": len(data)}
    return name, {"digest": digest, "media_type": f"image/{kind}", **size}


def _encodings(pixels: NDArray[np.uint8], side: int) -> Iterator[tuple[PIL.Image.Image, str, bytes]]:
    """Ever smaller encodings. Grey is tried without loss first; for tissue that would take seven times the bytes."""
    whole = PIL.Image.fromarray(pixels)
    options: list[tuple[str, dict[str, int]]] = [("png", {"compress_level": 3})] if pixels.ndim == 2 else []
    options += [("jpeg", {"quality": quality}) for quality in (90, 80, 70)]
    while True:
        image = whole.copy()
        image.thumbnail((side, side), PIL.Image.Resampling.LANCZOS)
        for kind, settings in options:
            buffer = io.BytesIO()
            image.save(buffer, kind, **settings)
            yield image, kind, buffer.getvalue()
        side = max(image.size) * 4 // 5
