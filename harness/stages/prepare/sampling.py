"""`sample.controls=K`: the test patients with an event by the horizon, and K others for each, drawn at random.

One sample serves every task. A patient with an event in any task is asked about in all that test them, and weighs 1.
The others are put in one random order, of which the sample takes the first, so a larger sample holds a smaller one.
Where tasks test different patients, each patient is drawn at the highest rate that any of their tasks needs.
"""

import hashlib
import math
from dataclasses import replace
from typing import Any

import polars as pl

from harness.config.study import Study
from harness.errors import InputError
from harness.outcomes.sampled_weighting import SAMPLING_WEIGHT, sample_counts
from harness.stages.prepare.cohort import Cohort, Drawn, split_counts
from harness.stages.prepare.holdout import seeded_uniform
from harness.store.answer_key import AnswerKey
from harness.store.evidence import IS_MAIN_SPLIT
from harness.store.folder import RunFolder

_IS_TESTED = pl.col("role") == "test"


def with_sample(cohorts: list[Cohort], study: Study, home: RunFolder) -> list[Cohort]:
    """The cohorts with the study's sample, if it has one. `home` is the run folder, which may have drawn one before."""
    controls = study.sample.controls
    if controls is None:
        return cohorts
    for cohort in cohorts:
        obstacle = why_no_sample(cohort, study)
        if obstacle:
            raise InputError(f"sample.controls: {obstacle}; leave the setting out")
    key = AnswerKey(home).sample_key() or _new_key(cohorts[0])
    weights = sampling_weights([_tested(cohort, study) for cohort in cohorts], controls, study.seed, key)
    return [_with_weights(cohort, weights, key, study) for cohort in cohorts]


def why_no_sample(cohort: Cohort, study: Study) -> str | None:
    name = cohort.task.name
    if cohort.is_from_kit:
        return "a kit is part of a blind study, which asks about every patient"
    if not cohort.label_type.is_censored:
        return f"the outcome of {name} is a class, and a sample is drawn by the time to an event"
    if study.permutations:
        return "with permutations, the sample would not be the one that the shuffled labels give"
    if not _tested(cohort, study)["is_case"].any():
        return f"no test patient of {name} has an event by the horizon, so nobody would be asked about"
    return None


def sampling_weights(tasks: list[pl.DataFrame], controls: int, seed: int, key: str) -> pl.DataFrame:
    """Each `subject_id` with its sampling weight. Each task has its test patients' `subject_id` and `is_case`."""
    cases = pl.concat(tested.filter("is_case") for tested in tasks).select("subject_id").unique()
    weights = cases.with_columns(pl.lit(1.0).alias(SAMPLING_WEIGHT))
    for tested in sorted(tasks, key=lambda tested: -int(tested["is_case"].sum()) / tested.height):
        events = int(tested["is_case"].sum())
        others = tested.select("subject_id").join(weights, on="subject_id", how="anti")
        if others.is_empty():
            continue
        wanted = -(-controls * events * others.height // (tested.height - events))
        count = min(wanted, others.height)
        in_order = others.sort(seeded_uniform(others["subject_id"], seed, f"sample {key}"))
        weight = (pl.int_range(pl.len()) < count) * (others.height / count)
        weights = pl.concat([weights, in_order.with_columns(weight.alias(SAMPLING_WEIGHT))])
    return weights


def only_asked(cohort: Cohort) -> Cohort:
    """The cohort as predictors get it. It lacks the test patients who were not drawn, since none had an event."""
    if cohort.drawn is None:
        return cohort
    is_drawn = pl.lit(cohort.drawn.weights).gather("position") > 0
    splits = cohort.splits.filter(~_IS_TESTED | is_drawn)
    kept = splits["position"].unique().implode()
    return replace(
        cohort,
        splits=splits,
        evidence={name: rows.filter(pl.col("position").is_in(kept)) for name, rows in cohort.evidence.items()},
        members={name: members.filter(members.is_in(kept)) for name, members in cohort.members.items()},
    )


def _tested(cohort: Cohort, study: Study) -> pl.DataFrame:
    tested = cohort.subjects[cohort.splits.filter(IS_MAIN_SPLIT, _IS_TESTED)["position"].unique()]
    return tested.select("subject_id", is_case=pl.col("event") & (pl.col("days") <= _horizon(cohort, tested, study)))


def _horizon(cohort: Cohort, tested: pl.DataFrame, study: Study) -> float:
    """If none is chosen, the later of the two that scoring may take: the test patients', or a holdout's for risks."""
    chosen = study.scoring.horizon_days or cohort.task.horizon_days
    development = cohort.subjects[cohort.splits.filter(IS_MAIN_SPLIT, role="development")["position"].unique()]
    return max(cohort.label_type.horizon_days(side, chosen) or 0 for side in (tested, development))


def _new_key(cohort: Cohort) -> str:
    """The same data give the same key, but only to one who has the labels.

    With the seed alone, one who could guess the ids could draw the others again, and know that the rest had events.
    """
    labels = cohort.subjects.select("subject_id", *cohort.label_columns)
    return hashlib.sha256(labels.write_csv().encode()).hexdigest()


def _with_weights(cohort: Cohort, by_subject: pl.DataFrame, key: str, study: Study) -> Cohort:
    subjects = cohort.subjects.select("subject_id")
    weights = subjects.join(by_subject, on="subject_id", how="left", maintain_order="left")[SAMPLING_WEIGHT]
    splits = cohort.splits
    tested = splits.filter(IS_MAIN_SPLIT, _IS_TESTED)["position"].unique().sort()
    if study.limit:  # the first of the sample, and those whom they stand for
        last = tested.filter(weights[tested] > 0).head(study.limit)[-1]
        tested = tested.filter(tested <= last)
        splits = splits.filter(~_IS_TESTED | (pl.col("position") <= last))
    main = splits.filter(IS_MAIN_SPLIT)
    flow = {**cohort.flow, **split_counts(cohort.subjects, cohort.subjects[tested], main, cohort.label_type)}
    if flow.get("audit", {}).get("margin"):
        flow["audit"] = _audit_of_sample(flow["audit"], weights[tested], study)
    if (weights[tested] > 0).all():
        note = f"With sample.controls={study.sample.controls}, every test patient is asked about."
        return replace(cohort, splits=splits, flow=flow | {"notes": [*flow["notes"], note]})
    flow |= {"controls": study.sample.controls, **sample_counts(weights[tested].to_frame())}
    return replace(cohort, splits=splits, flow=flow, drawn=Drawn(weights, key))


def _audit_of_sample(audit: dict[str, Any], weights: pl.Series, study: Study) -> dict[str, Any]:
    """The margin that `plan` expects of a concordance grows, since the ranks of the others now vary too."""
    if study.limit:  # the audit has counted the events of all the test patients
        return {name: value for name, value in audit.items() if name not in ("scored_events", "margin")}
    not_drawn = 1 - 1 / weights.to_numpy().max()
    return audit | {"margin": audit["margin"] * math.sqrt(1 + not_drawn / (study.sample.controls or 1))}
