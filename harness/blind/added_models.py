"""`harness amend add_model=`. The evidence, the labels and the earlier models' terms are carried over as they are."""

from contextlib import closing
from pathlib import Path
from typing import Any

from harness.blind import terms
from harness.blind.freeze import amendment_entry, check_blind_names, checked_reason, install_protocol
from harness.blind.frozen import UNUSED_PLUGINS, FrozenStudy, isolation_of
from harness.blind.seal import seal_state
from harness.config.study import COHORT_KEYS, plugin_files
from harness.config.study_file import Settings
from harness.errors import InputError
from harness.pipeline.added_models import Addition, link_into, open_addition
from harness.pipeline.checks import check_later_stages
from harness.plugin.models import resolve_models
from harness.progress import Progress
from harness.stages.predict.free_text import refuse_free_text
from harness.stages.predict.workload import list_workloads, protocol_lines
from harness.stages.prepare.attachments import attach_later
from harness.store.folder import ANSWERS, EVIDENCE, JOURNAL, PROTOCOL, SETTINGS, RunFolder
from harness.store.journal import Journal
from harness.store.kept_models import KEPT, KeptModels, without_models
from harness.store.protocol import public_study, save_settings, versions


def amend_with_models(given: Settings, reason: str, frozen: FrozenStudy, progress: Progress) -> FrozenStudy:
    reason = checked_reason(reason)
    record = frozen.intact_record()
    folder = frozen.folder
    was = folder.read(PROTOCOL)
    sources = folder.read(SETTINGS).get("sources", [])
    addition = open_addition(
        given, folder, lambda study: isolation_of(study, folder, list(map(Path, sources))).registry()
    )
    addition = _keeping_only_what_is_sealed(addition, frozen)
    _, study, tasks, registry, added, _ = addition
    if Path(study.scoring.reference).name != was["study"]["scoring"]["reference"]:
        raise InputError("scoring.reference: change it in an amendment of its own, with the whole study")

    earlier = frozen.fixed["models"].keys() - {spec.label for spec in added}
    new = without_models(study, tasks, earlier)
    check_later_stages(*new, registry)
    needed = _needed_plugins(addition, earlier, was)
    fixed = {
        "harness": terms.engine_hash(),
        "plugins": frozen.fixed["plugins"] | terms.plugins_of(needed),
        "models": frozen.fixed["models"] | terms.models_of(*new, registry),
        "scorers": terms.scorers_of(tasks, registry),
    }
    check_blind_names(study, fixed)
    with folder.scratch() as scratch, progress.step("Adding to the protocol"):
        link_into(scratch, folder, EVIDENCE, ANSWERS, PROTOCOL)
        for task in tasks:
            attach_later(added, task, registry, scratch)
        protocol = _protocol(addition, earlier, was, scratch)
        unused = fixed["plugins"].keys() if earlier <= addition.kept.labels else set(was.get(UNUSED_PLUGINS, ()))
        protocol[UNUSED_PLUGINS] = sorted(unused - {file.name for file in needed})
        protocol["study"]["plugin"] = list(fixed["plugins"])
        found = [*terms.changes(terms.settings_of(was), terms.settings_of(protocol))]
        found += terms.changes({key: frozen.fixed[key] for key in fixed}, fixed)
        entry = amendment_entry(reason, found, study, record, folder)
        scratch.write(PROTOCOL, protocol)
        save_settings(scratch, study, tasks)
        scratch.write(SETTINGS, scratch.read(SETTINGS) | {"sources": sources})
        return install_protocol(scratch, folder, protocol, fixed, amendment=entry)


def _keeping_only_what_is_sealed(addition: Addition, frozen: FrozenStudy) -> Addition:
    """Without a journal that is sealed under the protocol in force, the host still has to run the earlier models."""
    seal = seal_state(frozen.folder).seal
    if seal and seal.protocol == frozen.digest:
        return addition
    added = {spec.label for spec in addition.added}
    kept = KeptModels.of(frozen.fixed["protocol"]).for_study(addition.study, addition.tasks, run_again=added)
    return addition._replace(kept=kept)


def _needed_plugins(addition: Addition, earlier: set[str], was: dict[str, Any]) -> list[Path]:
    """The trusted files, the new ones, and those that register an added model."""
    study, tasks = without_models(addition.study, addition.tasks, earlier)
    origins = {model.registered.origin for task in tasks for model in resolve_models(study, task, addition.registry)}
    wanted = {*origins, *study.blind.trusted}
    return [file for file in plugin_files(study) if file.name in wanted or file.name not in was["study"]["plugin"]]


def _protocol(addition: Addition, earlier: set[str], was: dict[str, Any], scratch: RunFolder) -> dict[str, Any]:
    folder, study, tasks, registry, _, kept = addition
    workloads = list_workloads(*without_models(study, tasks, earlier), registry, scratch)
    with closing(Journal((folder if (folder / JOURNAL).exists() else scratch) / JOURNAL)) as journal:
        refuse_free_text(workloads, journal, scratch)
    settings = {key: value for key, value in public_study(study, tasks).items() if key not in COHORT_KEYS}
    protocol: dict[str, Any] = was | {
        "study": was["study"] | settings,
        "tasks": [],
        "packages": versions(),
        KEPT: kept.entries,
    }
    for task, written in zip(tasks, was["tasks"], strict=True):
        specs = {spec.get("name") or spec["use"]: spec for spec in was["study"]["model"] or written["models"]}
        specs |= {new.model.spec.label: terms.portable(new.model) for new in workloads if new.task.name == task.name}
        protocol["tasks"].append(written | {"models": [] if study.model else list(specs.values())})
        protocol["study"]["model"] = list(specs.values()) if study.model else []
    for key, lines in protocol_lines(workloads).items():
        protocol[key] = [*(line for line in was[key] if line["model"] in earlier), *lines]
    return protocol
