"""`configurations.json`: what this folder has scored, and on which patients.

A configuration is one model, with its options, question, evidence and repetitions. Its label is no part of it.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

import polars as pl

from harness.config.images import ImageSettings
from harness.config.study import Audit
from harness.config.task import EvidenceSettings
from harness.errors import InputError
from harness.files import unescape_formulas
from harness.hashing import fingerprint
from harness.store.answer_key import AnswerKey
from harness.store.evidence import TaskEvidence
from harness.store.finished import finished_entries
from harness.store.folder import CONFIGURATIONS, EVIDENCE, PREDICTIONS, PROTOCOL, RunFolder


def configurations_in(protocol: Mapping[str, Any], task: str) -> set[str]:
    """A fingerprint for each of the task's `entries`. The key of its first job stands for the model and question."""
    study = protocol["study"]
    saved_task: Mapping[str, Any] = next((saved for saved in protocol["tasks"] if saved["name"] == task), {})
    shaping = (
        Audit(remove=study.get("audit", {}).get("remove", [])),
        ImageSettings(**study.get("images", {})),
        EvidenceSettings(**saved_task.get("evidence", {})),
    )
    shared = [study["repetitions"], *(settings.model_dump(exclude_defaults=True) for settings in shaping)]
    entries = [entry for entry in protocol.get("entries", ()) if entry["task"] == task]
    return {fingerprint([entry["jobs"][0], entry["evidence"], shared]) for entry in entries}


class ScoredConfigurations:
    """By task and set of patients. A folder without the file starts from the results that it has kept."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._scored: dict[tuple[str, str], set[str]] = {}
        """By the task, and its patients' case ids joined by spaces."""
        if (folder / CONFIGURATIONS).exists():
            for line in folder.read(CONFIGURATIONS)["scored"]:
                self._scored[line["task"], line["cases"]] = set(line["configurations"])
        else:
            for earlier in (*folder.history(), folder):
                with suppress(InputError, OSError, pl.exceptions.PolarsError):  # as when it was scored from files
                    for task, cases, configurations in self._scored_in(earlier):
                        self._add(task, cases, configurations)

    def add_current(self) -> dict[str, int]:
        """Add the folder's finished predictions. Returns by task how many configurations met any of their patients."""
        protocol = self._folder.read(PROTOCOL)
        # The protocol lacks them if another machine filled the journal, and the journal if the run has stopped.
        entries = finished_entries(self._folder) or protocol.get("entries", [])
        counts = {}
        for task in protocol["study"]["task"]:
            tested = set(TaskEvidence(self._folder / EVIDENCE / task).tested()["case_id"].to_list())
            self._add(task, tested, configurations_in(protocol | {"entries": entries}, task))
            overlapping = [
                configurations
                for (name, cases), configurations in self._scored.items()
                if name == task and not tested.isdisjoint(cases.split())
            ]
            counts[task] = len(set().union(*overlapping))
        return counts

    def save(self) -> None:
        lines = [
            {"task": task, "configurations": sorted(configurations), "cases": cases}
            for (task, cases), configurations in self._scored.items()
        ]
        self._folder.write(CONFIGURATIONS, {"scored": lines})

    def _add(self, task: str, cases: Collection[str], configurations: set[str]) -> None:
        self._scored.setdefault((task, " ".join(sorted(cases))), set()).update(configurations)

    def _scored_in(self, results: RunFolder) -> Iterator[tuple[str, list[str], set[str]]]:
        protocol = results.read(PROTOCOL)
        rows = pl.read_csv(results / PREDICTIONS, columns=["task", "subject_id"], infer_schema=False, glob=False)
        for (task,), subjects in rows.unique().partition_by("task", as_dict=True).items():
            cases = AnswerKey(self._folder).case_ids(unescape_formulas(subjects["subject_id"]))
            yield task, cases.to_list(), configurations_in(protocol, task)
