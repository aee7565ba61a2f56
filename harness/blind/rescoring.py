"""Computes a scored folder's results again. Whoever edits them can rewrite the record, but not these.

Under the code that was frozen, everything must agree. A later release may add lists, fields, columns and files,
lengthen a scorer's table and reword its sentences, but must give the same scores, and all else that the folder has.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from ..folder import RESULTS, SCORED, RunFolder
from ..progress import Progress
from ..protocol import versions
from . import terms
from .chain import Link
from .frozen import Frozen, Opened
from .hashes import hashes_of
from .judging import recompute
from .record import Record

_TOLERANCE = 1e-9
_TAGS = "task model evidence metric view group share"
_ANSWERS = "task model evidence subject_id repetition status value"
_FIRST = {
    "scores": f"{_TAGS} value low high eligible evaluated",
    "comparisons": f"{_TAGS} baseline baseline_evidence difference low high adjusted_low adjusted_high",
    "execution": "task model evidence predictions failed cost_usd cost_per_prediction_usd median_seconds",
    "assurances": "topic enforced",
    "predictions.csv": _ANSWERS,
    "calibration.csv": _ANSWERS,
    "sets.csv": "subject_id set",
    **dict.fromkeys(["cohorts", "tasks", "metrics", "failures", "summaries", "repetitions"], ""),
    **dict.fromkeys(["permutations", "scoring", "spend"], ""),
}
"""Every release with blind studies writes these, so a folder that lacks one, or a record of one, has lost it."""
_REQUIRED = {*_FIRST, *(f"{name}.{key}" for name, keys in _FIRST.items() for key in keys.split())}
_SENTENCES = {"alarms", "assurances.statement", "metrics.label", "metrics.meaning", "summaries.title"}
_SENTENCES |= {f"{name}.reason" for name in ("scores", "comparisons", "repetitions")}


@dataclass
class Rescoring:
    other_code: list[str]
    """How the harness and the protocol's scorers differ from those that were frozen."""
    faults: list[str] = field(default_factory=list)
    newer: set[str] = field(default_factory=set)
    """What is written today and the folder lacks, such as `LIST` or `LIST.FIELD`."""

    def compare(self, folder: RunFolder, scratch: RunFolder) -> None:
        kept, again = folder.read(RESULTS), scratch.read(RESULTS)
        skipped = {"packages", *self._excused(_names(again) - _names(kept)), *(_SENTENCES if self.other_code else ())}
        kept, again = _without(kept, skipped), _without(again, skipped)
        for name in sorted({*kept, *again}):
            if not (_agree(*(both := (kept.get(name), again.get(name)))) or self._only_longer(name, *both)):
                self.faults.append(f"{RESULTS}: '{name}' is not what the labels and the journal give")
        written, due = (hashes_of(place, set(SCORED) - {RESULTS}) for place in (folder, scratch))
        for name in sorted({*written, *due} - self._excused({*due} - {*written})):
            if written.get(name) != due.get(name) and not self._only_wider(folder / name, scratch / name):
                self.faults.append(f"{name} is not what the journal gives")

    def _excused(self, absent: set[str]) -> set[str]:
        excused = absent - _REQUIRED if self.other_code else set()
        self.newer |= excused
        return excused

    def _only_longer(self, name: str, kept: Any, again: Any) -> bool:
        if not (self.other_code and name not in _FIRST and isinstance(kept, list) and isinstance(again, list)):
            return False
        if longer := _among(kept, again) or _among(sorted(kept, key=_order), sorted(again, key=_order)):
            self.newer.add(f"further records in {name}")
        return longer

    def _only_wider(self, written: Path, due: Path) -> bool:
        with suppress(OSError, pl.exceptions.PolarsError):
            kept, again = (pl.read_csv(path, infer_schema=False, glob=False) for path in (written, due))
            added = {f"{due.name}.{column}": column for column in again.columns if column not in kept}
            return bool(self.other_code) and kept.equals(again.drop(map(added.__getitem__, self._excused({*added}))))
        return False


def rescore(frozen: Frozen, opened: Opened, record: Record, scoring: Link, progress: Progress) -> Rescoring:
    """Only the protocol's scorers run, whatever has been installed or released since."""
    fixed, registry = frozen.fixed, opened.registry
    registry.items = [
        item
        for item in registry.items
        if item.what != "scorer" or not set(item.value.kinds).isdisjoint(fixed["scorers"].get(item.name, ()))
    ]
    code = {"harness": terms.engine(), "scorers": terms.scorers_of(opened.tasks, registry)}
    rescoring = Rescoring(list(map(str, terms.changes({key: fixed[key] for key in code}, code))))
    with frozen.folder.scratch() as scratch:
        recompute(frozen, record, scoring, registry, scratch, progress)
        rescoring.compare(frozen.folder, scratch)
    if rescoring.faults:
        libraries = terms.changes(fixed["protocol"]["packages"], versions())
        if since := list(dict.fromkeys([*rescoring.other_code, *map(str, libraries)])):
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


def _order(item: Any) -> str:
    values = [item[key] for key in sorted(item)] if isinstance(item, dict) else []
    return str([f"{value:.6g}" if isinstance(value, float) else value for value in values])


def _among(some: list[Any], records: list[Any]) -> bool:
    rest = iter(records)
    return all(any(_agree(one, other) for other in rest) for one in some)


def _agree(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_agree(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        # A scorer need not give its records in the same order twice.
        return len(one) == len(other) and (
            all(map(_agree, one, other)) or all(map(_agree, sorted(one, key=_order), sorted(other, key=_order)))
        )
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=_TOLERANCE, abs_tol=1e-12)
    return bool(one == other)
