"""From a frame's stored values to what a viewer shows: DICOM PS3.3, C.11."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels.processing import apply_color_lut

from .dicom_decoding import decode
from .pixels import Pixels, eight_bits, stretch

Values = NDArray[np.float64]


class Frame:
    """One frame of a file. In an enhanced file its attributes are in the functional groups."""

    def __init__(self, path: Path, header: Dataset, index: int) -> None:
        self.path = path
        self.header = header
        self.index = index

    def group(self, name: str) -> Dataset:
        """The item of the sequence `name` that applies to this frame, else the header itself."""
        for groups, index in (("PerFrameFunctionalGroupsSequence", self.index), ("SharedFunctionalGroupsSequence", 0)):
            items = self.header.get(groups)
            found = items[index].get(name) if items else None
            if found:
                item: Dataset = found[0]
                return item
        return self.header

    def shown(self, default_range: Callable[[], tuple[float, float]]) -> Pixels:
        """`default_range` gives the values for black and white if the file has no window."""
        stored = decode(self.path, self.header, self.index)
        header = self.header
        if header.PhotometricInterpretation == "PALETTE COLOR":
            colours = apply_color_lut(stored, header)[..., :3]
            pixels = eight_bits(colours / (255 if colours.max() < 256 else 65535))
        elif stored.ndim == 3:
            pixels = eight_bits(stored / (2**header.BitsStored - 1))
        else:
            shades = self._windowed(self._rescaled(stored), default_range)
            if header.PhotometricInterpretation == "MONOCHROME1" or header.get("PresentationLUTShape") == "INVERSE":
                shades = 1 - shades
            pixels = eight_bits(np.where(self._padding(stored), 0, shades))
        return self._with_square_pixels(pixels)

    def values(self) -> Values:
        """The rescaled values that are not padding."""
        stored = decode(self.path, self.header, self.index)
        return self._rescaled(stored[~self._padding(stored)])

    def _rescaled(self, stored: NDArray[Any]) -> Values:
        rule = self.group("PixelValueTransformationSequence")
        tables = rule.get("ModalityLUTSequence")
        if tables:
            return self._look_up(stored, tables[0])
        slope = _numbers(rule, "RescaleSlope") or [1]
        intercept = _numbers(rule, "RescaleIntercept") or [0]
        return stored.astype(np.float64) * slope[0] + intercept[0]

    def _windowed(self, values: Values, default_range: Callable[[], tuple[float, float]]) -> Values:
        """Shades from 0 to 1, by the file's first lookup table or window."""
        rule = self.group("FrameVOILUTSequence")
        tables = rule.get("VOILUTSequence")
        if tables:
            entries = self._entries(tables[0])
            return stretch(self._look_up(values, tables[0]), entries.min(), entries.max())
        centres = _numbers(rule, "WindowCenter")
        widths = _numbers(rule, "WindowWidth")
        if not (centres and widths and widths[0] > 0):
            return stretch(values, *default_range())
        centre = centres[0]
        width = widths[0]
        function = rule.get("VOILUTFunction")
        if function == "SIGMOID":
            return np.asarray((1 + np.tanh(2 * (values - centre) / width)) / 2)
        exact = function == "LINEAR_EXACT" or width < 1
        return stretch(values, centre - width / 2, centre + width / 2 - (0 if exact else 1))

    def _look_up(self, values: NDArray[Any], table: Dataset) -> Values:
        entries = self._entries(table)
        return entries.take(values.astype(np.int64) - int(table.LUTDescriptor[1]), mode="clip")

    def _entries(self, table: Dataset) -> Values:
        data = table.LUTData
        if isinstance(data, bytes):
            order = "<" if self.header.file_meta.TransferSyntaxUID.is_little_endian else ">"
            data = np.frombuffer(data, f"{order}u{len(data) // (table.LUTDescriptor[0] or 2**16)}")
        return np.array(data, dtype=np.float64, ndmin=1)

    def _padding(self, stored: NDArray[Any]) -> NDArray[np.bool_]:
        ends = _numbers(self.header, "PixelPaddingValue")
        if not ends:
            return np.zeros(stored.shape, dtype=np.bool_)
        ends += _numbers(self.header, "PixelPaddingRangeLimit")
        typed = np.array(ends, dtype=np.int64).astype(stored.dtype)  # a signed value is often written unsigned
        return np.asarray((stored >= typed.min()) & (stored <= typed.max()))

    def _with_square_pixels(self, pixels: Pixels) -> Pixels:
        spacing = _numbers(self.group("PixelMeasuresSequence"), "PixelSpacing")
        spacing = spacing or _numbers(self.header, "PixelAspectRatio")
        if len(spacing) != 2 or min(spacing) <= 0 or not 1.01 < max(spacing) / min(spacing) <= 20:
            return pixels
        height, width = (round(n * step / min(spacing)) for n, step in zip(pixels.shape, spacing, strict=False))
        return np.asarray(PIL.Image.fromarray(pixels).resize((width, height), PIL.Image.Resampling.BICUBIC))

    def place(self) -> tuple[tuple[float, ...], float] | None:
        """The slice's normal, and its distance along that normal in millimetres."""
        axes = _numbers(self.group("PlaneOrientationSequence"), "ImageOrientationPatient")
        corner = _numbers(self.group("PlanePositionSequence"), "ImagePositionPatient")
        if len(axes) != 6 or len(corner) != 3:
            return None
        normal = np.cross(axes[:3], axes[3:])
        return tuple(normal.tolist()), float(normal @ corner)


def _numbers(dataset: Dataset, name: str) -> list[float]:
    """An attribute that may be absent, empty, one number or a list."""
    value = dataset.get(name)
    return [] if value in (None, "") else np.array(value, dtype=np.float64, ndmin=1).tolist()
