import shutil
from pathlib import Path

import numpy as np
import pytest
from image_support import SHARED, dicom, needs_shared, pixels, shown

import harness

pydicom = pytest.importorskip("pydicom", reason="needs the imaging extra")
uid = pydicom.uid

RAMP = np.arange(-512, 512, dtype=np.int16).reshape(32, 32)
LOSSLESS = {"max_pixels": 2000, "max_kilobytes": 3500, "allow_burned_in_text": True}
WHEEL = Path(pydicom.__file__).parent / "data/test_files"
AXIAL = [1, 0, 0, 0, 1, 0]


def flat(shade):
    return np.full((8, 8), shade, dtype=np.int16)


def by_highdicom(path, window=True):
    """Each frame from 0 to 255, in order along the normal."""
    image = pytest.importorskip("highdicom").imread(path)
    steps = {"apply_voi_transform": window, "apply_real_world_transform": False}
    frames = [image.get_frame(n + 1, **steps) for n in range(image.number_of_frames)]
    if groups := image.get("PerFrameFunctionalGroupsSequence"):
        axes = image.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence[0].ImageOrientationPatient
        heights = [np.cross(axes[:3], axes[3:]) @ g.PlanePositionSequence[0].ImagePositionPatient for g in groups]
        frames = [frames[n] for n in np.argsort(heights)]
    return np.array(frames) * (255 if window else 1)


def assert_agrees(images, expected):
    """Within one grey level: half for rounding, and highdicom's window is a little off if the slope is not 1."""
    assert np.abs(np.array(list(map(pixels, images))) - expected).max() <= 1 + 1e-6


@needs_shared
@pytest.mark.parametrize(
    "name",
    ["693_J2KR", "MR-SIEMENS-DICOM-WithOverlays", "MR2_J2KI", "RG1_J2KI", "RG3_J2KI", "eCT_Supplemental", "vlut_04"],
)
def test_real_files_agree_with_highdicom(name):
    path = SHARED / f"dicom/{name}.dcm"
    assert_agrees(shown("radiology", path, **LOSSLESS), by_highdicom(path))


@needs_shared
@pytest.mark.parametrize("name", ["mlut_18", "JPEG-LL", "emri_small"])
def test_real_files_without_a_window_are_highdicoms_values_stretched(name):
    path = SHARED / f"dicom/{name}.dcm"
    if name == "mlut_18":  # highdicom misreads its signed 12-bit values, so it is given them in 16 bits
        widened = pydicom.dcmread(path)
        widened.PixelData, widened.BitsStored, widened.HighBit = widened.pixel_array.tobytes(), 16, 15
        widened.save_as("widened.dcm")
    values = by_highdicom("widened.dcm" if name == "mlut_18" else path, window=False)
    ours = np.array([pixels(image) for image in shown("radiology", path, **LOSSLESS)])
    between = (ours > 0) & (ours < 255)
    line = np.polyfit(values[between], ours[between], 1)
    assert np.abs(np.polyval(line, values).clip(0, 255) - ours).max() < 1
    assert (ours.min(), ours.max(), line[0] > 0) == (0, 255, True)


@needs_shared
def test_the_tilted_ct_agrees_with_highdicom_whatever_its_files_are_called():
    files = sorted((SHARED / "ct_ge_tilt").glob("*.dcm"))
    Path("scan").mkdir()
    for file, name in zip(files, np.random.default_rng(0).permutation(28), strict=True):
        shutil.copy(file, f"scan/{name}")
    assert_agrees(shown("radiology", "scan"), np.concatenate([by_highdicom(file) for file in files]))


@needs_shared
def test_real_scouts_ultrasound_captures_and_segmentations_are_not_shown():
    files = [SHARED / f"dicom/{name}.dcm" for name in ("US1_J2KI", "liver", "JPEG-LL", "mlut_18", "vlut_04")]
    assert shown("radiology", SHARED / "ct_philips_misc", *files) == ()
    (ultrasound,) = shown("radiology", SHARED / "ct_philips_misc", *files[:2], **LOSSLESS)
    assert np.abs(pixels(ultrasound) - by_highdicom(files[0], window=False)[0]).mean() < 3


@pytest.mark.parametrize("name", ["MR_small", "MR_small_RLE", "MR_small_jp2klossless", "MR_small_jpeg_ls_lossless"])
def test_each_compression_gives_the_same_image(name):
    assert_agrees(shown("radiology", WHEEL / f"{name}.dcm"), by_highdicom(WHEEL / "MR_small.dcm"))


def test_reports_doses_and_structures_are_not_shown_even_if_text_is_allowed():
    assert shown("radiology", WHEEL / "rtdose.dcm", WHEEL / "test-SR.dcm", WHEEL / "rtstruct.dcm", **LOSSLESS) == ()


@pytest.mark.parametrize(
    "tags",
    [
        {"RescaleSlope": 2, "RescaleIntercept": -100},
        {"WindowCenter": [40, 900], "WindowWidth": [400, 10]},
        {"photometric": "MONOCHROME1"},
        {"photometric": "MONOCHROME1", "PresentationLUTShape": "INVERSE"},
        {"VOILUTFunction": "SIGMOID"},
        {"VOILUTFunction": "LINEAR_EXACT", "WindowWidth": 20},
    ],
)
def test_made_files_agree_with_highdicom(tags):
    assert_agrees(shown("radiology", dicom("a.dcm", RAMP, **tags)), by_highdicom("a.dcm"))


def test_the_window_applies_to_rescaled_values():
    (image,) = shown("radiology", dicom("a.dcm", RAMP, RescaleSlope=2, RescaleIntercept=-100))
    assert (pixels(image) == (2 * RAMP - 100).clip(0, 255)).all()


def test_an_enhanced_file_has_its_rescale_window_and_order_in_its_groups():
    def item(**tags):
        dataset = pydicom.Dataset()
        dataset.update(tags)
        return [dataset]

    shared = item(
        FrameVOILUTSequence=item(WindowCenter=1128, WindowWidth=256),
        PlaneOrientationSequence=item(ImageOrientationPatient=AXIAL),
    )
    frames = [
        item(
            PixelValueTransformationSequence=item(RescaleSlope=1, RescaleIntercept=1000 + z),
            PlanePositionSequence=item(ImagePositionPatient=[0, 0, z]),
        )[0]
        for z in (20, 0, 10)
    ]
    groups = {"SharedFunctionalGroupsSequence": shared, "PerFrameFunctionalGroupsSequence": frames}
    dicom("a.dcm", np.array([flat(5)] * 3), SOPClassUID=uid.EnhancedCTImageStorage, **groups)
    assert [pixels(image).max() for image in shown("radiology", "a.dcm")] == [5, 15, 25]


def test_padding_is_black_and_sets_no_window():
    values = np.where(RAMP < 0, -30000, RAMP)
    tags = {"SOPClassUID": uid.MRImageStorage, "WindowCenter": None, "WindowWidth": None, "photometric": "MONOCHROME1"}
    (image,) = shown("radiology", dicom("a.dcm", values, PixelPaddingValue=-30000, **tags))
    assert pixels(image)[:16].max() == 0
    assert pixels(image)[16:].ravel() == pytest.approx(np.linspace(255, 0, 512), abs=1)


def test_a_ct_without_a_window_gets_soft_tissue_and_pixels_are_made_square():
    (image,) = shown("radiology", dicom("a.dcm", flat(40), WindowCenter="", WindowWidth="", PixelSpacing=[2, 1]))
    assert (pixels(image).max(), image.width, image.height) == (128, 8, 16)


def test_slices_are_evenly_spaced_along_the_normal_and_series_share_the_quota():
    sagittal = {"ImageOrientationPatient": [0, 1, 0, 0, 0, 1]}
    for name, x in enumerate(np.random.default_rng(0).permutation([*range(20), 30, 50, 70, 90]).tolist()):
        dicom(f"scan/{name}.dcm", flat(x), ImagePositionPatient=[x, 0, -x], InstanceNumber=name, **sagittal)
    other = dicom("scan/more/0", flat(200), SeriesInstanceUID="1.3")
    shutil.copy(other, "scan/more/copy")
    for paths in (["scan"], [path for path in Path("scan").rglob("*") if path.is_file()]):
        images = shown("radiology", *paths, radiology=6)
        assert [pixels(image).max() for image in images] == [7, 30, 50, 70, 90, 200]
        assert [image.caption for image in images[4:]] == ["CT series 1, image 5 of 5", "CT series 2, image 1 of 1"]
        assert not any(b"Secret" in image.read() for image in images)


@pytest.mark.parametrize(
    ("tags", "on_request"),
    [
        ({"SOPClassUID": uid.UltrasoundImageStorage, "BurnedInAnnotation": "NO"}, 1),
        ({"SOPClassUID": uid.SecondaryCaptureImageStorage}, 1),
        ({"BurnedInAnnotation": "YES"}, 1),
        ({"ImageType": ["DERIVED", "SECONDARY", "OTHER"]}, 1),
        ({"SeriesDescription": "Dose Report"}, 1),
        ({"ConversionType": "DF"}, 1),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, 0),
        ({"ImageType": ["DERIVED", "PRIMARY", "REF_SURVIEW"]}, 0),
        ({"SOPClassUID": uid.SegmentationStorage}, 0),
    ],
)
def test_what_is_left_out(tags, on_request):
    assert shown("radiology", dicom("a.dcm", RAMP, **tags)) == ()
    assert len(shown("radiology", "a.dcm", allow_burned_in_text=True)) == on_request


@pytest.mark.parametrize("other", [{"StudyDate": "20210101"}, {"StudyDate": "", "StudyInstanceUID": "1.9"}])
def test_a_folder_cannot_carry_a_later_scan_past_the_gate(other):
    dicom("patient/baseline/1.dcm", RAMP, StudyDate="20200101")
    dicom("patient/follow-up/1.dcm", RAMP, **other)
    with pytest.raises(harness.InputError, match=r"patient holds .*several"):
        shown("radiology", "patient")


@pytest.mark.parametrize("day", ["19000101", "18991230", "20000101", "20200301", "99991231", "00000000", ""])
def test_a_placeholder_date_does_not_show_that_two_studies_are_of_one_day(day):
    with pydicom.config.disable_value_validation():
        dicom("scan/1.dcm", RAMP, StudyDate=day)
        dicom("scan/2.dcm", RAMP, StudyDate=day)
        assert len(shown("radiology", "scan")) == 2
        dicom("scan/3.dcm", RAMP, StudyDate=day, StudyInstanceUID="1.9")
    with pytest.raises(harness.InputError, match="scan holds several studies with no real date"):
        shown("radiology", "scan")


@pytest.mark.parametrize("name", ["SeriesDate", "AcquisitionDate", "AcquisitionDateTime"])
@pytest.mark.parametrize("first", ["20200114", None])
def test_series_and_acquisition_dates_are_compared(name, first):
    dicom("scan/1.dcm", RAMP, StudyDate="20200114", **{name: first})
    dicom("scan/2.dcm", RAMP, StudyDate="20200114", **{name: "20210614"})
    with pytest.raises(harness.InputError, match="scan holds scans of several dates") as error:
        shown("radiology", "scan")
    assert "20210614" not in str(error.value)


@pytest.mark.parametrize(
    "dates",
    [
        {"StudyDate": "20200114"},
        {"StudyDate": "19000101", "AcquisitionDate": "20200114"},
        {"StudyDate": "20040826", "SeriesDate": "19970806"},
    ],
)
def test_two_studies_of_one_real_day_are_shown(dates):
    dicom("scan/1.dcm", RAMP, **dates)
    dicom("scan/2.dcm", RAMP, StudyInstanceUID="1.9", SeriesInstanceUID="1.8", **dates)
    assert len(shown("radiology", "scan")) == 2


@pytest.mark.parametrize(("kept", "cause"), [(0, "header"), (400, "header"), (-500, "pixels")])
def test_a_cut_off_file_in_a_folder_is_named(kept, cause):
    dicom("scan/1.dcm", RAMP)
    file = Path(dicom("scan/2.dcm", RAMP))
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(harness.InputError, match=rf"2\.dcm: its.* {cause}"):
        shown("radiology", "scan")


def test_a_file_that_crashes_the_decoder_is_named():
    data = bytearray((WHEEL / "MR_small_jpeg_ls_lossless.dcm").read_bytes())
    data[data.rindex(b"\xff\xf7") + 4] = 99  # the bits per sample
    Path("a.dcm").write_bytes(data)
    with pytest.raises(harness.InputError, match=r"a\.dcm: its pixels are damaged"):
        shown("radiology", "a.dcm")


def test_a_derived_slice_that_has_a_place_in_the_patient_is_shown():
    tags = {"ImageType": ["DERIVED", "SECONDARY", "AXIAL"], "ImagePositionPatient": [0, 0, 0]}
    assert len(shown("radiology", dicom("a.dcm", RAMP, **tags))) == 1


def test_a_folder_without_dicom_is_bad_input():
    Path("scan").mkdir()
    with pytest.raises(harness.InputError, match="scan holds no DICOM file"):
        shown("radiology", "scan")
