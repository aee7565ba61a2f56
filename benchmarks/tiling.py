"""A thumbnail and 32 tiles from a large slide, against a scan of level 0. Needs the imaging extra."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import PIL.Image
from measure import seconds, show

import harness
from harness.stages.prepare.rendering import render
from harness_plugins.imaging.formats import Slides
from harness_plugins.sources.simulated_images import TILE, jpeg_tiles, write_pyramid

SIDE = 30_720


def write_slide(path):
    """Two sections of noisy pink on glass, in JPEG tiles at four levels, as a scanner lays them out."""
    random = np.random.default_rng(0)

    def tile(colour, noise):
        grain = random.normal(0, noise, (TILE // 2, TILE // 2, 1)) + colour
        return next(jpeg_tiles(PIL.Image.fromarray(grain.clip(0, 255).astype(np.uint8)).resize((TILE, TILE))))

    kinds = [[tile(colour, noise) for _ in range(16)] for colour, noise in (([243] * 3, 2), ([200, 130, 180], 30))]

    def level(side):
        across = -(-side // TILE)
        y, x = (np.indices((across, across)) + 0.5) * TILE / side
        tissue = (np.hypot(x - 0.3, y - 0.35) < 0.25) | (np.hypot(x - 0.72, y - 0.7) < 0.22)
        return (side, side), (kinds[kind][random.integers(16)] for kind in tissue.ravel().tolist())

    write_pyramid(path, [level(SIDE // factor) for factor in (1, 4, 16, 32)], 0.5)


def scan_level_0(path, folder):
    """Read every square, keep those that are mostly not glass, and save 32 of them and a thumbnail."""
    import openslide

    with openslide.OpenSlide(path) as slide:
        corners = [(x, y) for y in range(0, SIDE, 512) for x in range(0, SIDE, 512)]
        grey = (np.asarray(slide.read_region(corner, 0, (512, 512)).convert("L")) for corner in corners)
        tissue = [corner for corner, pixels in zip(corners, grey, strict=True) if (pixels < 220).mean() > 0.5]
        for number, corner in enumerate(tissue[:: len(tissue) // 32][:32]):
            slide.read_region(corner, 0, (512, 512)).convert("RGB").save(folder / f"{number}.jpeg", quality=90)
        slide.get_thumbnail((1024, 1024)).save(folder / "thumbnail.jpeg", quality=90)


def both_clocks(work):
    started = time.process_time()
    wall = seconds(work)
    return time.process_time() - started, wall


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, settings = Path(name), harness.ImageSettings()
        write_slide(path := folder / "slide.tiff")

        def tile():
            return render("pathology", [(Slides(settings), [path])], settings, folder)["images"]

        assert len(tile()) == 33
        ours = [statistics.median(times) for times in zip(*(both_clocks(tile) for _ in range(5)), strict=True)]
        peer = both_clocks(lambda: scan_level_0(path, folder))
        for clock, mine, theirs in zip(("CPU", "wall"), ours, peer, strict=True):
            show(f"A thumbnail and 32 tiles, {clock}", mine, "scanning level 0", theirs, at_least=15)


if __name__ == "__main__":
    main()
