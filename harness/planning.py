"""`harness plan`: how much work a study is, and what it may cost, without sending anything."""

import os
import shutil
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .evidence import IMAGES
from .folder import ANSWERS, EVIDENCE, JOURNAL, RunFolder
from .journal import Journal
from .predicting.work import forecast, survey
from .preparing.cohort import Cohort
from .preparing.stage import write_cohorts
from .progress import Progress
from .registry import Registry
from .study import Study


def plan_work(
    cohorts: list[Cohort], study: Study, registry: Registry, folder: RunFolder, progress: Progress
) -> dict[str, Any]:
    """Prepare a scratch copy under the run folder's salt, so that what is journalled or rendered counts as done."""
    with TemporaryDirectory() as path:
        scratch = RunFolder(Path(path))
        if (folder / ANSWERS).is_dir():
            shutil.copytree(folder / ANSWERS, scratch / ANSWERS)
        if (images := folder / EVIDENCE / IMAGES).is_dir():
            shutil.copytree(images.absolute(), scratch / EVIDENCE / IMAGES, copy_function=os.symlink)
        write_cohorts(cohorts, study, registry, scratch, progress)
        works = survey(study, [cohort.task for cohort in cohorts], registry, scratch)
        with closing(Journal((folder if (folder / JOURNAL).exists() else scratch) / JOURNAL)) as journal:
            return {"work": list(forecast(works, journal)), "spend": journal.ledger.spend() | {"budget": study.budget}}
