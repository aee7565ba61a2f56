"""Checks that run folders can be paired, and scores and reports them as one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from harness.comparison.differences import RULES, first_difference, rules_of
from harness.comparison.joining import Part, joined_task, model_labels
from harness.comparison.runs import Run, open_run, short_names
from harness.config.study import MAX_MODELS, Scoring, Study
from harness.config.study_file import Settings
from harness.errors import InputError, unknown_name
from harness.inputs.settings import validate
from harness.plugin.registry import Registry
from harness.progress import Progress
from harness.stages.report.chart_processes import start_chart_process
from harness.stages.report.stage import write_report
from harness.stages.score.stage import score_all
from harness.store.folder import PROTOCOL, RunFolder
from harness.store.records.results_file import Spend
from harness.store.results import Results
from harness.store.rollback import changing

SETTINGS = ("task", "scoring", "baseline", "seed", "plugin", "out")


def compare_folders(folders: Sequence[str | Path], given: Settings, progress: Progress) -> Results:
    """With `out`, also write the results and the report."""
    asked = validate(Study, given, "")
    unused = asked.model_fields_set.difference(SETTINGS)
    if unused:
        raise InputError(f"{min(unused)} has no effect on a comparison; it takes {', '.join(SETTINGS)}")
    paths = [Path(folder).expanduser() for folder in folders]
    out = asked.out.expanduser() if asked.out else None
    _check_paths(paths, out)
    overrides = asked.scoring.model_dump(exclude_unset=True)
    runs = [open_run(path, name, overrides) for path, name in zip(paths, short_names(paths), strict=True)]
    by_task = _matched_tasks(runs, asked.task)
    for parts in by_task:
        _refuse_differences(parts, overrides)

    labels = model_labels(by_task)
    if len(set(labels.values())) > MAX_MODELS:
        raise InputError(f"at most {MAX_MODELS} models can be compared at once")
    seed = asked.seed if "seed" in asked.model_fields_set else runs[0].study.seed
    study = asked.model_copy(update={"scoring": _shared_scoring(runs, overrides), "seed": seed})
    shared: dict[str, Any] = {"seed": seed, "baseline": study.baseline, "spend": _total_spend(runs)}
    tasks = [replace(joined_task(parts, labels, study.scoring), **shared) for parts in by_task]
    registry = Registry(study.plugin)
    if out is None:
        return score_all(tasks, study, registry, None, progress)
    with changing(RunFolder(out)) as folder:
        start_chart_process()
        results = score_all(tasks, study, registry, folder, progress)
        write_report(results, folder, registry, progress)
    return results


def _check_paths(paths: list[Path], out: Path | None) -> None:
    if not 2 <= len(paths) <= MAX_MODELS:
        raise InputError(f"give 2 to {MAX_MODELS} run folders, as in: harness compare runs/a runs/b out=runs/both")
    resolved = [path.resolve() for path in paths]
    for path, place in zip(paths, resolved, strict=True):
        if resolved.count(place) > 1:
            raise InputError(f"{path} is given twice")
        if out and out.resolve().is_relative_to(place):
            raise InputError(f"out: {out} would change {path}; choose a folder outside those that are compared")
    if out and (out / PROTOCOL).exists():
        raise InputError(f"out: the run in {out} would be overwritten; choose another folder")


def _matched_tasks(runs: list[Run], chosen: Sequence[object]) -> list[list[Part]]:
    """Tasks are matched by name, unless each run has only one."""
    if not chosen and all(len(run.tasks) == 1 for run in runs):
        return [[Part(run, run.tasks[0]) for run in runs]]
    names = list(dict.fromkeys(map(str, chosen or (task.name for run in runs for task in run.tasks))))
    by_task: list[list[Part]] = [[] for _ in names]
    for run in runs:
        tasks = {task.name: task for task in run.tasks}
        for name, parts in zip(names, by_task, strict=True):
            if name not in tasks and chosen:
                raise InputError(f"{run.folder.path}: {unknown_name('task', name, tasks)}")
            if name not in tasks:
                raise InputError(f"{run.folder.path} has no task {name}; name those that all folders have with task=")
            parts.append(Part(run, tasks[name]))
    return by_task


def _refuse_differences(parts: list[Part], overrides: Mapping[str, Any]) -> None:
    first = parts[0]
    for run, task in parts:
        fixed = rules_of(task)
        changed = [name for name in RULES if name in overrides and overrides[name] != fixed[name]]
        if run.is_frozen and changed:
            raise InputError(f"scoring.{changed[0]}: {run.folder.path} is frozen with another value")
    for run, task in parts[1:]:
        difference = first_difference(first.task, task)
        if difference:
            both = f"{first.run.folder.path} and {run.folder.path}"
            raise InputError(f"{both} cannot be compared on {first.task.name}: {difference}")


def _shared_scoring(runs: list[Run], overrides: Mapping[str, Any]) -> Scoring:
    """Today's conventions, with the most resamples and all the thresholds that any run has."""
    scorings = [run.study.scoring for run in runs]
    values = scorings[0].model_dump(include={*RULES, "hourly_rate_usd"})
    values["bootstrap"] = max(scoring.bootstrap for scoring in scorings)
    values["thresholds"] = sorted({threshold for scoring in scorings for threshold in scoring.thresholds})
    return validate(Scoring, {**values, **overrides}, "scoring")


def _total_spend(runs: list[Run]) -> Spend:
    spends = [cast(Mapping[str, float], run.tasks[0].spend) for run in runs]
    return cast(Spend, {name: sum(spend[name] for spend in spends) for name in spends[0]})
