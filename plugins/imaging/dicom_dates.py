"""Whether the files behind one row are of one patient and one day. The gate knows only the row's date."""

from collections.abc import Collection
from datetime import date
from typing import NamedTuple

from pydicom import Dataset

_REAL_YEARS = range(1971, 2099)


class Occasion(NamedTuple):
    patient: str
    study: str
    dates: tuple[str, ...]
    """Of the acquisition, the series and the study. One that is missing is empty."""

    @classmethod
    def of(cls, header: Dataset) -> "Occasion":
        acquired = header.get("AcquisitionDate") or header.get("AcquisitionDateTime")
        stated = acquired, header.get("SeriesDate"), header.get("StudyDate")
        dates = tuple(str(value or "").strip().replace(".", "")[:8] for value in stated)
        study = header.get("StudyInstanceUID") or header.get("SeriesInstanceUID")
        return cls(str(header.get("PatientID")), str(study), dates)


def reason_to_refuse(occasions: Collection[Occasion]) -> str | None:
    """Why these files cannot be of one patient and day, or `None`.

    A study date is compared only with study dates, and so on, since an export may shift one kind and leave another.
    """
    days = {next(filter(_is_real, occasion.dates), None) for occasion in occasions}
    kinds = zip(*(occasion.dates for occasion in occasions), strict=True)
    several_dates = len(days - {None}) > 1 or any(len(set(dates) - {""}) > 1 for dates in kinds)
    if several_dates or len({occasion.patient for occasion in occasions}) > 1:
        return "scans of several dates or patients"
    if None in days and len({occasion.study for occasion in occasions}) > 1:
        return "several studies with no real date to show that they are of one day"
    return None


def _is_real(stated: str) -> bool:
    """False for a placeholder such as 19000101, and for a date rounded down to the first of its month or year."""
    try:
        day = date.fromisoformat(stated)
    except ValueError:
        return False
    return day.year in _REAL_YEARS and day.day != 1
