import numpy as np
import PIL.Image
import pytest
from hypothesis import given, strategies as st
from image_support import pixels, shown

import harness
from harness_plugins.imaging.spread import spread


def test_a_jpeg_is_turned_upright_and_loses_its_metadata():
    sideways = PIL.Image.new("RGB", (60, 20), "white")
    sideways.paste("red", (0, 0, 20, 20))
    exif = PIL.Image.Exif()
    exif[274], exif[270] = 6, "Sam Secret"  # turn clockwise; the description
    sideways.save("a.jpg", exif=exif, comment="Sam Secret", icc_profile=b"Sam Secret")
    (image,) = shown("pathology", "a.jpg")
    assert (image.width, image.height) == (20, 60)
    assert pixels(image)[5, 10] == pytest.approx([255, 0, 0], abs=5)
    assert b"Secret" not in image.read()


def test_16_bits_are_scaled_and_transparency_is_white():
    PIL.Image.fromarray(np.array([[1000, 2000, 6000]], dtype=np.uint16)).save("a.png")
    PIL.Image.new("RGBA", (8, 8), (0, 0, 0, 0)).save("b.png")
    deep, clear = shown("radiology", "a.png", "b.png")
    assert pixels(deep).tolist() == [[0, 51, 255]]
    assert pixels(clear).min() == 255


def test_a_huge_picture_is_refused_from_its_header():
    PIL.Image.new("1", (10_000, 9000)).save("huge.png")
    with pytest.raises(harness.InputError, match=r"huge\.png: 10,000 × 9,000 pixels is over the limit"):
        shown("radiology", "huge.png")


@given(st.lists(st.floats(-500, 500), min_size=1, max_size=40), st.data())
def test_spread_takes_the_number_asked_for_once_each(places, data):
    count = data.draw(st.integers(1, len(places)))
    chosen = spread(sorted(places), count)
    assert chosen == sorted(set(chosen))
    assert len(chosen) == count
