"""Has an executor make what predictions are pending, within the budget, and journals every attempt."""

import logging
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from harness.config.study import Study
from harness.config.task import Task
from harness.errors import InputError
from harness.plugin.deadlines import run_to_end
from harness.plugin.registry import Registry
from harness.process.isolation import Isolation
from harness.progress import Progress
from harness.stages.predict.batch_rounds import run_in_rounds
from harness.stages.predict.dispatch import Dispatcher
from harness.stages.predict.forecast import forecast
from harness.stages.predict.free_text import refuse_free_text
from harness.stages.predict.model_description import describe
from harness.stages.predict.other_folders import refuse_to_pay_again
from harness.stages.predict.without_suspects import without_suspects
from harness.stages.predict.workload import Workload, list_workloads, protocol_lines
from harness.store.budget import Budget, committed
from harness.store.folder import JOURNAL, PROTOCOL, RunFolder
from harness.store.journal import Journal
from harness.store.kept_models import KEPT, KeptModels
from harness.store.protocol import public_study, save_settings, spec_fingerprint

log = logging.getLogger("harness")


def predict_all(
    study: Study,
    tasks: list[Task],
    registry: Registry,
    folder: RunFolder,
    progress: Progress,
    kept: KeptModels | None = None,
) -> None:
    """The `kept` models are not loaded, and keep the predictions that they have."""
    kept = kept or KeptModels()
    workloads = list_workloads(*kept.left_out_of(study, tasks), registry, folder)
    protocol = folder.read(PROTOCOL)
    protocol.pop(KEPT, None)
    protocol["study"] = public_study(study, tasks)
    protocol |= kept.with_lines(protocol_lines(workloads))

    def begin() -> None:
        save_settings(folder, study, tasks)
        folder.write(PROTOCOL, protocol)

    predict_workloads(workloads, registry, folder, progress, begin, kept)


def predict_workloads(
    workloads: list[Workload],
    registry: Registry,
    folder: RunFolder,
    progress: Progress,
    begin: Callable[[], None],
    kept: KeptModels,
    isolation: Isolation | None = None,
) -> None:
    """`begin` is called once the keys and the budget are in order, and the folder's results have been discarded."""
    prepared = folder.read(PROTOCOL)["prepared"]
    study = workloads[0].study
    with closing(Journal(folder / JOURNAL)) as journal:
        kept_lines = kept.manifest_lines(journal, folder)
        calling = [
            workload for workload in workloads if workload.model.api.needs_coordinator and workload.pending(journal)
        ]
        refuse_free_text(calling, journal, folder)
        refuse_to_pay_again(calling, journal, folder)
        agreed = _agreed_spend(calling, journal, progress) if study.budget is None else 0.0
        for model in {workload.model.spec.label: workload.model for workload in calling}.values():
            model.api.check_access()
        # Nothing has been changed up to here, so that a refusal leaves the folder as it was.
        folder.discard_results()
        begin()
        journal.ledger.reprice(tariff for workload in workloads for tariff in workload.model.api.tariffs())
        cap = committed(journal.ledger.spend()) + agreed if study.budget is None else study.budget
        journal.set_manifest(None)
        refits = [] if isolation else list(without_suspects(workloads, registry))
        for workload in [*workloads, *refits]:
            workload.start_jobs(journal)
        lines = [_manifest_entry(workload, journal) for workload in workloads]
        manifest = {"prepared": prepared, "entries": [*kept_lines, *lines]}
        journal.note_begun(manifest | {"retries": study.retries, "cap_usd": cap})
        study_jobs = frozenset(job for line in manifest["entries"] for job in line["jobs"])
        dispatcher = Dispatcher(journal, Budget(cap, journal.ledger), progress, folder, isolation, study_jobs)
        uses_cluster = study.executor != "local"
        remote = [workload for workload in workloads if uses_cluster and not workload.model.api.needs_coordinator]
        here = [workload for workload in workloads if not uses_cluster or workload.model.api.needs_coordinator]
        if any(workload.pending(journal) for workload in remote):
            from harness.process.cluster import connect  # needs the `cluster` extra
            from harness.stages.predict.cluster_executor import ClusterExecutor

            plugins = isolation.registry if isolation else partial(Registry, registry.files)
            with connect(study, folder.path, plugins) as cluster:
                run_to_end(dispatcher.run_together(remote, ClusterExecutor(cluster)))
        run_to_end(run_in_rounds(dispatcher, [*here, *refits], registry, wait=study.wait))
        for workload in workloads:
            _warn_if_all_failed(workload, journal)
        refit_lines = kept.refit_lines(journal) + [
            refit.tags | {"jobs": refit.job_numbers(journal)} for refit in refits
        ]
        if refit_lines:
            manifest["without_suspects"] = refit_lines
        journal.set_manifest(manifest)


def _agreed_spend(workloads: list[Workload], journal: Journal, progress: Progress) -> float:
    """Without a budget, paid work needs a person's consent to its highest estimate."""
    paid = [workload for workload in workloads if workload.model.api.paid]
    if not paid:
        return 0.0
    estimates = list(forecast(paid, journal))
    low = sum(estimate["low_usd"] for estimate in estimates)
    high = sum(estimate["high_usd"] for estimate in estimates)
    is_all_in_batches = not high and any(estimate.get("in_batches") for estimate in estimates)
    if not is_all_in_batches and not progress.confirm(estimates, high):
        cost = f"${low:,.2f} to ${high:,.2f}"
        if all("expected_usd" in estimate for estimate in estimates):
            cost = f"about ${sum(estimate['expected_usd'] for estimate in estimates):,.2f}"
        raise InputError(f"this run may cost {cost}; give a cap in USD, as in budget=10")
    return high + 1e-9


def _warn_if_all_failed(workload: Workload, journal: Journal) -> None:
    """One accepted answer usually settles it, without reading them all."""
    answered = journal.first_accepted(workload.job_numbers(journal)[0])
    if answered and workload.cases.filter(split=0, case_id=answered[0], digest=answered[1]).height:
        return
    outcomes = workload.state(journal)
    if not (outcomes["status"] == "accepted").any():
        log.warning("%s: EVERY CASE FAILED. The first error: %s", workload.title, outcomes["error"][0])


def _manifest_entry(workload: Workload, journal: Journal) -> dict[str, Any]:
    """What `score` needs to know of a finished workload, without loading its model."""
    model = workload.model
    return {
        **workload.tags,
        "repetitions": workload.repetitions,
        "of_study": workload.study.repetitions,
        "jobs": workload.job_numbers(journal),
        "spec": spec_fingerprint(model.spec),
        "fitted": model.learns,
        "measured": model.predictor.measured(model.options),
        "paid": model.api.paid,
        "asked": model.api.model_asked,
        "description": describe(model, workload.split_jobs[0].brief),
    }
