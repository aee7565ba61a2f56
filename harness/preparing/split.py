"""Which subjects develop a model, which test it, and the order in which they are met."""

import hashlib

import numpy as np
import polars as pl

from ..errors import InputError, unknown
from ..inputs.cells import MISSING
from ..inputs.tables import column_key
from ..study import SplitSpec, Study
from .data import Data

_SIDES = {
    **dict.fromkeys(["development", "dev", "train", "training", "tuning", "validation"], "development"),
    **dict.fromkeys(["test", "held_out", "holdout"], "test"),
}


def draw(subject_ids: pl.Series, seed: int, purpose: str) -> pl.Series:
    """A number in [0, 1) that depends on the seed and the subject, and on no other subject."""
    prefix = f"{purpose}:{seed}:"
    hashed = b"".join([hashlib.sha256((prefix + id).encode()).digest()[:8] for id in subject_ids.to_list()])
    return pl.Series((np.frombuffer(hashed, dtype="<u8") >> np.uint64(11)) / 2.0**53)


def make_splits(subject_ids: pl.Series, study: Study, data: Data) -> tuple[pl.DataFrame, str]:
    """A row per split and subject, with its tags and `role`; and the design in words."""
    spec, seed = study.split, study.seed
    developing: dict[tuple[int, int | None], pl.Series] = {}
    if spec.by:
        developing[1, None] = _by_column(subject_ids, spec, data)
        design = f"holdout by {spec.by}"
    elif (given := _facts(subject_ids, "split", data)) is not None:
        sides = given.replace_strict(_SIDES, default=None, return_dtype=pl.String)
        if sides.has_nulls():
            subject = subject_ids.filter(sides.is_null())[0]
            raise InputError(f"{data.name}, column split: subject {subject!r} needs one of {', '.join(_SIDES)}")
        developing[1, None] = sides == "development"
        design = "holdout that came with the data"
    elif spec.folds:
        for repeat in range(1, spec.repeats + 1):
            folds = (draw(subject_ids, seed, f"fold {repeat}") * spec.folds).cast(pl.Int32) + 1
            developing |= {(repeat, fold): folds != fold for fold in range(1, spec.folds + 1)}
        design = f"{spec.folds}-fold cross-validation" + (f", {spec.repeats} repeats" if spec.repeats > 1 else "")
    else:
        developing[1, None] = draw(subject_ids, seed, "side") < spec.share
        design = f"random holdout, {spec.share:.0%} for development"

    splits = pl.concat(
        subject_ids.to_frame().with_columns(
            repeat=pl.lit(repeat, pl.Int32),
            fold=pl.lit(fold, pl.Int32),
            share=pl.lit(1.0),
            permutation=pl.lit(0, pl.Int32),
            role=pl.when(side).then(pl.lit("development")).otherwise(pl.lit("test")),
        )
        for (repeat, fold), side in developing.items()
    )
    if study.limit:
        tested = splits.filter(role="test")["subject_id"].implode()
        kept = subject_ids.filter(subject_ids.is_in(tested)).head(study.limit).implode()
        splits = splits.filter((pl.col("role") != "test") | pl.col("subject_id").is_in(kept))
    return splits, design


def _by_column(subject_ids: pl.Series, spec: SplitSpec, data: Data) -> pl.Series:
    values = _facts(subject_ids, spec.by or "", data)
    if values is None:
        raise InputError(f"split.by: {data.name}: {unknown('column', spec.by or '', data.facts)}")
    wanted = _plain(pl.Series(spec.development))
    for written, value in zip(spec.development, wanted, strict=True):
        if value not in _plain(data.facts[values.name][values.name]):
            raise InputError(f"split.development: no subject of {data.name} has {spec.by} {written!r}")
    return values.is_in(wanted.implode()).fill_null(False)


def _facts(subject_ids: pl.Series, name: str, data: Data) -> pl.Series | None:
    """Each subject's one value in a further column of the data, if there is such a column."""
    column = next((column for column in data.facts if column_key(column) == column_key(name)), None)
    if column is None:
        return None
    values = data.facts[column].with_columns(_plain(data.facts[column][column])).drop_nulls().unique()
    if (twice := values["subject_id"].is_duplicated()).any():
        subject = values["subject_id"].filter(twice).sort()[0]
        raise InputError(f"{data.name}, column {column}: subject {subject!r} has more than one value")
    return subject_ids.to_frame().join(values, on="subject_id", how="left", maintain_order="left")[column]


def _plain(values: pl.Series) -> pl.Series:
    return values.cast(pl.String).str.to_lowercase().str.strip_suffix(".0").replace(MISSING, None)
