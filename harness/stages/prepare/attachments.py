"""Tables that predictors bring by source id, such as precomputed embeddings, put under the case ids."""

import polars as pl

from harness.config.study import Study
from harness.errors import InputError
from harness.inputs.settings import validate_options
from harness.plugin.registry import Registry
from harness.stages.prepare.cohort import Cohort
from harness.store.protocol import attachment_name


def attachments(cohort: Cohort, study: Study, registry: Registry) -> dict[str, pl.DataFrame]:
    """By name: the eligible subjects' rows, in the seeded order. The cohort gains a note for each."""
    found = {}
    for spec in study.model or cohort.task.models:
        try:
            predictor = registry.predictor(spec, cohort.task.outcome.kind).value
        except InputError:  # it may be installed only where `predict` runs
            continue
        if not predictor.defines("attachment"):
            continue
        where = f"model {spec.label}"
        table = predictor.attachment(validate_options(predictor.Options, spec.options, spec.relative_to, where))
        if table is None:
            continue
        table = table.cast({"subject_id": pl.String})
        rows = cohort.subjects.select("subject_id").join(table, on="subject_id", maintain_order="left_right")
        if rows.is_empty():
            raise InputError(f"{where}: its file names none of the subjects of {cohort.data.name}")
        found[attachment_name(spec)] = rows
        cohort.flow["notes"].append(f"{spec.label} reads a file made elsewhere. What went into it was not checked.")
    return found
