"""`harness freeze` and `harness amend`. A study is prepared as a draft, and compared with what the folder holds."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from harness.blind import terms
from harness.blind.chain import Chain
from harness.blind.frozen import LISTING, FrozenStudy, isolation_of
from harness.blind.hashes import as_listing, hashes_of, private_hashes, sha256
from harness.blind.record import CustodianRecord
from harness.blind.seal import seal_state
from harness.blind.split_checks import development_cases
from harness.blind.terms import Change
from harness.config.study import REFERENCES, Study, plugin_files
from harness.config.task import Task
from harness.errors import InputError, unknown_name
from harness.hashing import file_hash
from harness.inputs.settings import validate
from harness.pipeline.added_models import with_models
from harness.pipeline.checks import check_later_stages
from harness.pipeline.tasks import resolve_tasks
from harness.plugin.models import resolve_models
from harness.plugin.registry import Registry
from harness.progress import Progress
from harness.stages.predict.free_text import refuse_free_text
from harness.stages.predict.workload import list_workloads, protocol_lines
from harness.stages.prepare.cohort import Cohort
from harness.stages.prepare.stage import build_cohorts, write_cohorts
from harness.store.folder import ANSWERS, EVIDENCE, FROZEN, JOURNAL, PROTOCOL, RESULTS, SETTINGS, RunFolder
from harness.store.journal import Journal

REFERENCE = f"{ANSWERS}/reference"
"""The folder with a copy of the file that `scoring.reference` names."""
_BOOKKEEPING = (f"{ANSWERS}/cohorts.json", f"{ANSWERS}/renderings.json")
_LONGEST_REASON = 2000
_REPLACED = (EVIDENCE, ANSWERS, SETTINGS, PROTOCOL, LISTING)
_BACKUP_PREFIX = ".harness.before-"
"""Before a protocol's number: the folder that keeps the replaced files, salt included, until it is on record."""


@dataclass(frozen=True)
class Draft:
    """A study that has been prepared in a scratch folder."""

    folder: RunFolder
    study: Study
    registry: Registry
    cohorts: list[Cohort]
    fixed: terms.Terms


def has_predictions(folder: RunFolder) -> bool:
    return (folder / RESULTS).exists() or seal_state(folder).used


def freeze_study(given: Mapping[str, Any], folder: RunFolder, progress: Progress) -> FrozenStudy:
    if has_predictions(folder):
        raise InputError(f"{folder.path} already has predictions, so it is too late to fix the rules; use a new out")
    with prepared_draft(given, folder, progress) as draft:
        return _install_draft(draft, folder)


def amend_study(given: Mapping[str, Any], reason: str, frozen: FrozenStudy, progress: Progress) -> FrozenStudy:
    reason = checked_reason(reason)
    record = frozen.intact_record()
    with prepared_draft(given, frozen.folder, progress) as draft:
        entry = amendment_entry(reason, differences(draft, frozen), draft.study, record, frozen.folder)
        return _install_draft(draft, frozen.folder, amendment=entry)


def checked_reason(reason: str) -> str:
    reason = " ".join(reason.split())
    if not reason or len(reason) > _LONGEST_REASON:
        raise InputError(f"give a reason of up to {_LONGEST_REASON:,} characters, as in reason='The model was retired'")
    return reason


def amendment_entry(
    reason: str, found: list[Change], study: Study, record: CustodianRecord, folder: RunFolder
) -> dict[str, Any]:
    """What the chain says of an amendment. One that changes nothing, or could not be scored, is refused."""
    if not found:
        raise InputError(f"nothing differs from the protocol of {folder.path}")
    used = len(record.runs())
    if used >= study.blind.runs:
        raise InputError(f"every permitted run has been scored; to score again, add blind.runs={used + 1}")
    changes = [{"path": change.path, "how": change.how} for change in dict.fromkeys(found)]
    return {"reason": reason, "changes": changes, "runs_before": used}


def check_unchanged(given: Mapping[str, Any], frozen: FrozenStudy, progress: Progress) -> None:
    """Prepare the study afresh, and refuse it unless it comes out as it was frozen."""
    frozen.intact_record()
    with prepared_draft(given, frozen.folder, progress, frozen) as draft:
        terms.refuse(differences(draft, frozen), frozen.folder.path)


def differences(draft: Draft, frozen: FrozenStudy) -> list[Change]:
    was = frozen.folder.read(PROTOCOL)
    now = draft.folder.read(PROTOCOL)
    found = [*terms.changes(terms.settings_of(was), terms.settings_of(now))]
    found += terms.changes({key: frozen.fixed[key] for key in draft.fixed}, draft.fixed)
    before, after = ({line["task"]: line["data_sha256"] for line in protocol["inputs"]} for protocol in (was, now))
    if any(after.get(task, hash) != hash for task, hash in before.items()):
        found.append(Change(("the source data",), "changed"))
    for name, what in ((EVIDENCE, "the evidence"), (ANSWERS, "the test set or its labels")):
        if not _same_files(frozen.folder, draft.folder, name):
            found.append(Change((what,), "changed"))
    return found


@contextmanager
def prepared_draft(
    given: Mapping[str, Any], folder: RunFolder, progress: Progress, as_in: FrozenStudy | None = None
) -> Iterator[Draft]:
    """With `as_in`, no plugin is loaded unless it and its trust are as they were frozen."""
    study = validate(Study, given, "")
    if study.evaluate == "development":
        raise InputError("evaluate=development: a frozen study is scored on its test patients; tune in another out")
    terms.refuse_sample(study)
    fixed: terms.Terms = {"harness": terms.engine_hash(), "plugins": terms.plugins_of(plugin_files(study))}
    if as_in:
        as_in.require(plugins=fixed["plugins"])
        as_in.refuse(*({"blind": p["study"]["blind"]} for p in (as_in.fixed["protocol"], terms.as_protocol(study, []))))
    _check_names("blind.trusted", "plugin file", study.blind.trusted, list(fixed["plugins"]))
    registry = isolation_of(study, folder, []).registry()
    tasks = resolve_tasks(study, registry)
    if study.add_model:
        study, tasks = with_models(study, tasks, study.add_model)
    check_later_stages(study, tasks, registry)
    fixed |= {"models": terms.models_of(study, tasks, registry), "scorers": terms.scorers_of(tasks, registry)}
    check_blind_names(study, fixed)
    cohorts = build_cohorts(study, tasks, registry, progress)
    with folder.scratch() as scratch:
        if (folder / ANSWERS).is_dir():
            shutil.copytree(folder / ANSWERS, scratch / ANSWERS)
            shutil.rmtree(scratch / REFERENCE, ignore_errors=True)
        write_cohorts(cohorts, study, registry, scratch, progress, home=folder)
        if study.scoring.reference not in REFERENCES:
            (scratch / REFERENCE).mkdir()
            shutil.copy(Path(study.scoring.reference).expanduser(), scratch / REFERENCE)
        yield Draft(scratch, study, registry, cohorts, fixed)


def check_blind_names(study: Study, fixed: terms.Terms) -> None:
    _check_names("blind.trusted", "plugin file", study.blind.trusted, list(fixed["plugins"]))
    waived = study.blind.waive_isolation
    if not isinstance(waived, bool):
        _check_names("blind.waive_isolation", "model", waived, list(fixed["models"]))


def _check_names(setting: str, what: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{setting}: {unknown_name(what, name, known)}")


def _install_draft(draft: Draft, folder: RunFolder, **entry: Any) -> FrozenStudy:
    """Put the draft in the folder's place, and add its protocol to the chain."""
    record = CustodianRecord(folder)
    study = draft.study
    scratch = draft.folder
    development_cases(scratch, record.handed_out())
    tasks = [cohort.task for cohort in draft.cohorts]
    with closing(Journal((folder if (folder / JOURNAL).exists() else scratch) / JOURNAL)) as journal:
        # Now, because only an amendment could add `deidentified` later.
        refuse_free_text(list_workloads(study, tasks, draft.registry, scratch), journal, scratch)
    protocol = _protocol(draft, tasks)
    scratch.write(PROTOCOL, protocol)
    data = [cohort.data for cohort in draft.cohorts]
    sources = [path for one in data for path in (one.path, *one.dataset.files) if path]
    sources += [] if study.scoring.reference in REFERENCES else [Path(study.scoring.reference).expanduser()]
    scratch.write(SETTINGS, scratch.read(SETTINGS) | {"sources": sorted({path.resolve() for path in sources})})
    return install_protocol(scratch, folder, protocol, draft.fixed, **entry)


def install_protocol(
    scratch: RunFolder, folder: RunFolder, protocol: dict[str, Any], fixed: terms.Terms, **entry: Any
) -> FrozenStudy:
    """Move the evidence, answers, settings and protocol from `scratch` to the folder, and add them to the chain."""
    record = CustodianRecord(folder)
    (scratch / FROZEN).mkdir()
    listing = as_listing(hashes_of(scratch, [EVIDENCE]))
    (scratch / LISTING).write_bytes(listing)
    hashes = {"evidence": sha256(listing), "private": private_hashes(scratch)}

    (folder / FROZEN).mkdir(exist_ok=True)
    before = folder / f"{_BACKUP_PREFIX}{len(record.of('frozen'))}"
    try:
        (before / FROZEN).mkdir(parents=True)
        for name in _REPLACED:
            if (folder / name).exists():
                (folder / name).rename(before / name)
            (scratch / name).rename(folder / name)
        link = Chain(folder, FROZEN).add(**entry, protocol=terms.for_host(protocol), **fixed, **hashes)
        record.add(event="frozen", protocol=link.digest)
    finally:
        recover_interrupted_freeze(folder)
    folder.discard_rendered()
    return FrozenStudy(folder)


def recover_interrupted_freeze(folder: RunFolder) -> None:
    """Complete a freeze or amendment that reached the record, and undo one that did not, even after `kill -9`."""
    for before in folder.path.glob(f"{_BACKUP_PREFIX}*"):
        record = CustodianRecord(folder)
        number = int(before.name.removeprefix(_BACKUP_PREFIX))
        if len(record.of("frozen")) > number:
            folder.discard_results()
            record.note_outputs(None)
        else:
            for path in (*(folder / FROZEN).glob(f"{number:06}-*"), *([] if number else [folder / PROTOCOL])):
                path.unlink(missing_ok=True)
            for name in filter(lambda name: (before / name).exists(), _REPLACED):
                shutil.rmtree(folder / name, ignore_errors=True)
                (before / name).replace(folder / name)
        shutil.rmtree(before)


def _protocol(draft: Draft, tasks: list[Task]) -> dict[str, Any]:
    """All that `protocol.json` will ever hold: in a frozen folder, `predict` adds nothing."""
    study = draft.study
    protocol = draft.folder.read(PROTOCOL)
    for task, written in zip(tasks, protocol["tasks"], strict=True):
        models = [terms.portable(model) for model in resolve_models(study, task, draft.registry)]
        if study.model:
            protocol["study"]["model"] = models
            written["models"] = []
        else:
            written["models"] = models
    return protocol | protocol_lines(list_workloads(study, tasks, draft.registry, draft.folder)) | {"frozen": True}


def _same_files(one: RunFolder, other: RunFolder, name: str) -> bool:
    def files(folder: RunFolder) -> set[str]:
        found = {file.relative_to(folder.path).as_posix() for file in (folder / name).rglob("*") if file.is_file()}
        return found.difference(_BOOKKEEPING)

    def same(a: Path, b: Path) -> bool:
        if a.samefile(b) or file_hash(a) == file_hash(b):
            return True
        # One table can be laid out in a Parquet file in several ways.
        return a.suffix == ".parquet" and pl.DataFrame.equals(*(pl.read_parquet(p.read_bytes()) for p in (a, b)))

    names = files(one)
    return names == files(other) and all(same(one / file, other / file) for file in names)
