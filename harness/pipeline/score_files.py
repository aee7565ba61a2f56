"""Scores predictions that were made elsewhere."""

from pathlib import Path
from typing import Any

from harness.config.study import Study
from harness.config.study_file import Settings
from harness.errors import InputError
from harness.inputs.settings import validate
from harness.plugin.registry import Registry
from harness.progress import Progress
from harness.stages.report.chart_processes import start_chart_process
from harness.stages.report.stage import write_report
from harness.stages.score.from_files import predictions_from_files
from harness.stages.score.own_files import earlier_scoring
from harness.stages.score.stage import score_all
from harness.store.folder import PREDICTIONS, PROTOCOL, RunFolder
from harness.store.results import Results
from harness.store.rollback import changing

SETTINGS_FOR_FILES = ("scoring", "baseline", "seed", "plugin", "out")


def score_files(labels: Any, predictions: Any, given: Settings, progress: Progress) -> Results:
    """With `out`, also write the results and the report."""
    if labels is None or predictions is None:
        raise InputError("give both labels and predictions")
    study = validate(Study, given, "")
    unused = study.model_fields_set.difference(SETTINGS_FOR_FILES)
    if unused:
        raise InputError(f"{min(unused)} has no effect on predictions made elsewhere; leave it out")
    registry = Registry(study.plugin)
    earlier = earlier_scoring(labels, predictions)
    study = earlier.fill_in(study)
    tasks = predictions_from_files(labels, predictions, study, registry, earlier)
    if study.out is None:
        return score_all(tasks, study, registry, None, progress, earlier=earlier)
    with changing(RunFolder(study.out.expanduser())) as folder:
        inputs = [Path(source).resolve() for source in (labels, predictions) if isinstance(source, str | Path)]
        if (folder / PROTOCOL).exists() or (folder / PREDICTIONS).resolve() in inputs:
            raise InputError(f"out: the predictions in {folder.path} would be overwritten; choose another folder")
        start_chart_process()
        results = score_all(tasks, study, registry, folder, progress, earlier=earlier)
        write_report(results, folder, registry, progress)
    return results
