"""The custodian's commands: each finds its folder, holds it, and does one step of a blind study."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..faults import holding
from ..folder import PROTOCOL, RunFolder
from ..inputs.settings import validate
from ..preparing.building import build_cohorts
from ..preparing.stage import write_cohorts
from ..progress import Progress
from ..protocol import locate, reopen, resolve_tasks, trusted_registry
from ..results import Results
from ..study import Study
from ..workflow import Given
from . import freezing, handing_out, hosting, judging, releasing, verifying
from .frozen import Frozen
from .record import Record


def freeze(given: Given, progress: Progress) -> Frozen:
    """Asked again, it only checks that nothing has changed."""
    with holding(_folder(given, whole=True)) as folder:
        freezing.settle(folder)
        if not folder.is_frozen():
            return freezing.freeze(given, folder, progress)
        freezing.check_unchanged(given, frozen := Frozen(folder), progress)
        return frozen


def amend(given: Given, reason: str, progress: Progress) -> Frozen:
    with _frozen(given, whole=True) as frozen:
        return freezing.amend(given, reason, frozen, progress)


def run(given: Given, folder: RunFolder, progress: Progress) -> Results:
    """Given the whole study, it first sees that the source data still give the same evidence and labels."""
    if given.get("task"):
        freezing.check_unchanged(given, Frozen(folder), progress)
    else:
        Frozen(folder).intact_record()
    hosting.predict(given, folder, progress)
    results = judging.score(given, folder, progress)
    judging.report(given, folder, progress)
    return results


def export(given: Given, to: str | Path | None) -> Path:
    with _frozen(given) as frozen:
        record = frozen.intact_record()
        frozen.open(given, predicting=False)
        handing_out.export(frozen, record, target := _beside(frozen.folder, to, "host"))
    return target


def kit(given: Given, to: str | Path | None, progress: Progress) -> tuple[Path, dict[str, int]]:
    """Until it is frozen or has predictions, a study is prepared afresh. Its models need not exist yet."""
    folder = _folder(given)
    handing_out.check_new(target := _beside(folder, to, "kit"), folder)
    if not given.get("task"):
        folder.read(PROTOCOL)
    with holding(folder):
        record = Frozen(folder).intact_record() if folder.is_frozen() else Record(folder)
        if folder.is_frozen():
            Frozen(folder).open(given, predicting=False)
        elif given.get("task") and not freezing.has_predictions(folder):
            study = validate(Study, given, "")
            registry = trusted_registry(study)
            cohorts = build_cohorts(study, resolve_tasks(study, registry), registry, progress)
            write_cohorts(cohorts, study, registry, folder, progress)
        else:
            reopen(given, trusted_only=True)
        return target, handing_out.kit(folder, record, target)


def verify(given: Given, digests: list[str], progress: Progress) -> dict[str, Any]:
    published = [digest.strip().lower() for digest in digests]
    for digest in published:
        if not re.fullmatch("[0-9a-f]{64}", digest):
            raise InputError(f"digest: {digest!r} is no digest; give all 64 characters, as they were published")
    with _frozen(given) as frozen:
        return verifying.verify(given, published, frozen, progress)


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


@contextmanager
def _frozen(given: Given, *, whole: bool = False) -> Iterator[Frozen]:
    Frozen(folder := _folder(given, whole=whole))  # holding a folder would create it
    with holding(folder, journal=False):
        freezing.settle(folder)
        yield Frozen(folder)


def _beside(folder: RunFolder, to: str | Path | None, suffix: str) -> Path:
    if to:
        return Path(to).expanduser()
    path = folder.path if folder.path.name not in ("", "..") else folder.path.resolve()
    return path.with_name(f"{path.name}-{suffix}")
