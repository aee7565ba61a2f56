"""Decodes one frame of a DICOM file."""

import os
import threading
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from pydicom import Dataset, dcmread, uid
from pydicom.pixels.utils import pixel_array

import harness

_BY_PILLOW = (uid.JPEGBaseline8Bit, uid.JPEG2000Lossless, uid.JPEG2000)
_thread = threading.local()


def decode(path: Path, header: Dataset, index: int) -> NDArray[Any]:
    syntax = header.file_meta.TransferSyntaxUID
    cause = "its pixels are damaged or missing"
    if syntax == uid.JPEGExtended12Bit:
        cause += ", or are 12-bit JPEG, which needs pip install pylibjpeg pylibjpeg-libjpeg"
    with harness.reading_image(path, cause):
        if syntax in _BY_PILLOW and (header.SamplesPerPixel == 1 or header.BitsStored <= 8):
            return pixel_array(path, index=index, decoding_plugin="pillow")
        if syntax.is_compressed and syntax != uid.RLELossless:
            stored: NDArray[Any] = _worker().submit(pixel_array, path, index=index).result()
            return stored
        source = dcmread(path) if syntax.is_deflated else path
        return pixel_array(source, index=index, decoding_plugin="pydicom" if syntax.is_compressed else "")


def _worker() -> Any:
    """A process for GDCM, which holds the GIL and aborts on damaged data. One per thread, so a crash names its file."""
    if not hasattr(_thread, "worker"):
        from loky import ProcessPoolExecutor

        _thread.worker = ProcessPoolExecutor(1, initializer=_silence)
    return _thread.worker


def _silence() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
