"""Small slides and CT series for the simulated patients: drawings, in real pyramidal TIFF and DICOM files.

A higher grade has more and larger nuclei, and a higher tumour burden a larger mass.
"""

import hashlib
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import polars as pl
from numpy.typing import NDArray
from PIL import ImageDraw

import harness

FOLDER = Path("runs", "simulated-images")
TILE = 256
_SLIDE = (1536, 1024)
_SLICES = 8
_SLICE_PIXELS = 96
_SLICE_MM = 10.0
_PIXEL_MM = 4.0


def write_images(
    ids: pl.Series, grades: NDArray[Any], burdens: NDArray[Any], scanned: NDArray[np.bool_]
) -> tuple[pl.Series, pl.Series]:
    """The paths of the slides and of the CT folders. A cohort that has been written before is not written again."""
    content = Path(__file__).read_bytes() + grades.tobytes() + burdens.tobytes()
    digest = hashlib.sha256(content).hexdigest()[:12]
    folder = (FOLDER / digest).absolute()
    with harness.reading_image(folder, "the simulated images cannot be written"):
        if not (folder / "complete").exists():
            folder.mkdir(parents=True, exist_ok=True)
            for number, id in enumerate(ids):
                random = np.random.default_rng([int(digest, 16), number])
                _write_slide(folder / f"{id}.tiff", int(grades[number]), random)
                if scanned[number]:
                    _write_scan(folder / id, float(burdens[number]), random)
            (folder / "complete").touch()
    return f"{folder}/" + ids + ".tiff", f"{folder}/" + ids


def write_pyramid(path: Path, levels: Iterable[tuple[tuple[int, int], Iterable[bytes]]], microns: float) -> None:
    """`levels` gives each one's width and height and its JPEG tiles, row by row, from the finest down."""
    import tifffile

    with tifffile.TiffWriter(path) as file:
        for level, ((width, height), tiles) in enumerate(levels):
            file.write(
                iter(tiles),
                shape=(height, width, 3),
                dtype="uint8",
                tile=(TILE, TILE),
                compression="zlib",
                photometric="ycbcr",
                subfiletype=1 if level else 0,
                resolution=(1e4 / microns,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )
    # tifffile copies encoded tiles as they are, but will not call them JPEG without the large imagecodecs package.
    with tifffile.TiffFile(path, mode="r+") as written:
        for page in written.pages:
            page.aspage().tags["Compression"].overwrite(tifffile.COMPRESSION.JPEG)
            page.aspage().tags["YCbCrSubSampling"].overwrite((2, 2))


def jpeg_tiles(image: PIL.Image.Image) -> Iterator[bytes]:
    for top in range(0, image.height, TILE):
        for left in range(0, image.width, TILE):
            image.crop((left, top, left + TILE, top + TILE)).save(buffer := io.BytesIO(), "jpeg", quality=70)
            yield buffer.getvalue()


def _write_slide(path: Path, grade: int, random: np.random.Generator) -> None:
    slide = PIL.Image.new("RGB", _SLIDE, (244, 243, 245))
    draw = ImageDraw.Draw(slide)
    centre = np.array(_SLIDE) / 2
    reach = centre * random.uniform(0.85, 0.97, 2)
    draw.ellipse([*(centre - reach), *(centre + reach)], (232, 165, 200))
    nuclei = int(700 * 1.6 ** (grade + random.normal(0, 0.3)))
    turn = random.uniform(0, 2 * np.pi, nuclei)
    distance = 0.97 * np.sqrt(random.random(nuclei))
    places = centre + reach * np.column_stack([distance * np.cos(turn), distance * np.sin(turn)])
    radii = random.uniform(4, 7 + grade, (nuclei, 2))
    for box in np.hstack([places - radii, places + radii]).tolist():
        draw.ellipse(box, (95, 55, 140))
    levels = [slide, slide.reduce(2), slide.reduce(4)]
    write_pyramid(path, [(level.size, jpeg_tiles(level)) for level in levels], 0.5)


def _write_scan(folder: Path, burden: float, random: np.random.Generator) -> None:
    from pydicom import Dataset, uid

    folder.mkdir(exist_ok=True)
    y, x = (np.indices((_SLICE_PIXELS,) * 2) - _SLICE_PIXELS / 2) * _PIXEL_MM
    radius = min(45, 20 * np.exp(0.3 * burden + random.normal(0, 0.08)))
    side = random.choice([-80, 80])
    chest = np.where(np.hypot(x / 175, y / 125) < 1, 0, -1000)
    chest[np.hypot((np.abs(x) - 80) / 62, y / 85) < 1] = -800
    chest[np.hypot(x, y - 85) < 18] = 600

    def new_uid() -> str:
        return uid.generate_uid(entropy_srcs=[random.bytes(16).hex()])

    scan = Dataset()
    scan.SOPClassUID = uid.CTImageStorage
    scan.Modality = "CT"
    scan.ImageType = ["ORIGINAL", "PRIMARY", "AXIAL"]
    scan.PatientID = folder.name
    scan.StudyInstanceUID = new_uid()
    scan.SeriesInstanceUID = new_uid()
    scan.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    scan.PixelSpacing = [_PIXEL_MM, _PIXEL_MM]
    scan.RescaleSlope = 1
    scan.RescaleIntercept = -1024
    scan.WindowCenter = 40
    scan.WindowWidth = 400
    for number in range(_SLICES):
        z = (number - (_SLICES - 1) / 2) * _SLICE_MM
        units = np.where((x - side) ** 2 + y**2 + z**2 < radius**2, 120, chest) + random.normal(0, 8, chest.shape)
        scan.set_pixel_data((units + 1024).clip(0).astype(np.uint16), "MONOCHROME2", 12, generate_instance_uid=False)
        scan.SOPInstanceUID = new_uid()
        scan.InstanceNumber = number + 1
        scan.ImagePositionPatient = [float(x.min()), float(y.min()), z]
        scan.save_as(folder / f"{number + 1}.dcm", enforce_file_format=True)
