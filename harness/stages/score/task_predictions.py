"""One task's predictions and labels, whether they came from a run folder or from files made elsewhere."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from harness.config.study import Scoring
from harness.files import unescape_formulas
from harness.inputs import cells
from harness.inputs.by_subject import read_by_subject
from harness.inputs.tables import Table
from harness.outcomes.answer_format import Scale
from harness.outcomes.label_type import LabelType
from harness.outcomes.sampled_weighting import SAMPLING_WEIGHT, SampledWeighting, asked, is_sampled
from harness.outcomes.survival_answers import ABSOLUTE
from harness.outcomes.weighting import Weighting
from harness.plugin.case import Cases
from harness.stages.score.resampling import WIDENING
from harness.store.evidence import IS_MAIN_SPLIT
from harness.store.records.fields import EntryTags, Record
from harness.store.records.results_file import Spend
from harness.store.records.study import TaskDetails, TaskRecord
from harness.store.upgrades import Conventions, conventions_of

GUESSER = "random"
"""The built-in predictor that draws its days evenly up to each task's horizon."""

log = logging.getLogger("harness")


@dataclass(frozen=True, eq=False)
class Entry:
    """One model's predictions under one evidence condition."""

    model: str
    evidence: str
    rows: pl.DataFrame
    """A row per repetition of every split: the split's tags, `role`, `subject_id`, `repetition`, `status`, `value`,
    `error`, `fallback`, and what `Sample.repetitions` lists."""
    fit_seconds: float | None
    hourly_rate_usd: float
    fits: Sequence[Mapping[str, Any]] = ()
    cases: Callable[[pl.Series], Cases] = lambda subject_ids: Cases()
    is_aligned: bool = False
    """Whether `rows` is known to be one row for each of the task's labels, in their order. That saves joins."""
    is_fitted: bool = False
    """Whether it is known to have been fitted on the development subjects."""
    scale: Scale | None = None
    """What its order of the subjects is known to be relative to."""
    asked_days: float | None = None
    """The horizon that it was given; the shortest, if its folds had several."""
    is_guess: bool = False
    """Whether it is known to be of the `GUESSER`."""

    @cached_property
    def repetitions(self) -> pl.DataFrame:
        """The rows that give the leaderboard."""
        return self.rows if self.is_aligned else self.rows.filter(IS_MAIN_SPLIT, role="test")


@dataclass(frozen=True, eq=False, kw_only=True)
class TaskPredictions:
    """One task, its labels, and every model's predictions."""

    name: str
    label_type: LabelType
    ranking: str
    scoring: Scoring
    seed: int
    labels: pl.DataFrame
    """The test subjects, sorted by id so that no file's order reaches the resamples. Under `sample.controls`, those
    with a `sampling_weight` of 0 have no predictions."""
    reference: pl.DataFrame
    horizon_days: float
    """Infinite if the labels are not censored."""
    entries: list[Entry]
    details: TaskDetails
    cohort: dict[str, Any]
    """Its `CohortFlow`."""
    facts: pl.DataFrame
    """By `subject_id`: the `_group` in which each is scored, and their subgroups."""
    calibration_labels: pl.DataFrame | None = None
    permuted_labels: Mapping[int, pl.DataFrame] = field(default_factory=dict)
    """The test labels of each permutation, by its number."""
    nudged_entries: Sequence[Entry] = ()
    entries_without_suspects: Sequence[Entry] = ()
    """Second answers of some of `entries`, on the test subjects of the main splits."""
    spend: Spend | None = None
    baseline: str | None = None
    about_models: Mapping[str, Sequence[Record]] = field(default_factory=dict)
    """Its records of `model_settings` and `model_coefficients`, which only a run folder has; or of `mixed_scales`."""

    @property
    def conventions(self) -> Conventions:
        return conventions_of(self.scoring)

    @property
    def widening(self) -> float:
        """How many times wider than those of the resamples its intervals must be."""
        fits_share_patients = self.details.get("cross_validated") and self.details.get("fitted", True)
        return WIDENING if fits_share_patients and self.conventions.widens_intervals else 1

    def weighting_of(self, labels: pl.DataFrame) -> Weighting:
        """The weights of some test subjects. They are fitted on those subjects, unless a reference was chosen."""
        from_reference = self.scoring.reference != "test"
        if not is_sampled(labels):
            return self.conventions.weighting(labels, self.reference, from_reference=from_reference)
        for subjects in self.groups.values():
            everyone = self.labels.filter(pl.col("subject_id").is_in(subjects.implode()))
            if asked(everyone)["subject_id"].equals(labels["subject_id"]):
                return SampledWeighting(everyone, self.reference, from_reference=from_reference)
        # Such as the cases that a model answered: the patients whom they stand for are known only by their weights.
        sampling = labels[SAMPLING_WEIGHT].to_numpy()
        return Weighting(labels, self.reference, from_reference=from_reference, sampling=sampling)

    @cached_property
    def weightings(self) -> dict[tuple[int, bytes], Weighting]:
        """Those made so far, by permutation and subjects, so that models share them."""
        return {}

    def tags(self, entry: Entry) -> EntryTags:
        return {"task": self.name, "model": entry.model, "evidence": entry.evidence}

    def record(self) -> TaskRecord:
        horizon = self.horizon_days if math.isfinite(self.horizon_days) else None
        label_type = self.label_type.name
        record: TaskRecord = {"task": self.name, "kind": label_type, "ranking": self.ranking, "horizon_days": horizon}
        widened: TaskDetails = {"widening": self.widening} if self.widening > 1 else {}
        return {**record, **self.details, **widened}

    def facts_of(self, subject_ids: pl.Series) -> pl.DataFrame:
        facts = self.facts.drop("_group")
        rows = subject_ids.to_frame()
        return rows.join(facts, on="subject_id", how="left", maintain_order="left") if facts.width > 1 else rows

    @cached_property
    def apart(self) -> pl.Series:
        """The subjects who are scored in a group of their own, and not in `all`."""
        return self.facts.filter(pl.col("_group") != "all")["subject_id"]

    @cached_property
    def groups(self) -> dict[str, pl.Series]:
        """The test subjects of `all`, of the groups that are kept out of it, and of its subgroups."""
        facts = self.facts
        if not facts["subject_id"].equals(self.labels["subject_id"]):
            facts = facts.join(self.labels, on="subject_id", how="semi")
        in_all = facts.filter(_group="all")
        groups = {"all": in_all["subject_id"]}
        apart = facts.filter(pl.col("_group") != "all").partition_by("_group", as_dict=True)
        for (name,), rows in sorted(apart.items()):
            groups[name] = rows["subject_id"]
        for column in self.cohort.get("subgroups", ()):
            for (value,), rows in in_all.sort(column, nulls_last=True).group_by(column, maintain_order=True):
                groups[f"{column}: {value or 'not recorded'}"] = rows["subject_id"]
        return groups


def warn_of_lost_risks(model: str, given: pl.Series, scored: pl.Series, horizon_days: float) -> None:
    """Say so if a model gave risks, but none that hold at the horizon of the scores."""
    gave_risks = any(given.struct.field(name).count() for name in given.struct.fields if name in ABSOLUTE)
    if gave_risks and set(ABSOLUTE).isdisjoint(scored.struct.fields):
        message = "%s gives no risk by day %g, so only its order of the patients is scored. Check scoring.horizon_days."
        log.warning(message, model, horizon_days)


def read_labels(source: Any, label_type: LabelType, what: str = "labels") -> pl.DataFrame:
    table = read_by_subject(source, label_type.columns, ["task", *label_type.optional_columns], what=what)
    return labels_of(table, label_type)


def labels_of(table: Table, label_type: LabelType) -> pl.DataFrame:
    """`task` (null if the table has none), `subject_id` and the label type's columns."""
    task = cells.filled_text(table, "task") if "task" in table else table.column("task")
    labels = pl.DataFrame([task, unescape_formulas(cells.identifiers(table, "subject_id")), *label_type.read(table)])
    identity = pl.struct("task", "subject_id") if "task" in table else pl.col("subject_id")
    again = labels.select(~identity.is_first_distinct()).to_series()
    table.refuse(again, "subject_id", "is a duplicate patient", quote=True)
    return labels


def of_task(frame: pl.DataFrame, task: str) -> pl.DataFrame:
    """The rows of one task. A table that names no task serves them all."""
    rows = frame.filter((pl.col("task") == task).fill_null(True)).drop("task")
    is_everyone = is_sampled(rows) and (rows[SAMPLING_WEIGHT] == 1).all()
    return rows.drop(SAMPLING_WEIGHT) if is_everyone else rows
