"""What one case sent and received, for `harness show`."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from harness.config.code_selection import CodeSelection
from harness.errors import InputError, unknown_name
from harness.inputs.settings import Options
from harness.outcomes.labels import label_type_of
from harness.outcomes.single_cases import CaseReader, case_reader
from harness.plugin.case import Case
from harness.store.answer_key import AnswerKey
from harness.store.evidence import TaskEvidence
from harness.store.folder import CONTACT_SHEETS, EVIDENCE, JOURNAL, PROTOCOL, RunFolder
from harness.store.folder_errors import explain_folder_errors
from harness.store.journal import Journal


class CaseChoice(Options):
    """Each defaults to the first that the run folder has for the case, except `model`, which defaults to all."""

    task: str | None = None
    evidence: str | None = None
    model: str | None = None
    subject: str | None = None
    case: str | None = None


@dataclass(frozen=True)
class CaseHistory:
    task: str
    evidence: str
    case: Case
    contact_sheet: Path | None
    models: dict[str, dict[str, list[dict[str, Any]]]]
    """By name: its `attempts`, each with its `answer` in words, and its `calls`, in order."""
    other_tasks: list[str]
    """Those that have the patient too, unless the task was chosen."""


def case_history(folder: RunFolder, choice: CaseChoice) -> CaseHistory:
    with explain_folder_errors(folder):
        return _find(folder, choice)


def _find(folder: RunFolder, choice: CaseChoice) -> CaseHistory:
    protocol = folder.read(PROTOCOL)
    tasks = [_pick("task", choice.task, protocol["study"]["task"])] if choice.task else protocol["study"]["task"]
    condition = _pick("evidence condition", choice.evidence, protocol["study"]["evidence"])
    (task, id), *others = _ids_by_task(folder, choice, tasks, condition).items()
    evidence = TaskEvidence(folder / EVIDENCE / task)
    cases = evidence.cases(condition, _selection_of(choice.model, task, protocol))
    case = next(case for case in cases if case.id == id)

    jobs = {
        line["model"]: line["jobs"]
        for line in protocol.get("entries", [])
        if (line["task"], line["evidence"]) == (task, condition)
    }
    if choice.model:
        jobs = {choice.model: jobs[_pick("model", choice.model, list(jobs))]}
    kind = next(saved["outcome"]["kind"] for saved in protocol["tasks"] if saved["name"] == task)
    reader = case_reader(label_type_of(kind, evidence.classes))
    models = {}
    for model, keys in jobs.items():
        with closing(Journal(folder / JOURNAL)) as journal:
            models[model] = _history(journal, list(dict.fromkeys(map(journal.find_job, keys))), case)
        for attempt in models[model]["attempts"]:
            attempt["answer"] = _in_words(attempt["value"], reader)
    sheet = None
    if case.images:
        from harness.pipeline.contact_sheet import contact_sheet

        sheet = folder / CONTACT_SHEETS / f"{task}-{condition}-{case.id}.png"
        with folder.opened():
            contact_sheet(case.images, sheet)
    return CaseHistory(task, condition, case, sheet, models, [other for other, _ in others])


def _ids_by_task(folder: RunFolder, choice: CaseChoice, tasks: list[str], condition: str) -> dict[str, str]:
    """The chosen case's id in each of these tasks that has it."""
    evidence = {task: TaskEvidence(folder / EVIDENCE / task) for task in tasks}
    if choice.subject:
        AnswerKey(folder).about()
        ids = dict(AnswerKey(folder).subjects().filter(subject_id=choice.subject)["task", "case_id"].rows())
    else:
        ids = dict.fromkeys(tasks, choice.case or evidence[tasks[0]].predicted(condition)["case_id"][0])
    found = {
        task: ids[task] for task in tasks if task in ids and ids[task] in evidence[task].index(condition)["case_id"]
    }
    if not found:
        named = choice.subject or choice.case
        raise InputError(f"{named!r} is not among the cases of {' or '.join(tasks)} with evidence {condition}")
    return found


def _in_words(value: str | None, reader: CaseReader) -> str:
    """An answer as the viewer words it. The journal's own form packs curves and scores. Empty for a failed attempt."""
    if value is None:
        return ""
    (parts,) = reader.answer_texts(reader.decode(pl.Series("value", [value])))
    return "; ".join(parts)


def _selection_of(model: str | None, task: str, protocol: dict[str, Any]) -> CodeSelection:
    """The record is shown as the one chosen model saw it."""
    specs = protocol["study"]["model"] or next(saved["models"] for saved in protocol["tasks"] if saved["name"] == task)
    spec: dict[str, Any] = next((spec for spec in specs if (spec.get("name") or spec["use"]) == model), {})
    return CodeSelection(tuple(spec.get("include", ())), tuple(spec.get("exclude", ())))


def _pick(what: str, name: str | None, names: list[str]) -> str:
    if name is not None and name not in names:
        raise InputError(unknown_name(what, name, names))
    return name or names[0]


def _history(journal: Journal, jobs: list[int], case: Case) -> dict[str, list[dict[str, Any]]]:
    attempts = [a._asdict() for job in jobs for a in journal.attempts(job, case.id, case.digest)]
    calls = [call for job in jobs for call in journal.ledger.calls_of(job, case.id, case.digest)]
    batched = {call["repetition"] for call in calls if journal.batches.holds(call["id"])}
    for attempt in attempts:
        if attempt["repetition"] in batched:
            attempt.update(seconds=None, machine_seconds=None)
    return {"attempts": attempts, "calls": calls}
