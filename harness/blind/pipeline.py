"""The stages of a frozen study. As in the ordinary pipeline, each method imports only the code that it needs."""

from typing import Any

from harness.blind.frozen import FrozenStudy, isolation_of
from harness.blind.terms import refuse_sample
from harness.config.study import Study
from harness.config.study_file import Settings
from harness.inputs.settings import validate
from harness.pipeline.locate import Reopened, reopen, trusted_registry
from harness.pipeline.ordinary import Pipeline, Predicted, Prepared, Reported
from harness.pipeline.tasks import names_a_task
from harness.plugin.registry import Registry
from harness.progress import Progress
from harness.store.folder import RunFolder
from harness.store.folder_errors import lock_folder
from harness.store.results import Results


class BlindPipeline(Pipeline):
    def __init__(self, given: Settings, progress: Progress, folder: RunFolder) -> None:
        super().__init__(given, progress)
        self.folder = folder

    def plan(self) -> dict[str, Any]:
        from harness.pipeline.adding import AddingPipeline

        refuse_sample(validate(Study, {"sample": self.given.get("sample")}, ""))
        if self.given.get("add_model"):
            return AddingPipeline(self.given, self.progress, self.folder, self.load_registry).plan()
        return super().plan()

    def run(self) -> Results:
        """Given the whole study, it first checks that the source data still give the same evidence and labels."""
        from harness.blind.freeze import check_unchanged
        from harness.blind.predict import predict_and_seal
        from harness.blind.score import report_frozen, score_sealed

        with lock_folder(self.folder):
            if names_a_task(self.given) and not self.given.get("add_model"):
                check_unchanged(self.given, FrozenStudy(self.folder), self.progress)
            else:
                FrozenStudy(self.folder).intact_record()
            predict_and_seal(self.given, self.folder, self.progress)
            results = score_sealed(self.given, self.folder, self.progress)
            report_frozen(self.given, self.folder, self.progress)
        return results

    def prepare(self) -> Prepared:
        """The folder is prepared already, so this only checks that nothing has changed."""
        from harness.blind.commands import freeze
        from harness.store.answer_key import AnswerKey

        freeze(self.given, self.progress)
        return Prepared(self.folder.path, AnswerKey(self.folder).about()["cohorts"])

    def predict(self) -> Predicted:
        from harness.blind.predict import predict_and_seal

        with lock_folder(self.folder):
            seal = predict_and_seal(self.given, self.folder, self.progress)
        return Predicted(self.folder.path, seal.digest)

    def score(self, seal: str | None = None) -> Results:
        from harness.blind.score import score_sealed

        with lock_folder(self.folder):
            return score_sealed(self.given, self.folder, self.progress, seal)

    def report(self) -> Reported:
        from harness.blind.score import report_frozen

        with lock_folder(self.folder):
            return Reported(self.folder.path, report_frozen(self.given, self.folder, self.progress))

    def reopen(self) -> Reopened:
        """A frozen task keeps no default model that the study does not run, so those are not compared."""
        return reopen(self.given, trusted_registry, compare_models=False)

    def load_registry(self, study: Study) -> Registry:
        return isolation_of(study, self.folder, []).registry()
