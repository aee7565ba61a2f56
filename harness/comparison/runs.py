"""Opens the folders to compare. It loads none of their plugins, and changes none of their files."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from harness.blind.frozen import FrozenStudy
from harness.blind.score import as_scored, scored_record
from harness.blind.seal import seal_state
from harness.config.study import REFERENCES, Scoring, Study
from harness.config.task import Task
from harness.errors import InputError
from harness.inputs.settings import validate
from harness.stages.score.from_run import predictions_from_run
from harness.stages.score.task_predictions import TaskPredictions, of_task
from harness.store.answer_key import AnswerKey
from harness.store.as_written import study_as_written
from harness.store.evidence import TaskEvidence
from harness.store.folder import ANSWERS, EVIDENCE, JOURNAL, PROTOCOL, RESULTS, RunFolder
from harness.store.folder_errors import explain_folder_errors
from harness.store.protocol import read_saved_study, spec_fingerprint


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    name: str
    """What the report calls it."""
    is_frozen: bool
    study: Study
    tasks: list[TaskPredictions]
    specs: dict[str, str]
    """By label: a fingerprint of the model's settings."""
    configurations: dict[str, int]
    """By task: how many it has scored, if its results say."""

    def digests(self, task: str, condition: str) -> pl.DataFrame:
        """The `digest` of each subject's evidence. Unlike a case id, it is the same under any salt."""
        index = TaskEvidence(self.folder / EVIDENCE / task).index(condition)
        subjects = of_task(AnswerKey(self.folder).subjects(), task)
        return index.join(subjects, on="case_id").select("subject_id", "digest")


def open_run(path: Path, name: str, scoring: Mapping[str, Any]) -> Run:
    """`scoring` is laid over the settings by which an ordinary folder was scored."""
    folder = RunFolder(path)
    if not (folder / PROTOCOL).is_file():
        if (folder / RESULTS).is_file():
            raise InputError(f"{path} has results but no labels, so it cannot be paired; give the run folder itself")
        raise InputError(f"{path} is no run folder" if path.exists() else f"{path} does not exist")
    if not (folder / ANSWERS).is_dir():
        raise InputError(f"{path} has no {ANSWERS}/, so it cannot be scored; give the folder that has the labels")
    with explain_folder_errors(folder):
        is_frozen = folder.is_frozen()
        if is_frozen:
            study, tasks = _frozen_study(FrozenStudy(folder))
        results = folder.read(RESULTS)
        if not is_frozen:
            study, tasks = _ordinary_study(folder, results, scoring)
        if not (folder / JOURNAL).exists():
            raise InputError(f"{folder / JOURNAL} does not exist, and the predictions and costs are read from it")
        predictions = predictions_from_run(study, tasks, folder)
    counts = {cohort["task"]: cohort["configurations"] for cohort in results["cohorts"] if "configurations" in cohort}
    specs = {spec.label: spec_fingerprint(spec) for task in tasks for spec in study.model or task.models}
    return Run(folder, name, is_frozen, study, predictions, specs, counts)


def _frozen_study(frozen: FrozenStudy) -> tuple[Study, list[Task]]:
    """Only the journal whose scoring is on the record is read, so that a comparison is no further run."""
    path = frozen.folder.path
    scoring = scored_record(frozen).scoring()
    if scoring is None or scoring["protocol"] != frozen.digest:
        raise InputError(f"{path} is frozen and not scored under its protocol; finish it with 'harness score' first")
    seal = seal_state(frozen.folder).seal
    if seal is None or seal.digest != scoring["seal"]:
        raise InputError(f"{path / JOURNAL} is not the sealed journal that was scored")
    return as_scored(frozen)


def _ordinary_study(
    folder: RunFolder, results: Mapping[str, Any], overrides: Mapping[str, Any]
) -> tuple[Study, list[Task]]:
    study, tasks = study_as_written(folder)
    scoring = {key: value for key, value in results["scoring"].items() if key in Scoring.model_fields}
    scoring.pop("conventions", None)
    if scoring["reference"] not in REFERENCES and "reference" not in overrides:  # the results have only its name
        saved, _, _ = read_saved_study(folder, {})
        if Path(saved.scoring.reference).name != scoring["reference"]:
            raise InputError(f"{folder.path} was scored against {scoring['reference']}; give it as scoring.reference")
        scoring["reference"] = saved.scoring.reference
    changed = {"scoring": validate(Scoring, {**scoring, **overrides}, "scoring"), "baseline": None}
    return study.model_copy(update=changed), tasks


def short_names(paths: list[Path]) -> list[str]:
    """Each folder's name, with as many of its parents as tell them all apart."""
    parts = [path.resolve().parts for path in paths]
    for length in range(1, max(map(len, parts))):
        names = ["/".join(each[-length:]) for each in parts]
        if len(set(names)) == len(names):
            return names
    return ["/".join(each) for each in parts]
