"""The stages in order. Each imports only its own code, so that `predict` cannot reach the answers."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .errors import InputError
from .faults import explained, holding
from .folder import PREDICTIONS, PROTOCOL, RESULTS, RunFolder
from .inputs.settings import validate
from .progress import Progress
from .protocol import frozen_folder, reopen, resolve_tasks, run_folder
from .registry import Registry
from .results import Results
from .study import REFERENCES, Study
from .task import Task

log = logging.getLogger("harness")

Given = Mapping[str, Any]


def run(given: Given, progress: Progress) -> Results:
    from .predicting.stage import predict_all
    from .preparing.building import build_cohorts
    from .preparing.stage import write_cohorts
    from .reporting.page import write_report
    from .scoring.from_run import contests_of_run
    from .scoring.stage import score_all

    if frozen := frozen_folder(given):
        from .blind import steps

        with holding(frozen):
            return steps.run(given, frozen, progress)
    study, tasks, registry = _start(given)
    check_later_stages(study, tasks, registry)
    cohorts = build_cohorts(study, tasks, registry, progress)
    with holding(run_folder(study, tasks)) as folder:
        write_cohorts(cohorts, study, registry, folder, progress)
        del cohorts
        predict_all(study, tasks, registry, folder, progress)
        contests = contests_of_run(study, tasks, folder)
        results = score_all(contests, study, registry, folder, progress)
        write_report(folder, registry, progress)
    return results


def plan(given: Given, progress: Progress) -> dict[str, Any]:
    from .planning import plan_work
    from .preparing.building import build_cohorts

    study, tasks, registry = _start(given)
    check_later_stages(study, tasks, registry)
    cohorts = build_cohorts(study, tasks, registry, progress, planning=True)
    with explained(folder := run_folder(study, tasks)):
        work = plan_work(cohorts, study, registry, folder, progress)
    return {"cohorts": [cohort.flow for cohort in cohorts], **work}


def prepare(given: Given, progress: Progress) -> tuple[Path, list[dict[str, Any]]]:
    from .preparing.building import build_cohorts
    from .preparing.stage import write_cohorts

    if frozen := frozen_folder(given):
        from .answers import Answers
        from .blind import steps

        steps.freeze(given, progress)
        return frozen.path, Answers(frozen).about()["cohorts"]
    study, tasks, registry = _start(given)
    cohorts = build_cohorts(study, tasks, registry, progress)
    with holding(run_folder(study, tasks)) as folder:
        write_cohorts(cohorts, study, registry, folder, progress)
    return folder.path, [cohort.flow for cohort in cohorts]


def predict(given: Given, progress: Progress) -> Path:
    from .predicting.stage import predict_all

    if frozen := frozen_folder(given):
        from .blind import hosting

        with holding(frozen):
            hosting.predict(given, frozen, progress)
        return frozen.path
    folder, study, tasks, registry = reopen(given)
    with holding(folder):
        predict_all(study, tasks, registry, folder, progress)
    return folder.path


def score(given: Given, progress: Progress, seal: str | None = None) -> Results:
    from .scoring.from_run import contests_of_run
    from .scoring.stage import score_all

    if frozen := frozen_folder(given):
        from .blind import judging

        with holding(frozen):
            return judging.score(given, frozen, progress, seal)
    if seal is not None:
        raise InputError("seal: this study is not frozen, so its journal has no seal to check")
    folder, study, tasks, registry = reopen(given)
    with holding(folder):
        contests = contests_of_run(study, tasks, folder)
        return score_all(contests, study, registry, folder, progress)


def score_files(labels: Any, predictions: Any, given: Given, progress: Progress) -> Results:
    """Score predictions made elsewhere. With `out`, also write the results and the report."""
    from .reporting.page import write_report
    from .scoring.from_files import contests_of_files
    from .scoring.stage import score_all

    if labels is None or predictions is None:
        raise InputError("give both labels and predictions")
    study = validate(Study, given, "")
    if others := sorted(study.model_fields_set - {"scoring", "baseline", "seed", "plugin", "out"}):
        raise InputError(f"{others[0]} has no effect on predictions made elsewhere; leave it out")
    registry = Registry(study.plugin)
    contests = contests_of_files(labels, predictions, study, registry)
    if study.out is None:
        return score_all(contests, study, registry, None, progress)
    with holding(RunFolder(study.out.expanduser())) as folder:
        inputs = [Path(source).resolve() for source in (labels, predictions) if isinstance(source, str | Path)]
        if (folder / PROTOCOL).exists() or (folder / PREDICTIONS).resolve() in inputs:
            raise InputError(f"out: the predictions in {folder.path} would be overwritten; choose another folder")
        results = score_all(contests, study, registry, folder, progress)
        write_report(folder, registry, progress)
    return results


def report(given: Given, progress: Progress) -> RunFolder:
    from .reporting.page import write_report

    if frozen := frozen_folder(given):
        from .blind import judging

        with holding(frozen):
            judging.report(given, frozen, progress)
        return frozen
    study = validate(Study, given, "")
    if study.out and not (study.out.expanduser() / PROTOCOL).exists():
        folder, registry = RunFolder(study.out.expanduser()), Registry(study.plugin)
    else:
        folder, *_, registry = reopen(given)
    results = folder.read(RESULTS)
    scoring = study.scoring.model_dump(exclude_unset=True, exclude={"reference"})
    models = {model.label for model in study.model}
    if results["scoring"] | scoring != results["scoring"] or models not in (
        set(),
        {s["model"] for s in results["scores"]},
    ):
        raise InputError(f"{folder.path} was scored with other models or settings; run 'harness score' first")
    with holding(folder, journal=False):
        write_report(folder, registry, progress)
    return folder


def _start(given: Given) -> tuple[Study, list[Task], Registry]:
    study = validate(Study, given, "")
    if frozen := frozen_folder(given):
        from .blind.frozen import isolation_of

        registry = isolation_of(study, frozen, []).registry()
    else:
        if study.blind.model_fields_set - {"smallest_group"}:
            log.warning("This study is not frozen, so its blind settings do nothing. 'harness freeze' applies them.")
        registry = Registry(study.plugin)
    return study, resolve_tasks(study, registry), registry


def check_later_stages(study: Study, tasks: list[Task], registry: Registry) -> None:
    """Find a wrong model or scoring setting before any time or money is spent."""
    from .outcomes import kind_of
    from .predicting.models import resolve_models
    from .scoring.contest import read_labels
    from .scoring.metrics import choose_metrics
    from .scoring.pairs import check_baseline

    for task in tasks:
        check_baseline(study.baseline, [model.spec.label for model in resolve_models(study, task, registry)], task.name)
        choose_metrics(task.outcome.kind, task.ranking, task.scoring_in(study), registry)
        if study.scoring.reference not in REFERENCES and task.outcome.kind == "time_to_event":
            read_labels(study.scoring.reference, kind_of(task.outcome.kind), "reference")
