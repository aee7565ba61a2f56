"""Checks that no subject, and no image, is on both sides of a study's split."""

from collections.abc import Collection

import polars as pl

from harness.errors import InputError
from harness.files import read_parquet
from harness.store.answer_key import AnswerKey
from harness.store.evidence import TaskEvidence
from harness.store.folder import EVIDENCE, PROTOCOL, RunFolder


def development_cases(folder: RunFolder, handed_out: Collection[str]) -> list[str]:
    """Those whose labels are in the evidence of any task, provided that none of them is tested in any."""
    study = folder.read(PROTOCOL)["study"]
    if study.get("evaluate") == "development":
        raise InputError(f"{folder.path} is prepared with evaluate=development, so it has no test set; use another out")
    roles = []
    images = []
    for task in study["task"]:
        evidence = TaskEvidence(folder / EVIDENCE / task)
        roles.append(read_parquet(evidence.path / "splits.parquet").select("case_id", "role", "fold"))
        if roles[-1]["fold"].count():
            raise InputError(
                f"{task} is cross-validated, so every label is in the evidence and none can be kept back; "
                "give a holdout, as in split.development=0.33"
            )
        for path in evidence.path.glob("*.images.parquet"):
            images.append(read_parquet(path).select("case_id", "digest"))
    cases = pl.concat(roles)
    development, test = (set(cases.filter(role=role)["case_id"].to_list()) for role in ("development", "test"))
    both = development & test
    if both:
        raise InputError(f"{_subjects(folder, both)} in development for one task and tested in another")
    both = test.intersection(handed_out)
    if both:
        raise InputError(f"{_subjects(folder, both)} now tested, but went out in an earlier kit or export, with labels")
    if images:
        known = [*development, *handed_out]
        shown = pl.concat(images).unique()
        ours, theirs = (shown.filter(pl.col("case_id").is_in(list(side))) for side in (known, test))
        twins = ours.unique("digest").join(theirs, on="digest").sort("case_id_right")
        if twins.height:
            first, second = (_named(folder, [twins[side][0]])[0] for side in ("case_id", "case_id_right"))
            raise InputError(
                f"an identical image is on both sides of the split ({twins['digest'].n_unique():,} in all), as with "
                f"the development patient {first!r} and the test patient {second!r}; "
                "remove the copies, or put both patients on one side"
            )
    return sorted(development)


def _named(folder: RunFolder, cases: Collection[str]) -> list[str]:
    return sorted(set(AnswerKey(folder).subjects().filter(pl.col("case_id").is_in(list(cases)))["subject_id"]))


def _subjects(folder: RunFolder, cases: Collection[str]) -> str:
    first = _named(folder, cases)[0]
    return f"the patient {first!r} is" if len(cases) == 1 else f"{len(cases):,} patients, such as {first!r}, are"
