"""The models that `add_model` found finished. Their predictions stay on the leaderboard, and they are not loaded."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from harness.config.study import Study
from harness.config.task import Task
from harness.errors import InputError
from harness.store.as_written import study_as_written
from harness.store.finished import finished_entries
from harness.store.folder import JOURNAL, PROTOCOL, RunFolder
from harness.store.journal import Journal
from harness.store.protocol import spec_fingerprint

KEPT = "kept"
"""The key in `protocol.json`."""
_TAGS = ("task", "model", "evidence")


@dataclass(frozen=True)
class KeptModels:
    entries: list[dict[str, Any]] = field(default_factory=list)
    """Their lines of the journal's manifest, with each job's key in place of its number."""
    records: list[dict[str, Any]] = field(default_factory=list)
    """Their `models` in the protocol."""

    @classmethod
    def of(cls, protocol: Mapping[str, Any], entries: list[dict[str, Any]] | None = None) -> Self:
        entries = protocol.get(KEPT, []) if entries is None else entries
        labels = {entry["model"] for entry in entries}
        return cls(entries, [record for record in protocol.get("models", ()) if record["model"] in labels])

    @classmethod
    def finished_in(cls, folder: RunFolder) -> Self:
        """All the folder's models, if the journal has finished just those. Otherwise the ones that it kept before."""
        study, tasks = study_as_written(folder)
        wanted = {
            (task.name, spec.label, condition, spec_fingerprint(spec), study.repetitions)
            for task in tasks
            for spec in study.model or task.models
            for condition in study.evidence
        }
        entries = finished_entries(folder)
        found = {(line["task"], line["model"], line["evidence"], line["spec"], line["of_study"]) for line in entries}
        return cls.of(folder.read(PROTOCOL), entries if found == wanted else None)

    @property
    def labels(self) -> set[str]:
        return {entry["model"] for entry in self.entries}

    def for_study(self, study: Study, tasks: list[Task], *, run_again: Collection[str] = ()) -> "KeptModels":
        """Those that the study still lists, with its number of repetitions."""
        specs = {(task.name, spec.label): spec for task in tasks for spec in study.model or task.models}
        entries = [
            # A fingerprint changes when a file that the model names is deleted.
            entry | {"spec": spec_fingerprint(specs[entry["task"], entry["model"]])}
            for entry in self.entries
            if (entry["task"], entry["model"]) in specs
            and entry["model"] not in run_again
            and entry["of_study"] == study.repetitions
        ]
        return KeptModels.of({"models": self.records}, entries)

    def left_out_of(self, study: Study, tasks: list[Task]) -> tuple[Study, list[Task]]:
        return without_models(study, tasks, self.labels)

    def with_lines(self, lines: Mapping[str, Any]) -> dict[str, Any]:
        """The keys of `protocol.json` that list the models, given the `models` and `entries` of the others."""
        own = [{key: entry[key] for key in (*_TAGS, "jobs")} for entry in self.entries]
        joined = {"models": [*self.records, *lines["models"]], "entries": [*own, *lines["entries"]]}
        return joined | {KEPT: self.entries} if self.entries else joined

    def manifest_lines(self, journal: Journal, folder: RunFolder) -> list[dict[str, Any]]:
        lines = [entry | {"jobs": list(map(journal.find_job, entry["jobs"]))} for entry in self.entries]
        for line in lines:
            if not all(line["jobs"]):
                raise InputError(
                    f"{folder / JOURNAL} lacks the earlier predictions of {line['model']}; "
                    "put the journal that was last scored in its place"
                )
        return lines

    def refit_lines(self, journal: Journal) -> list[dict[str, Any]]:
        """The manifest's lines for those that were also fitted without suspect fields."""
        return [
            {key: entry[key] for key in _TAGS} | {"jobs": list(map(journal.find_job, entry["refit_jobs"]))}
            for entry in self.entries
            if "refit_jobs" in entry
        ]


def without_models(study: Study, tasks: list[Task], labels: Collection[str]) -> tuple[Study, list[Task]]:
    """A task that is left with no model is left out too."""
    if not labels:
        return study, tasks
    remaining = []
    for task in tasks:
        models = [spec for spec in study.model or task.models if spec.label not in labels]
        if models:
            remaining.append(task.model_copy(update={"models": models}))
    baseline = None if study.baseline in labels else study.baseline
    return study.model_copy(update={"model": [], "baseline": baseline}), remaining
