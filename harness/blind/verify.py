"""`harness verify`: from the published digest to the results."""

from collections.abc import Mapping, Sequence
from typing import Any

from harness.blind.chain import Altered
from harness.blind.frozen import FrozenStudy
from harness.blind.record import CustodianRecord
from harness.blind.rescore import Rescoring, rescore
from harness.blind.seal import Seal, seal_state
from harness.pipeline.tasks import names_a_task
from harness.progress import Progress
from harness.stages.report import words
from harness.store.folder import JOURNAL


def verify_folder(
    given: Mapping[str, Any], published: Sequence[str], frozen: FrozenStudy, progress: Progress
) -> dict[str, Any]:
    """What was checked. Raises `Altered`, with every file at fault. A study in `given` must be the frozen one."""
    folder = frozen.folder
    links = frozen.chain.links
    faults = frozen.shared_faults() + ([] if frozen.exported else frozen.private_faults())
    record: CustodianRecord | None = None
    seal: Seal | None = None
    try:
        record = CustodianRecord(folder) if frozen.exported else CustodianRecord.of_frozen(folder, links)
        faults += record.output_faults()
    except Altered as altered:
        faults += altered.faults
    scoring = record.scoring() if record else None
    try:
        seal = seal_state(folder).seal
        if scoring and (not seal or seal.digest != scoring["seal"]):
            faults.append(f"{JOURNAL} is not the journal that was scored")
        elif seal and seal.protocol not in [link.digest for link in links]:
            faults.append(f"{JOURNAL} was sealed under another protocol")
    except Altered as altered:
        faults += altered.faults

    known = {link.digest for link in (*links, *(record.links if record else ()))}
    known |= {*(record.runs() if record else ()), *([seal.digest] if seal else ())}
    faults += [f"no protocol, seal or entry of the record has the digest {d}" for d in published if d not in known]
    rescoring: Rescoring | None = None
    if not faults and (scoring or set(given) - {"out"}):
        opened = frozen.open(given, predicting=names_a_task(given) or bool(given.get("model")))
        if record and scoring:
            rescoring = rescore(frozen, opened, record, scoring, progress)
            faults += rescoring.faults
    if faults:
        raise Altered(folder, faults)

    checked = [f"The protocol was frozen on {links[0]['at']}: {frozen.first_digest}"]
    checked += [f"Amendment {n} ({link['amendment']['reason']}): {link.digest}" for n, link in enumerate(links[1:], 1)]
    checked.append(f"The {'evidence is' if frozen.exported else 'evidence, labels and settings are'} as frozen.")
    current = seal and seal.protocol == frozen.digest
    checked.append(f"The predictions are as sealed: {seal.digest}" if seal and current else "Nothing is sealed yet.")
    if record and rescoring:
        counts = words.plural(len(record.of("scoring")), "scoring"), words.plural(len(record.runs()), "run")
        checked.append(f"The scores were computed again, and agree. The record has {counts[0]} of {counts[1]}.")
        checked += [_under_other_code(rescoring.newer)] if rescoring.other_code else []
    elif not frozen.exported:
        checked.append("There are no results yet.")
    if not {link.digest for link in links}.intersection(published):
        checked.append("The folder was checked only against itself. Give the published digest as digest=DIGEST.")
    elif frozen.digest not in published:
        checked.append("The last amendment's digest was not given, so nothing shows that it was published.")
    return {"digest": frozen.digest, "seal": seal.digest if seal else None, "scored": bool(scoring), "checked": checked}


def _under_other_code(newer: set[str]) -> str:
    sentence = "The harness or a scorer has changed since the freeze, so the wording of the results was not compared."
    added = sorted(name for name in newer if name.partition(".")[0] not in newer - {name})
    if added:
        sentence += f" It now also gives what this folder lacks: {', '.join(added)}."
    return sentence
