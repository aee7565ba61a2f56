"""Computes a scored folder's results again, for `harness verify`. This catches edits even if the record was rewritten.

Under the code that was frozen, everything must agree. A later release may add lists, fields, columns and files,
lengthen a scorer's table and reword its sentences, but must give the same scores, and all else that the folder has.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from harness.blind import terms
from harness.blind.chain import Link
from harness.blind.frozen import FrozenStudy, OpenedStudy
from harness.blind.hashes import hashes_of
from harness.blind.record import CustodianRecord
from harness.blind.score import recompute
from harness.progress import Progress
from harness.store.agreement import agree, record_order
from harness.store.folder import CALIBRATION, PREDICTIONS, RESULTS, SCORED, SETS, RunFolder
from harness.store.protocol import versions
from harness.store.records.fields import Mark, marked
from harness.store.records.results_file import ResultsFile, record_types
from harness.store.upgrades import DECISIONS, has_current_decisions

_ANSWER_COLUMNS = ("task", "model", "evidence", "subject_id", "repetition", "status", "value")
_ESSENTIAL_COLUMNS = {PREDICTIONS: _ANSWER_COLUMNS, CALIBRATION: _ANSWER_COLUMNS, SETS: ("subject_id", "set")}


def _marked_names(mark: Mark, lists: Iterable[str]) -> set[str]:
    """The entries of the results that have this mark, and the fields of these lists that do, as `LIST.FIELD`."""
    types = record_types()
    fields = {f"{name}.{key}" for name in lists if name in types for key in marked(types[name], mark)}
    return {*marked(ResultsFile, mark), *fields}


_REQUIRED = {
    *_marked_names(Mark.ESSENTIAL, marked(ResultsFile, Mark.ESSENTIAL)),
    *_ESSENTIAL_COLUMNS,
    *(f"{file}.{column}" for file, columns in _ESSENTIAL_COLUMNS.items() for column in columns),
}
"""Every release with blind studies writes these, so a folder that lacks one, or a record of one, has lost it."""
_SENTENCES = _marked_names(Mark.REWORDABLE, record_types())


@dataclass
class Rescoring:
    other_code: list[str]
    """How the harness and the protocol's scorers differ from those that were frozen."""
    faults: list[str] = field(default_factory=list)
    newer: set[str] = field(default_factory=set)
    """What is written today and the folder lacks, such as `LIST` or `LIST.FIELD`."""

    def compare(self, folder: RunFolder, scratch: RunFolder) -> None:
        saved = folder.read(RESULTS)
        recomputed = scratch.read(RESULTS)
        skipped = {
            "packages",
            *self._excused(_names(recomputed) - _names(saved)),
            *(_SENTENCES if self.other_code else ()),
        }
        if self.other_code and "verdicts" in saved and not has_current_decisions(saved):
            skipped.update(DECISIONS)  # no report shows the saved ones
            self.newer.add("verdicts by today's rules")
        saved = _without(saved, skipped)
        recomputed = _without(recomputed, skipped)
        for name in sorted({*saved, *recomputed}):
            both = saved.get(name), recomputed.get(name)
            if not agree(*both) and not self._only_longer(name, *both):
                self.faults.append(f"{RESULTS}: '{name}' is not what the labels and the journal give")
        written, expected = (hashes_of(place, set(SCORED) - {RESULTS}) for place in (folder, scratch))
        for name in sorted({*written, *expected} - self._excused({*expected} - {*written})):
            if written.get(name) != expected.get(name) and not self._only_wider(folder / name, scratch / name):
                self.faults.append(f"{name} is not what the journal gives")

    def _excused(self, absent: set[str]) -> set[str]:
        excused = absent - _REQUIRED if self.other_code else set()
        self.newer |= excused
        return excused

    def _only_longer(self, name: str, saved: Any, recomputed: Any) -> bool:
        if not (self.other_code and name not in _REQUIRED and isinstance(saved, list) and isinstance(recomputed, list)):
            return False
        longer = _among(saved, recomputed) or _among(
            sorted(saved, key=record_order), sorted(recomputed, key=record_order)
        )
        if longer:
            self.newer.add(f"further records in {name}")
        return longer

    def _only_wider(self, written: Path, expected: Path) -> bool:
        with suppress(OSError, pl.exceptions.PolarsError):
            saved, recomputed = (pl.read_csv(path, infer_schema=False, glob=False) for path in (written, expected))
            added = {f"{expected.name}.{column}": column for column in recomputed.columns if column not in saved}
            return bool(self.other_code) and saved.equals(
                recomputed.drop(map(added.__getitem__, self._excused({*added})))
            )
        return False


def rescore(
    frozen: FrozenStudy, opened: OpenedStudy, record: CustodianRecord, scoring: Link, progress: Progress
) -> Rescoring:
    """Only the protocol's scorers run, whatever has been installed or released since."""
    fixed = frozen.fixed
    registry = opened.registry
    registry.items = [
        item
        for item in registry.items
        if item.what != "scorer" or not set(item.value.kinds).isdisjoint(fixed["scorers"].get(item.name, ()))
    ]
    code = {"harness": terms.engine_hash(), "scorers": terms.scorers_of(opened.tasks, registry)}
    rescoring = Rescoring(list(map(str, terms.changes({key: fixed[key] for key in code}, code))))
    with frozen.folder.scratch() as scratch:
        recompute(frozen, record, scoring, registry, scratch, progress)
        rescoring.compare(frozen.folder, scratch)
    if rescoring.faults:
        libraries = terms.changes(fixed["protocol"]["packages"], versions())
        since = list(dict.fromkeys([*rescoring.other_code, *map(str, libraries)]))
        if since:
            rescoring.faults.append(f"the cause may be what changed since {frozen.release}: {'; '.join(since)}")
    return rescoring


def _records(value: Any) -> list[dict[str, Any]]:
    return [record for record in (value if isinstance(value, list) else [value]) if isinstance(record, dict)]


def _names(results: dict[str, Any]) -> set[str]:
    return {*results, *(f"{name}.{key}" for name in results for key in set().union(*_records(results[name])))}


def _without(results: dict[str, Any], names: set[str]) -> dict[str, Any]:
    for name, _, key in (name.partition(".") for name in names):
        for record in _records(results.get(name)) if key else ():
            record.pop(key, None)
    return {name: value for name, value in results.items() if name not in names}


def _among(some: list[Any], records: list[Any]) -> bool:
    rest = iter(records)
    return all(any(agree(one, other) for other in rest) for one in some)
