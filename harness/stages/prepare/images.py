"""Finds the image files among the gated rows, and has each patient's rendered once."""

import operator
import os
import shutil
import stat
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from harness.config.study import Study
from harness.errors import InputError
from harness.files import link_or_copy, writing_atomically
from harness.hashing import fingerprint
from harness.plugin.case import Image
from harness.plugin.registry import Registry
from harness.plugin.renderer import Renderer, reading_image
from harness.plugin.source_hash import code_hash
from harness.progress import Progress
from harness.stages.prepare.cohort import Cohort
from harness.store.answer_key import AnswerKey
from harness.store.evidence import IMAGES
from harness.store.folder import EVIDENCE, RENDERED, RunFolder

MAX_THREADS = 8
_IMAGING = ("pathology", "radiology")
_SAMPLED_FILES = 100
_CACHE_RECORD = f"{RENDERED}/renderings.json"


@dataclass(frozen=True)
class _RenderRequest:
    """All of one patient's files of one modality, oldest first. They share one quota."""

    key: str
    modality: str
    file_groups: list[tuple[Renderer, list[Path]]]
    """The files of each day and format."""
    days: list[int | None]


@dataclass
class CohortImages:
    by_condition: dict[str, dict[int, list[Image]]]
    """Each subject's images, by their position."""
    seconds: float = 0
    """The time spent on them now."""
    renderings: dict[str, Any] = field(default_factory=dict)
    other_files: int = 0
    """How many files are on rows of a modality that has no images."""

    def add_to_flow(self, flow: dict[str, Any]) -> None:
        """Add to the cohort's record. Rendering time is that of the first time, even if it was not spent again."""
        if not self.renderings and not self.other_files:
            return
        shown = {position for subjects in self.by_condition.values() for position in subjects}
        used = {image["file"] for rendering in self.renderings.values() for image in rendering["images"]}
        left_out: Counter[str] = sum((Counter(r["left_out"]) for r in self.renderings.values()), Counter())
        if self.other_files:
            left_out["file on a row that is neither pathology nor radiology"] = self.other_files
        if self.renderings:
            flow["images"] = len(used)
            flow["subjects_with_images"] = len(shown)
            flow["rendering_seconds"] = sum(rendering["seconds"] for rendering in self.renderings.values())
        flow["images_left_out"] = dict(left_out.most_common())
        if left_out:
            reasons = "; ".join(f"{reason} ({count:,})" for reason, count in left_out.most_common())
            flow["notes"] = [*flow["notes"], f"Files not shown to any model: {reasons}."]


class ImageStore:
    """The run folder's images, and the record of which files they came from.

    New ones are rendered into the cache of `home`, so that neither `plan` nor a run that fails touches the evidence.
    """

    def __init__(self, study: Study, registry: Registry, folder: RunFolder, home: RunFolder) -> None:
        self.folder = folder / EVIDENCE / IMAGES
        self._home = home
        self._study = study
        self._settings = study.images
        self._answers = AnswerKey(folder)
        self._plugins = partial(Registry, registry.files)
        self._formats = sorted((item.value for item in registry.serving("renderer")), key=lambda cls: -cls.priority)
        self._renderers: dict[Renderer, str] = {}
        """With a hash of each one's code and settings. Made when the first image is met."""
        self._cached: dict[str, Any] = home.read(_CACHE_RECORD)["renderings"] if (home / _CACHE_RECORD).exists() else {}
        self._renderings = AnswerKey(home).renderings() | self._cached
        self._used_renderings: dict[str, Any] = {}

    def render(self, cohorts: list[Cohort], progress: Progress) -> list[CohortImages]:
        return [self._render_cohort(cohort, progress) for cohort in cohorts]

    def install(self) -> None:
        """Put in `evidence/` what this study's gate and settings let through, and nothing else."""
        used = {image["file"]: image for rendering in self._used_renderings.values() for image in rendering["images"]}
        for file in self.folder.glob("*"):
            if file.name not in used:
                file.unlink()
        for name, record in used.items():
            if not _is_intact(self.folder, record):
                link_or_copy(self._stored_files(record)[0], self.folder / name)
        if self._answers.renderings() != self._used_renderings:
            self._answers.write_renderings(self._used_renderings)

    def _render_cohort(self, cohort: Cohort, progress: Progress) -> CohortImages:
        if cohort.kit_images is not None:
            return self._take_rendered(cohort.kit_images)
        started = time.perf_counter()
        found = CohortImages({condition: {} for condition in cohort.evidence})
        found.other_files = self._count_other_files(cohort)
        requests: dict[tuple[Any, ...], _RenderRequest] = {}
        wanted = []
        for condition, rows in cohort.evidence.items():
            for position, modality, paths, days in self._files(rows).iter_rows():
                files = (modality, *paths, *days)
                if files not in requests:
                    requests[files] = self._request(modality, zip(paths, days, strict=True), cohort.data.path)
                wanted.append((condition, position, requests[files]))

        pending = {
            r.key: r for r in requests.values() if r.key not in self._used_renderings and not self._is_stored(r.key)
        }
        if pending:
            self._render_all(list(pending.values()), f"Rendering images for {cohort.task.name}", progress)
        for condition, position, request in wanted:
            found.renderings[request.key] = self._used_renderings[request.key] = rendering = self._renderings[
                request.key
            ]
            for record in rendering["images"]:
                placed = {"file": self.folder / record["file"], "day": request.days[record["visit"]]}
                image = Image(modality=request.modality, **placed, **record["about"])
                found.by_condition[condition].setdefault(position, []).append(image)
        found.seconds = time.perf_counter() - started
        return found

    def _take_rendered(self, by_condition: dict[str, dict[int, list[Image]]]) -> CohortImages:
        """Each image stands as a rendering of its own, which took no time."""
        found = CohortImages({condition: {} for condition in by_condition})
        for condition, by_position in by_condition.items():
            for position, images in by_position.items():
                for image in images:
                    record = {"file": image.digest + image.file.suffix, "about": {"size": image.size}}
                    if not self._stored_files(record):
                        with writing_atomically(self._home / f"{RENDERED}/{record['file']}") as draft:
                            shutil.copyfile(image.file, draft)
                    rendering = {"images": [record], "left_out": {}, "seconds": 0.0}
                    found.renderings[image.digest] = self._used_renderings[image.digest] = rendering
                    placed = replace(image, file=self.folder / str(record["file"]))
                    found.by_condition[condition].setdefault(position, []).append(placed)
        return found

    def _files(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A row per subject and modality, with its paths and their days. A file listed twice counts once."""
        quotas = {"pathology": self._settings.thumbnails + self._settings.tiles, "radiology": self._settings.radiology}
        rows = rows.select("position", "modality", "path", "day").drop_nulls("path")
        rows = rows.filter(pl.col("modality").is_in([name for name, quota in quotas.items() if quota]))
        rows = rows.sort("position", "modality", "day", "path")
        rows = rows.unique(["position", "modality", "path"], keep="first", maintain_order=True)
        return rows.group_by("position", "modality", maintain_order=True).agg("path", "day")

    def _count_other_files(self, cohort: Cohort) -> int:
        """An image among them is refused: its row most likely lacks a modality, and no model would see it."""
        rows = cohort.rows.select("path", "modality").drop_nulls("path").filter(~pl.col("modality").is_in(_IMAGING))
        rows = rows.unique("path", keep="first", maintain_order=True)
        base = _base(cohort.data.path)
        for written, modality in rows.iter_rows():
            if self._holds_images(base, written):
                raise InputError(
                    f"{base / written} is an image, but its row's modality is {modality}"
                    f"{' (the default)' if modality == 'ehr' else ''}, so no model would see it; "
                    "set the modality to pathology or radiology, or remove the path"
                )
        return rows.height

    def _holds_images(self, base: Path, written: str) -> bool:
        """A folder is judged by its first files, since a renderer may claim any folder."""
        renderers = self._load_renderers()
        try:
            path = base / Path(written).expanduser()
            for file in islice(filter(Path.is_file, path.rglob("[!.]*") if path.is_dir() else [path]), _SAMPLED_FILES):
                start = _start_of(file)
                if any(renderer.claims(file, start) for renderer in renderers):
                    return True
        except (OSError, RuntimeError, ValueError):  # nothing else opens it, so it need not be readable
            pass
        return False

    def _load_renderers(self) -> dict[Renderer, str]:
        if not self._renderers:
            engine = [version("onco-harness"), self._settings.model_dump()]
            self._renderers = {cls(self._settings): fingerprint([engine, code_hash(cls)]) for cls in self._formats}
        return self._renderers

    def _request(self, modality: str, files: Iterable[tuple[str, int | None]], table: Path | None) -> _RenderRequest:
        hashes = self._load_renderers()
        base = _base(table)
        groups: dict[tuple[int | None, Renderer], list[Path]] = {}
        stamps: list[object] = [modality]
        for written, day in files:
            path = base / written
            with reading_image(path, f"this {modality} file cannot be read"):
                path = (base / Path(written).expanduser()).resolve()
                renderer = self._renderer_of(path, modality)
                groups.setdefault((day, renderer), []).append(path)
                stats = [(file, file.stat()) for file in renderer.files(path)]
            stamps += [hashes[renderer], list(groups).index((day, renderer))]
            stamps += [(file, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in stats]
        file_groups = [(renderer, paths) for (_, renderer), paths in groups.items()]
        return _RenderRequest(fingerprint(stamps), modality, file_groups, [day for day, _ in groups])

    def _renderer_of(self, path: Path, modality: str) -> Renderer:
        start = b""
        mode = path.stat().st_mode
        if not stat.S_ISDIR(mode):
            if not stat.S_ISREG(mode):
                raise InputError(f"{path} is neither a file nor a folder")
            start = _start_of(path)
        for renderer in self._renderers:
            if modality in renderer.modalities and renderer.claims(path, start):
                return renderer
        raise InputError(f"{path} is in no {modality} image format that is read here; 'harness list' names them")

    def _is_stored(self, key: str) -> bool:
        return key in self._renderings and all(map(self._stored_files, self._renderings[key]["images"]))

    def _stored_files(self, record: dict[str, Any]) -> list[Path]:
        folders = self._home / RENDERED, self._home / EVIDENCE / IMAGES
        return [folder / record["file"] for folder in folders if _is_intact(folder, record)]

    def _render_all(self, requests: list[_RenderRequest], title: str, progress: Progress) -> None:
        from harness.stages.prepare.rendering import render

        def work(run: Callable[..., Any], request: _RenderRequest) -> None:
            given = request.modality, request.file_groups, self._settings, (self._home / RENDERED).absolute()
            self._renderings[request.key] = self._cached[request.key] = run(render, *given)

        (self._home / RENDERED).mkdir(parents=True, exist_ok=True)
        try:
            with (
                warnings.catch_warnings(action="ignore"),  # a library's warning may quote a header
                self._runner() as (run, threads),
                progress.step(title, len(requests)) as advance,
                ThreadPoolExecutor(threads) as pool,
            ):
                for _ in pool.map(partial(work, run), requests):
                    advance(1)
        finally:  # what was done before an error or an interrupt need not be done again
            if self._cached:
                self._home.write(_CACHE_RECORD, {"renderings": self._cached})
            else:
                self._home.discard_rendered()

    @contextmanager
    def _runner(self) -> Iterator[tuple[Callable[..., Any], int]]:
        """How to call a function, and how many calls to make at once. The decoders release the GIL."""
        if self._study.executor == "local":
            yield operator.call, min(MAX_THREADS, os.cpu_count() or 1)
            return
        from harness.process.cluster import connect

        with connect(self._study, self._home / RENDERED, self._plugins) as cluster:
            yield cluster.call, max(MAX_THREADS, 2 * sum(cluster.client.nthreads().values()))


def _is_intact(folder: Path, record: dict[str, Any]) -> bool:
    file = folder / record["file"]
    return bool(file.exists() and file.stat().st_size == record["about"]["size"])


def _base(table: Path | None) -> Path:
    """The folder that a row's path is relative to."""
    return Path() if table is None else table if table.is_dir() else table.parent


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(256)
