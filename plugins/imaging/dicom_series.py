"""Sorts DICOM files into series by their headers. Only the chosen slices are decoded."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.misc import is_dicom

import harness

from .dicom_dates import Occasion, reason_to_refuse
from .dicom_display import Frame
from .dicom_kinds import kind_of, reason_to_leave_out
from .pixels import Pixels, check_size
from .spread import spread

MAX_FRAMES = 20_000
SOFT_TISSUE = (-160.0, 239.0)
"""Hounsfield units: the window of centre 40 and width 400."""
_DAMAGED = "its DICOM header is damaged or missing"


class _Slice(NamedTuple):
    number: int
    instance: str
    frame: int
    place: tuple[tuple[float, ...], float] | None
    path: Path


def find_series(rows: Mapping[Path, Sequence[Path]], settings: harness.ImageSettings) -> Iterator[harness.Series | str]:
    """`rows` gives the files behind each row's path. One series may be listed a file to a row."""
    series: dict[tuple[int, str, str], dict[object, _Slice]] = defaultdict(dict)
    for path, files in rows.items():
        occasions = set()
        any_dicom = False
        for file in files:
            with harness.reading_image(file, _DAMAGED):
                if file != path and file.suffix.lower() != ".dcm" and not is_dicom(file):
                    yield "file in a DICOM folder that is not DICOM"
                    continue
                header = dcmread(file, stop_before_pixels=True, force=True)
                any_dicom = True
                reason = reason_to_leave_out(header, allow_text=settings.allow_burned_in_text)
                if reason:
                    yield reason
                    continue
                occasions.add(Occasion.of(header))
                key = _whole(header, "SeriesNumber"), str(header.get("SeriesInstanceUID")), str(kind_of(header))
                series[key] |= {found[:-1]: found for found in _slices(file, header)}  # a copy counts once
            mixed = reason_to_refuse(occasions)
            if mixed:
                raise harness.InputError(
                    f"{path} holds {mixed}, and the gate knows only its row's date; "
                    "give each study, or each day of a study, its own row"
                )
        if not any_dicom:
            raise harness.InputError(f"{path} holds no DICOM file")
    for (_, _, kind), slices in sorted(series.items()):
        yield Scan(kind, list(slices.values()))


class Scan(harness.Series):
    """One series, in order along the slice normal. One that is no single stack keeps its instance order."""

    def __init__(self, kind: str, slices: list[_Slice]) -> None:
        self.kind = f"{kind} series"
        self.size = len(slices)
        self._is_ct = kind == "CT"
        slices.sort(key=lambda found: found[:3])
        places = [found.place for found in slices if found.place]
        distances = np.arange(len(slices), dtype=np.float64)
        if len(places) == len(slices) and np.ptp([normal for normal, _ in places], axis=0).max() < 0.01:
            measured = np.array([distance for _, distance in places])
            distances = measured if np.ptp(measured) > 0.01 else distances
        order = np.argsort(distances, kind="stable")
        self._slices = [slices[index] for index in order]
        self._distances = distances[order]

    def render(self, count: int) -> Iterator[Pixels]:
        default_range = cache(self._default_range)
        for frame in self._frames(count):
            with harness.reading_image(frame.path, _DAMAGED):
                pixels = frame.shown(default_range)
            yield pixels

    def _frames(self, count: int) -> Iterator[Frame]:
        """Evenly spaced in millimetres, since the gaps within a series can vary."""
        chosen = [self._slices[index] for index in spread(self._distances, count)]
        for path, slices in groupby(chosen, lambda found: found.path):
            header = dcmread(path, stop_before_pixels=True)
            yield from (Frame(path, header, found.frame) for found in slices)

    def _default_range(self) -> tuple[float, float]:
        """One range for the whole series, so that an empty slice is not stretched into noise."""
        if self._is_ct:
            return SOFT_TISSUE
        by_frame = (frame.values() for frame in self._frames(min(self.size, 9)))
        parts = [values for values in by_frame if values.size]
        sample = np.concatenate([values[:: 1 + values.size // 10**6] for values in parts] or [np.zeros(1)])
        low, high = np.percentile(sample, [0.1, 99.9])
        return float(low), float(high if high > low else sample.max())


def _slices(path: Path, header: Dataset) -> Iterator[_Slice]:
    check_size(path, header.Columns, header.Rows)
    frames = _whole(header, "NumberOfFrames") or 1
    if frames not in range(MAX_FRAMES + 1):
        raise harness.InputError(f"{path}: {frames:,} frames is outside the limit of {MAX_FRAMES:,}")
    number = _whole(header, "InstanceNumber")
    instance = str(header.get("SOPInstanceUID", path))
    return (_Slice(number, instance, index, Frame(path, header, index).place(), path) for index in range(frames))


def _whole(header: Dataset, name: str) -> int:
    return int(header.get(name) or 0)
