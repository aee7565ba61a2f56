import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import polars as pl
import pytest
from hypothesis import given, strategies as st
from image_support import cases_of, picture, pixels, shown, with_files
from support import cli, journal, patients, plugin, study

import harness
from harness.pipeline.contact_sheet import contact_sheet
from harness.stages.prepare import rendering
from harness.stages.prepare.rendering import share_out

COUNTS_IMAGES = "def predict(self, case): return 1 + sum(len(image.read()) for image in case.images)"


def stored():
    return {file.name: file.stat().st_mtime_ns for file in Path("run/evidence/images").iterdir()}


def test_only_gated_files_are_opened_and_each_condition_gets_its_own():
    Path("export").mkdir()
    files = [("p0", -9, "pathology", "Smith-1.png"), ("p0", -3, "radiology", "Smith-2.png")]
    files += [("p0", 1, "radiology", "later.png"), ("p0", -3, "pathology", "signed-late.png", 4)]
    picture("export/Smith-1.png", 10), picture("export/Smith-2.png", 20)
    with_files(*files).write_csv("export/events.csv")
    conditions = "evidence=all,ehr,ehr+radiology"
    cli("prepare", "task=os_breast", "data=export/events.csv", conditions, "split.development=0", "out=run")

    shutil.move("run", "moved")
    seen = {
        condition: [(i.modality, i.day, pixels(i).max()) for i in cases_of("moved", condition)["p0"].images]
        for condition in ("all", "ehr", "ehr+radiology")
    }
    radiology = ("radiology", -3, 20)
    assert seen == {"all": [("pathology", -9, 10), radiology], "ehr": [], "ehr+radiology": [radiology]}
    image = cases_of("moved")["p0"].images[0]
    assert (hashlib.sha256(image.read()).hexdigest(), len(image.read())) == (image.digest, image.size)
    assert (image.media_type, image.width, image.height) == ("image/png", 40, 30)
    texts = [pl.read_parquet(path).write_csv() for path in Path("moved/evidence").rglob("*.parquet")]
    texts += [Path("moved/protocol.json").read_text(), *map(str, Path("moved/evidence").rglob("*"))]
    assert not [text for text in texts if "Smith" in text or "export" in text or "2020-" in text]


@pytest.mark.slow
def test_a_rerun_renders_nothing_and_a_changed_file_is_predicted_again():
    data = with_files(("p0", -1, "radiology", picture("a.png")), ("p1", -1, "radiology", picture("b.png")))
    settings = study(data=data, plugin=plugin(COUNTS_IMAGES), model="mine")
    first = harness.run(**settings)["cohorts"][0]
    before, digests = stored(), {subject: case.digest for subject, case in cases_of().items()}
    assert (len(before), first["images"], first["subjects_with_images"]) == (1, 1, 2)

    again = harness.run(**settings)["cohorts"][0]
    assert (stored(), again["rendering_seconds"]) == (before, first["rendering_seconds"])
    assert "1 image of 2 patients" in Path("run/report.html").read_text()

    picture("b.png", 7)
    harness.run(**settings)
    assert [subject for subject, case in cases_of().items() if case.digest != digests[subject]] == ["p1"]
    assert journal("SELECT count(*) FROM attempts") == [(41,)]
    case = cases_of()["p1"]
    assert harness.Case("x", case.events, case.images).digest == case.digest != harness.Case("x", case.events).digest


def test_lost_images_come_back_and_unused_ones_go():
    (image,) = shown("radiology", picture("a.png"))
    image.file.write_bytes(b"")
    assert shown("radiology", "a.png")[0].size == len(image.read())
    assert shown("radiology", "a.png", radiology=0) == ()
    assert stored() == {}


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"%PDF Sam Secret", "no pathology image format"), (b"\x89PNG Sam Secret", "damaged")],
)
def test_an_unreadable_file_is_named_and_the_last_run_kept(content, cause):
    harness.run(**study(model="random"))
    if content:
        Path("bad.png").write_bytes(content)
    with pytest.raises(harness.InputError, match=f"bad.png.*{cause}") as error:
        harness.run(**study(model="random", data=with_files(("p0", -1, "pathology", "bad.png"))))
    assert "Secret" not in str(error.value)
    assert Path("run/report.html").exists()
    assert harness.score(out="run")["scores"]


@pytest.mark.parametrize(
    ("modality", "path"), [(None, "a.png"), ("ehr", "a.svs"), ("ehr", "scan"), ("expression", "a.png")]
)
def test_an_image_on_a_row_of_another_modality_is_refused(modality, path):
    Path("scan/series").mkdir(parents=True)
    picture("a.png"), Path("a.svs").touch(), Path("scan/series/1").write_bytes(bytes(128) + b"DICM")
    with pytest.raises(harness.InputError, match=f"{path} is an image.*set the modality to pathology or radiology"):
        shown(modality, path)


def test_other_files_are_counted_as_not_shown():
    Path("letters").mkdir()
    Path("letters/a.pdf").write_bytes(b"%PDF")
    files = [("p0", -1, "ehr", path) for path in ("letters", "letters/a.pdf", "missing.txt")]
    data = with_files(*files, ("p0", 1, "ehr", picture("after-the-landmark.png")))
    (cohort,) = harness.run(**study(model="random", data=data))["cohorts"]
    assert "not shown to any model: file on a row that is neither pathology nor radiology (3)" in cohort["notes"][-1]


def test_the_quota_is_shared_among_days_and_owes_nothing_to_the_row_order():
    files = [("p0", -20 if n < 9 else -10, "radiology", picture(f"{n:02}.png", n)) for n in range(11)]
    for rows in (files, files[::-1]):
        out = harness.prepare(task="os_breast", data=with_files(*rows), images={"radiology": 5})
        images = cases_of(out)["p0"].images
        assert [(i.day, pixels(i).max()) for i in images] == [(-20, 1), (-20, 4), (-20, 7), (-10, 9), (-10, 10)]
        assert images[3].caption == "set 2, picture 1 of 2"


@given(st.integers(0, 60), st.lists(st.integers(1, 40), max_size=12))
def test_shares_are_as_equal_as_the_sizes_allow(quota, sizes):
    shares = share_out(quota, sizes)
    assert sum(shares) == min(quota, sum(sizes))
    assert all(share == size or max(shares) - 1 <= share < size for share, size in zip(shares, sizes, strict=True))


def test_a_full_set_of_the_least_compressible_images_is_well_under_20_megabytes():
    noise = np.random.default_rng(0).integers(0, 256, (1200, 2400, 3), dtype=np.uint8)
    PIL.Image.fromarray(noise).save("noise.png", compress_level=0)
    (image,) = shown("radiology", "noise.png")
    assert 83 * image.size * 4 / 3 < 16e6
    assert image.width == pytest.approx(2 * image.height, abs=1)
    assert image.width <= 1024


def test_a_plugin_adds_a_format():
    body = """
    def claims(self, path, start): return start.startswith(b"\\x93NUMPY")
    def open(self, paths):
        series = harness.Series()
        series.size, series.render = 3, lambda count: iter(np.load(paths[0])[:count])
        return iter([series, "a reason"])
    """
    settings = {"task": "os_breast", "plugin": plugin(body, base="Renderer"), "out": "run"}
    np.save("volume.npy", np.arange(12, dtype=np.uint8).reshape(3, 2, 2))
    harness.prepare(**settings, data=with_files(("p0", -1, "radiology", "volume.npy")))
    assert [pixels(image).max() for image in cases_of()["p0"].images] == [3, 7, 11]
    assert "a reason (1)" in json.loads(Path("run/answers/cohorts.json").read_text())["cohorts"][0]["notes"][-1]

    np.save("volume.npy", np.zeros((3, 2, 2)))
    with pytest.raises(harness.InputError, match=r"volume\.npy: it cannot be rendered"):
        harness.prepare(**settings, data=with_files(("p0", -1, "radiology", "volume.npy")))


@pytest.mark.slow
def test_pictures_need_no_extra_and_the_rest_say_how_to_get_it():
    Path("scan.dcm").touch()
    with_files(("p0", -1, "radiology", picture("a.jpg"))).write_csv("picture.csv")
    with_files(("p0", -1, "radiology", "scan.dcm")).write_csv("scan.csv")
    patients().write_csv("plain.csv")
    script = """
import sys, harness
sys.modules.update(pydicom=None, openslide=None)
harness.prepare(task="os_breast", data="plain.csv")
assert "PIL" not in sys.modules
harness.prepare(task="os_breast", data="picture.csv")
try:
    harness.prepare(task="os_breast", data="scan.csv")
except harness.InputError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.endswith('scan.dcm: reading it needs pydicom; run pip install ".[imaging]"\n')


def test_the_contact_sheet_shows_every_image_in_order():
    shades = [30, 60, 90, 120, 150]
    contact_sheet(shown("pathology", *(picture(f"{shade:03}.png", shade) for shade in shades)), Path("sheet.png"))
    sheet = np.asarray(PIL.Image.open("sheet.png").convert("L")).ravel()
    assert all((sheet == shade).sum() > 30_000 for shade in shades)
    middles = [np.median(np.flatnonzero(sheet == shade)) for shade in (30, 150)]
    assert middles[0] < middles[1]
    contact_sheet([], Path("empty.png"))
    assert PIL.Image.open("empty.png").convert("L").getextrema()[0] < 100


def test_what_plan_or_a_refused_run_rendered_is_not_rendered_again(monkeypatch):
    rendered, render = [], rendering.render
    monkeypatch.setattr(rendering, "render", lambda *given: rendered.append(given) or render(*given))
    files = [("p0", -1, "radiology", picture("a.png", 10)), ("p1", -1, "radiology", picture("b.png", 20))]
    harness.plan(**study(data=with_files(files[0]), model="random"))
    assert not Path("run/evidence").exists()
    harness.prepare(**study(data=with_files(files[0])))
    before = stored()
    assert (len(rendered), len(before), Path("run/cache").exists()) == (1, 1, False)

    with pytest.raises(harness.InputError, match="budget="):
        harness.run(**study(data=with_files(files[1]), model="openai/gpt-5.6-sol"))
    assert stored() == before
    harness.prepare(**study(data=with_files(*files)))
    assert (len(rendered), len(stored())) == (2, 2)
