"""One picture of all the images that a model gets."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

import PIL.Image
from PIL import ImageDraw, ImageFont, ImageOps

from harness.files import writing_atomically
from harness.plugin.case import Image

_SIDE = 220
_GAP = 10
_CAPTION = 50
_MAX_COLUMNS = 9


def contact_sheet(images: Sequence[Image], path: Path) -> None:
    """Write a PNG file with each stored image, in order, above its caption, modality, day and size."""
    columns = min(_MAX_COLUMNS, max(1, math.ceil(math.sqrt(1.5 * len(images)))), len(images) or 1)
    width = _SIDE + _GAP
    height = _SIDE + _CAPTION + _GAP
    rows = math.ceil(len(images) / columns) or 1
    sheet = PIL.Image.new("RGB", (columns * width + _GAP, rows * height + _GAP), "#e4e7eb")
    draw = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(12)
    if not images:
        draw.text((_GAP, _GAP), "This case has no images.", "black", font)
    for position, image in enumerate(images):
        row, column = divmod(position, columns)
        left = _GAP + column * width
        top = _GAP + row * height
        with PIL.Image.open(image.file) as stored:
            small = ImageOps.contain(stored.convert("RGB"), (_SIDE, _SIDE), PIL.Image.Resampling.LANCZOS)
        sheet.paste(small, (left + (_SIDE - small.width) // 2, top + (_SIDE - small.height) // 2))
        day = "undated" if image.day is None else f"day {image.day}"
        lines = textwrap.wrap(image.caption, 36, max_lines=2, placeholder="...")
        lines.append(f"{image.modality}, {day}, {image.width} x {image.height}")
        draw.multiline_text((left, top + _SIDE + 3), "\n".join(lines), "black", font, spacing=3)
    with writing_atomically(path) as draft:
        sheet.save(draft, "png")
