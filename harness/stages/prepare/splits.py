"""Every split of a task: holdout or folds, with calibration, learning-curve shares and permutations."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.config.study import SplitSpec, Study
from harness.errors import InputError
from harness.outcomes.label_type import LabelType
from harness.stages.prepare.holdout import seeded_uniform
from harness.store.evidence import SPLIT_TAGS

MAX_SPLITS = 100_000
MAX_ROWS = 50_000_000

_ROLES = pl.Series("role", ["development", "calibration", "test"])
_DEVELOPMENT, _CALIBRATION, _TEST, _UNUSED = range(4)
_TAG_TYPES = dict(zip(SPLIT_TAGS, [pl.Int32, pl.Int32, pl.Float64, pl.Int32], strict=True))
Roles = NDArray[np.int8]


def make_splits(
    subjects: pl.DataFrame, label_type: LabelType, developing: NDArray[np.bool_] | None, spec: SplitSpec, study: Study
) -> pl.DataFrame:
    """A row per split and subject: its tags, `role`, `position` among the subjects, and `label_from`.

    That is the position of the subject whose label it gets: its own, except in a permutation. Subjects outside the
    group `all` are always tested.
    """
    splits_per_labelling = (spec.folds or 1) * spec.repeat_count if developing is None else 1
    count = splits_per_labelling * (1 + study.permutations) + len(spec.shares) * max(
        splits_per_labelling, spec.repeat_count
    )
    if count > MAX_SPLITS or count * subjects.height > MAX_ROWS:
        raise InputError(
            f"the design has {count:,} splits of {subjects.height:,} patients, but the limit is {MAX_SPLITS:,} splits "
            f"and {MAX_ROWS:,} patients in all; use fewer permutations, repeats or shares"
        )
    tags, roles, label_sources = zip(*_Design(subjects, label_type, developing, spec, study).splits(), strict=True)
    role = np.stack(roles)
    split, position = np.nonzero(role != _UNUSED)
    return pl.DataFrame(tags, _TAG_TYPES, orient="row")[split].with_columns(
        _ROLES.gather(role[split, position]),
        position=pl.Series(position, dtype=pl.UInt32),
        label_from=pl.Series(np.stack(label_sources)[split, position], dtype=pl.UInt32),
    )


class _Design:
    def __init__(
        self,
        subjects: pl.DataFrame,
        label_type: LabelType,
        developing: NDArray[np.bool_] | None,
        spec: SplitSpec,
        study: Study,
    ):
        self.developing = developing
        self.spec = spec
        self.study = study
        self.in_group_all = (subjects["_group"] == "all").to_numpy()
        self.stratified = label_type.stratifies_folds
        self.strata = subjects[label_type.strata_column].rank("dense").fill_null(0).to_numpy()
        self.seeded_uniform = cache(
            lambda purpose: seeded_uniform(subjects["subject_id"], study.seed, purpose).to_numpy()
        )

    def splits(self) -> Iterator[tuple[tuple[float | None, ...], Roles, NDArray[np.uint32]]]:
        own = np.arange(len(self.strata), dtype=np.uint32)
        whole = list(self._divide(self.strata))
        for repeat, fold, roles in whole:
            yield (repeat, fold, 1.0, 0), roles, own
        if self.developing is not None:
            whole = [(repeat, None, whole[0][2]) for repeat in range(1, self.spec.repeat_count + 1)]
        for share in self.spec.shares:
            for repeat, fold, roles in whole:
                yield (repeat, fold, share, 0), self._keep_share(roles, share, repeat), own
        for permutation in range(1, self.study.permutations + 1):
            label_sources = self._shuffle(own, permutation)
            for repeat, fold, roles in self._divide(self.strata[label_sources]):
                yield (repeat, fold, 1.0, permutation), np.where(roles == _CALIBRATION, _UNUSED, roles), label_sources

    def _divide(self, strata: NDArray[np.uint32]) -> Iterator[tuple[int, int | None, Roles]]:
        if self.developing is not None:
            yield 1, None, self._roles(self.developing, ~self.developing | ~self.in_group_all, 1)
            return
        count = self.spec.folds or 0
        for repeat in range(1, self.spec.repeat_count + 1):
            draws = self.seeded_uniform(f"fold {repeat}")
            folds = (draws * count).astype(int)
            if self.stratified:  # the subjects of each class go to the folds in turn
                folds[np.lexsort((draws, strata))] = np.arange(len(folds)) % count
            for fold in range(count):
                yield repeat, fold + 1, self._roles(folds != fold, folds == fold, repeat)

    def _roles(self, developing: NDArray[np.bool_], tested: NDArray[np.bool_], repeat: int) -> Roles:
        roles = np.where(tested, _TEST, np.where(developing & self.in_group_all, _DEVELOPMENT, _UNUSED)).astype(np.int8)
        if self.spec.calibration:
            members = np.flatnonzero(roles == _DEVELOPMENT)
            members = members[np.argsort(self.seeded_uniform(f"calibration {repeat}")[members])]
            roles[members[: int(np.ceil(self.spec.calibration * len(members)))]] = _CALIBRATION
        if self.study.limit and not self.study.sample.controls:  # a sample is drawn first, and then limited
            candidates = np.flatnonzero(tested) if self.developing is not None else np.arange(len(roles))
            over_limit = candidates[self.study.limit :]
            roles[over_limit[roles[over_limit] == _TEST]] = _UNUSED
        return roles

    def _keep_share(self, roles: Roles, share: float, repeat: int) -> Roles:
        """Keep this share of each stratum's development subjects, and at least one. The subsets are nested."""
        roles = roles.copy()
        for stratum in np.unique(self.strata):
            members = np.flatnonzero((roles == _DEVELOPMENT) & (self.strata == stratum))
            members = members[np.argsort(self.seeded_uniform(f"share {repeat}")[members])]
            roles[members[max(1, round(share * len(members))) :]] = _UNUSED
        return roles

    def _shuffle(self, own: NDArray[np.uint32], permutation: int) -> NDArray[np.uint32]:
        """Under holdout each side is shuffled by itself, so that no test label reaches a fit."""
        generator = np.random.default_rng([self.study.seed, permutation])
        label_sources = own.copy()
        for side in [True] if self.developing is None else [self.developing, ~self.developing]:
            label_sources[self.in_group_all & side] = generator.permutation(own[self.in_group_all & side])
        return label_sources
