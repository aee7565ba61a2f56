"""The custodian's commands. Each finds its folder, locks it, and does one step of a blind study."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.blind.added_models import amend_with_models
from harness.blind.export import check_new_folder, write_export, write_kit
from harness.blind.freeze import amend_study, check_unchanged, freeze_study, has_predictions, recover_interrupted_freeze
from harness.blind.frozen import FrozenStudy
from harness.blind.record import CustodianRecord
from harness.blind.release import ReleaseNames, write_release
from harness.blind.score import scored_record
from harness.blind.terms import refuse_sample
from harness.blind.verify import verify_folder
from harness.config.study import Study
from harness.config.study_file import Settings
from harness.errors import InputError
from harness.inputs.settings import validate
from harness.pipeline.added_models import folder_to_add_to
from harness.pipeline.locate import locate, reopen, trusted_registry
from harness.pipeline.tasks import names_a_task, resolve_tasks
from harness.progress import Progress
from harness.stages.prepare.stage import build_cohorts, write_cohorts
from harness.store.folder import PROTOCOL, RESULTS, RunFolder
from harness.store.folder_errors import lock_folder
from harness.store.rollback import changing


def freeze(given: Settings, progress: Progress) -> FrozenStudy:
    """Asked again, it only checks that nothing has changed."""
    with lock_folder(_find_folder(given, needs_whole_study=True)) as folder:
        recover_interrupted_freeze(folder)
        if not folder.is_frozen():
            return freeze_study(given, folder, progress)
        frozen = FrozenStudy(folder)
        check_unchanged(given, frozen, progress)
        return frozen


def amend(given: Settings, reason: str, progress: Progress) -> FrozenStudy:
    if given.get("add_model"):
        folder = folder_to_add_to(given, trusted_registry) or _find_folder(given)
        with _locked_frozen_study({"out": folder.path}) as frozen:
            return amend_with_models(given, reason, frozen, progress)
    with _locked_frozen_study(given, needs_whole_study=True) as frozen:
        return amend_study(given, reason, frozen, progress)


def export(given: Settings, to: str | Path | None) -> Path:
    with _locked_frozen_study(given) as frozen:
        record = frozen.intact_record()
        frozen.open(given, predicting=False)
        target = _target_folder(frozen.folder, to, "host")
        write_export(frozen, record, target)
    return target


def kit(given: Settings, to: str | Path | None, progress: Progress) -> tuple[Path, dict[str, int]]:
    """Until it is frozen or has predictions, a study is prepared afresh. Its models need not exist yet."""
    folder = _find_folder(given)
    target = _target_folder(folder, to, "kit")
    check_new_folder(target, folder)
    if not names_a_task(given):
        folder.read(PROTOCOL)
    with changing(folder, prepares=True):
        record = FrozenStudy(folder).intact_record() if folder.is_frozen() else CustodianRecord(folder)
        if folder.is_frozen():
            FrozenStudy(folder).open(given, predicting=False)
        elif names_a_task(given) and not has_predictions(folder):
            study = validate(Study, {**given, "evaluate": "test"}, "")
            refuse_sample(study)
            registry = trusted_registry(study)
            cohorts = build_cohorts(study, resolve_tasks(study, registry), registry, progress)
            write_cohorts(cohorts, study, registry, folder, progress)
        else:
            refuse_sample(reopen(given, trusted_registry).study)
        return target, write_kit(folder, record, target)


def verify(given: Settings, digests: list[str], progress: Progress) -> dict[str, Any]:
    published = [digest.strip().lower() for digest in digests]
    for digest in published:
        if not re.fullmatch("[0-9a-f]{64}", digest):
            raise InputError(f"digest: {digest!r} is no digest; give all 64 characters, as they were published")
    with _locked_frozen_study(given) as frozen:
        return verify_folder(given, published, frozen, progress)


def release(given: Settings, to: str | Path | None, progress: Progress) -> Path:
    """An ordinary run can be released too."""
    given = dict(given)
    asked = validate(ReleaseNames, {key: given.pop(key) for key in ReleaseNames.model_fields if key in given}, "")
    folder = _find_folder(given)
    if (folder / RESULTS).exists() and not (folder / PROTOCOL).exists():
        raise InputError(
            f"{folder.path} holds a comparison, or the scores of a predictions file. Only a run can be released, "
            "since it records what each model's name stands for; add_model= brings models into one run"
        )
    folder.read(PROTOCOL)
    with lock_folder(folder):
        if folder.is_frozen():
            frozen = FrozenStudy(folder)
            record = scored_record(frozen)
            opened = frozen.open(given, predicting=False)
            study = opened.study
            registry = opened.registry
        else:
            record = CustodianRecord(folder)
            _, study, _, registry = reopen(given)
        target = _target_folder(folder, to, "release")
        write_release(folder, record, registry, study.blind.smallest_group, asked, target, progress)
    return target


def _find_folder(given: Settings, *, needs_whole_study: bool = False) -> RunFolder:
    if needs_whole_study and not names_a_task(given):
        raise InputError("give the whole study: its file, or task=NAME and its other settings")
    return locate(given, trusted_registry)


@contextmanager
def _locked_frozen_study(given: Settings, *, needs_whole_study: bool = False) -> Iterator[FrozenStudy]:
    folder = _find_folder(given, needs_whole_study=needs_whole_study)
    FrozenStudy(folder)  # refuses a missing folder, which locking would create
    with lock_folder(folder, journal=False):
        recover_interrupted_freeze(folder)
        yield FrozenStudy(folder)


def _target_folder(folder: RunFolder, to: str | Path | None, suffix: str) -> Path:
    if to:
        return Path(to).expanduser()
    path = folder.path if folder.path.name not in ("", "..") else folder.path.resolve()
    return path.with_name(f"{path.name}-{suffix}")
