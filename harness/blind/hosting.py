"""`harness predict` in a frozen folder. Like all of `predict`, it imports nothing that reads the answers."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from ..errors import Halt, InputError
from ..folder import JOURNAL, RunFolder
from ..journal import Journal
from ..predicting.stage import predict_works
from ..predicting.work import Work, survey
from ..progress import Progress
from ..protocol import spec_fingerprint
from .chain import Altered
from .frozen import Frozen
from .record import Record
from .seal import Seal, Standing, lift_seal, note_sitting, put_seal, standing_of


def predict(given: Mapping[str, Any], folder: RunFolder, progress: Progress) -> Seal:
    if found := (frozen := Frozen(folder)).shared_faults():
        raise Altered(folder, found)
    opened = frozen.open(given, predicting=True)
    study, registry = opened.study, opened.registry
    works = survey(study, opened.tasks, registry, folder)

    standing, record = standing_of(folder), Record(folder)
    check_origin(standing, frozen)
    if standing.seal and standing.seal.protocol == frozen.digest:
        return standing.seal
    check_runs_left(record, frozen)
    for work in works:
        opened.isolation.sandbox_of(work.model, registry)
        _check_route(work)

    lift_seal(folder)  # now, since even repricing changes the journal

    with closing(Journal(folder / JOURNAL)) as journal:
        known = _failed(works, journal)

    def begin() -> None:
        note_sitting(folder, frozen.origin, frozen.digest)
        record.note_outputs(None)

    predict_works(works, registry, folder, progress, begin, opened.isolation)
    with closing(Journal(folder / JOURNAL)) as journal:
        if failed := sorted(_failed(works, journal) - known):
            raise Halt(
                f"{', '.join(failed)} failed on every case, so the journal is not sealed yet and no run is used up. "
                "If this machine is at fault, mend it first. A failed fit is then tried again; other failures are "
                f"only if you delete {JOURNAL}, which holds every model's predictions and paid calls. "
                "The next 'harness predict' seals the journal, and a failure that remains counts against the model."
            )
        # The custodian knows each model as the protocol writes it, not by this machine's paths.
        manifest, (study, tasks) = journal.manifest(), frozen.as_written()
        specs = {(task.name, spec.label): spec for task in tasks for spec in study.model or task.models}
        for line in manifest["entries"]:
            line["spec"] = spec_fingerprint(specs[line["task"], line["model"]])
        journal.set_manifest(manifest)
    return put_seal(folder, frozen.digest)


def _failed(works: list[Work], journal: Journal) -> set[str]:
    """The entries that have tried every case and answered none."""
    statuses = ((work, work.state(journal)["status"]) for work in works)
    failed = (work for work, status in statuses if not status.has_nulls() and "accepted" not in status)
    return {f"{work.model.spec.label} on {work.task.name}" for work in failed}


def check_origin(standing: Standing, frozen: Frozen) -> None:
    known = {link.digest for link in frozen.chain.links}
    if (standing.used and not standing.sittings) or any(s["protocol"] not in known for s in standing.sittings):
        raise InputError(f"{frozen.folder / JOURNAL} has predictions that were not made under this protocol")


def check_runs_left(record: Record, frozen: Frozen) -> None:
    if len(record.runs()) >= (permitted := frozen.fixed["protocol"]["study"]["blind"]["runs"]):
        raise InputError(
            f"the protocol permits {permitted:,} run{'s' * (permitted > 1)}, and so many have been scored; "
            f"another needs an amendment with blind.runs={permitted + 1}"
        )


def _check_route(work: Work) -> None:
    """A proxy only carries an https exchange, but it would read a plain one."""
    address = urlsplit(work.model.describe().endpoint if work.model.language else "")
    if address.scheme == "http" and {"http", "all"} & set(getproxies()) and not proxy_bypass(address.netloc):
        raise InputError(
            f"{work.model.spec.label} would send records through a proxy that is not in the protocol; "
            f"add {address.hostname} to NO_PROXY"
        )
