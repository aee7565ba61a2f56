"""The study's work: a job for each task, evidence condition, model and split, and what of it is pending."""

import hashlib
import logging
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import polars as pl

from harness.config.study import Study
from harness.config.task import Task
from harness.errors import InputError
from harness.hashing import file_hash, fingerprint
from harness.outcomes.class_boundaries import state_boundaries
from harness.outcomes.examples import choose_examples
from harness.plugin.models import Model, resolve_models
from harness.plugin.predictor import Brief
from harness.plugin.registry import Registry
from harness.stages.predict.first_cases import ATTEMPTS_TO_FAIL
from harness.stages.predict.job import History, Pending
from harness.stages.predict.selections import check_selection
from harness.store.evidence import Split, TaskEvidence
from harness.store.folder import EVIDENCE, RunFolder
from harness.store.journal import Journal, has_retries_left
from harness.store.protocol import attachment_name
from harness.store.upgrades import earlier_identities, untested_server_faults

log = logging.getLogger("harness")


@dataclass(frozen=True)
class SplitJob:
    """One split of a workload."""

    split: Split
    brief: Brief
    key: str
    """With a case's id, its digest and the repetition, this identifies a prediction."""
    earlier_keys: list[str]
    """The keys that earlier releases gave the same job."""
    examples: dict[str, str]
    """The outcomes, by case id, of the development cases that language models are shown."""


@dataclass(frozen=True)
class Workload:
    """One model on one task under one evidence condition: all that is needed for one row of a leaderboard."""

    study: Study
    task: Task
    model: Model
    evidence: TaskEvidence
    condition: str
    may_state_boundaries: bool = True
    """False gives the jobs as releases before 0.3 had them."""

    @property
    def repetitions(self) -> int:
        return self.model.repetitions(self.study)

    @property
    def tags(self) -> dict[str, Any]:
        return {"task": self.task.name, "model": self.model.spec.label, "evidence": self.condition}

    @property
    def title(self) -> str:
        return f"{self.task.name}, {self.model.spec.label}" + ("" if self.condition == "all" else f", {self.condition}")

    @cached_property
    def attached(self) -> Path | None:
        model = self.model
        path = self.evidence.attached(attachment_name(self.model.spec))
        if not path.exists() and model.predictor.attachment(model.options) is not None:
            raise InputError(f"{model.spec.label} reads a file by subject id; run 'harness prepare' with this model")
        return path if path.exists() else None

    @cached_property
    def split_jobs(self) -> list[SplitJob]:
        task = self.task
        predictor = self.model.predictor
        identities = [self.model.identity, *earlier_identities(self.model)]
        shared: dict[str, object] = {}
        if predictor.uses_seed:
            shared["seed"] = self.study.seed
        if task.outcome.kind in predictor.kind_versions:
            shared["kind_version"] = predictor.kind_versions[task.outcome.kind]
        if self.attached:
            shared["attached"] = file_hash(self.attached).hex()
        if predictor.uses_layout and self.evidence.layout_path.exists():
            shared["layout"] = file_hash(self.evidence.layout_path).hex()
        index = self.evidence.index(self.condition)
        places = {id: place for place, id in enumerate(index["case_id"].to_list())}
        jobs = []
        for split in self.evidence.splits(self.condition):
            brief = Brief(task.name, self._question, task.outcome.kind, split.horizon_days(task), self.evidence.classes)
            # An empty field is left out, so that adding one to `Brief` changes no saved key.
            inputs = shared | {"brief": {name: value for name, value in vars(brief).items() if value != ()}}
            if predictor.defines("fit"):
                evidence = index[[places[id] for id in split.development["case_id"].to_list()]].drop("case_id")
                learnt_from = split.development.hstack(evidence).write_csv()
                inputs["development"] = hashlib.sha256(learnt_from.encode()).hexdigest()
            examples = self._examples(split, brief)
            if examples:
                inputs["examples"] = [(index["digest"][places[id]], outcome) for id, outcome in examples.items()]
            key, *earlier_keys = (fingerprint(inputs | {"model": identity}) for identity in identities)
            jobs.append(SplitJob(split, brief, key, earlier_keys, examples))
        return jobs

    @cached_property
    def _question(self) -> str:
        """Language models are told where the classes end, unless that would buy their calls again."""
        boundaries = self.evidence.boundaries if self.may_state_boundaries else None
        api = self.model.api
        if api.omits_question and (boundaries or api.asks_by_horizon):
            log.warning(
                "%s is not told %s, because its prompt has no $question. Add that, unless your own wording says it.",
                self.title,
                "the class boundaries" if boundaries else "the day by which its risk is scored",
            )
        if not boundaries or not (api.is_language_model or self.model.called):
            return self.task.question
        was_asked_without = any(tariff.model_key in boundaries.asked_without for tariff in api.tariffs())
        if was_asked_without and not api.insists_on_boundaries:
            log.warning(
                "%s is not told the class boundaries, because this folder has its calls without them. "
                "Give the model boundaries: true to state them, and make those calls again.",
                self.title,
            )
            return self.task.question
        return f"{self.task.question} {state_boundaries(self.evidence.classes, boundaries.cuts_days)}"

    def _examples(self, split: Split, brief: Brief) -> dict[str, str]:
        count = self.model.api.example_count
        if not count:
            return {}
        chosen = choose_examples(split.development, count, brief.kind, brief.horizon_days)
        if split.is_main and chosen.height < count:
            raise InputError(
                f"{self.title}: examples is {count:,}, but the split has {chosen.height:,} labelled development "
                "patients; lower examples, or raise split.development"
            )
        return dict(chosen.iter_rows())

    def start_jobs(self, journal: Journal) -> None:
        for job in self.split_jobs:
            journal.start_job(job.key, job.earlier_keys)

    def job_numbers(self, journal: Journal) -> list[int]:
        """Each split's job in the journal, or 0."""
        return [journal.find_job(job.key, job.earlier_keys) for job in self.split_jobs]

    @cached_property
    def cases(self) -> pl.DataFrame:
        """The cases to predict, each under the first `split` that has its key."""
        first: dict[str, int] = {}
        splits = pl.Series(
            "split", [first.setdefault(split_job.key, number) for number, split_job in enumerate(self.split_jobs)]
        )
        rows = self.evidence.predicted(self.condition, fitted=self.model.learns)
        return rows.select(splits.gather(rows["split"]), "case_id", "digest").unique(maintain_order=True)

    def state(self, journal: Journal, cases: pl.DataFrame | None = None) -> pl.DataFrame:
        """Each repetition of its own cases, or of these (`job`, `case_id`, `digest`)."""
        if cases is None:
            jobs = pl.Series("job", self.job_numbers(journal))
            cases = self.cases.with_columns(jobs.gather(self.cases["split"]))
        api = self.model.api
        excused = untested_server_faults() if api.is_language_model and not api.scores_server_faults else None
        return journal.repetitions(cases, self.repetitions, excused)

    def history(self, journal: Journal, split: int) -> History:
        if not self.model.api.needs_coordinator:
            return History()
        tried = self.state(journal).filter(split=split).drop_nulls("status")
        has_failed = (pl.col("used") >= ATTEMPTS_TO_FAIL) | ~self._has_retries_left
        failed = tried.filter(pl.col("status") != "accepted", has_failed)
        errors = [(id, (status, error or "")) for id, status, error in failed["case_id", "status", "error"].rows()]
        return History(not tried.is_empty(), "accepted" in tried["status"], errors)

    @property
    def _has_retries_left(self) -> pl.Expr:
        return has_retries_left(self.study.retries)

    def finished(self, journal: Journal, cases: pl.DataFrame | None = None) -> pl.DataFrame:
        """The rows of `state` that are not pending."""
        return self.state(journal, cases).filter(pl.col("status").eq_missing("accepted") | ~self._has_retries_left)

    def pending(self, journal: Journal) -> dict[int, list[Pending]]:
        """What is left to do, by position in `split_jobs`."""
        pending = defaultdict(list)
        unfinished = self.state(journal).filter(pl.col("status").ne_missing("accepted") & self._has_retries_left)
        for split, *row in unfinished.select("split", *Pending._fields).iter_rows():
            pending[split].append(Pending(*row))
        return dict(pending)


def list_workloads(study: Study, tasks: list[Task], registry: Registry, folder: RunFolder) -> list[Workload]:
    workloads = []
    for task in tasks:
        models = resolve_models(study, task, registry)
        evidence = TaskEvidence((folder / EVIDENCE / task.name).absolute())
        workloads += [
            Workload(study, task, model, evidence, condition) for condition in study.evidence for model in models
        ]
    _check_selections(workloads)
    return workloads


def _check_selections(workloads: list[Workload]) -> None:
    selecting = [workload for workload in workloads if workload.model.spec.selection]
    codes_of = cache(TaskEvidence.codes)
    for label, spec in {workload.model.spec.label: workload.model.spec for workload in selecting}.items():
        codes_by_task: dict[str, set[str]] = defaultdict(set)
        for workload in selecting:
            if workload.model.spec.label == label:
                codes_by_task[workload.task.name] |= codes_of(workload.evidence, workload.condition)
        check_selection(spec, codes_by_task)


def protocol_lines(workloads: list[Workload]) -> dict[str, Any]:
    """The `models` and `entries` of `protocol.json`."""
    models = [
        workload.model.protocol_record(workload.task.name)
        for workload in workloads
        if workload.condition == workload.study.evidence[0]
    ]
    return {
        "models": models,
        "entries": [
            workload.tags | {"jobs": [split_job.key for split_job in workload.split_jobs]} for workload in workloads
        ],
    }
