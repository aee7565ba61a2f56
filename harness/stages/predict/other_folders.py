"""Notices paid predictions in another default run folder, which is named after the study's tasks."""

import sqlite3
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from harness.config.study import default_folder
from harness.errors import InputError
from harness.stages.predict.workload import Workload
from harness.store.folder import JOURNAL, PROTOCOL, RunFolder
from harness.store.journal import Journal
from harness.store.ledger import has_table

_LIMIT = "max_output_tokens"


def refuse_to_pay_again(workloads: list[Workload], journal: Journal, folder: RunFolder) -> None:
    """Only in a default folder, and only for work that has not begun there."""
    for workload in workloads:
        is_default = folder.path == default_folder(folder.read(PROTOCOL)["study"]["task"])
        if not is_default or not workload.model.api.paid or workload.state(journal)["status"].count():
            continue
        digests = set(workload.cases["digest"])
        for other in sorted(folder.path.parent.glob(f"*/{JOURNAL}")):
            count = len(digests & _paid_digests(other, workload)) if other.parent != folder.path else 0
            if count:
                raise InputError(
                    f"{workload.title}: {count:,} of these cases are already paid for in {other.parent}, so nothing "
                    f"was sent. Give out={other.parent} to reuse them, or out= a folder of another name than "
                    f"{folder.path} to pay again"
                )


def _paid_digests(journal: Path, workload: Workload) -> set[str]:
    """A case has another id in each folder, but the same digest."""
    variants = _with_each_limit(workload, RunFolder(journal.parent))
    if workload.evidence.boundaries and not workload.model.api.insists_on_boundaries:
        variants += [replace(variant, may_state_boundaries=False) for variant in variants]
    jobs = [job for variant in variants for job in variant.split_jobs]
    keys = [key for job in jobs for key in (job.key, *job.earlier_keys)]
    query = "SELECT DISTINCT digest FROM charges JOIN jobs ON job = jobs.id JOIN calls ON call = calls.id"
    query += f" WHERE jobs.key IN ({', '.join('?' * len(keys))}) AND "
    address = f"{journal.absolute().as_uri()}?mode=rw"  # a read-only connection would leave its WAL files behind
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as db:
        is_paid = "cost_usd > 0"
        if has_table(db, "batch_items"):
            is_paid = f"({is_paid} OR outcome IS NULL AND calls.id IN (SELECT call FROM batch_items))"
        return {digest for (digest,) in db.execute(query + is_paid, keys)}
    return set()


def _with_each_limit(workload: Workload, other: RunFolder) -> list[Workload]:
    """The workload, also under each `max_output_tokens` of the other folder, whose calls it would reuse there."""
    model = workload.model
    if not model.api.is_language_model:
        return [workload]
    limits = {type(model.options).model_fields[_LIMIT].default}
    with suppress(InputError):
        specs = other.read(PROTOCOL)["study"].get("model") or []
        limits |= {int(spec[_LIMIT]) for spec in specs if spec["use"] == model.spec.use and _LIMIT in spec}
    limits.discard(getattr(model.options, _LIMIT))
    variants = [replace(model, options=model.options.model_copy(update={_LIMIT: limit})) for limit in limits]
    return [workload, *(replace(workload, model=variant) for variant in variants)]
