"""`harness plan`: how much work a study is, and what it may cost, without sending anything."""

import os
import shutil
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness.config.study import Study
from harness.plugin.registry import Registry
from harness.progress import Progress
from harness.stages.predict.workload import forecast, list_workloads
from harness.stages.prepare.cohort import Cohort
from harness.stages.prepare.stage import write_cohorts
from harness.store.evidence import IMAGES
from harness.store.folder import ANSWERS, EVIDENCE, JOURNAL, RunFolder
from harness.store.journal import Journal


def plan_work(
    cohorts: list[Cohort], study: Study, registry: Registry, folder: RunFolder, progress: Progress
) -> dict[str, Any]:
    """Prepare a scratch copy under the run folder's salt, so that what is journalled or rendered counts as done."""
    with TemporaryDirectory() as path:
        scratch = RunFolder(Path(path))
        if (folder / ANSWERS).is_dir():
            shutil.copytree(folder / ANSWERS, scratch / ANSWERS)
        images = folder / EVIDENCE / IMAGES
        if images.is_dir():
            shutil.copytree(images.absolute(), scratch / EVIDENCE / IMAGES, copy_function=os.symlink)
        write_cohorts(cohorts, study, registry, scratch, progress)
        workloads = list_workloads(study, [cohort.task for cohort in cohorts], registry, scratch)
        with closing(Journal((folder if (folder / JOURNAL).exists() else scratch) / JOURNAL)) as journal:
            return {
                "work": list(forecast(workloads, journal)),
                "spend": journal.ledger.spend() | {"budget": study.budget},
            }
