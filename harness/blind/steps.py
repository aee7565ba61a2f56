"""The custodian's commands: each finds its folder, holds it, and does one step of a blind study."""

from pathlib import Path
from typing import Any

from ..errors import InputError
from ..folder import PROTOCOL, RunFolder
from ..inputs.settings import validate
from ..preparing.building import build_cohorts
from ..preparing.stage import write_cohorts
from ..progress import Progress
from ..protocol import locate, reopen, resolve_tasks, trusted_registry
from ..results import Results
from ..study import Study
from ..workflow import Given, holding
from . import freezing, handing_out, hosting, judging, releasing, verifying
from .frozen import Frozen
from .record import Record


def freeze(given: Given, progress: Progress) -> Frozen:
    """Asked again, it only checks that nothing has changed."""
    with holding(_folder(given, whole=True)) as folder:
        if not folder.is_frozen():
            return freezing.freeze(given, folder, progress)
        with freezing.unchanged(given, frozen := Frozen(folder), progress):
            return frozen


def amend(given: Given, reason: str, progress: Progress) -> Frozen:
    Frozen(folder := _folder(given, whole=True))
    with holding(folder):
        return freezing.amend(given, reason, Frozen(folder), progress)


def run(given: Given, folder: RunFolder, progress: Progress) -> Results:
    """Given the whole study, it first sees that the source data still give the same evidence and labels."""
    frozen = Frozen(folder)
    if given.get("task"):
        with freezing.unchanged(given, frozen, progress):
            pass
    else:
        freezing.intact_record(frozen)
    hosting.predict(given, folder, progress)
    results = judging.score(given, folder, progress)
    judging.report(given, folder, progress)
    return results


def export(given: Given, to: str | Path | None) -> Path:
    Frozen(folder := _folder(given))
    with holding(folder):
        (frozen := Frozen(folder)).check(private=True)
        frozen.open(given, predicting=False)
        handing_out.export(frozen, target := _beside(folder, to, "host"))
    return target


def kit(given: Given, to: str | Path | None, progress: Progress) -> tuple[Path, dict[str, int]]:
    """A study that is not frozen yet is prepared first, without its models: they may not exist yet."""
    folder = _folder(given)
    handing_out.check_new(target := _beside(folder, to, "kit"), folder)
    if not given.get("task"):
        folder.read(PROTOCOL)
    with holding(folder):
        if folder.is_frozen():
            (frozen := Frozen(folder)).check(private=True)
            frozen.open(given, predicting=False)
        elif given.get("task") and not (folder / PROTOCOL).exists():
            study = validate(Study, given, "")
            registry = trusted_registry(study)
            cohorts = build_cohorts(study, resolve_tasks(study, registry), registry, progress)
            write_cohorts(cohorts, study, registry, folder, progress)
        else:
            reopen(given, trusted_only=True)
        return target, handing_out.kit(folder, target)


def verify(given: Given, digests: list[str], progress: Progress) -> dict[str, Any]:
    Frozen(folder := _folder(given))
    with holding(folder):
        published = [digest.strip().lower() for digest in digests]
        return verifying.verify(given, published, Frozen(folder), progress)


def release(given: Given, to: str | Path | None, progress: Progress) -> Path:
    """An ordinary run can be released too."""
    given = dict(given)
    asked = validate(releasing.Names, {key: given.pop(key) for key in releasing.Names.model_fields if key in given}, "")
    folder = _folder(given)
    folder.read(PROTOCOL)
    with holding(folder):
        if folder.is_frozen():
            record = judging.scored_record(frozen := Frozen(folder))
            study, registry = (opened := frozen.open(given, predicting=False)).study, opened.registry
        else:
            record, (_, study, _, registry) = Record(folder), reopen(given)
        target = _beside(folder, to, "release")
        releasing.release(folder, record, registry, study.blind.smallest_group, asked, target, progress)
    return target


def _folder(given: Given, *, whole: bool = False) -> RunFolder:
    if whole and not given.get("task"):
        raise InputError("give the whole study: its file, or task=NAME and its other settings")
    return locate(given, trusted_registry)


def _beside(folder: RunFolder, to: str | Path | None, suffix: str) -> Path:
    if to:
        return Path(to).expanduser()
    path = folder.path if folder.path.name not in ("", "..") else folder.path.resolve()
    return path.with_name(f"{path.name}-{suffix}")
