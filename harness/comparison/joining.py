"""Puts several runs of one task on one leaderboard."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from harness.comparison.runs import Run
from harness.config.study import Scoring
from harness.errors import InputError
from harness.stages.report import words
from harness.stages.score.task_predictions import Entry, TaskPredictions
from harness.store.evidence import IS_MAIN_SPLIT, SPLIT_TAGS
from harness.store.records.fields import Record

Origins = dict[tuple[str, str], tuple[TaskPredictions, str]]
"""By label in the comparison and evidence condition: the task that it is taken from, and its label there."""


class Part(NamedTuple):
    run: Run
    task: TaskPredictions


class Named(NamedTuple):
    run: str
    label: str


def model_labels(by_task: list[list[Part]]) -> dict[Named, str]:
    """Each model's label in the comparison. One that stands for different models or answers gains its run's name."""
    specs: dict[Named, str] = {}
    answers: dict[Named, dict[tuple[int, str], pl.DataFrame]] = defaultdict(dict)
    for number, parts in enumerate(by_task):
        for run, task in parts:
            for entry in task.entries:
                model = Named(run.name, entry.model)
                specs[model] = run.specs[entry.model]
                answers[model][number, entry.evidence] = _answers(entry)

    def are_same(one: Named, other: Named) -> bool:
        if one.label != other.label or specs[one] != specs[other]:
            return False
        shared = answers[one].keys() & answers[other].keys()
        return bool(shared) and all(answers[one][key].equals(answers[other][key]) for key in shared)

    originals = {model: next(earlier for earlier in specs if are_same(earlier, model)) for model in specs}
    uses = Counter(model.label for model in set(originals.values()))
    labels = {model: label if uses[label] == 1 else f"{label} ({run})" for model, (run, label) in originals.items()}
    if len(set(labels.values())) < uses.total():
        raise InputError("two models would get the same name from their folders; rename one of the folders")
    return labels


def _answers(entry: Entry) -> pl.DataFrame:
    keys = ["repeat", "subject_id", "repetition"]
    return entry.repetitions.select(*keys, "status", "value").sort(keys)


def joined_task(parts: list[Part], labels: dict[Named, str], scoring: Scoring) -> TaskPredictions:
    """Each entry keeps its own rows, and so its costs and times. `scoring` has the settings that all tasks share."""
    first = parts[0].task
    has_one_design = all(_has_same_design(first, task) for _, task in parts)
    origins: Origins = {}
    for run, task in parts:
        for entry in task.entries:
            origins.setdefault((labels[Named(run.name, entry.model)], entry.evidence), (task, entry.model))
    entries = _relabelled(origins, lambda task: task.entries)
    if not has_one_design:
        entries = [replace(entry, rows=entry.rows.filter(IS_MAIN_SPLIT)) for entry in entries]
    conditions = list(dict.fromkeys(entry.evidence for entry in entries))
    own: dict[str, Any] = {"alpha": first.scoring.alpha, "reference": first.scoring.reference}
    own["metrics"] = scoring.metrics or _all_metrics(parts)
    notes = list(_notes(parts, has_one_design=has_one_design))
    return replace(
        first,
        entries=sorted(entries, key=lambda entry: conditions.index(entry.evidence)),
        nudged_entries=_relabelled(origins, lambda task: task.nudged_entries),
        entries_without_suspects=_relabelled(origins, lambda task: task.entries_without_suspects),
        scoring=scoring.model_copy(update=own),
        details={**first.details, "fitted": any(task.details["fitted"] for _, task in parts)},
        about_models=_about_models(origins),
        cohort=_cohort(parts, notes),
        permuted_labels=first.permuted_labels if has_one_design else {},
    )


def _relabelled(origins: Origins, entries_of: Callable[[TaskPredictions], Sequence[Entry]]) -> list[Entry]:
    return [
        replace(entry, model=label)
        for (label, evidence), (task, model) in origins.items()
        for entry in entries_of(task)
        if (entry.model, entry.evidence) == (model, evidence)
    ]


def _about_models(origins: Origins) -> dict[str, list[Record]]:
    lists: dict[str, list[Record]] = defaultdict(list)
    for (label, evidence), (task, model) in origins.items():
        for name, records in task.about_models.items():
            own = (record for record in records if (record["model"], record["evidence"]) == (model, evidence))
            lists[name] += ({**record, "model": label} for record in own)
    return dict(lists)


def _all_metrics(parts: list[Part]) -> list[str]:
    """Those of any run. An empty list stands for every metric."""
    lists = [task.scoring.metrics for _, task in parts]
    return list(dict.fromkeys(name for names in lists for name in names)) if all(lists) else []


def _has_same_design(one: TaskPredictions, other: TaskPredictions) -> bool:
    """Whether they have the same learning curves and permutations."""
    tags = [task.entries[0].rows.select(SPLIT_TAGS).unique().sort(SPLIT_TAGS) for task in (one, other)]
    if not tags[0].equals(tags[1]):
        return False
    return all(labels.equals(other.permuted_labels[number]) for number, labels in one.permuted_labels.items())


def _cohort(parts: list[Part], notes: list[str]) -> dict[str, Any]:
    """The first run's flow, with every run's notes, suspect fields and alarms."""
    cohorts = [task.cohort for _, task in parts]
    cohort = cohorts[0] | {"notes": list(dict.fromkeys([*notes, *(note for c in cohorts for note in c["notes"])]))}
    cohort["simulated"] = any(each["simulated"] for each in cohorts)
    suspects = {code: concordance for each in cohorts for code, concordance in each.get("suspects", {}).items()}
    if suspects:
        cohort |= {"suspects": suspects, "has_suspects": True}
    alarms = {found["alarm"]: found for each in cohorts for found in each.get("alarms", ())}
    return cohort | {"alarms": list(alarms.values())} if alarms else cohort


def _notes(parts: list[Part], *, has_one_design: bool) -> Iterator[str]:
    first_run, first = parts[0]
    counts = [(run.name, run.configurations.get(task.name)) for run, task in parts]
    joined = [f"{name} ({words.plural(count, 'configuration')} scored)" if count else name for name, count in counts]
    yield f"This joins {', '.join(joined)}. Each model's cost and time are as its own run measured them."
    frozen = [run.name for run, _ in parts if run.is_frozen]
    if frozen:
        yield f"This comparison is no part of the frozen protocol of {words.listed(frozen)}."
    for run, task in parts[1:]:
        both = f"{first_run.name} and {run.name}"
        if task.details["question"] != first.details["question"]:
            yield f"{both} word the question differently."
        if task.cohort["development"] != first.cohort["development"]:
            yield f"{both} have different numbers of development patients."
        if run.study.repetitions != first_run.study.repetitions:
            yield f"{both} have different numbers of repetitions."
        if task.details["cross_validated"] and task.seed != first.seed:
            yield f"{both} drew different folds."
        changed = _count_other_records(parts[0], Part(run, task))
        if changed:
            yield f"The models of {both} did not see the same evidence for {words.plural(changed, 'scored patient')}."
    if not has_one_design:
        yield "The runs differ in their learning curves or permutations, so those are left out."


def _count_other_records(one: Part, other: Part) -> int:
    changed: set[str] = set()
    for condition in set(one.run.study.evidence).intersection(other.run.study.evidence):
        ours, theirs = (run.digests(task.name, condition) for run, task in (one, other))
        changed.update(ours.join(theirs, on=["subject_id", "digest"], how="anti")["subject_id"].to_list())
    return len(changed.intersection(one.task.labels["subject_id"].to_list()))
