"""Scores every entry with every scorer, assembles the results, and writes them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl
from threadpoolctl import ThreadpoolController

from harness.config.study import Study
from harness.files import write_csv
from harness.plugin.registry import Registry
from harness.progress import Progress
from harness.stages.score.alarms import alarms_of
from harness.stages.score.decisions import with_decisions
from harness.stages.score.estimates import resample
from harness.stages.score.frontier import frontier_chances
from harness.stages.score.metrics import metrics_of
from harness.stages.score.own_files import EarlierScoring
from harness.stages.score.pairs import pairs_of
from harness.stages.score.partial import with_run_stopped_column
from harness.stages.score.permutations import permutation_tests
from harness.stages.score.prediction_sets import sets_of
from harness.stages.score.predictions_file import predictions_of
from harness.stages.score.repetitions import RepetitionCurves
from harness.stages.score.scorer_tables import tables_of
from harness.stages.score.second_scores import SecondScores
from harness.stages.score.summaries import grouped_by, headline, pooled_tasks, without_copies
from harness.stages.score.task_predictions import TaskPredictions
from harness.stages.score.task_scores import EstimateTable, TaskScores
from harness.store.folder import CALIBRATION, FORMAT, PREDICTIONS, RESULTS, SETS, RunFolder
from harness.store.protocol import versions
from harness.store.records.fields import Record
from harness.store.records.results_file import Assurance
from harness.store.results import Results

_ALWAYS_PRESENT = (
    "cohorts",
    "tasks",
    "metrics",
    "scores",
    "comparisons",
    "execution",
    "failures",
    "summaries",
    "frontier",
    "repetitions",
    "permutations",
)


def score_all(
    tasks: list[TaskPredictions],
    study: Study,
    registry: Registry,
    folder: RunFolder | None,
    progress: Progress,
    assurances: list[Assurance] | None = None,
    earlier: EarlierScoring | None = None,
) -> Results:
    tasks = without_copies(tasks)
    lists = _Lists(tasks, study, registry)
    for group in grouped_by([*tasks, *pooled_tasks(tasks)], "headline"):
        with progress.step(f"Scoring {', '.join(task.name for task in group)}", study.scoring.bootstrap) as advance:
            # Survival scores multiply long, thin arrays, on which further threads only slow the first.
            threads = 1 if group[0].label_type.is_censored else None
            with _thread_pools().limit(limits=threads, user_api="blas"):
                lists.add_group(group, advance)
    settings = study.scoring.model_dump() | {"reference": Path(study.scoring.reference).name}
    settings |= {"seed": study.seed, "baseline": study.baseline}
    document: dict[str, Any] = {
        "format": FORMAT,
        **lists.finish(),
        "spend": tasks[0].spend,
        "scoring": settings,
        "packages": dict(_versions()),
    }
    if assurances is not None:
        document["assurances"] = assurances
    document["alarms"] = alarms_of(document, registry)
    if earlier:
        document["alarms"] += earlier.alarms_to_keep(document)
        document["model_settings"] = earlier.model_settings_to_keep(document)
    document = with_decisions(document)
    predictions = predictions_of(tasks)
    if folder:
        _write(folder, tasks, document, predictions)
    return Results(document, predictions, folder.path if folder else None)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _versions() -> dict[str, str]:
    return versions()


class _Lists:
    """Collects the lists of `results.json`."""

    def __init__(self, tasks: list[TaskPredictions], study: Study, registry: Registry) -> None:
        self._tasks = tasks
        self._study = study
        self._registry = registry
        self._lists: dict[str, list[Record]] = defaultdict(list, {name: [] for name in _ALWAYS_PRESENT})
        self._tables: list[tuple[EstimateTable, list[TaskScores]]] = []
        """Each with the tasks that it covers."""

    def add_group(self, group: list[TaskPredictions], advance: Callable[[int], None]) -> None:
        """Score tasks on the same resamples. Several of them also give a headline."""
        study = self._study
        parts = []
        for task in group:
            parts.append(TaskScores(task, metrics_of(task, self._registry), pairs_of(task, study.baseline)))
        curves = {part: RepetitionCurves(part) for part in parts if part.task in self._tasks}
        second_scores = {part: SecondScores(part) for part in curves}
        resample([(part.task, part.estimates) for part in parts], study.scoring.bootstrap, study.seed, advance)
        for part in parts:
            table = part.table
            self._tables.append((table, [part]))
            if part.task not in self._tasks:  # a pooled task
                self._add(table, "summaries", [part.task.record()])
                self._add_about_models(part.task)
                continue
            self._add(table, "repetitions", curves[part].records())
            self._add(table, "permutations", permutation_tests(part))
            self._add(table, "failures", _failures(part.task))
            models_in_study = sum(len(task.entries) for task in self._tasks)
            for name, record in [*tables_of(part), *second_scores[part].records(models_in_study)]:
                self._add(table, name, [record])
        if len(parts) > 1:
            summary, table = headline(parts)
            self._tables.append((table, parts))
            self._add(table, "summaries", [summary])

    def finish(self) -> dict[str, list[Record]]:
        """The comparisons come last, because each is adjusted for the number of them in the whole study."""
        family = sum(table.family(curve=False) for table, _ in self._tables)
        curve_family = sum(table.family(curve=True) for table, _ in self._tables)
        for table, parts in self._tables:
            self._add(table, "scores", table.scores())
            self._add(table, "comparisons", table.comparisons(family, curve_family))
            self._add(table, "frontier", frontier_chances(table, parts))
        for task in self._tasks:
            cohort = {**task.cohort, "smallest_group": self._study.blind.smallest_group}
            if "characteristics" in cohort:  # `prepare` hands them over in the cohort's record
                self._lists["characteristics"] += cohort.pop("characteristics")
            self._lists["cohorts"].append(cohort)
            self._add_about_models(task)
        self._lists["tasks"] = [task.record() for task in self._tasks]
        metrics = {metric.name: metric for _, parts in self._tables for metric in parts[0].metrics if metric.views}
        self._lists["metrics"] = [metric.record() for metric in metrics.values()]
        return dict(self._lists)

    def _add_about_models(self, task: TaskPredictions) -> None:
        for name, records in task.about_models.items():
            if records:
                self._lists[name] += records

    def _add(self, table: EstimateTable, name: str, records: Iterable[Record]) -> None:
        self._lists[name] += ({**record, "simulated": table.simulated} for record in records)


def _failures(task: TaskPredictions) -> Iterator[Record]:
    for entry in task.entries:
        failed = entry.repetitions.filter(pl.col("status") != "accepted")
        by_kind = failed.group_by("status", maintain_order=True).agg(pl.len(), pl.col("error").first())
        for kind, count, first_error in by_kind.iter_rows():
            yield {**task.tags(entry), "kind": kind, "repetitions": count, "first_error": first_error}


def _write(
    folder: RunFolder, tasks: list[TaskPredictions], document: dict[str, Any], predictions: pl.DataFrame
) -> None:
    folder.discard_results()
    write_csv(predictions, folder / PREDICTIONS)
    calibrated = [task for task in tasks if task.calibration_labels is not None]
    if calibrated:
        write_csv(predictions_of(calibrated, "calibration"), folder / CALIBRATION)
    if document.get("set_thresholds"):
        sets = sets_of(tasks, document["set_thresholds"])
        write_csv(with_run_stopped_column(sets, tasks), folder / SETS)
    folder.write(RESULTS, document)
