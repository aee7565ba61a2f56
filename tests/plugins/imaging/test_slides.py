from pathlib import Path

import numpy as np
import PIL.Image
import polars as pl
import pytest
from image_support import SHARED, cases_of, needs_shared, pixels, shown
from PIL import ImageDraw, ImageFont
from scipy import stats

import harness

openslide = pytest.importorskip("openslide", reason="needs the imaging extra")
tifffile = pytest.importorskip("tifffile", reason="needs the imaging extra")

GLASS, EOSIN, PALE = (238, 236, 232), (200, 110, 170), (234, 216, 228)
PENS = [(20, 20, 25), (40, 130, 70), (30, 80, 190), (215, 35, 45), (234, 150, 154), (120, 120, 122), (240, 230, 140)]
"""Black, green, blue, red and faint red pen, a glass edge and yellow paper."""


def write(path, image, microns=0.5, label=None):
    options = {"tile": (256, 256), "compression": "zlib", "compressionargs": {"level": 1}, "photometric": "rgb"}
    with tifffile.TiffWriter(path) as file:
        file.write(np.asarray(image), resolution=(1e4 / microns,) * 2, resolutionunit="centimeter", **options)
        file.write(np.asarray(label or image.reduce(4)), subfiletype=1, **options)
    return path


def tissue(colour, side=1024, grain=8):
    """A check pattern, an eighth lighter and darker than `colour`."""
    signs = (np.indices((side, side)) // grain).sum(axis=0) % 2 * 2 - 1
    return PIL.Image.fromarray((colour + signs[..., None] * ((255 - min(colour)) // 8)).clip(0, 255).astype(np.uint8))


def section(colour=EOSIN, size=(2048, 1024)):
    image = PIL.Image.new("RGB", size, GLASS)
    image.paste(tissue(colour))
    return image


def label(paper, ink="black", size=(800, 800), letters=90):
    image = PIL.Image.new("RGB", size, paper)
    ImageDraw.Draw(image).text((60, size[1] // 3), "Sam Secret\nMRN 12345", ink, ImageFont.load_default(letters))
    return image


def share_of(colour, image):
    return (np.abs(pixels(image) - colour).max(axis=2) < 6 + (255 - min(colour)) / 6).mean()


def digests(image, **options):
    return [found.digest for found in shown("pathology", write("a.tiff", image, **options), tile_pixels=256)]


@pytest.mark.parametrize("colour", [EOSIN, PALE, (150, 105, 70), (190, 195, 222)], ids=str)
def test_tissue_is_found_and_pen_glass_edges_and_writing_are_not_shown(colour):
    image = section(colour)
    for number, pen in enumerate(PENS):
        image.paste(pen, (1280, 75 * number, 2048, 75 * number + 70))
        ImageDraw.Draw(image).text((1200, 540 + 65 * number), "Sam Secret", pen, ImageFont.load_default(70))
    thumbnail, *tiles = shown("pathology", write("a.tiff", image), tile_pixels=128)
    assert (thumbnail.caption, tiles[6].caption) == ("slide 1, thumbnail", "slide 1, tile 7 of 32, 64 microns across")
    assert [share_of(colour, tile) > 0.95 for tile in tiles] == [True] * 32
    assert thumbnail.width / thumbnail.height == pytest.approx(1, abs=0.03)


def test_tiles_cover_the_tissue_evenly_and_slides_share_the_quota():
    quarters = [EOSIN, (150, 80, 170), (225, 150, 190), (110, 60, 140)]
    image = section()
    for number, colour in enumerate(quarters):
        image.paste(tissue(colour, 512), (512 * (number % 2), 512 * (number // 2)))
    images = shown("pathology", write("a.tiff", image), write("b.tiff", section(PALE)), tile_pixels=128)
    assert [sum(share_of(colour, i) > 0.9 for i in images[1:]) for colour in [*quarters, PALE]] == [4, 4, 4, 4, 16]
    assert len(images) == 33


def test_a_label_stored_as_a_level_is_never_read():
    page = tissue((110, 60, 140), 1100)
    images = shown("pathology", write("a.tiff", section(size=(4096, 1024)), label=page), microns_per_pixel=2)
    assert openslide.OpenSlide("a.tiff").level_count == 2
    assert [share_of(EOSIN, image) > 0.9 for image in images] == [True, True]


@pytest.mark.parametrize(
    ("paper", "ink"), [("white", "black"), (GLASS, (110, 60, 140)), ((245, 200, 220), "black")], ids=str
)
@pytest.mark.parametrize("side", [256, 1024])
def test_a_label_with_the_shape_of_a_level_is_never_read(paper, ink, side):
    image = PIL.Image.new("RGB", (4096, 1024), GLASS)
    image.paste(tissue(EOSIN, side, grain=16), (3072, 0))
    found = digests(image, label=label(paper, ink, (1024, 256), letters=40))
    assert openslide.OpenSlide("a.tiff").level_count == 2
    assert found == digests(image, label=label(paper, ink, (300, 300))) != []


@needs_shared
def test_the_levels_of_a_real_pyramid_are_used():
    from harness_plugins.imaging.slides import Slide
    from harness_plugins.sources.simulated_images import jpeg_tiles, write_pyramid

    whole = openslide.OpenSlide(SHARED / "wsi/CMU-1-Small-Region.svs").get_thumbnail((3000, 3000))
    levels = [whole.resize((whole.width // factor, whole.height // factor)) for factor in (1, 2, 4, 16)]
    write_pyramid(Path("a.tiff"), [(level.size, jpeg_tiles(level)) for level in levels], 0.5)
    assert list(Slide(Path("a.tiff"), harness.ImageSettings(microns_per_pixel=8))._levels) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("paper", "ink", "frame"),
    [((190, 215, 245), "black", 0), ((245, 200, 220), (110, 60, 140), 0), ("white", "black", 10)],
    ids=["blue", "pink with purple print", "white in a frame"],
)
def test_a_label_in_the_scanned_area_is_in_no_image(paper, ink, frame):
    sticker = label(paper, ink)
    ImageDraw.Draw(sticker).rectangle((0, 0, 799, 799), outline=EOSIN, width=frame)
    grain = np.random.default_rng(0).normal(0, 3, (800, 800, 1))
    image = section()
    image.paste(PIL.Image.fromarray((np.asarray(sticker) + grain).clip(0, 255).astype(np.uint8)), (1200, 100))
    assert digests(image) == digests(section())


def test_no_tile_straddles_tissue_and_a_label():
    image = section(size=(2048, 1200))
    image.paste(label((190, 215, 245), size=(900, 1024)), (900, 0))
    images = shown("pathology", write("a.tiff", image), tile_pixels=256)
    assert len(images) == 1 + 12
    assert max(share_of((190, 215, 245), image) + share_of((0, 0, 0), image) for image in images) < 0.001


@pytest.mark.parametrize(
    ("shape", "grain", "kept"), [("ellipse", 4, True), ("ellipse", 2048, False), ("rectangle", 4, False)]
)
def test_what_is_flat_from_afar_is_kept_if_it_has_fine_texture_and_is_no_rectangle(shape, grain, kept):
    image, outline = PIL.Image.new("RGB", (8192, 1024), GLASS), PIL.Image.new("1", (1024, 1024))
    getattr(ImageDraw.Draw(outline), shape)((50, 50, 970, 970), 1)
    image.paste(tissue(EOSIN, grain=grain), mask=outline)
    assert bool(digests(image)) == kept


@needs_shared
@pytest.mark.parametrize("strength", [1, 0.5, 0.25])
def test_real_tissue_is_not_taken_for_paper_however_pale(strength):
    from harness_plugins.imaging.paper import find_paper
    from harness_plugins.imaging.tissue import find_tissue

    whole = openslide.OpenSlide(SHARED / "wsi/CMU-1-Small-Region.svs").get_thumbnail((3000, 3000))
    faded = PIL.Image.blend(PIL.Image.new("RGB", whole.size, (244, 243, 245)), whole, strength)
    for view in map(np.asarray, (faded.reduce(3), faded.reduce(16), faded.crop((700, 1000, 1700, 2000)))):
        assert (stained := find_tissue(view)).mean() > 0.1
        assert not find_paper(view, stained).any()


def test_what_was_not_scanned_is_white():
    tiles = [np.asarray(tissue(EOSIN, 256))] * 3 + [None]
    tifffile.imwrite("a.tiff", iter(tiles), shape=(512, 512, 3), dtype="uint8", tile=(256, 256), compression="zlib")
    _, tile = shown("pathology", "a.tiff")
    assert share_of((255, 255, 255), tile) == pytest.approx(0.25, abs=0.02)
    assert tile.caption.endswith("scale unknown")


def test_a_finer_scan_is_shrunk_to_the_same_scale():
    images = shown("pathology", write("a.tiff", section(), microns=0.25), tile_pixels=256, thumbnails=0)
    assert [(image.width, image.caption.split(", ")[-1]) for image in images] == [(256, "128 microns across")] * 4


@pytest.mark.parametrize(
    ("stated", "power", "expected"),
    [(0.26, 40, 0.26), (2.5, 40, 0.25), (0.05, 20, 0.5), (None, 20, 0.5), (5, None, None), (None, None, None)],
)
def test_a_missing_or_tenfold_scale_is_not_believed(stated, power, expected):
    from harness_plugins.imaging.slides import microns_per_pixel

    properties = {"openslide.mpp-x": stated, "openslide.objective-power": power}
    assert microns_per_pixel({name: str(value) for name, value in properties.items() if value}) == expected


def test_an_empty_slide_gives_nothing_and_a_damaged_one_is_named():
    assert shown("pathology", write("a.tiff", section(GLASS))) == ()
    assert "no tissue was found (1)" in Path("run/answers/cohorts.json").read_text()
    Path("a.tiff").write_bytes(Path("a.tiff").read_bytes()[:3000])
    with pytest.raises(harness.InputError, match=r"a\.tiff: the slide is damaged"):
        shown("pathology", "a.tiff")


def test_a_huge_slide_without_a_pyramid_is_refused():
    corner = np.zeros((1024, 1024, 3), dtype=np.uint8)
    tiles = iter([corner, *[None] * (24 * 24 - 2), corner])
    tifffile.imwrite("a.tiff", tiles, shape=(24576, 24576, 3), dtype="uint8", tile=(1024, 1024), compression="zlib")
    with pytest.raises(harness.InputError, match="save it as a pyramid"):
        shown("pathology", "a.tiff")


@needs_shared
def test_the_real_slides_tiles_are_its_own_squares_and_hold_tissue():
    path = SHARED / "wsi/CMU-1-Small-Region.svs"
    images = shown("pathology", path, tile_pixels=192)
    whole = np.asarray(openslide.OpenSlide(path).read_region((0, 0), 0, (11 * 192, 15 * 192)))[..., :3]
    squares = whole.reshape(15, 192, 11, 192, 3).swapaxes(1, 2).reshape(-1, 192, 192, 3)[:, ::4, ::4].astype(int)
    errors = np.array([np.abs(squares - pixels(tile)[::4, ::4]).mean(axis=(1, 2, 3)) for tile in images[1:]])
    assert len(set(errors.argmin(axis=1))) == 32
    nearest, next_nearest = np.sort(errors)[:, :2].T
    assert (nearest < next_nearest / 3).all()
    assert min((pixels(tile).mean(axis=2) < 220).mean() for tile in images[1:]) > 0.4
    assert not [word for word in (b"CMU", b"Aperio", b"12/29") for image in images if word in image.read()[:600]]


@pytest.mark.slow
def test_simulated_images_carry_the_true_risk_and_change_nothing_else():
    from harness_plugins.sources.simulated import Simulated

    options = {"subjects": 50, "cancer": "lung"}
    settings = {"task": "ttnt_lung", "data": options | {"images": True}, "images": {"tiles": 2, "thumbnails": 0}}
    cases = cases_of(out := harness.prepare(**settings), task="ttnt_lung")
    risks = dict(pl.read_csv(out / "answers/subjects.csv")["subject_id", "true_risk"].iter_rows())
    rows = []
    for subject, case in cases.items():
        tiles, slices = ([pixels(i) for i in case.images if i.modality == m] for m in ("pathology", "radiology"))
        assert len(tiles) in (0, 2)
        assert bool(tiles) == bool(case.value("REPORT//pathology"))
        if tiles and slices:
            nuclei, mass = (np.array(tiles)[..., 1] < 110).mean(), (np.abs(np.array(slices) - 178) < 20).sum()
            grade = ["well", "moderately", "poorly"].index(case.value("REPORT//pathology").split()[5])
            rows.append((nuclei, grade, np.log(nuclei) + np.log(mass), risks[subject]))
    nuclei, grades, both, true = zip(*rows, strict=True)
    assert stats.spearmanr(nuclei, grades).statistic > 0.8
    assert stats.pearsonr(both, true, alternative="greater").pvalue < 0.05

    plain, imaged = (Simulated(Simulated.Options(**options, images=on)).load().events for on in (False, True))
    assert imaged.filter(pl.col("path").is_null()).drop("path").equals(plain)
    assert openslide.OpenSlide(imaged["path"].drop_nulls()[0]).level_count == 3
