"""Which DICOM objects are shown: first by SOP class, then by image type."""

import re

from pydicom import Dataset, uid
from pydicom.multival import MultiValue

_SHOWN = {
    "CT": (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage),
    "MR": (uid.MRImageStorage, uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage),
    "PET": (
        uid.PositronEmissionTomographyImageStorage,
        uid.EnhancedPETImageStorage,
        uid.LegacyConvertedEnhancedPETImageStorage,
    ),
    "nuclear medicine": (uid.NuclearMedicineImageStorage,),
    "radiograph": (uid.ComputedRadiographyImageStorage, uid.DigitalXRayImageStorageForPresentation),
    "mammogram": (uid.DigitalMammographyXRayImageStorageForPresentation, uid.BreastTomosynthesisImageStorage),
}
_PRONE_TO_TEXT = {
    "ultrasound": (uid.UltrasoundImageStorage, uid.UltrasoundMultiFrameImageStorage),
    "fluoroscopy": (uid.XRayAngiographicImageStorage, uid.XRayRadiofluoroscopicImageStorage),
    "secondary capture": (
        uid.SecondaryCaptureImageStorage,
        uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
        uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
        uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    ),
}
_KINDS = {sop_class: kind for kind, classes in (_SHOWN | _PRONE_TO_TEXT).items() for sop_class in classes}
_SCOUT = re.compile("LOCALI[SZ]ER|SURVIEW|SCOUT|TOPOGRAM|SCANOGRAM")
_SCREEN = re.compile(r"SCREEN[ _]?(SAVE|SHOT|CAPTURE)|DOSE[ _]?(REPORT|INFO|RECORD)|PATIENT PROTOCOL|SOM5 PROT")


def kind_of(header: Dataset) -> str | None:
    """`None` for what is no picture of the patient, such as a report, a segmentation or a dose grid."""
    return _KINDS.get(header.get("SOPClassUID") or header.file_meta.MediaStorageSOPClassUID)


def reason_to_leave_out(header: Dataset, *, allow_text: bool) -> str | None:
    if header.file_meta.get("MediaStorageSOPClassUID") in _KINDS and "Rows" not in header:
        raise EOFError("the header is cut off")
    kind = kind_of(header)
    if kind is None:
        return "DICOM object of a kind that is not shown"
    stated = header.get("ImageType") or []
    types = [str(word).strip().upper() for word in (stated if isinstance(stated, MultiValue | list) else [stated])]
    words = " ".join([*types, str(header.get("SeriesDescription", "")).upper()])
    if _SCOUT.search(words):
        return "scout image"
    if allow_text:
        return None
    if kind in _PRONE_TO_TEXT:
        return f"{kind}, which may have burned-in text"
    if str(header.get("BurnedInAnnotation", "")).strip().upper() == "YES":
        return "marked as having burned-in text"
    # Workstations save screens and dose pages under the scanner's SOP class. A true slice has a place in the patient.
    reworked = "SECONDARY" in types and (not header.get("ImagePositionPatient") or header.BitsStored <= 8)
    in_colour = not str(header.get("PhotometricInterpretation", "MONOCHROME")).startswith("MONOCHROME")
    if reworked or in_colour or "ConversionType" in header or _SCREEN.search(words):
        return "workstation image or scanned film, which may have burned-in text"
    return None
