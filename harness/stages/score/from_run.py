"""Joins a run folder's journal to its answers."""

from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from typing import Any

import polars as pl

from harness.config.plugin_specs import ModelSpec
from harness.config.study import Study
from harness.config.task import Task
from harness.errors import InputError
from harness.files import unescape_formulas
from harness.inputs.cells import filled_text
from harness.inputs.tables import Layout, read_table
from harness.outcomes.answer_type import FallbackBasis
from harness.outcomes.days import Days
from harness.outcomes.labels import label_type_of
from harness.outcomes.sampled_weighting import SAMPLING_WEIGHT, asked, with_sampling_weights
from harness.plugin.case import Cases
from harness.stages.score.horizon import Horizon, asked_horizon, supported_horizon
from harness.stages.score.model_settings import largest_coefficients, settings_record
from harness.stages.score.partial import (
    MIN_PATIENTS,
    from_first_unfinished,
    marked_as_partial,
    unfinished_cases,
    who_is_scored,
)
from harness.stages.score.task_predictions import (
    GUESSER,
    Entry,
    TaskPredictions,
    of_task,
    read_labels,
    warn_of_lost_risks,
)
from harness.store.answer_key import AnswerKey
from harness.store.evidence import IS_MAIN_SPLIT, NUDGED, TaskEvidence, nudged_ids
from harness.store.folder import EVIDENCE, JOURNAL, PROTOCOL, RunFolder
from harness.store.journal import Journal
from harness.store.ledger import USAGE_COLUMNS
from harness.store.protocol import spec_fingerprint
from harness.store.records.fields import EntryTags, Record
from harness.store.records.results_file import Spend
from harness.store.records.study import TaskDetails
from harness.store.upgrades import conventions_of


def predictions_from_run(
    study: Study, tasks: list[Task], folder: RunFolder, *, may_be_partial: bool = False
) -> list[TaskPredictions]:
    answer_key = AnswerKey(folder)
    about = answer_key.about()
    prepared = folder.read(PROTOCOL)["prepared"]
    if about["prepared"] != prepared:
        raise InputError(f"{folder.path}: answers/ is from another preparation than protocol.json")
    with closing(Journal(folder / JOURNAL)) as journal:
        manifest = journal.manifest()
        is_partial = may_be_partial and not manifest
        if is_partial:
            manifest = journal.begun()
        if not manifest or manifest["prepared"] != prepared:
            raise _pending(folder)
        subjects = answer_key.subjects()
        spend = journal.ledger.spend()
        predictions = []
        for task, cohort in zip(tasks, about["cohorts"], strict=True):
            reader = _TaskReader(study, task, folder, journal, of_task(subjects, task.name))
            if is_partial:
                cohort = reader.leave_out_unfinished(manifest, cohort)
            predictions.append(reader.read(manifest, cohort, spend))
        return predictions


def _pending(folder: RunFolder) -> InputError:
    return InputError(f"{folder.path} has predictions pending; finish them with 'harness predict'")


class _TaskReader:
    def __init__(self, study: Study, task: Task, folder: RunFolder, journal: Journal, ids: pl.DataFrame) -> None:
        self.study = study
        self.task = task
        self.folder = folder
        self.journal = journal
        self.ids = ids
        self.answers = AnswerKey(folder)
        self.evidence = TaskEvidence(folder / EVIDENCE / task.name)
        self.label_type = label_type_of(task.outcome.kind, self.evidence.classes)
        self.splits = self.evidence.splits()
        self.main = [at for at, split in enumerate(self.splits) if split.is_main]
        self.asked_days = cache(self._asked_days)
        self.fallback = cache(self._fallback)
        self.unfinished: pl.DataFrame | None = None
        """The `case_id` of each patient who is left out, if the run has stopped."""

    def leave_out_unfinished(self, begun: dict[str, Any], cohort: dict[str, Any]) -> dict[str, Any]:
        """Returns the cohort's record, marked as partial."""
        labels = {spec.label for spec in self.study.model or self.task.models}
        lines = [line for line in begun["entries"] if line["task"] == self.task.name and line["model"] in labels]
        self.unfinished = unfinished_cases(lines, begun["retries"], self.evidence, self.journal)
        had_sample = bool(self.answers.sample_key())
        if had_sample:
            self.unfinished = from_first_unfinished(self.unfinished, self.ids)
        tested = self.evidence.tested()
        scored = self._finished(tested).height
        if scored < MIN_PATIENTS:
            raise InputError(
                f"{self.folder.path} has predictions pending, and too few patients to score so far: {MIN_PATIENTS} "
                f"are needed, and {self.task.name} has {scored} {who_is_scored(had_sample=had_sample)}. "
                "Run the command that stopped again"
            )
        return marked_as_partial(cohort, scored, tested.height, had_sample=had_sample)

    def _finished(self, cases: pl.DataFrame) -> pl.DataFrame:
        if self.unfinished is None:
            return cases
        return cases.join(self.unfinished, on="case_id", how="anti", maintain_order="left")

    def read(self, manifest: dict[str, Any], cohort: dict[str, Any], spend: Spend) -> TaskPredictions:
        task = self.task
        scoring = task.scoring_in(self.study)
        labels = self._labels()
        lines = {(line["model"], line["evidence"]): line for line in manifest["entries"] if line["task"] == task.name}
        entries = [
            self._entry(spec, condition, lines.get((spec.label, condition)))
            for condition in self.study.evidence
            for spec in self.study.model or task.models
        ]
        reference = self._reference(labels)
        horizon = supported_horizon(self._horizon(labels, entries), conventions_of(scoring), labels, reference)
        entries = [self._at_horizon(entry, horizon) for entry in entries]
        entries = [replace(entry, rows=with_sampling_weights(entry.rows, labels)) for entry in entries]
        details: TaskDetails = {
            "title": task.title,
            "question": task.question,
            "fallback_days": self._fallback_days(horizon.days),
            "cross_validated": len(self.main) > 1,
            "fitted": any(line["fitted"] for line in lines.values()),
            "split_by": task.split_in(self.study).by,
            "headline": task.headline,
            "endpoint": task.endpoint,
        }
        finished_lines = lines if self.unfinished is None else {}
        nudged, without_suspects = self._second_entries(finished_lines, manifest.get("without_suspects", []), horizon)
        facts, other_labels = self.answers.task_tables(task.name, labels)
        permuted = {number: rows for (number,), rows in other_labels.partition_by("permutation", as_dict=True).items()}
        calibration_labels = permuted.pop(0, None)
        return TaskPredictions(
            name=task.name,
            label_type=self.label_type,
            ranking=scoring.ranking or task.ranking,
            scoring=scoring,
            seed=self.study.seed,
            labels=labels,
            reference=reference,
            horizon_days=horizon.days,
            entries=entries,
            details=details,
            cohort=horizon.noted_in(self._with_suspects_in_use(cohort), labels),
            nudged_entries=nudged,
            entries_without_suspects=without_suspects,
            facts=facts,
            calibration_labels=calibration_labels,
            permuted_labels=permuted,
            spend=spend,
            baseline=self.study.baseline,
            about_models=self._about_models(entries, lines, cohort),
        )

    def _about_models(
        self, entries: list[Entry], lines: dict[tuple[str, str], dict[str, Any]], cohort: dict[str, Any]
    ) -> dict[str, list[Record]]:
        """A journal that a release before 0.3 completed describes no model."""
        smallest = self.study.blind.smallest_group
        specs = {spec.label: spec for spec in self.study.model or self.task.models}
        patients_by_code = cache(self.evidence.patients_by_code)
        settings: list[Record] = []
        coefficients: list[Record] = []
        for entry in entries:
            line = lines[entry.model, entry.evidence]
            if "description" not in line:
                continue
            given = patients_by_code(entry.evidence)
            selection = specs[entry.model].selection
            if given and selection:
                given = {code: given[code] for code in selection.kept(given)}
            tags: EntryTags = {"task": self.task.name, "model": entry.model, "evidence": entry.evidence}
            days = self.journal.days([line["jobs"][split] for split in self.main])
            settings.append(settings_record(tags, line, given, days, entry.fits, smallest))
            common = [code for code, patients in (given or {}).items() if patients >= smallest]
            coefficients += largest_coefficients(tags, entry.fits, common, cohort.get("characteristics", ()))
        return {"model_settings": settings, "model_coefficients": coefficients}

    def _second_entries(
        self, lines: dict[tuple[str, str], dict[str, Any]], refits: list[dict[str, Any]], horizon: Horizon
    ) -> tuple[list[Entry], list[Entry]]:
        """Each model's answers on the nudged copies; and those of the models that were fitted without the suspects."""
        specs = {spec.label: spec for spec in self.study.model or self.task.models}
        nudged = []
        without_suspects = []
        for (model, condition), line in lines.items():
            if model not in specs:
                continue
            cases = self.evidence.predicted(condition).filter(role=NUDGED) if self.study.memorisation else None
            if cases is not None and cases.height:
                originals = dict(zip(nudged_ids(self.ids["case_id"]), self.ids["case_id"], strict=True))
                cases = cases.with_columns(role=pl.lit("test"), original=pl.col("case_id").replace_strict(originals))
                nudged.append(self._at_horizon(self._entry_on(cases, specs[model], condition, line), horizon))
            for refit in refits:
                if (refit["task"], refit["model"], refit["evidence"]) == (self.task.name, model, condition):
                    cases = self.evidence.predicted(condition).filter(IS_MAIN_SPLIT, role="test")
                    entry = self._entry_on(cases, specs[model], condition, line | refit)
                    without_suspects.append(self._at_horizon(entry, horizon))
        return nudged, without_suspects

    def _with_suspects_in_use(self, cohort: dict[str, Any]) -> dict[str, Any]:
        """A suspect field that every model excludes can do no harm."""
        suspects = cohort.get("suspects", {})
        seen = {code for spec in self.study.model or self.task.models for code in spec.selection.kept(suspects)}
        rest = {name: value for name, value in cohort.items() if name != "suspects"}
        in_use = {code: concordance for code, concordance in suspects.items() if code in seen}
        return rest | {"suspects": in_use, "has_suspects": True} if in_use else rest

    def _labels(self) -> pl.DataFrame:
        path = self.answers.labels_path
        # Its ids stay as `prepare` wrote them. An earlier release took some that a user's file may no longer have.
        as_written = Layout(keep_totals=True, empty_marks=[""])
        columns = ["task", "subject_id", *self.label_type.columns]
        table = read_table(path, columns, self.label_type.optional_columns, what="labels", layout=as_written)
        table = table.filter(table.column("task") == self.task.name)
        labels = pl.DataFrame([unescape_formulas(filled_text(table, "subject_id")), *self.label_type.read(table)])
        tested = self.ids.join(self.evidence.tested(), on="case_id", how="semi")
        labels = labels.sort("subject_id")
        if not asked(labels)["subject_id"].equals(tested["subject_id"].sort()):
            raise InputError(f"{path} no longer lists the test patients of {self.task.name}; run 'harness prepare'")
        return labels.join(self._finished(self.ids), on="subject_id", how="semi", maintain_order="left")

    def _entry(self, spec: ModelSpec, condition: str, line: dict[str, Any] | None) -> Entry:
        if line is None or line["spec"] != spec_fingerprint(spec):
            raise InputError(f"{spec.label} has not answered {self.task.name} as given; run 'harness predict'")
        if line["of_study"] != self.study.repetitions:
            raise InputError(f"{self.folder.path} was predicted with other repetitions; run 'harness predict'")
        cases = self._finished(self.evidence.predicted(condition, fitted=line["fitted"]))
        return self._entry_on(cases.filter(pl.col("role") != NUDGED), spec, condition, line)

    def _entry_on(self, cases: pl.DataFrame, spec: ModelSpec, condition: str, line: dict[str, Any]) -> Entry:
        """`cases` are rows of `TaskEvidence.predicted`. Copies have the id of their `original` too."""
        cases = cases.with_columns(pl.Series("job", line["jobs"]).gather(cases["split"]))
        rows = self.journal.repetitions(cases, line["repetitions"])
        if rows["status"].has_nulls():
            raise _pending(self.folder)
        keys = ["job", "case_id", "digest", "repetition"]
        rows = rows.join(self.journal.ledger.usage(line["jobs"]), on=keys, how="left", maintain_order="left")
        rows = rows.with_columns(
            pl.col(USAGE_COLUMNS).fill_null(0),
            self.label_type.answers.decode(rows["value"]),
            # A call that was reused took its time in an earlier run.
            seconds=pl.max_horizontal("seconds", "call_seconds"),
            machine_seconds=pl.max_horizontal("machine_seconds", "call_machine_seconds"),
            model_asked=pl.lit(line.get("asked"), pl.String),
            shared=~pl.struct(*keys, "role").is_first_distinct(),
        )
        if rows["batched_calls"].sum():  # neither a batch's wait nor reading its reply is the model's time
            times = "seconds", "machine_seconds", "call_seconds", "call_machine_seconds"
            rows = rows.with_columns(pl.lit(None, pl.Float64).alias(name) for name in times)
        if "original" in rows.columns:
            rows = rows.drop("case_id").rename({"original": "case_id"})
        rows = rows.join(self.ids, on="case_id", maintain_order="left").drop("job", "case_id", "digest")
        rows = rows.with_columns(self.asked_days(condition).gather(rows["split"]))

        jobs = {line["jobs"][split]: self.splits[split].tags for split in self.main}
        fit_seconds: float | None = sum(map(self.journal.fit_seconds, jobs))
        learnt = {job: self.journal.learnt(job) for job in jobs}
        fits = [
            {**learnt[job], "repeat": jobs[job]["repeat"], "fold": jobs[job]["fold"]} for job in jobs if learnt[job]
        ]
        if not line["measured"]:
            unknown = pl.lit(None, pl.Float64)
            rows = rows.with_columns(seconds=unknown, machine_seconds=unknown)
            fit_seconds = None
        rate = self.study.scoring.hourly_rate_usd if spec.hourly_rate_usd is None else spec.hourly_rate_usd
        load = partial(self._cases, condition)
        rate = 0.0 if line.get("paid") else rate
        entry = Entry(spec.label, condition, rows, fit_seconds, rate, fits, load)
        return replace(entry, is_fitted=line["fitted"], is_guess=spec.use == GUESSER)

    def _cases(self, condition: str, subject_ids: pl.Series) -> Cases:
        by_id = self.evidence.cases_by_id(condition)
        ids = subject_ids.to_frame().join(self.ids, on="subject_id", maintain_order="left")["case_id"]
        return Cases(by_id[id] for id in ids)

    def _asked_days(self, condition: str) -> pl.Series:
        """The horizon that predictors were given in each split."""
        horizons = [split.horizon_days(self.task) for split in self.evidence.splits(condition)]
        return pl.Series("asked_days", horizons, pl.Float64)

    def _horizon(self, labels: pl.DataFrame, entries: list[Entry]) -> float:
        """The chosen one; else the one by which a model gave its risks; else what the test labels support."""
        chosen = self.study.scoring.horizon_days or self.task.horizon_days
        bound = [entry.repetitions for entry in entries if self.label_type.answers.binds_horizon(entry.rows["value"])]
        given = {days for rows in bound for days in rows["asked_days"].unique()}
        if not chosen and len(given) == 1:
            chosen = given.pop()
        return asked_horizon(self.label_type, labels, chosen)

    def _at_horizon(self, entry: Entry, scored_to: Horizon) -> Entry:
        """The entry with its answers as they stand at the horizon of the scores, and with each row's `fallback`."""
        answers = self.label_type.answers
        horizon = scored_to.days
        given = answers.of_one_model(entry.rows)
        scale = answers.scale_of(given, is_fitted=entry.is_fitted)
        end_days = self._shared_end_days(given) if scale == "horizon" else {}
        end_day = pl.col("split").replace_strict(end_days, default=None, return_dtype=pl.Float64)
        parts = []
        for part in given.with_columns(end_day=end_day).partition_by("asked_days", "end_day"):
            values = part["value"]
            asked_days = part["asked_days"][0]
            if part["end_day"][0]:
                values = answers.ordered_by_curves(values, asked_days, part["end_day"][0])
            parts.append(part.with_columns(answers.at_horizon(values, asked_days, horizon)).drop("end_day"))
        rows = answers.in_shared_types(pl.concat(parts or [given], how="vertical_relaxed"))
        if scored_to.is_between_kept_risks:
            rows = rows.with_columns(answers.order_only(rows["value"]))
        warn_of_lost_risks(entry.model, given["value"], rows["value"], horizon)
        failing = rows.filter(pl.col("status") != "accepted")["split"].unique()
        fallbacks = [answers.fallback(FallbackBasis(pl.DataFrame())).clear().to_frame()]
        fallbacks += [self.fallback(split, horizon, end_days.get(split)).to_frame() for split in failing]
        by_split = pl.concat(fallbacks, how="vertical_relaxed").with_columns(failing)
        rows = rows.join(by_split, on="split", how="left", maintain_order="left")
        shortest = rows.select(pl.col("asked_days").filter(IS_MAIN_SPLIT).min()).item()
        return replace(entry, rows=rows.drop("split", "asked_days"), scale=scale, asked_days=shortest)

    def _shared_end_days(self, rows: pl.DataFrame) -> dict[int, float]:
        """By split, if the folds that are scored together had different horizons: the shortest of them.

        Restricted means to different days would order the patients by their fold.
        """
        aligns_scales = conventions_of(self.study.scoring).aligns_scales
        if not (aligns_scales and self.label_type.answers.has_curves(rows["value"])):
            return {}
        together = "repeat", "share", "permutation"
        splits = rows.select("split", "asked_days", *together).unique()
        differing = splits.filter(pl.col("asked_days").n_unique().over(together) > 1)
        return dict(differing.select("split", pl.col("asked_days").min().over(together)).rows())

    def _fallback(self, position: int, horizon: float, end_day: float | None = None) -> pl.Series:
        """The one value that stands in for a failure in this split. `end_day` is that of the model's own days."""
        split = self.splits[position]
        scoring = self.study.scoring
        days = scoring.fallback_days or self.task.fallback_days
        asked_days = end_day or split.horizon_days(self.task)
        basis = FallbackBasis(split.development, asked_days, horizon, days, scoring.fallback_risk)
        return self.label_type.answers.fallback(basis)

    def _fallback_days(self, horizon: float) -> float | None:
        """The fallback, if it is a number of days and the same in every fold."""
        fallbacks = [self.fallback(split, horizon)[0] or {} for split in self.main if self.label_type.is_censored]
        days = {fallback.get(Days.name) for fallback in fallbacks}
        return days.pop() if len(days) == 1 else None

    def _reference(self, labels: pl.DataFrame) -> pl.DataFrame:
        choice = self.study.scoring.reference
        if choice == "test" or not self.label_type.is_censored:
            return labels
        if choice not in ("development", "all"):
            return of_task(read_labels(choice, self.label_type, "reference"), self.task.name)
        development = pl.concat(self.splits[at].development for at in self.main).join(self.ids, on="case_id")
        tested = labels.drop(SAMPLING_WEIGHT, strict=False)
        parts = [development.select(tested.columns).cast(tested.schema), *([tested] if choice == "all" else [])]
        return pl.concat(parts).unique("subject_id").sort("subject_id")
