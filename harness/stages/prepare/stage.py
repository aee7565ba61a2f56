"""Builds each task's cohort in memory, and writes the cohorts to the run folder."""

import hashlib
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import numpy as np
import polars as pl

from harness.config.kit import kit_at
from harness.config.study import Study
from harness.config.task import Task
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.plugin.case import SCHEMA, case_digests, digest_with_images
from harness.plugin.registry import Registry
from harness.progress import Progress
from harness.stages.prepare.attachments import attachments, without_unasked
from harness.stages.prepare.audit import audit_for_plan, refuse_outcome_copies
from harness.stages.prepare.boundaries import write_boundaries
from harness.stages.prepare.characteristics import characteristics, code_counts
from harness.stages.prepare.coding import check_coding
from harness.stages.prepare.cohort import Cohort, build_cohort
from harness.stages.prepare.data import Data, choose_data, load_data
from harness.stages.prepare.images import CohortImages, ImageStore
from harness.stages.prepare.layout import layout_of
from harness.stages.prepare.masking import masked
from harness.stages.prepare.nudging import add_nudged_copies
from harness.stages.prepare.sampling import only_asked
from harness.stages.prepare.time_units import check_time_units
from harness.store.answer_key import AnswerKey
from harness.store.evidence import IS_MAIN_SPLIT, SPLIT_TAGS, TaskEvidence
from harness.store.folder import ANSWERS, EVIDENCE, JOURNAL, PROTOCOL, RunFolder
from harness.store.journal import Journal
from harness.store.protocol import TextState, public_study, public_task, save_settings, versions
from harness.store.upgrades import was_asked_unmasked


def write_cohorts(
    cohorts: list[Cohort],
    study: Study,
    registry: Registry,
    folder: RunFolder,
    progress: Progress,
    home: RunFolder | None = None,
) -> None:
    """Replace `evidence/` and `answers/`. The salt and the journal stay, so earlier predictions still count.

    If `folder` is a scratch copy, `home` is the run folder whose salt, journal and images it goes by. Each cohort's
    `flow` gains the time that this took, and the counts of its images and of what was masked.
    """
    home = home or folder
    asked = _asked_digests(home)
    if asked and not AnswerKey(home).has_salt:
        raise InputError(
            f"{home.path} has model calls but no {ANSWERS}/salt, so they would all be made again. Put {ANSWERS}/ back, "
            "or choose another out. 'harness predict' works without it"
        )
    answers = AnswerKey(folder)
    # Attachments and images come first, so that an unreadable file leaves the folder's last run as it was.
    attached = [attachments(cohort, study, registry) for cohort in cohorts]
    image_store = ImageStore(study, registry, folder, home)
    rendered = image_store.render(list(map(only_asked, cohorts)), progress)

    # The protocol is removed first and written last, so that a folder that has one is complete.
    folder.discard_results()
    (folder / PROTOCOL).unlink(missing_ok=True)
    for path in (folder / EVIDENCE).glob("*"):
        if path.is_dir() and path != image_store.folder:
            shutil.rmtree(path)
    image_store.install()
    answers.take_salt(AnswerKey(home))
    answers.discard_task_tables()

    labels = []
    subjects = []
    hashes = {}
    text_states = {}
    for cohort, images, tables in zip(cohorts, rendered, attached, strict=True):
        name = cohort.task.name
        started = time.perf_counter()
        store = TaskEvidence(folder / EVIDENCE / name)
        columns = cohort.label_columns
        shown, text_states[name] = _as_shown(cohort, images, study, asked)
        with ThreadPoolExecutor(1) as pool:  # polars describes the patients while Python hashes their ids
            described = pool.submit(characteristics, shown, study.blind.smallest_group)
            case_ids = answers.case_ids(cohort.subjects["subject_id"])
            subjects_with_ids = cohort.subjects.with_columns(case_ids, task=pl.lit(name))
            hashes[name] = _write_evidence(only_asked(shown), subjects_with_ids, images, store)
        cohort.flow["characteristics"] = described.result()
        write_boundaries(cohort, store, home)
        if cohort.data.table:
            store.write_layout(layout_of(cohort.data.table, shown, subjects_with_ids.select("subject_id", "case_id")))
        del shown
        for key, table in tables.items():
            keyed = subjects_with_ids.select("subject_id", "case_id").join(
                table, on="subject_id", maintain_order="left_right"
            )
            store.write_attached(key, without_unasked(keyed.drop("subject_id"), cohort.flow, store))
        if "suspects" in cohort.flow:
            store.write_suspects(list(cohort.flow["suspects"]))
        if study.memorisation:
            hashes[name] = fingerprint([hashes[name], add_nudged_copies(cohort, store, study.seed)])
        tested = cohort.test_positions()
        labels.append(subjects_with_ids[tested].select("task", "subject_id", *columns))
        if cohort.drawn:
            labels[-1] = labels[-1].with_columns(cohort.drawn.weights[tested])
            answers.write_sample_key(cohort.drawn.key)
        answers.write_task_tables(name, cohort.facts, _calibration_and_permutation_labels(cohort))
        subjects_with_ids = subjects_with_ids.select("task", "subject_id", "case_id")
        facts = cohort.data.dataset.subjects
        if facts is not None:
            facts = facts.cast({"subject_id": pl.String}).unique("subject_id")
            subjects_with_ids = subjects_with_ids.join(facts, on="subject_id", how="left", maintain_order="left")
        subjects.append(subjects_with_ids)
        images.add_to_flow(cohort.flow)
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
    folder.write(PROTOCOL, protocol | {"inputs": inputs, "text": text_states, "packages": versions()})


def _with_labels(cohort: Cohort, splits: pl.DataFrame) -> pl.DataFrame:
    return splits.hstack(cohort.subjects.select(cohort.label_columns)[splits["label_from"]])


def _calibration_and_permutation_labels(cohort: Cohort) -> pl.DataFrame:
    """The labels of those who can calibrate, as permutation 0; and each permutation's test labels."""
    calibrating = IS_MAIN_SPLIT & (pl.col("role") != "test") & ("calibration" in cohort.flow)
    rows = cohort.splits.filter(calibrating | ((pl.col("permutation") > 0) & (pl.col("role") == "test")))
    rows = _with_labels(cohort, rows.unique(["permutation", "position"], maintain_order=True))
    return rows.select("permutation", cohort.subjects["subject_id"][rows["position"]], *cohort.label_columns)


def _write_evidence(cohort: Cohort, subjects_with_ids: pl.DataFrame, images: CohortImages, store: TaskEvidence) -> str:
    """Write one task's evidence, and return a hash of all of it."""
    known = pl.when(pl.col("role") == "development").then(pl.col(cohort.label_columns))
    splits = _with_labels(cohort, cohort.splits)
    splits = splits.select(*SPLIT_TAGS, subjects_with_ids["case_id"][splits["position"]], "role", known)
    store.write_splits(splits, cohort.label_type.classes)
    whole = hashlib.sha256((splits.write_csv() + ",".join(cohort.label_type.classes)).encode())
    for condition, rows in cohort.evidence.items():
        index = _case_index(cohort, condition, images)
        index.insert_column(0, subjects_with_ids["case_id"][cohort.members[condition]])
        shown = images.by_condition[condition]
        if shown:
            store.write_images(condition, {subjects_with_ids["case_id"][at]: shown[at] for at in shown})
        store.write_cases(condition, index, rows.select(*SCHEMA))
        store.write_code_counts(condition, code_counts(cohort, condition))
        whole.update(condition.encode() + index.write_csv().encode())
    return whole.hexdigest()


def _case_index(cohort: Cohort, condition: str, images: CohortImages) -> pl.DataFrame:
    """The `digest` and the number of `rows` of each case under this condition."""
    rows = cohort.evidence[condition]
    members = cohort.members[condition]
    starts = rows["position"].rechunk().search_sorted(members).to_numpy().astype(np.int64)
    lengths = np.diff(starts, append=rows.height)
    digests = case_digests(rows.select(*SCHEMA), lengths)
    shown = images.by_condition[condition]
    if shown:
        digests = [digest_with_images(digest, shown.get(at, ())) for digest, at in zip(digests, members, strict=True)]
    return pl.DataFrame({"digest": digests, "rows": lengths})


def _as_shown(cohort: Cohort, images: CohortImages, study: Study, asked: set[str]) -> tuple[Cohort, TextState]:
    """The cohort with the text that predictors get. That is masked, unless model calls would then be made again."""
    if cohort.data.dataset.simulated:
        return cohort, "simulated"
    if cohort.is_from_kit:  # the custodian has masked it
        return cohort, "as given"
    if study.mask is False:
        cohort.flow["notes"].append("Dates and identifiers in the text were not masked, as the study asked.")
        return cohort, "as given"
    masked_cohort, counts = masked(cohort)
    may_be_asked_again = counts and asked and study.mask is None
    if may_be_asked_again and was_asked_unmasked(asked, _digests(cohort, images), _digests(masked_cohort, images)):
        cohort.flow["notes"].append(
            "Dates and identifiers in the text were not masked, because models have already been asked about it "
            "as it is. With mask=true it is masked, and they are asked again."
        )
        return cohort, "as asked before"
    if counts:
        cohort.flow["masked"] = counts
    return masked_cohort, "masked"


def _asked_digests(folder: RunFolder) -> set[str]:
    if not (folder / JOURNAL).exists():
        return set()
    with closing(Journal(folder / JOURNAL)) as journal:
        return journal.asked_digests()


def _digests(cohort: Cohort, images: CohortImages) -> set[str]:
    """Those of the tested subjects. A run on the development subjects may have seen another state of the text."""
    tested = cohort.splits.filter(role="test")["position"].implode()
    return {
        digest
        for condition, members in cohort.members.items()
        for digest in _case_index(cohort, condition, images)["digest"].filter(members.is_in(tested))
    }


def build_cohorts(
    study: Study, tasks: list[Task], registry: Registry, progress: Progress, *, planning: bool = False
) -> list[Cohort]:
    """Read the data and apply the tasks. Nothing is written.

    A field that looks like a copy of the outcome, or is coded otherwise in the test set, is an error, except when
    `planning`, which lists it.
    """
    kit = kit_at(study.data)
    if kit:
        from harness.stages.prepare.kit_cohort import cohort_from_kit

        return [cohort_from_kit(kit, task, study) for task in tasks]
    loaded: dict[str, Data] = {}
    cohorts = []
    for task in tasks:
        with progress.step(f"Preparing {task.name}"):
            started = time.perf_counter()
            spec = choose_data(study, task)
            if repr(spec) not in loaded:
                loaded[repr(spec)] = load_data(spec, registry)
            cohort = build_cohort(task, loaded[repr(spec)], study)
            cohort = audit_for_plan(cohort, study) if planning else refuse_outcome_copies(cohort, study)
            cohorts.append(check_time_units(check_coding(cohort, study, planning=planning)))
            cohorts[-1].flow["preparation_seconds"] = time.perf_counter() - started
    return cohorts
