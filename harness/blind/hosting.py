"""`harness predict` in a frozen folder. Like all of `predict`, it imports nothing that reads the answers."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from ..errors import InputError
from ..folder import JOURNAL, RunFolder
from ..journal import Journal
from ..predicting.stage import predict_works
from ..predicting.work import Work, survey
from ..progress import Progress
from ..protocol import spec_fingerprint
from . import terms
from .frozen import Frozen
from .record import Record
from .seal import Seal, Standing, lift_seal, note_sitting, put_seal, standing_of


def predict(given: Mapping[str, Any], folder: RunFolder, progress: Progress) -> Seal:
    (frozen := Frozen(folder)).check(private=False)
    opened = frozen.open(given, predicting=True)
    study, registry = opened.study, opened.registry
    frozen.require(models=terms.models_of(study, opened.tasks, registry))
    works = survey(study, opened.tasks, registry, folder)

    standing, record = standing_of(folder), Record(folder)
    check_origin(standing, frozen)
    if (seal := standing.seal) and seal.protocol == frozen.digest:
        with closing(Journal(folder / JOURNAL)) as journal:  # only a failed fit can be left to try again
            if seal.digest in record.runs() or not any(work.pending(journal) for work in works):
                return seal
    check_runs_left(record, frozen)
    for work in works:
        opened.isolation.sandbox_of(work.model, registry)
        _check_route(work)

    lift_seal(folder)  # now, since even repricing changes the journal

    def begin() -> None:
        note_sitting(folder, frozen.origin, frozen.digest)
        record.note_outputs(None)

    predict_works(works, registry, folder, progress, begin, opened.isolation)
    with closing(Journal(folder / JOURNAL)) as journal:
        # The custodian knows each model as the protocol writes it, not by this machine's paths.
        manifest, (study, tasks) = journal.manifest(), frozen.as_written()
        specs = {(task.name, spec.label): spec for task in tasks for spec in study.model or task.models}
        for line in manifest["entries"]:
            line["spec"] = spec_fingerprint(specs[line["task"], line["model"]])
        journal.set_manifest(manifest)
    return put_seal(folder, frozen.digest)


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
