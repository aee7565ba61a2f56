"""Writes each task's cohort to the run folder."""

import hashlib
import shutil
import time
from typing import Any

import numpy as np
import polars as pl

from ..answers import Answers
from ..case import SCHEMA, digests, with_images
from ..evidence import IMAGES, MAIN, SPLIT_TAGS, TaskEvidence
from ..folder import EVIDENCE, PROTOCOL, RunFolder
from ..progress import Progress
from ..protocol import fingerprint, public_study, public_task, save_settings, versions
from ..registry import Registry
from ..study import Study
from .attachments import attachments
from .cohort import Cohort
from .images import CohortImages, Gallery


def write_cohorts(
    cohorts: list[Cohort], study: Study, registry: Registry, folder: RunFolder, progress: Progress
) -> None:
    """Replace `evidence/` and `answers/`. The salt and the journal stay, so earlier predictions still count.

    Each cohort's `flow` gains the time that this took and the count of its images.
    """
    # Attachments and images come first, so that an unreadable file leaves the folder's last run as it was.
    answers, attached = Answers(folder), [attachments(cohort, study, registry) for cohort in cohorts]
    gallery = Gallery(study, registry, folder / EVIDENCE / IMAGES, answers)
    rendered = gallery.render(cohorts, progress)

    # The protocol goes first and comes back last: a folder that has one is whole.
    (folder / PROTOCOL).unlink(missing_ok=True)
    folder.discard_results()
    for path in (folder / EVIDENCE).glob("*"):
        if path.is_dir() and path != gallery.folder:
            shutil.rmtree(path)
    gallery.drop_unused()
    answers.discard_held()

    labels, subjects, hashes = [], [], {}
    for cohort, images, tables in zip(cohorts, rendered, attached, strict=True):
        name, started = cohort.task.name, time.perf_counter()
        people = cohort.subjects.with_columns(answers.case_ids(cohort.subjects["subject_id"]), task=pl.lit(name))
        store, columns = TaskEvidence(folder / EVIDENCE / name), cohort.kind.label_columns
        hashes[name] = _write_evidence(cohort, people, images, store)
        for key, table in tables.items():
            keyed = people.select("subject_id", "case_id").join(table, on="subject_id", maintain_order="left_right")
            store.write_attached(key, keyed.drop("subject_id"))
        tested = cohort.splits.filter(MAIN, role="test")["position"].unique().sort()
        labels.append(people[tested].select("task", "subject_id", *columns))
        answers.write_held(name, cohort.facts, _other_labels(cohort))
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


def _with_labels(cohort: Cohort, splits: pl.DataFrame) -> pl.DataFrame:
    return splits.hstack(cohort.subjects.select(cohort.kind.label_columns)[splits["donor"]])


def _other_labels(cohort: Cohort) -> pl.DataFrame:
    """The labels of those who can calibrate, as permutation 0; and each permutation's test labels."""
    calibrating = MAIN & (pl.col("role") != "test") & ("calibration" in cohort.flow)
    rows = cohort.splits.filter(calibrating | ((pl.col("permutation") > 0) & (pl.col("role") == "test")))
    rows = _with_labels(cohort, rows.unique(["permutation", "position"], maintain_order=True))
    return rows.select("permutation", cohort.subjects["subject_id"][rows["position"]], *cohort.kind.label_columns)


def _write_evidence(cohort: Cohort, people: pl.DataFrame, images: CohortImages, store: TaskEvidence) -> str:
    """Write one task's evidence, and return a hash of all of it."""
    known = pl.when(pl.col("role") == "development").then(pl.col(cohort.kind.label_columns))
    splits = _with_labels(cohort, cohort.splits)
    splits = splits.select(*SPLIT_TAGS, people["case_id"][splits["position"]], "role", known)
    store.write_splits(splits, cohort.kind.classes)
    whole = hashlib.sha256((splits.write_csv() + ",".join(cohort.kind.classes)).encode())
    for condition, rows in cohort.evidence.items():
        members = cohort.members[condition]
        starts = rows["position"].rechunk().search_sorted(members).to_numpy().astype(np.int64)
        lengths = np.diff(starts, append=rows.height)
        events = rows.select(*SCHEMA)
        hashes = digests(events, lengths)
        if shown := images.by_condition[condition]:
            hashes = [with_images(digest, shown.get(at, ())) for digest, at in zip(hashes, members, strict=True)]
            store.write_images(condition, {people["case_id"][at]: shown[at] for at in shown})
        index = people[members].select("case_id", digest=pl.Series(hashes), rows=lengths)
        store.write_cases(condition, index, events)
        whole.update(condition.encode() + index.write_csv().encode())
    return whole.hexdigest()
