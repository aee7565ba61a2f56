"""Which file is in which format. The libraries are imported only when a file is opened."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import harness

_SLIDES = (".bif", ".czi", ".mrxs", ".ndpi", ".scn", ".svs", ".svslide", ".tif", ".tiff", ".vms", ".vmu")
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class Pictures(harness.Renderer):
    """Plain JPEG and PNG pictures, for pathology or radiology."""

    priority = -1

    def claims(self, path: Path, start: bytes) -> bool:
        return start.startswith((b"\xff\xd8\xff", b"\x89PNG"))

    def open(self, paths: Sequence[Path]) -> Iterator[harness.Series | str]:
        from .pictures import PictureSet

        yield PictureSet(paths)


class Slides(harness.Renderer):
    """Whole-slide images that OpenSlide reads, for pathology. Needs the imaging extra."""

    modalities = ("pathology",)
    priority = -2

    def claims(self, path: Path, start: bytes) -> bool:
        return path.is_file() and (start.startswith(_TIFF) or path.suffix.lower() in _SLIDES)

    def files(self, path: Path) -> list[Path]:
        """MIRAX keeps its pixels in a folder beside the file."""
        return [path, *super().files(path.with_suffix(""))] if path.suffix.lower() == ".mrxs" else [path]

    def open(self, paths: Sequence[Path]) -> Iterator[harness.Series | str]:
        from .slides import Slide

        for path in paths:
            slide = Slide(path, self.settings)
            yield slide if slide.size else "slide in which no tissue was found"


class Dicom(harness.Renderer):
    """DICOM files, and folders that hold one study, for radiology. Needs the imaging extra."""

    modalities = ("radiology",)
    priority = -2

    def claims(self, path: Path, start: bytes) -> bool:
        return path.is_dir() or start[128:132] == b"DICM" or path.suffix.lower() == ".dcm"

    def open(self, paths: Sequence[Path]) -> Iterator[harness.Series | str]:
        from .dicom_series import find_series

        return find_series({path: self.files(path) for path in paths}, self.settings)
