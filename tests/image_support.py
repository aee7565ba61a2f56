"""What the image tests share. The DICOM and slide makers need the imaging extra."""

from pathlib import Path

import numpy as np
import PIL.Image
import polars as pl
import pytest
from support import ROOT, patients, row, table

import harness
from harness.store.evidence import TaskEvidence

SHARED = ROOT.parent / "shared/data/imaging"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real files in ../shared/data/imaging")


def with_files(*files):
    """The usual patients, and a row for each (subject, day, modality, path) or (..., available day)."""
    rows = [row(s, day, "IMAGE", modality=m, available=next(iter(late), None)) for s, day, m, _, *late in files]
    paths = pl.Series([str(file[3]) for file in files])
    return pl.concat([patients(), table(rows).with_columns(path=paths)], how="diagonal")


def cases_of(out="run", condition="all", task="os_breast"):
    ids = dict(pl.read_csv(Path(out, "answers/subjects.csv")).select("case_id", "subject_id").iter_rows())
    return {ids[case.id]: case for case in TaskEvidence(Path(out, "evidence", task)).cases(condition)}


def shown(modality, *paths, **settings):
    """The images that a model gets of one patient with these files."""
    data = with_files(*(("p0", -5, modality, path) for path in paths))
    return cases_of(harness.prepare(task="os_breast", data=data, images=settings, out="run"))["p0"].images


def pixels(image):
    with PIL.Image.open(image.file) as opened:
        return np.asarray(opened).astype(int)


def picture(path, shade=100):
    PIL.Image.new("L", (40, 30), shade).save(path)
    return path


def dicom(path, values, **tags):
    """Write a CT slice with these stored values. A tag set to `None` is left out."""
    import pydicom

    dataset = pydicom.Dataset()
    dataset.set_pixel_data(np.asarray(values), tags.pop("photometric", "MONOCHROME2"), 8 * values.itemsize)
    usual = {"SOPClassUID": pydicom.uid.CTImageStorage, "SeriesInstanceUID": "1.2", "StudyInstanceUID": "1.1"}
    usual |= {"PatientName": "Secret^Sam", "ImageType": ["ORIGINAL", "PRIMARY"]}
    for name, value in (usual | {"WindowCenter": 128, "WindowWidth": 256} | tags).items():
        if value is not None:
            setattr(dataset, name, value)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path
