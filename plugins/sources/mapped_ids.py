"""Checks that an id means the same subject in every file of a mapping."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import polars as pl

import harness

_DEFINING = r"(?i)^(DIAGNOSIS|MEDS_BIRTH|COHORT_ENTRY)(//|$)"
_ENDING = r"(?i)^(MEDS_DEATH|LAST_CONTACT)(//|$)"
_FIX = (
    "If they are different patients, keep them apart with subject_prefix in the mapping, such as "
    "subject_prefix: '{}'. If they are the same, say same_subjects: true"
)


@dataclass(frozen=True)
class FileIds:
    """What one file says about who its subjects are."""

    name: str
    subjects: pl.Series
    """The id of each row."""
    codes: pl.DataFrame
    """`subject_id` and `code` of its events without a value, and whether they are at a `fixed_time`."""
    fixed_values: Sequence[pl.DataFrame]
    """The events of its `columns` at a fixed time, such as the age on day 0."""
    same_subjects: bool
    from_pattern: bool

    @property
    def has_one_row_each(self) -> bool:
        return self.subjects.n_unique() == len(self.subjects)

    def defined(self) -> pl.DataFrame:
        """The subjects that it lists as patients, and does not just add facts to; each with the kind of code."""
        kind = pl.col("code").str.to_uppercase().str.replace("//.*", "")
        defining = self.codes.filter(pl.col("code").str.contains(_DEFINING) | pl.col("fixed_time"))
        if not self.has_one_row_each:
            ended = self.codes.filter(pl.col("code").str.contains(_ENDING))
            defining = defining.join(ended, on="subject_id", how="semi")
        return defining.select("subject_id", kind).unique()


def check_ids(files: Sequence[FileIds]) -> None:
    _refuse_respelt_ids(files)
    unsure = [file for file in files if not file.same_subjects]
    defined = [file.defined() for file in unsure]
    listing = [(file, subjects) for file, subjects in zip(unsure, defined, strict=True) if subjects.height]
    for file, _ in listing:
        _refuse_two_patients_in_one_file(file)
    for (first, in_first), (second, in_second) in combinations(listing, 2):
        shared = in_first.join(in_second, on=["subject_id", "code"])["subject_id"]
        if first.name != second.name and not shared.is_empty():
            fix = _FIX.format("*-" if second.from_pattern else "B-")
            raise harness.InputError(f"{first.name} and {second.name} both list the patients {_some(shared)}. {fix}")


def _refuse_two_patients_in_one_file(file: FileIds) -> None:
    if file.has_one_row_each:
        return
    for events in file.fixed_values:
        distinct = events.unique()["subject_id"]
        twice = distinct.filter(distinct.is_duplicated())
        if not twice.is_empty():
            cause = f"the patients {_some(twice)} have several rows, which differ in {events['code'][0]}"
            raise harness.InputError(f"{file.name}: {cause}. {_FIX.format('{Hospital}-')}")


def _some(ids: pl.Series) -> str:
    ids = ids.unique().sort()
    return ", ".join(map(repr, ids.head(5))) + (f" and {len(ids) - 5:,} more" if len(ids) > 5 else "")


def _refuse_respelt_ids(files: Sequence[FileIds]) -> None:
    """Refuse ids that differ between files only by leading zeros, which would separate subjects from outcomes."""
    if len(files) == 1:
        return
    ids = pl.concat(file.subjects.unique().to_frame().with_columns(file=pl.lit(file.name)) for file in files)
    ids = ids.with_columns(key=pl.col("subject_id").str.to_lowercase().str.strip_chars_start("0"))
    alike = ids.filter(pl.col("subject_id").n_unique().over("key") > 1)
    pairs = alike.join(alike, on="key").filter(pl.col("file") < pl.col("file_right"))
    unmatched = pairs.group_by("key", "file", "file_right").agg(
        same=(pl.col("subject_id") == pl.col("subject_id_right")).any()
    )
    clashes = unmatched.filter(~pl.col("same")).sort("file", "file_right")
    if clashes.height:
        raise harness.InputError(
            f"{clashes['file'][0]} and {clashes['file_right'][0]} have subject ids that differ only in leading zeros "
            "or letter case; write them alike"
        )
