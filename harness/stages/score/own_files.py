"""What a run folder says about its own `predictions.csv`, so that scoring that file again gives the same scores."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

from harness.config.study import Scoring, Study
from harness.inputs.settings import validate
from harness.stages.score.partial import stopped_run_error
from harness.store.answer_key import AnswerKey
from harness.store.folder import PREDICTIONS, RESULTS, RunFolder
from harness.store.partial_alarm import has_partial_alarm
from harness.store.records.fields import Record
from harness.store.upgrades import upgrade_results

_OF_THE_RUN = ("suspect_field", "memorised", "unseen_values", "time_unit", "contradictory_dates", "mixed_scales")
"""Alarms that rest on the evidence, the development patients or the journal, which are in neither file."""
_OF_THE_HORIZON = ("horizon", "dependent_censoring")
"""Likewise, but they hold only for the run's horizon and ranking."""

log = logging.getLogger("harness")


class EarlierScoring(NamedTuple):
    settings: Record
    tasks: dict[str, Record]
    cohorts: dict[str, Record]
    """Both by the task's name."""
    models: set[str]
    alarms: list[Record]
    model_settings: list[Record]

    def fill_in(self, study: Study) -> Study:
        """The study, with the earlier settings wherever it gives none of its own."""
        given = study.scoring.model_dump(exclude_unset=True)
        earlier = {name: value for name, value in self.settings.items() if name in Scoring.model_fields}
        earlier.pop("conventions", None)  # today's rules hold, as for `harness score` on the folder itself
        earlier.pop("alpha", None)  # the calibration patients are in neither file
        reference = earlier.pop("reference", "test")
        if reference != "test" and "reference" not in given:
            log.warning("The run had scoring.reference=%s, but these scores have the test patients.", reference)
        of_study = {name: self.settings[name] for name in ("seed", "baseline") if name in self.settings}
        of_study = {name: value for name, value in of_study.items() if name not in study.model_fields_set}
        return study.model_copy(update={**of_study, "scoring": validate(Scoring, earlier | given, "scoring")})

    def model_settings_to_keep(self, results: Record) -> list[Record]:
        """How the run set and fitted the models that these results still have."""
        scored = set(map(_subject, results["scores"]))
        return [record for record in self.model_settings if _subject(record) in scored]

    def alarms_to_keep(self, results: Record) -> list[Record]:
        """The run's alarms that still hold for these results, and that its two files did not raise again."""
        models = set(map(_subject, results["scores"]))
        present = models | {(task, evidence, None) for task, evidence, _ in models}
        raised = {(*_subject(alarm), alarm["kind"]) for alarm in results["alarms"]}
        unchanged = {
            task["task"]
            for task in results["tasks"]
            if all(task[key] == self.tasks.get(task["task"], {}).get(key) for key in ("horizon_days", "ranking"))
        }
        return [
            alarm
            for alarm in self.alarms
            if alarm["kind"] in _OF_THE_RUN or (alarm["kind"] in _OF_THE_HORIZON and alarm["task"] in unchanged)
            if _subject(alarm) in present and (*_subject(alarm), alarm["kind"]) not in raised
        ]


def _subject(record: Record) -> tuple[str, str, str | None]:
    return record["task"], record["evidence"], record["model"]


def earlier_scoring(labels: Any, predictions: Any) -> EarlierScoring:
    """It is empty unless both are the files of one scored run folder, in their places."""
    nothing = EarlierScoring({}, {}, {}, set(), [], [])
    if not (isinstance(labels, str | Path) and isinstance(predictions, str | Path)):
        return nothing
    given = [Path(source).expanduser().resolve() for source in (labels, predictions)]
    folder = RunFolder(given[1].parent)
    if given != [Path(AnswerKey(folder).labels_path), folder / PREDICTIONS] or not (folder / RESULTS).exists():
        return nothing
    results = upgrade_results(folder.read(RESULTS))
    if has_partial_alarm(results):
        raise stopped_run_error(str(predictions), str(folder.path))
    return EarlierScoring(
        results["scoring"],
        {task["task"]: task for task in results["tasks"]},
        {cohort["task"]: cohort for cohort in results["cohorts"]},
        {score["model"] for score in results["scores"]},
        results.get("alarms", []),
        results.get("model_settings", []),
    )
