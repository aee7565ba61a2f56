"""Applies one task to one event table."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from harness.config.study import Study
from harness.config.task import Task
from harness.errors import InputError
from harness.inputs.column_names import column_key
from harness.outcomes.label_type import LabelType
from harness.plugin.case import SCHEMA, Image
from harness.stages.prepare.codes import Codes, check_codes
from harness.stages.prepare.data import Data
from harness.stages.prepare.development import development_design, development_only
from harness.stages.prepare.gated_rows import known_at_landmark
from harness.stages.prepare.holdout import seeded_uniform
from harness.stages.prepare.labels import label_subjects
from harness.stages.prepare.late_entry import may_keep_late_entrants
from harness.stages.prepare.placeholder_dates import without_placeholders
from harness.stages.prepare.population import apply_rules, find_landmarks
from harness.stages.prepare.recoding import recoded
from harness.stages.prepare.splits import make_splits
from harness.stages.prepare.subgroups import subgroup_values
from harness.stages.prepare.table_rows import table_evidence, table_subjects
from harness.stages.prepare.therapy_lines import with_lines
from harness.store.evidence import IS_MAIN_SPLIT


class Drawn(NamedTuple):
    """The sample of `sample.controls`."""

    weights: pl.Series
    """By position: for how many test patients each stands, or 0."""
    key: str
    """The secret that orders the draw."""


@dataclass(frozen=True)
class Cohort:
    task: Task
    label_type: LabelType
    data: Data
    subjects: pl.DataFrame
    """The eligible subjects with their labels, in the seeded order that everything else follows."""
    facts: pl.DataFrame
    """For the same subjects: the `_group` in which each is scored, and their subgroups."""
    splits: pl.DataFrame
    evidence: dict[str, pl.DataFrame]
    """By condition: the rows that predictors see, with their `modality`, `path` and subject's `position`."""
    members: dict[str, pl.Series]
    """By condition: the positions of the subjects that it takes."""
    flow: dict[str, Any]
    """The record for `cohorts` in the results."""
    rows: pl.DataFrame
    """The evidence of every condition together."""
    landmarks: pl.DataFrame
    """`subject_id` and `landmark` of the eligible subjects."""
    is_split_at_random: bool
    """False if a column decides the sides, which may then differ in more than chance."""
    kit_images: dict[str, dict[int, list[Image]]] | None = None
    """Only for a kit: its rendered images, by condition and position."""
    drawn: Drawn | None = None
    """`None` if every test subject is asked about."""

    @property
    def is_from_kit(self) -> bool:
        return self.kit_images is not None

    @property
    def label_columns(self) -> list[str]:
        return self.label_type.columns_in(self.subjects)

    def test_positions(self) -> pl.Series:
        return self.splits.filter(IS_MAIN_SPLIT, role="test")["position"].unique().sort()

    def planned_horizon(self, study: Study) -> float | None:
        """The last day that counts: the study's, else the task's, else one that the test patients support."""
        chosen = study.scoring.horizon_days or self.task.horizon_days
        return self.label_type.horizon_days(self.subjects[self.test_positions()], chosen)


def build_cohort(task: Task, data: Data, study: Study) -> Cohort:
    if task.outcome.cutoff and not data.dataset.calendar:
        raise InputError(f"{task.name} has a cutoff date, but {data.name} has day offsets and no calendar dates")
    codes = Codes(data.codes, task)
    code_notes = check_codes(codes, task, data.name)
    events, everyone, known, line_notes = _at_landmark(task, data, study, codes)
    places = everyone.select("subject_id", "rank", "landmark")
    everyone = apply_rules(everyone, known, task.population, codes)
    labelled = label_subjects(everyone, events, task, data, study, codes)
    spec = task.split_in(study)
    is_development_only = study.evaluate == "development"
    design = development_design(spec) if is_development_only else spec
    if is_development_only:
        labelled = development_only(labelled, design, task)
    subjects = labelled.subjects
    places = places.join(subjects, on="subject_id", how="semi", maintain_order="left")
    splits = make_splits(subjects, labelled.label_type, labelled.developing, design, study)
    main = splits.filter(IS_MAIN_SPLIT)
    tested = subjects[main.filter(role="test")["position"].unique()]
    if tested.is_empty():
        raise InputError(f"{task.name}: the split leaves no test patient among the {subjects.height:,} eligible")

    allowed = task.evidence
    removed = [*allowed.exclude, *study.audit.remove]
    if data.table and spec.by:  # it differs between the sides by design
        removed += [name for name in data.codes if column_key(name) == column_key(spec.by)]
    listed = codes.matching(allowed.include) & ~codes.matching(removed)
    positions = pl.int_range(subjects.height, dtype=pl.UInt32, eager=True).alias("position")
    by_rank = pl.repeat(None, everyone.height, dtype=pl.UInt32, eager=True).scatter(places["rank"], positions)
    # In the pieces that the other columns are in, so that none is copied.
    rows = known.with_columns(position=pl.concat(map(by_rank.gather, known["rank"].get_chunks())))
    del known
    rows = rows.filter(pl.col("position").is_not_null())
    ids = subjects["subject_id"]
    is_split_at_random = not spec.by and not data.is_external_validation and data.fact(ids, "split") is None
    developing = (
        pl.Series([], dtype=pl.UInt32) if is_split_at_random else main.filter(pl.col("role") != "test")["position"]
    )
    if is_development_only and not is_split_at_random:
        developing = positions
    rows, recoding_notes = recoded(rows, developing, study.audit, codes)
    wanted = study.subgroups or task.subgroups
    subgroups = subgroup_values(wanted, ids, rows, data, codes, required=bool(study.subgroups))
    facts = [*subjects.select(pl.col("^(subject_id|labelled|_group)$")), *subgroups]
    if spec.by and spec.by not in [values.name for values in subgroups]:
        facts.append(pl.Series(spec.by, data.fact(ids, spec.by)))
    rows = rows.filter(listed, pl.col("modality").is_in(allowed.modalities))
    rows = rows.cast({"path": pl.String})
    evidence = {}
    members = {}
    for condition in study.evidence:
        evidence[condition], members[condition] = evidence_under(rows, condition, positions)
        if subjects[members[condition]].join(tested, on="subject_id", how="semi").is_empty():
            raise InputError(f"{task.name}: no test patient of {data.name} has the evidence {condition}")

    label_type = labelled.label_type
    flow = {
        "task": task.name,
        "data": data.name,
        "simulated": data.dataset.simulated,
        "subjects": everyone.height,
        "eligible": subjects.height,
        "events": label_type.count_events(subjects),
        **labelled.flow,
        **split_counts(subjects, tested, main, label_type),
        "notes": [*data.dataset.notes, *line_notes, *code_notes, *labelled.notes, *recoding_notes],
    }
    if spec.calibration:
        flow["calibration"] = max(main.filter(role="calibration").group_by("repeat", "fold").len()["len"], default=0)
    if data.table and data.is_external_validation and not is_development_only:
        flow["cohort_names"] = list(data.table.cohort_names)
    if subgroups:
        flow["subgroups"] = [values.name for values in subgroups]
    landmarks = places.drop("rank")
    return Cohort(
        task,
        label_type,
        data,
        subjects,
        pl.DataFrame(facts),
        splits,
        evidence,
        members,
        flow,
        rows,
        landmarks,
        is_split_at_random or is_development_only,
    )


def _at_landmark(
    task: Task, data: Data, study: Study, codes: Codes
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame, list[str]]:
    """The events with their lines, every subject in the seeded order, the rows known at the landmark, and notes."""

    def ranked(subjects: pl.DataFrame) -> pl.DataFrame:
        order = seeded_uniform(subjects["subject_id"], study.seed, "order")
        return subjects.sort(order, "subject_id").with_row_index("rank")

    keep_late = may_keep_late_entrants(task)
    if data.table:
        everyone = ranked(table_subjects(data.table, keep_late=keep_late))
        return pl.DataFrame(), everyone, table_evidence(data.table, everyone, codes), []
    events, date_notes = without_placeholders(data, codes)
    events, line_notes = with_lines(events, task, codes, study.lines)
    events = events.with_columns(codes.enumerated(events["code"]))
    everyone = ranked(find_landmarks(events, codes, keep_late=keep_late))
    return events, everyone, known_at_landmark(events, everyone, codes), [*date_notes, *line_notes]


def evidence_under(rows: pl.DataFrame, condition: str, everyone: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    """`all` takes every subject; a named combination takes only those who have each of its modalities."""
    if condition != "all":
        modalities = condition.split("+")
        rows = rows.filter(pl.col("modality").is_in(modalities))
        rows = rows.filter(pl.col("modality").n_unique().over("position") == len(modalities))
        everyone = rows["position"].unique(maintain_order=True)
    return rows.select("position", *SCHEMA, "modality", "path"), everyone


def split_counts(
    subjects: pl.DataFrame, tested: pl.DataFrame, main: pl.DataFrame, label_type: LabelType
) -> dict[str, int | None]:
    """For the cohort's flow. `main` has the rows of the splits that the leaderboard uses."""
    return {
        "development": main.filter(pl.col("role") != "test")["position"].n_unique(),
        "test": tested.height,
        "test_events": label_type.count_events(tested.filter(_group="all")),
        "unused": subjects.height - main["position"].n_unique(),
    }
