"""Applies one task to one event table."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import polars as pl

from ..case import SCHEMA
from ..errors import InputError
from ..inputs.dates import DAYS_PER
from ..inputs.events import MODALITIES
from ..study import Study
from ..task import Task
from .codes import AGE, Codes, check_codes
from .data import Data
from .gate import gate
from .labels import IMPOSSIBLE, NO_FOLLOW_UP, add_labels
from .lines import with_lines
from .population import apply_rules, find_landmarks
from .split import draw, make_splits

MOSTLY_DEATHS = 0.8
BLOCK_SUBJECTS = 1024


@dataclass(frozen=True)
class Cohort:
    task: Task
    data: Data
    subjects: pl.DataFrame
    """The eligible subjects with their labels, in the seeded order that everything else follows."""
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
    known = _known_at_landmark(events, everyone, codes)
    places = everyone.select("subject_id", "rank", "landmark")
    everyone = apply_rules(everyone, known, task.population, codes)
    everyone = add_labels(everyone, events, task.outcome, codes)
    excluded = _tally(everyone["excluded"])
    if IMPOSSIBLE in excluded:
        subject = everyone.filter(excluded=IMPOSSIBLE)["subject_id"][0]
        raise InputError(f"{data.name}: subject {subject!r} has {IMPOSSIBLE}; remove dates such as 9999-12-31")

    subjects = everyone.filter(pl.col("excluded").is_null()).drop("excluded")
    if subjects.is_empty():
        reasons = "; ".join(f"{reason} ({count:,})" for reason, count in excluded.items())
        needs = f"{' or '.join(task.population.diagnosis)} and then {task.landmark.code}"
        raise InputError(f"{data.name} has no eligible subject for {task.name}, which needs {needs}: {reasons}")
    places = places.join(subjects, on="subject_id", how="semi", maintain_order="left")
    splits, design = make_splits(subjects["subject_id"], study, data)
    tested = subjects.join(splits.filter(role="test"), on="subject_id", how="semi")
    if tested.is_empty():
        raise InputError(f"{task.name}: the split leaves no test subject among the {subjects.height:,} eligible")

    allowed = task.evidence
    listed = codes.matching(allowed.include) & ~codes.matching([*allowed.exclude, *study.audit.remove])
    positions = pl.int_range(subjects.height, dtype=pl.UInt32, eager=True).alias("position")
    by_rank = pl.repeat(None, everyone.height, dtype=pl.UInt32, eager=True).scatter(places["rank"], positions)
    rows = known.lazy().with_columns(position=pl.lit(by_rank).gather("rank")).collect()
    del known
    rows = rows.filter(pl.col("position").is_not_null(), listed, pl.col("modality").is_in(allowed.modalities))
    rows = rows.cast({"path": pl.String})
    evidence, members = {}, {}
    for condition in study.evidence:
        evidence[condition], members[condition] = _select(rows, condition, positions)
        if subjects[members[condition]].join(tested, on="subject_id", how="semi").is_empty():
            raise InputError(f"{task.name}: no test subject of {data.name} has the evidence {condition}")

    event_types = _tally(subjects["ended_by"])
    notes = [
        *data.dataset.notes,
        *line_notes,
        *code_notes,
        *_outcome_notes(task, event_types, subjects.height, excluded),
    ]
    flow = {
        "task": task.name,
        "data": data.name,
        "simulated": data.dataset.simulated,
        "subjects": everyone.height,
        "excluded": excluded,
        "eligible": subjects.height,
        "events": int(subjects["event"].sum()),
        "event_types": event_types,
        "split": design,
        "development": splits.filter(role="development")["subject_id"].n_unique(),
        "test": tested.height,
        "test_events": int(tested["event"].sum()),
        "unused": subjects.height - splits["subject_id"].n_unique(),
        "notes": notes,
    }
    landmarks = places.drop("rank")
    return Cohort(task, data, subjects.drop("ended_by"), splits, evidence, members, flow, rows, landmarks)


def _outcome_notes(task: Task, event_types: dict[str, int], eligible: int, excluded: dict[str, int]) -> list[str]:
    deaths, lines = event_types.get("death", 0), event_types.get("next line", 0)
    notes = []
    if task.outcome.next_line and not lines:
        notes.append("No subject has a next line of therapy, so this task measures only time to death.")
    elif task.outcome.next_line and deaths > MOSTLY_DEATHS * (deaths + lines):
        notes.append(
            f"{deaths / (deaths + lines):.0%} of the events are deaths ({deaths:,} of {deaths + lines:,}), "
            "so this task mostly measures overall survival."
        )
    if deaths + lines == eligible and NO_FOLLOW_UP in excluded:
        notes.append(
            "Every subject without an event was excluded for lack of follow-up, which biases the results. "
            f"Add {' or '.join(task.outcome.alive)} rows."
        )
    return notes


def _known_at_landmark(events: pl.DataFrame, subjects: pl.DataFrame, codes: Codes) -> pl.DataFrame:
    """The rows that pass the gate, by `rank` and oldest first, in an order that owes nothing to the file's."""
    landmarks = subjects.filter(pl.col("excluded").is_null()).select("subject_id", "rank", "landmark")
    day = (pl.col("time").dt.date() - pl.col("landmark").dt.date()).dt.total_days().cast(pl.Int32)
    # Of two rows for one moment, such as a report and its correction, the later signed is the latest.
    signed = pl.coalesce("available_time", "time")
    # Most tables have no files, and a column of no type takes no memory.
    path = pl.col("path") if events["path"].count() else pl.lit(None).alias("path")
    known = (
        events.lazy()
        .select(pl.nth(range(8)))
        .cast({"code": pl.Enum(codes.names), "modality": pl.Enum(MODALITIES)})
        .join(landmarks.lazy(), on="subject_id")
        .filter(gate(codes))
        .with_columns(day=day, signed=signed, block=pl.col("rank") // BLOCK_SUBJECTS)
        .select("block", "rank", "time", "signed", *SCHEMA, "modality", path)
        .collect()
    )
    # Blocks of subjects fit the processor's cache, and sort several times faster than the whole table.
    if (ages := _ages(known.filter(codes.birth | codes.matching([AGE])), landmarks, codes)).height:
        known = pl.concat([known, ages])
    blocks = known.partition_by("block", as_dict=True, include_key=False) or {(0,): known.drop("block")}
    del known
    order = ("rank", "time", "code", "signed", "numeric_value", "text_value", "modality", "path")
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return pl.concat(pool.map(lambda key: blocks.pop(key).sort(order).drop("time", "signed"), sorted(blocks)))


def _ages(known: pl.DataFrame, landmarks: pl.DataFrame, codes: Codes) -> pl.DataFrame:
    has_age = known.filter(codes.matching([AGE]))
    births = known.filter(codes.birth & pl.col("time").is_not_null()).join(has_age, on="rank", how="anti")
    ages = births.sort("time").unique("rank", keep="first").join(landmarks, on="rank")
    return ages.with_columns(
        time="landmark",
        signed="landmark",
        day=pl.lit(0, pl.Int32),
        code=pl.lit(AGE, known.schema["code"]),
        numeric_value=(-pl.col("day") / DAYS_PER["years"] * 10).floor() / 10,
        text_value=pl.lit(None, pl.String),
    ).select(known.columns)


def _select(rows: pl.DataFrame, condition: str, everyone: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    """`all` takes every subject; a named combination takes only those who have each of its modalities."""
    if condition != "all":
        modalities = condition.split("+")
        rows = rows.filter(pl.col("modality").is_in(modalities))
        rows = rows.filter(pl.col("modality").n_unique().over("position") == len(modalities))
        everyone = rows["position"].unique(maintain_order=True)
    return rows.select("position", *SCHEMA, "modality", "path"), everyone


def _tally(values: pl.Series) -> dict[str, int]:
    return dict(sorted(values.drop_nulls().value_counts().iter_rows(), key=lambda item: (-item[1], item[0])))
