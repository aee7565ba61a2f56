"""Writes each task's cohort to the run folder."""

import hashlib
import shutil
import time
from typing import Any

import numpy as np
import polars as pl

from ..answers import Answers
from ..case import SCHEMA, digests, with_images
from ..evidence import IMAGES, SPLIT_TAGS, TaskEvidence
from ..folder import EVIDENCE, PROTOCOL, RunFolder
from ..outcomes import KINDS
from ..progress import Progress
from ..protocol import fingerprint, public_study, public_task, save_settings, versions
from ..registry import Registry
from ..study import Study
from .cohort import Cohort
from .images import CohortImages, Gallery


def write_cohorts(
    cohorts: list[Cohort], study: Study, registry: Registry, folder: RunFolder, progress: Progress
) -> None:
    """Replace `evidence/` and `answers/`. The salt and the journal stay, so earlier predictions still count.

    Each cohort's `flow` gains the time that this took and the count of its images.
    """
    # Images come first, so that an unreadable file leaves the folder's last run as it was.
    answers = Answers(folder)
    gallery = Gallery(study.images, registry, folder / EVIDENCE / IMAGES, answers)
    rendered = gallery.render(cohorts, progress)

    # The protocol goes first and comes back last: a folder that has one is whole.
    (folder / PROTOCOL).unlink(missing_ok=True)
    folder.discard_results()
    for path in (folder / EVIDENCE).glob("*"):
        if path.is_dir() and path != gallery.folder:
            shutil.rmtree(path)
    gallery.drop_unused()

    labels, subjects, hashes = [], [], {}
    for cohort, images in zip(cohorts, rendered, strict=True):
        name, started = cohort.task.name, time.perf_counter()
        people = cohort.subjects.with_columns(answers.case_ids(cohort.subjects["subject_id"]), task=pl.lit(name))
        columns = KINDS[cohort.task.outcome.kind].label_columns
        hashes[name] = _write_evidence(cohort, people, columns, images, TaskEvidence(folder / EVIDENCE / name))
        held = cohort.splits.filter(pl.col("role") != "development")
        tested = people.join(held, on="subject_id", how="semi", maintain_order="left")
        labels.append(tested.select("task", "subject_id", *columns))
        people = people.select("task", "subject_id", "case_id")
        if (facts := cohort.data.dataset.subjects) is not None:
            facts = facts.cast({"subject_id": pl.String}).unique("subject_id")
            people = people.join(facts, on="subject_id", how="left", maintain_order="left")
        subjects.append(people)
        images.describe(cohort.flow)
        seconds = images.seconds + time.perf_counter() - started
        cohort.flow["preparation_seconds"] = cohort.flow.get("preparation_seconds", 0) + seconds

    tasks = [cohort.task for cohort in cohorts]
    briefs = [(task.name, task.question, task.outcome.kind, task.horizon_days) for task in tasks]
    prepared = fingerprint([hashes, briefs, study.seed])
    about: dict[str, Any] = {
        "prepared": prepared,
        "cohorts": [cohort.flow for cohort in cohorts],
        "sources": {c.task.name: c.data.path.resolve() for c in cohorts if c.data.path},
    }
    answers.write(pl.concat(labels, how="diagonal"), pl.concat(subjects, how="diagonal_relaxed"), about)
    save_settings(folder, study, tasks)
    inputs = [
        {"task": c.task.name, "data": c.data.name, "data_sha256": c.data.sha256, "evidence": hashes[c.task.name]}
        for c in cohorts
    ]
    protocol = {"prepared": prepared, "study": public_study(study, tasks), "tasks": list(map(public_task, tasks))}
    folder.write(PROTOCOL, protocol | {"inputs": inputs, "packages": versions()})


def _write_evidence(
    cohort: Cohort, people: pl.DataFrame, labels: tuple[str, ...], images: CohortImages, store: TaskEvidence
) -> str:
    """Write one task's evidence, and return a hash of all of it."""
    splits = cohort.splits.join(people, on="subject_id", maintain_order="left").select(
        *SPLIT_TAGS, "case_id", "role", pl.when(pl.col("role") == "development").then(pl.col(labels))
    )
    store.write_splits(splits)
    whole = hashlib.sha256(splits.write_csv().encode())
    for condition, rows in cohort.evidence.items():
        members = cohort.members[condition]
        lengths = np.bincount(rows["position"].to_numpy(), minlength=people.height)[members.to_numpy()]
        events = rows.select(*SCHEMA)
        hashes = digests(events, lengths)
        if shown := images.by_condition[condition]:
            hashes = [with_images(digest, shown.get(at, ())) for digest, at in zip(hashes, members, strict=True)]
            store.write_images(condition, {people["case_id"][at]: shown[at] for at in shown})
        index = people[members].select("case_id", digest=pl.Series(hashes), rows=lengths)
        store.write_cases(condition, index, events)
        whole.update(condition.encode() + index.write_csv().encode())
    return whole.hexdigest()
