"""`harness predict` in a frozen folder. It imports nothing that reads the answers."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from harness.blind.chain import Altered
from harness.blind.frozen import FrozenStudy
from harness.blind.record import CustodianRecord
from harness.blind.seal import Seal, SealState, lift_seal, note_sitting, put_seal, seal_state
from harness.errors import InputError, SafeStop
from harness.progress import Progress
from harness.stages.predict.stage import predict_workloads
from harness.stages.predict.workload import Workload, list_workloads
from harness.store.folder import JOURNAL, RunFolder
from harness.store.journal import Journal
from harness.store.protocol import spec_fingerprint


def predict_and_seal(given: Mapping[str, Any], folder: RunFolder, progress: Progress) -> Seal:
    frozen = FrozenStudy(folder)
    found = frozen.shared_faults()
    if found:
        raise Altered(folder, found)
    opened = frozen.open(given, predicting=True)
    study, tasks = frozen.kept.left_out_of(opened.study, opened.tasks)
    registry = opened.registry
    workloads = list_workloads(study, tasks, registry, folder)

    state = seal_state(folder)
    record = CustodianRecord(folder)
    check_origin(state, frozen)
    if state.seal and state.seal.protocol == frozen.digest:
        return state.seal
    check_runs_left(record, frozen)
    for workload in workloads:
        opened.isolation.sandbox_of(workload.model, registry)
        _refuse_proxy(workload)

    with closing(Journal(folder / JOURNAL)) as journal:
        failed_before = _failed_on_every_case(workloads, journal)

    def begin() -> None:
        lift_seal(folder)
        note_sitting(folder, frozen.first_digest, frozen.digest)
        record.note_outputs(None)

    predict_workloads(workloads, registry, folder, progress, begin, frozen.kept, opened.isolation)
    with closing(Journal(folder / JOURNAL)) as journal:
        failed = sorted(_failed_on_every_case(workloads, journal) - failed_before)
        if failed:
            raise SafeStop(
                f"{', '.join(failed)} failed on every case, so the journal is not sealed yet and no run is used up. "
                "If this machine is at fault, mend it first. A failed fit is then tried again; other failures are "
                f"only if you delete {JOURNAL}, which holds every model's predictions and paid calls. "
                "The next 'harness predict' seals the journal, and a failure that remains counts against the model."
            )
        # The custodian knows each model as the protocol writes it, not by this machine's paths.
        manifest = journal.manifest()
        (study, tasks) = frozen.as_written()
        specs = {(task.name, spec.label): spec for task in tasks for spec in study.model or task.models}
        for line in manifest["entries"]:
            line["spec"] = spec_fingerprint(specs[line["task"], line["model"]])
        journal.set_manifest(manifest)
    return put_seal(folder, frozen.digest)


def _failed_on_every_case(workloads: list[Workload], journal: Journal) -> set[str]:
    """The entries that have tried every case and answered none."""
    statuses = ((workload, workload.state(journal)["status"]) for workload in workloads)
    failed = (workload for workload, status in statuses if not status.has_nulls() and "accepted" not in status)
    return {f"{workload.model.spec.label} on {workload.task.name}" for workload in failed}


def check_origin(state: SealState, frozen: FrozenStudy) -> None:
    failed_before = {link.digest for link in frozen.chain.links}
    if (state.used and not state.sittings) or any(s["protocol"] not in failed_before for s in state.sittings):
        raise InputError(f"{frozen.folder / JOURNAL} has predictions that were not made under this protocol")


def check_runs_left(record: CustodianRecord, frozen: FrozenStudy) -> None:
    permitted = frozen.fixed["protocol"]["study"]["blind"]["runs"]
    if len(record.runs()) >= permitted:
        raise InputError(
            f"the protocol permits {permitted:,} run{'s' * (permitted > 1)}, and so many have been scored; "
            f"another needs an amendment with blind.runs={permitted + 1}"
        )


def _refuse_proxy(workload: Workload) -> None:
    """A proxy cannot read an https exchange, but it could read a plain one."""
    for address in map(urlsplit, workload.model.api.endpoints):
        if address.scheme == "http" and {"http", "all"} & set(getproxies()) and not proxy_bypass(address.netloc):
            raise InputError(
                f"{workload.model.spec.label} would send records through a proxy that is not in the protocol; "
                f"add {address.hostname} to NO_PROXY"
            )
