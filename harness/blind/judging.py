"""`harness score` and `harness report` in a frozen folder."""

from collections.abc import Mapping
from typing import Any

from ..errors import InputError
from ..folder import JOURNAL, SCORED, RunFolder
from ..progress import Progress
from ..registry import Registry
from ..reporting.page import write_report
from ..results import Results
from ..scoring.from_run import contests_of_run
from ..scoring.stage import score_all
from ..study import REFERENCES
from . import terms
from .assurances import assurances
from .chain import Altered, Link
from .freezing import REFERENCE
from .frozen import Frozen
from .hosting import check_origin, check_runs_left
from .record import Record
from .seal import machine, standing_of


def score(given: Mapping[str, Any], folder: RunFolder, progress: Progress, expected: str | None = None) -> Results:
    """`expected` is the seal that the host reported."""
    record = (frozen := Frozen(folder)).intact_record()
    opened = frozen.open(given, predicting=False)
    frozen.require(scorers=terms.scorers_of(opened.tasks, opened.registry))
    if not (folder / JOURNAL).exists():
        raise InputError(f"{folder / JOURNAL} does not exist; copy the host's sealed journal there")
    standing = standing_of(folder)
    if not (seal := standing.seal):
        raise InputError(f"{folder / JOURNAL} is not sealed; 'harness predict' seals it when nothing is pending")
    if seal.protocol != frozen.digest:
        raise InputError(
            f"{folder / JOURNAL} was sealed under {seal.protocol}, but the protocol is {frozen.digest}; "
            "after an amendment, export again and have the host run 'harness predict'"
        )
    if expected is not None and expected.strip().lower() != seal.digest:
        raise InputError(f"{folder / JOURNAL} has the seal {seal.digest}, not the one given")
    check_origin(standing, frozen)
    if seal.digest not in record.runs():
        check_runs_left(record, frozen)

    # Written down first: a scoring that is cut short has still been made.
    sealed = {"seal": seal.digest, "sealed_at": seal.at, "sittings": standing.sittings}
    scoring = record.add(event="scoring", protocol=frozen.digest, machine=machine(frozen.origin), **sealed)
    results = recompute(frozen, record, scoring, opened.registry, folder, progress)
    ranking = {task["task"]: task["ranking"] for task in results["tasks"]}
    wanted = {"view": "penalised", "group": "all", "share": 1.0}.items()
    ranked = [s for s in results["scores"] if wanted <= s.items() and s["metric"] == ranking.get(s["task"])]
    record.add(event="scores", scores=[{k: s[k] for k in ("task", "model", "evidence", "value")} for s in ranked])
    record.note_outputs(scoring)
    return results


def recompute(
    frozen: Frozen, record: Record, scoring: Link, registry: Registry, into: RunFolder, progress: Progress
) -> Results:
    """Score by the protocol alone, whatever the settings of this machine."""
    study, tasks = frozen.as_written()
    if study.scoring.reference not in REFERENCES:
        reference = {"reference": str(frozen.folder / REFERENCE / study.scoring.reference)}
        study = study.model_copy(update={"scoring": study.scoring.model_copy(update=reference)})
    contests = contests_of_run(study, tasks, frozen.folder)
    extra = {"assurances": assurances(frozen, record, scoring)}
    return score_all(contests, study, registry, into, progress, extra=extra)


def report(given: Mapping[str, Any], folder: RunFolder, progress: Progress) -> None:
    record = scored_record(frozen := Frozen(folder))
    write_report(folder, frozen.open(given, predicting=False).registry, progress)
    record.note_outputs(record.scoring())


def scored_record(frozen: Frozen) -> Record:
    """The record, once it is sure that the results are those that a recorded scoring wrote."""
    record = frozen.intact_record()
    if found := record.output_faults(SCORED):
        raise Altered(frozen.folder, found)
    return record
