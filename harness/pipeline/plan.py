"""`harness plan`: how much work a study is, and what it may cost, without sending anything."""

from contextlib import closing
from typing import Any

from harness.config.study import Study
from harness.pipeline.planned_power import planned_power
from harness.pipeline.sample_offer import cohorts_to_offer, sample_offer
from harness.plugin.registry import Registry
from harness.progress import Progress
from harness.stages.predict.forecast import forecast
from harness.stages.predict.free_text import free_text_refusals
from harness.stages.predict.workload import list_workloads
from harness.stages.prepare.cohort import Cohort
from harness.stages.prepare.stage import write_cohorts
from harness.store.answer_key import AnswerKey
from harness.store.folder import JOURNAL, RunFolder
from harness.store.journal import Journal


def plan_work(
    cohorts: list[Cohort], study: Study, registry: Registry, folder: RunFolder, progress: Progress
) -> dict[str, Any]:
    """Prepare a scratch copy under the run folder's salt, so that what is journalled or rendered counts as done."""
    with folder.opened(), folder.scratch() as scratch:
        write_cohorts(cohorts, study, registry, scratch, progress, home=folder)
        workloads = list_workloads(study, [cohort.task for cohort in cohorts], registry, scratch)
        with closing(Journal((folder if (folder / JOURNAL).exists() else scratch) / JOURNAL)) as journal:
            work = list(forecast(workloads, journal))
            is_paid = any(line.get("paid") for line in work)
            sampled = cohorts_to_offer(cohorts, study, registry, folder) if is_paid else []
            return {
                "work": work,
                "sample_offer": sample_offer(cohorts, sampled, workloads, work, journal, AnswerKey(scratch)),
                "detectable": list(planned_power(cohorts, study)),
                "stops": free_text_refusals(workloads, journal, scratch),
                "spend": journal.ledger.spend() | {"budget": study.budget},
            }
