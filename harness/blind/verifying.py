"""`harness verify`: from the published digest to the results."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ..folder import JOURNAL, RESULTS, SCORED
from ..progress import Progress
from ..reporting import words
from . import terms
from .chain import Altered, Link
from .frozen import Frozen, Opened
from .hashes import hashes_of
from .judging import recompute
from .record import Record
from .seal import Seal, standing_of

_TOLERANCE = 1e-9


def verify(given: Mapping[str, Any], published: Sequence[str], frozen: Frozen, progress: Progress) -> dict[str, Any]:
    """What was checked. Raises `Altered`, with every file at fault. A study in `given` must be the frozen one."""
    folder, links = frozen.folder, frozen.chain.links
    faults = frozen.shared_faults() + ([] if frozen.exported else frozen.private_faults())
    record: Record | None = None
    seal: Seal | None = None
    try:
        record = Record(folder) if frozen.exported else Record.of_frozen(folder, links)
        faults += record.output_faults()
    except Altered as altered:
        faults += altered.faults
    scoring = record.scoring() if record else None
    try:
        seal = standing_of(folder).seal
        if scoring and (not seal or seal.digest != scoring["seal"]):
            faults.append(f"{JOURNAL} is not the journal that was scored")
        elif seal and seal.protocol not in [link.digest for link in links]:
            faults.append(f"{JOURNAL} was sealed under another protocol")
    except Altered as altered:
        faults += altered.faults

    known = {link.digest for link in (*links, *(record.links if record else ()))}
    known |= {*(record.runs() if record else ()), *([seal.digest] if seal else ())}
    faults += [f"no protocol, seal or entry of the record has the digest {d}" for d in published if d not in known]
    if not faults and (scoring or set(given) - {"out"}):
        opened = frozen.open(given, predicting=bool(given.get("task") or given.get("model")))
        if record and scoring:
            faults += _rescored(frozen, opened, record, scoring, progress)
    if faults:
        raise Altered(folder, faults)

    checked = [f"The protocol was frozen on {links[0]['at']}: {frozen.origin}"]
    checked += [f"Amendment {n} ({link['amendment']['reason']}): {link.digest}" for n, link in enumerate(links[1:], 1)]
    checked.append(f"The {'evidence is' if frozen.exported else 'evidence, labels and settings are'} as frozen.")
    current = seal and seal.protocol == frozen.digest
    checked.append(f"The predictions are as sealed: {seal.digest}" if seal and current else "Nothing is sealed yet.")
    if record and scoring:
        counts = words.plural(len(record.of("scoring")), "scoring"), words.plural(len(record.runs()), "run")
        checked.append(f"The scores were computed again, and agree. The record has {counts[0]} of {counts[1]}.")
    elif not frozen.exported:
        checked.append("There are no results yet.")
    if not {link.digest for link in links}.intersection(published):
        checked.append("The folder was checked only against itself. Give the published digest as digest=DIGEST.")
    elif frozen.digest not in published:
        checked.append("The last amendment's digest was not given, so nothing shows that it was published.")
    return {"digest": frozen.digest, "seal": seal.digest if seal else None, "scored": bool(scoring), "checked": checked}


def _rescored(frozen: Frozen, opened: Opened, record: Record, scoring: Link, progress: Progress) -> list[str]:
    """Whoever edits the results can rewrite the record too, but not what follows from the labels and the journal."""
    folder = frozen.folder
    with folder.scratch() as scratch:
        recompute(frozen, record, scoring, opened.registry, scratch, progress)
        kept, again = folder.read(RESULTS), scratch.read(RESULTS)
        lists = [name for name in {*kept, *again} - {"packages"} if not _agree(kept.get(name), again.get(name))]
        faults = [f"{RESULTS}: '{name}' is not what the labels and the journal give" for name in sorted(lists)]
        written, due = (hashes_of(place, set(SCORED) - {RESULTS}) for place in (folder, scratch))
        faults += [
            f"{name} is not what the journal gives" for name in written | due if written.get(name) != due.get(name)
        ]
    code = {"harness": terms.engine(), "scorers": terms.scorers_of(opened.tasks, opened.registry)}
    if faults and any(frozen.fixed[key] != value for key, value in code.items()):
        version = frozen.fixed["protocol"]["packages"]["onco-harness"]
        faults.append(
            f"the harness or its scorers are not those that were frozen (version {version}), which may be why"
        )
    return faults


def _order(item: Any) -> str:
    return str([f"{v:.6g}" if isinstance(v, float) else v for v in item.values()]) if isinstance(item, dict) else ""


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
