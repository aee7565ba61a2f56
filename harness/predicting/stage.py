"""Has an executor make what predictions are pending, within the budget, and journals every attempt."""

import logging
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

from ..calls import run_to_end
from ..errors import InputError
from ..folder import JOURNAL, PROTOCOL, RunFolder
from ..journal import Journal
from ..language.spending import reprice
from ..ledger import Budget, committed
from ..progress import Progress
from ..protocol import public_study, save_settings, spec_fingerprint
from ..registry import Registry
from ..study import Study
from ..task import Task
from .dispatch import Dispatcher
from .local import LocalExecutor
from .work import Work, forecast, protocol_lines, survey

if TYPE_CHECKING:
    from ..outside.isolation import Isolation

log = logging.getLogger("harness")


def predict_all(study: Study, tasks: list[Task], registry: Registry, folder: RunFolder, progress: Progress) -> None:
    works = survey(study, tasks, registry, folder)
    protocol = folder.read(PROTOCOL)
    protocol["study"] = public_study(study, tasks)
    protocol |= protocol_lines(works)

    def begin() -> None:
        save_settings(folder, study, tasks)
        folder.write(PROTOCOL, protocol)

    predict_works(works, registry, folder, progress, begin)


def predict_works(
    works: list[Work],
    registry: Registry,
    folder: RunFolder,
    progress: Progress,
    begin: Callable[[], None],
    isolation: "Isolation | None" = None,
) -> None:
    """`begin` is called once the keys and the budget are in order, and the folder's results have been discarded."""
    prepared, study = folder.read(PROTOCOL)["prepared"], works[0].study
    with closing(Journal(folder / JOURNAL)) as journal:
        cap = _clear_to_send(study, [work for work in works if work.model.language], journal, progress)
        journal.set_manifest(None)
        folder.discard_results()
        begin()
        dispatcher = Dispatcher(journal, Budget(cap, journal.ledger), progress, folder, isolation)
        remote = [work for work in works if study.executor != "local" and not work.model.language]
        here = [work for work in works if study.executor == "local" or work.model.language]
        if any(work.pending(journal) for work in remote):
            from ..cluster import connect
            from .remote import ClusterExecutor

            plugins = isolation.registry if isolation else partial(Registry, registry.files)
            with connect(study, folder.path, plugins) as cluster:
                run_to_end(dispatcher.together(remote, ClusterExecutor(cluster)))
        run_to_end(dispatcher.in_turn(here, LocalExecutor(registry)))
        journal.set_manifest({"prepared": prepared, "entries": [_line(work, journal) for work in works]})


def _clear_to_send(study: Study, works: list[Work], journal: Journal, progress: Progress) -> float:
    """Before any model spends: settle the cap, and see that every model with work to do has its key."""
    reprice([work.model.describe() for work in works], journal.ledger)
    waiting = [work for work in works if work.pending(journal)]
    cap = study.budget
    if cap is None and any(work.model.paid for work in waiting):
        lines = [line for line in forecast(waiting, journal) if line["paid"]]
        low, high = (sum(line[end] for line in lines) for end in ("low_usd", "high_usd"))
        if not progress.confirm(lines, high):
            raise InputError(f"this run may cost ${low:,.2f} to ${high:,.2f}; give a cap in USD, as in budget=10")
        cap = committed(journal.ledger.spend()) + high + 1e-9
    for model in {work.model.spec.label: work.model.describe(work.parts[0].brief) for work in waiting}.values():
        model._open()
        run_to_end(model._close())
    return cap or 0.0


def _line(work: Work, journal: Journal) -> dict[str, Any]:
    """Its line in the manifest."""
    model, outcomes = work.model, work.state(journal)
    if not (outcomes["status"] == "accepted").any():
        log.warning("%s: EVERY CASE FAILED. The first error: %s", work.title, outcomes["error"][0])
    line = work.tags | {"repetitions": work.repetitions, "of_study": work.study.repetitions}
    line |= {"jobs": journal.jobs([part.key for part in work.parts]), "spec": spec_fingerprint(model.spec)}
    line |= {"fitted": model.predictor.defines("fit"), "measured": model.predictor.measured(model.options)}
    return line | ({"paid": model.paid, "asked": model.describe().model} if model.language else {})
