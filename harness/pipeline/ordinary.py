"""The stages of a study that is not frozen.

Each method imports its own stages, so that `predict` loads no code that can read the answers.
"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from harness.config.study import Study
from harness.config.study_file import Settings
from harness.config.task import Task
from harness.errors import InputError
from harness.inputs.settings import validate
from harness.pipeline.added_models import with_models
from harness.pipeline.locate import Reopened, reopen, run_folder
from harness.pipeline.tasks import resolve_tasks
from harness.plugin.registry import Registry
from harness.progress import Progress
from harness.store.folder import PROTOCOL, RunFolder
from harness.store.folder_errors import explain_folder_errors, lock_folder
from harness.store.kept_models import KeptModels
from harness.store.records.fields import Record
from harness.store.results import Results
from harness.store.rollback import changing

if TYPE_CHECKING:
    from harness.stages.prepare.cohort import Cohort

log = logging.getLogger("harness")


class Prepared(NamedTuple):
    folder: Path
    cohorts: list[dict[str, Any]]


class Predicted(NamedTuple):
    folder: Path
    seal: str | None = None
    """The digest of the journal, in a blind study."""


class Reported(NamedTuple):
    folder: Path
    results: dict[str, Any]


class Pipeline:
    def __init__(self, given: Settings, progress: Progress) -> None:
        self.given = given
        self.progress = progress

    def run(self) -> Results:
        from harness.pipeline.checks import check_later_stages
        from harness.stages.predict.stage import predict_all
        from harness.stages.prepare.stage import write_cohorts
        from harness.stages.report.chart_processes import start_chart_process
        from harness.stages.report.stage import write_report

        study, tasks, registry = self._new_study()
        check_later_stages(study, tasks, registry)
        cohorts = self._build_cohorts(study, tasks, registry)
        with changing(run_folder(study, tasks), prepares=True) as folder:
            write_cohorts(cohorts, study, registry, folder, self.progress)
            del cohorts  # frees the event table
            predict_all(study, tasks, registry, folder, self.progress)
            start_chart_process()
            results = self._score(study, tasks, registry, folder)
            write_report(results, folder, registry, self.progress)
        return results

    def plan(self) -> dict[str, Any]:
        from harness.pipeline.checks import check_later_stages
        from harness.pipeline.plan import plan_work

        study, tasks, registry = self._new_study()
        check_later_stages(study, tasks, registry)
        cohorts = self._build_cohorts(study, tasks, registry, planning=True)
        folder = run_folder(study, tasks)
        with explain_folder_errors(folder):
            work = plan_work(cohorts, study, registry, folder, self.progress)
        return {"cohorts": [cohort.flow for cohort in cohorts], **work}

    def prepare(self) -> Prepared:
        from harness.stages.prepare.stage import write_cohorts

        study, tasks, registry = self._new_study()
        cohorts = self._build_cohorts(study, tasks, registry)
        with changing(run_folder(study, tasks), prepares=True) as folder:
            write_cohorts(cohorts, study, registry, folder, self.progress)
        return Prepared(folder.path, [cohort.flow for cohort in cohorts])

    def predict(self) -> Predicted:
        from harness.stages.predict.stage import predict_all

        folder, study, tasks, registry = self.reopen()
        with changing(folder):
            kept = KeptModels() if self.given.get("model") else KeptModels.of(folder.read(PROTOCOL))
            predict_all(study, tasks, registry, folder, self.progress, kept.for_study(study, tasks))
        return Predicted(folder.path)

    def score(self, seal: str | None = None) -> Results:
        if seal is not None:
            raise InputError("seal: this study is not frozen, so its journal has no seal to check")
        folder, study, tasks, registry = self.reopen()
        with changing(folder):
            return self._score(study, tasks, registry, folder)

    def report(self) -> Reported:
        from harness.pipeline.saved_results import read_results
        from harness.stages.report.stage import write_report

        study = validate(Study, self.given, "")
        if study.out and not (study.out.expanduser() / PROTOCOL).exists():  # scored from files, or a release
            folder = RunFolder(study.out.expanduser())
            registry = Registry(study.plugin)
        else:
            folder, reopened, _, registry = self.reopen()
            if study.add_model:
                study = study.model_copy(update={"model": reopened.model})
        results = read_results(folder)
        if not _was_scored_as(study, results):
            raise InputError(f"{folder.path} was scored with other models or settings; run 'harness score' first")
        with lock_folder(folder, journal=False):
            write_report(results, folder, registry, self.progress)
        return Reported(folder.path, results)

    def reopen(self) -> Reopened:
        return reopen(self.given)

    def load_registry(self, study: Study) -> Registry:
        if study.blind.model_fields_set - {"smallest_group"}:
            log.warning("This study is not frozen, so its blind settings do nothing. 'harness freeze' applies them.")
        return Registry(study.plugin)

    def _score(self, study: Study, tasks: list[Task], registry: Registry, folder: RunFolder) -> Results:
        from harness.stages.score.from_run import predictions_from_run
        from harness.stages.score.stage import score_all
        from harness.store.configurations import ScoredConfigurations

        predictions = predictions_from_run(study, tasks, folder, may_be_partial=True)
        configurations = ScoredConfigurations(folder)
        counts = configurations.add_current()
        configurations.save()
        for task in predictions:
            task.cohort["configurations"] = counts[task.name]
        return score_all(predictions, study, registry, folder, self.progress)

    def _build_cohorts(
        self, study: Study, tasks: list[Task], registry: Registry, *, planning: bool = False
    ) -> list["Cohort"]:
        from harness.stages.prepare.sampling import with_sample
        from harness.stages.prepare.stage import build_cohorts

        cohorts = build_cohorts(study, tasks, registry, self.progress, planning=planning)
        return with_sample(cohorts, study, run_folder(study, tasks))

    def _new_study(self) -> tuple[Study, list[Task], Registry]:
        study = validate(Study, self.given, "")
        registry = self.load_registry(study)
        tasks = resolve_tasks(study, registry)
        if study.add_model:
            study, tasks = with_models(study, tasks, study.add_model)
        return study, tasks, registry


def _was_scored_as(study: Study, results: Record) -> bool:
    """Whether the results agree with those models and scoring settings that the study gives."""
    scoring = study.scoring.model_dump(exclude_unset=True, exclude={"reference"})
    models = {model.label for model in study.model}
    scored_models = {score["model"] for score in results["scores"]}
    return results["scoring"] | scoring == results["scoring"] and models in (set(), scored_models)
