"""Which subjects are for development and which for test, and each subject's seeded random number."""

import hashlib
import logging

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.config.study import SplitSpec
from harness.errors import InputError, unknown_name
from harness.stages.prepare.data import Data, comparable

log = logging.getLogger("harness")

_DEVELOPMENT = ["development", "dev", "train", "training", "tuning", "validation", "valid", "val"]
_TEST = ["test", "held_out", "holdout"]


def seeded_uniform(subject_ids: pl.Series, seed: int, purpose: str) -> pl.Series:
    """A number in [0, 1) that depends on the seed and the subject, and on no other subject."""
    prefix = f"{purpose}:{seed}:"
    hashed = b"".join([hashlib.sha256((prefix + id).encode()).digest()[:8] for id in subject_ids.to_list()])
    return pl.Series((np.frombuffer(hashed, dtype="<u8") >> np.uint64(11)) / 2.0**53)


def holdout(subject_ids: pl.Series, spec: SplitSpec, seed: int, data: Data) -> tuple[NDArray[np.bool_] | None, str]:
    """Whether each subject is for development, or `None` under cross-validation; and the design in words."""
    if data.table and data.is_external_validation:
        if spec.by:
            raise InputError(f"split.by: {data.name} are the two sides already")
        development = data.table.outcomes["subject_id"][: data.table.development_rows]
        return subject_ids.is_in(development.implode()).to_numpy(), "external validation on another cohort"
    if spec.by:
        return _by_column(subject_ids, spec, data).to_numpy(), f"holdout by {spec.by}"
    given = data.fact(subject_ids, "split")
    if given is not None and comparable(given).is_in([*_DEVELOPMENT, *_TEST]).any():
        return _as_given(subject_ids, comparable(given), data)
    if given is not None and given.count():
        fix = "To use it, give split.by=split split.development=NAME"
        log.warning(
            "%s: its split is not used, as no name in it says which side is for development. %s.", data.name, fix
        )
    if spec.folds:
        return None, f"{spec.folds}-fold cross-validation" + (
            f", {spec.repeat_count} repeats" if spec.repeat_count > 1 else ""
        )
    sides = seeded_uniform(subject_ids, seed, "side") < spec.share
    return sides.to_numpy(), f"random holdout, {spec.share:.0%} for development"


def _as_given(subject_ids: pl.Series, names: pl.Series, data: Data) -> tuple[NDArray[np.bool_], str]:
    """A split of any other name is tested, and never fitted on, unless no split is named for development."""
    if names.has_nulls():
        subject = subject_ids.filter(names.is_null())[0]
        fix = "give it one, or name the development splits, as in split.by=split split.development=train"
        raise InputError(f"{data.name}, column split: patient {subject!r} is in no split; {fix}")
    developing = names.is_in(_DEVELOPMENT)
    others = names.filter(~names.is_in([*_DEVELOPMENT, *_TEST])).unique().sort()
    design = "holdout that came with the data"
    if others.is_empty():
        return developing.to_numpy(), design
    listed = ", ".join(others.head(5)) + (" and others" if len(others) > 5 else "")
    if developing.any():
        return developing.to_numpy(), f"{design}, with {listed} tested"
    return (~names.is_in(_TEST)).to_numpy(), f"{design}, with {listed} for development"


def _by_column(subject_ids: pl.Series, spec: SplitSpec, data: Data) -> pl.Series:
    values = data.fact(subject_ids, spec.by or "")
    if values is None:
        raise InputError(f"split.by: {data.name}: {unknown_name('column', spec.by or '', data.facts)}")
    wanted = comparable(pl.Series(spec.development))
    for written, value in zip(spec.development, wanted, strict=True):
        if value not in comparable(data.facts[values.name][values.name]):
            raise InputError(f"split.development: no patient of {data.name} has {spec.by} {written!r}")
    return comparable(values).is_in(wanted.implode()).fill_null(False)
