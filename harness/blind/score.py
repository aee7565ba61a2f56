"""`harness score` and `harness report` in a frozen folder."""

from collections.abc import Mapping
from typing import Any

from harness.blind import terms
from harness.blind.assurances import assurances
from harness.blind.chain import Altered, Link
from harness.blind.freeze import REFERENCE
from harness.blind.frozen import FrozenStudy
from harness.blind.predict import check_origin, check_runs_left
from harness.blind.record import CustodianRecord
from harness.blind.seal import machine, seal_state
from harness.config.study import REFERENCES, Study
from harness.config.task import Task
from harness.errors import InputError
from harness.pipeline.saved_results import read_results
from harness.plugin.registry import Registry
from harness.plugin.scorer import on_leaderboard
from harness.progress import Progress
from harness.stages.report.stage import write_report
from harness.stages.score.from_run import predictions_from_run
from harness.stages.score.stage import score_all
from harness.store.configurations import configurations_in
from harness.store.folder import JOURNAL, SCORED, RunFolder
from harness.store.records.fields import EntryTags
from harness.store.results import Results
from harness.store.upgrades import frozen_conventions


def score_sealed(
    given: Mapping[str, Any], folder: RunFolder, progress: Progress, expected: str | None = None
) -> Results:
    """`expected` is the seal that the host reported."""
    frozen = FrozenStudy(folder)
    record = frozen.intact_record()
    opened = frozen.open(given, predicting=False)
    frozen.require(scorers=terms.scorers_of(opened.tasks, opened.registry))
    if not (folder / JOURNAL).exists():
        raise InputError(f"{folder / JOURNAL} does not exist; copy the host's sealed journal there")
    state = seal_state(folder)
    seal = state.seal
    if not seal:
        raise InputError(f"{folder / JOURNAL} is not sealed; 'harness predict' seals it when nothing is pending")
    if seal.protocol != frozen.digest:
        raise InputError(
            f"{folder / JOURNAL} was sealed under {seal.protocol}, but the protocol is {frozen.digest}; "
            "after an amendment, export again and have the host run 'harness predict'"
        )
    if expected is not None and expected.strip().lower() != seal.digest:
        raise InputError(f"{folder / JOURNAL} has the seal {seal.digest}, not the one given")
    check_origin(state, frozen)
    if seal.digest not in record.runs():
        check_runs_left(record, frozen)

    # Recorded first, so that a scoring that is interrupted still counts as one.
    sealed = {"seal": seal.digest, "sealed_at": seal.at, "sittings": state.sittings}
    scoring = record.add(event="scoring", protocol=frozen.digest, machine=machine(frozen.first_digest), **sealed)
    results = recompute(frozen, record, scoring, opened.registry, folder, progress)
    rankings = {task["task"]: task["ranking"] for task in results["tasks"]}
    ranked = [s for s in results["scores"] if s["task"] in rankings and on_leaderboard(s, rankings[s["task"]])]
    record.add(event="scores", scores=[{key: s[key] for key in (*EntryTags.__annotations__, "value")} for s in ranked])
    record.note_outputs(scoring)
    return results


def recompute(
    frozen: FrozenStudy, record: CustodianRecord, scoring: Link, registry: Registry, into: RunFolder, progress: Progress
) -> Results:
    """Score by the protocol alone, whatever the settings of this machine."""
    study, tasks = as_scored(frozen)
    predictions = predictions_from_run(study, tasks, frozen.folder)
    so_far = record.links[: record.links.index(scoring) + 1]
    scored_under = {link["protocol"] for link in so_far if link["event"] == "scoring"}
    protocols = [link["protocol"] for link in frozen.chain.links if link.digest in scored_under]
    for task in predictions:
        task.cohort["configurations"] = len(set().union(*(configurations_in(one, task.name) for one in protocols)))
    return score_all(predictions, study, registry, into, progress, assurances(frozen, record, scoring))


def as_scored(frozen: FrozenStudy) -> tuple[Study, list[Task]]:
    """The protocol's study, with the rules of scoring and the censoring reference that were frozen."""
    study, tasks = frozen.as_written()
    changed: dict[str, Any] = {"conventions": frozen_conventions(frozen.fixed["protocol"])}
    if study.scoring.reference not in REFERENCES:
        changed["reference"] = str(frozen.folder / REFERENCE / study.scoring.reference)
    return study.model_copy(update={"scoring": study.scoring.model_copy(update=changed)}), tasks


def report_frozen(given: Mapping[str, Any], folder: RunFolder, progress: Progress) -> dict[str, Any]:
    """Returns the results that were reported."""
    frozen = FrozenStudy(folder)
    record = scored_record(frozen)
    registry = frozen.open(given, predicting=False).registry
    results = read_results(folder)
    write_report(results, folder, registry, progress)
    record.note_outputs(record.scoring())
    return results


def scored_record(frozen: FrozenStudy) -> CustodianRecord:
    """The record, once it is sure that the results are those that a recorded scoring wrote."""
    record = frozen.intact_record()
    found = record.output_faults(SCORED)
    if found:
        raise Altered(frozen.folder, found)
    return record
