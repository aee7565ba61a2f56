"""Which files of a cBioPortal study hold its patients, samples and timelines."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import harness
from harness import tables

from . import archives

MAX_META_BYTES = 100_000

_USUAL_NAMES = {
    "PATIENT_ATTRIBUTES": r"data_clinical_patients?\.txt",
    "SAMPLE_ATTRIBUTES": r"data_clinical_samples?\.txt",
    "TIMELINE": r"data_timeline[\w .-]{0,100}\.txt",
}
"""By the `datatype` of its meta file, what a data file is called where no meta file names it."""
_has_usual_name = re.compile("|".join(_USUAL_NAMES.values()), re.IGNORECASE).fullmatch
_is_meta = re.compile(r"(meta([_.-][\w .-]{0,100})?|\w[\w .-]{0,100}[_.-]meta)\.txt", re.IGNORECASE).fullmatch


@dataclass(frozen=True)
class StudyFiles:
    patients: Path
    samples: Path | None
    timelines: list[Path]

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(sorted(filter(None, [self.patients, self.samples, *self.timelines])))


def is_study(folder: Path) -> bool:
    try:
        return any(_has_usual_name(path.name) for path in folder.iterdir()) or bool(_named_by_meta_files(folder))
    except OSError:
        return False


def find_files(folder: Path, *, unpacked: bool = False) -> StudyFiles:
    """The files that meta files name, and those with the usual names. An `unpacked` archive has no subfolders."""
    named: dict[str, set[Path]] = {datatype: set() for datatype in _USUAL_NAMES}
    for meta, datatype, name in _named_by_meta_files(folder):
        path = folder / (name.name if unpacked else name)
        if name.is_absolute() or ".." in name.parts or not path.is_file():
            raise harness.InputError(f"{meta}: names the file {str(name)!r}, which is not in the study's folder")
        named[datatype].add(path)
    found = {}
    for datatype, pattern in _USUAL_NAMES.items():
        usual = {path for path in folder.iterdir() if re.fullmatch(pattern, path.name, re.IGNORECASE)}
        is_single = datatype != "TIMELINE"
        found[datatype] = sorted((named[datatype] or usual) if is_single else named[datatype] | usual)
        if is_single and len(found[datatype]) > 1:
            names = " and ".join(path.name for path in found[datatype])
            raise harness.InputError(f"{folder}: {names} both hold {datatype}; a study has one such file")
    if not found["PATIENT_ATTRIBUTES"]:
        cause = "has no data_clinical_patient.txt, and no meta file names one, so it is no cBioPortal study"
        raise harness.InputError(f"{folder}: {cause}" + ("; unpack any other data first" if unpacked else ""))
    return StudyFiles(found["PATIENT_ATTRIBUTES"][0], next(iter(found["SAMPLE_ATTRIBUTES"]), None), found["TIMELINE"])


def unpack(archive: Path, folder: Path) -> None:
    """The archive is read a second time only if its meta files name files of unusual names."""
    archives.extract(archive, lambda name: _has_usual_name(name) or _is_meta(name), folder)
    lacking = {name.name for _, _, name in _named_by_meta_files(folder) if not (folder / name.name).exists()}
    if lacking:
        archives.extract(archive, lacking.__contains__, folder)


def _named_by_meta_files(folder: Path) -> list[tuple[Path, str, PurePosixPath]]:
    """Each meta file of clinical data, its `datatype` and its `data_filename`."""
    named = []
    for meta in sorted(folder.iterdir()):
        if _is_meta(meta.name) and meta.is_file() and meta.stat().st_size <= MAX_META_BYTES:
            lines = tables.as_utf8(meta.read_bytes(), errors="replace").decode(errors="replace").splitlines()
            values = {key.strip().lower(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
            datatype = values.get("datatype", "").upper()
            if datatype in _USUAL_NAMES and values.get("data_filename"):
                named.append((meta, datatype, PurePosixPath(values["data_filename"].replace("\\", "/"))))
    return named
