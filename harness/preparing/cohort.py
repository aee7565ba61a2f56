"""Applies one task to one event table."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from ..case import SCHEMA
from ..errors import InputError
from ..evidence import MAIN
from ..outcomes import OutcomeKind, kind_of
from ..study import Study
from ..task import Task
from .codes import Codes, check_codes
from .data import Data
from .designs import make_splits
from .known import known_at_landmark
from .labelling import label_subjects
from .lines import with_lines
from .population import apply_rules, find_landmarks
from .split import draw
from .subgroups import subgroup_values


@dataclass(frozen=True)
class Cohort:
    task: Task
    kind: OutcomeKind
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


def build_cohort(task: Task, data: Data, study: Study) -> Cohort:
    if task.outcome.cutoff and not data.dataset.calendar:
        raise InputError(f"{task.name} has a cutoff date, but {data.name} has day offsets and no calendar dates")
    codes = Codes(data.codes, task)
    code_notes = check_codes(codes, task, data.name)
    events, line_notes = with_lines(data.events, task, codes, study.lines)
    everyone = find_landmarks(events, codes)
    order = draw(everyone["subject_id"], study.seed, "order")
    everyone = everyone.sort(order, "subject_id").with_row_index("rank")
    known = known_at_landmark(events, everyone, codes)
    places = everyone.select("subject_id", "rank", "landmark")
    everyone = apply_rules(everyone, known, task.population, codes)
    labelled = label_subjects(everyone, events, task, data, study, codes)
    subjects, spec = labelled.subjects, task.split_in(study)
    places = places.join(subjects, on="subject_id", how="semi", maintain_order="left")
    splits = make_splits(subjects, labelled.developing, spec, study)
    main = splits.filter(MAIN)
    tested = subjects[main.filter(role="test")["position"].unique()]
    if tested.is_empty():
        raise InputError(f"{task.name}: the split leaves no test subject among the {subjects.height:,} eligible")

    allowed = task.evidence
    listed = codes.matching(allowed.include) & ~codes.matching([*allowed.exclude, *study.audit.remove])
    positions = pl.int_range(subjects.height, dtype=pl.UInt32, eager=True).alias("position")
    by_rank = pl.repeat(None, everyone.height, dtype=pl.UInt32, eager=True).scatter(places["rank"], positions)
    rows = known.lazy().with_columns(position=pl.lit(by_rank).gather("rank")).collect()
    del known
    rows = rows.filter(pl.col("position").is_not_null())
    ids, wanted = subjects["subject_id"], study.subgroups or task.subgroups
    subgroups = subgroup_values(wanted, ids, rows, data, codes, required=bool(study.subgroups))
    facts = [*subjects.select(pl.col("^(subject_id|labelled|_group)$")), *subgroups]
    if spec.by and spec.by not in [values.name for values in subgroups]:
        facts.append(pl.Series(spec.by, data.fact(ids, spec.by)))
    rows = rows.filter(listed, pl.col("modality").is_in(allowed.modalities))
    rows = rows.cast({"path": pl.String})
    evidence, members = {}, {}
    for condition in study.evidence:
        evidence[condition], members[condition] = _select(rows, condition, positions)
        if subjects[members[condition]].join(tested, on="subject_id", how="semi").is_empty():
            raise InputError(f"{task.name}: no test subject of {data.name} has the evidence {condition}")

    kind = kind_of(task.outcome.kind, labelled.classes)
    flow = {
        "task": task.name,
        "data": data.name,
        "simulated": data.dataset.simulated,
        "subjects": everyone.height,
        "eligible": subjects.height,
        "events": kind.events(subjects),
        **labelled.flow,
        "development": main.filter(pl.col("role") != "test")["position"].n_unique(),
        "test": tested.height,
        "test_events": kind.events(tested.filter(_group="all")),
        "unused": subjects.height - main["position"].n_unique(),
        "notes": [*data.dataset.notes, *line_notes, *code_notes, *labelled.notes],
    }
    if spec.calibration:
        flow["calibration"] = max(main.filter(role="calibration").group_by("repeat", "fold").len()["len"], default=0)
    if subgroups:
        flow["subgroups"] = [values.name for values in subgroups]
    landmarks = places.drop("rank")
    return Cohort(task, kind, data, subjects, pl.DataFrame(facts), splits, evidence, members, flow, rows, landmarks)


def _select(rows: pl.DataFrame, condition: str, everyone: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    """`all` takes every subject; a named combination takes only those who have each of its modalities."""
    if condition != "all":
        modalities = condition.split("+")
        rows = rows.filter(pl.col("modality").is_in(modalities))
        rows = rows.filter(pl.col("modality").n_unique().over("position") == len(modalities))
        everyone = rows["position"].unique(maintain_order=True)
    return rows.select("position", *SCHEMA, "modality", "path"), everyone
