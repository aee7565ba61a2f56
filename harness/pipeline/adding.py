"""The stages of a prepared folder that is given `add_model`."""

from contextlib import closing
from typing import Any

from harness.config.study_file import Settings
from harness.errors import InputError
from harness.pipeline.added_models import Addition, LoadRegistry, link_into, open_addition
from harness.pipeline.locate import Reopened
from harness.pipeline.ordinary import Pipeline, Predicted, Prepared
from harness.progress import Progress
from harness.stages.predict.forecast import forecast
from harness.stages.predict.free_text import free_text_refusals
from harness.stages.predict.stage import predict_all
from harness.stages.predict.workload import list_workloads
from harness.stages.prepare.attachments import attach_later
from harness.store.answer_key import AnswerKey
from harness.store.folder import ANSWERS, EVIDENCE, JOURNAL, PROTOCOL, RunFolder
from harness.store.folder_errors import explain_folder_errors
from harness.store.journal import Journal
from harness.store.kept_models import KEPT
from harness.store.protocol import public_study, public_task, save_settings
from harness.store.results import Results
from harness.store.rollback import changing


class AddingPipeline(Pipeline):
    def __init__(self, given: Settings, progress: Progress, folder: RunFolder, load_registry: LoadRegistry) -> None:
        super().__init__(given, progress)
        self.folder = folder
        self._load_registry = load_registry

    def run(self) -> Results:
        from harness.stages.report.chart_processes import start_chart_process
        from harness.stages.report.stage import write_report

        if not (self.folder / ANSWERS).is_dir():
            raise InputError(f"{self.folder / ANSWERS} does not exist, so nothing can be scored; use 'harness predict'")
        with changing(self.folder, prepares=True) as folder:
            addition = self._checked_addition()
            self._predict(addition)
            start_chart_process()
            results = self._score(addition.study, addition.tasks, addition.registry, folder)
            write_report(results, folder, addition.registry, self.progress)
        return results

    def plan(self) -> dict[str, Any]:
        addition = self._checked_addition()
        folder, study, tasks, registry, _, kept = addition
        cohorts = self._cohorts()
        with explain_folder_errors(folder), folder.opened(), folder.scratch() as scratch:
            link_into(scratch, folder, EVIDENCE, ANSWERS, PROTOCOL)
            write_addition(addition, scratch)
            workloads = list_workloads(*kept.left_out_of(study, tasks), registry, scratch)
            with closing(Journal((folder if (folder / JOURNAL).exists() else scratch) / JOURNAL)) as journal:
                return {
                    "cohorts": cohorts,
                    "work": list(forecast(workloads, journal)),
                    "detectable": [],
                    "stops": free_text_refusals(workloads, journal, scratch),
                    "spend": journal.ledger.spend() | {"budget": study.budget},
                }

    def prepare(self) -> Prepared:
        with changing(self.folder, prepares=True) as folder:
            write_addition(self._addition(), folder)
            return Prepared(folder.path, self._cohorts())

    def predict(self) -> Predicted:
        with changing(self.folder, prepares=True):
            self._predict(self._addition())
        return Predicted(self.folder.path)

    def reopen(self) -> Reopened:
        return Reopened(*self._addition()[:4])

    def _addition(self) -> Addition:
        return open_addition(self.given, self.folder, self._load_registry)

    def _checked_addition(self) -> Addition:
        from harness.pipeline.checks import check_later_stages

        addition = self._addition()
        check_later_stages(*addition.kept.left_out_of(addition.study, addition.tasks), addition.registry)
        return addition

    def _predict(self, addition: Addition) -> None:
        folder, study, tasks, registry, _, kept = addition
        write_addition(addition, folder)
        predict_all(study, tasks, registry, folder, self.progress, kept)

    def _cohorts(self) -> list[dict[str, Any]]:
        return list(AnswerKey(self.folder).about()["cohorts"])


def write_addition(addition: Addition, folder: RunFolder) -> None:
    """Into the run folder, or a scratch copy of it."""
    _, study, tasks, registry, added, kept = addition
    folder.discard_results()
    for task in tasks:
        attach_later(added, task, registry, folder)
    protocol = folder.read(PROTOCOL)
    protocol.pop(KEPT, None)
    protocol["study"] = public_study(study, tasks)
    for task, written in zip(tasks, protocol["tasks"], strict=True):
        written["models"] = written["models"] if study.model else public_task(task)["models"]
    save_settings(folder, study, tasks)
    folder.write(PROTOCOL, protocol | kept.with_lines({"models": [], "entries": []}))
