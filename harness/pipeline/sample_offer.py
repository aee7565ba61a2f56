"""For `harness plan`: the bill with `sample.controls`, if that would halve it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from harness.config.study import SampleSpec, Study
from harness.errors import InputError
from harness.pipeline.checks import check_later_stages
from harness.pipeline.planned_power import planned_power
from harness.plugin.registry import Registry
from harness.stages.predict.forecast import forecast
from harness.stages.predict.workload import Workload
from harness.stages.prepare.cohort import Cohort
from harness.stages.prepare.sampling import with_sample
from harness.store.answer_key import AnswerKey
from harness.store.evidence import TaskEvidence, nudged_ids
from harness.store.folder import RunFolder
from harness.store.journal import Journal

CONTROLS = 3
"""With more, the intervals narrow little."""
Work = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class _SampledEvidence(TaskEvidence):
    unasked: tuple[str, ...] = ()

    def predicted(self, condition: str, *, fitted: bool = True) -> pl.DataFrame:
        return super().predicted(condition, fitted=fitted).filter(~pl.col("case_id").is_in(self.unasked))


def cohorts_to_offer(cohorts: list[Cohort], study: Study, registry: Registry, home: RunFolder) -> list[Cohort]:
    """The cohorts with a sample, or none if this study has one or could not have one."""
    is_blind = home.is_frozen() or bool(study.blind.model_fields_set - {"smallest_group"})
    if study.sample.controls or study.limit or is_blind:
        return []
    sampled = study.model_copy(update={"sample": SampleSpec(controls=CONTROLS)})
    try:
        check_later_stages(sampled, [cohort.task for cohort in cohorts], registry)
        return with_sample(cohorts, sampled, home)
    except InputError:
        return []


def sample_offer(
    cohorts: list[Cohort],
    sampled: list[Cohort],
    workloads: list[Workload],
    work: Work,
    journal: Journal,
    key: AnswerKey,
) -> dict[str, Any] | None:
    """`work` is the forecast of `workloads`, which ask about everyone. Both bills are for what is still pending."""
    if not any(cohort.drawn for cohort in sampled):
        return None
    unasked = {cohort.task.name: _unasked(cohort, key) for cohort in sampled}
    fewer = [
        replace(workload, evidence=_SampledEvidence(workload.evidence.path, unasked[workload.task.name]))
        for workload in workloads
        if workload.model.api.paid
    ]
    bills = [_bill(lines) for lines in (work, list(forecast(fewer, journal)))]
    everyone, sample = ({name: bill[name] for name in bills[0] if name in bills[1]} for bill in bills)
    compared = "expected_usd" if "expected_usd" in everyone else "high_usd"
    if not everyone[compared] or sample[compared] > everyone[compared] / 2:
        return None
    study = workloads[0].study
    pairs = zip(planned_power(sampled, study), planned_power(cohorts, study), strict=False)
    widths = [ours["smallest_difference"] / theirs["smallest_difference"] for ours, theirs in pairs]
    return {"controls": CONTROLS, "everyone": everyone, "sample": sample, "times_as_wide": max(widths, default=None)}


def _unasked(cohort: Cohort, key: AnswerKey) -> tuple[str, ...]:
    """The case ids, with those of their nudged copies."""
    if cohort.drawn is None:
        return ()
    ids = key.case_ids(cohort.subjects["subject_id"].filter(cohort.drawn.weights == 0))
    return (*ids, *nudged_ids(ids))


def _bill(work: Work) -> dict[str, float]:
    """It has `expected_usd` only if every paid model has been measured."""
    paid = [line for line in work if line.get("paid")]
    names = [name for name in ("low_usd", "high_usd", "expected_usd") if all(name in line for line in paid)]
    return {name: sum(line[name] for line in paid) for name in names}
