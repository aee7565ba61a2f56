"""Every split of a task: holdout or folds, with calibration, learning-curve shares and permutations."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..errors import InputError
from ..evidence import SPLIT_TAGS
from ..study import SplitSpec, Study
from .split import draw

MAX_SPLITS = 100_000
MAX_ROWS = 50_000_000

_ROLES = pl.Series("role", ["development", "calibration", "test"])
_DEVELOPMENT, _CALIBRATION, _TEST, _UNUSED = range(4)
_TAG_TYPES = dict(zip(SPLIT_TAGS, [pl.Int32, pl.Int32, pl.Float64, pl.Int32], strict=True))
Roles = NDArray[np.int8]


def make_splits(
    subjects: pl.DataFrame, developing: NDArray[np.bool_] | None, spec: SplitSpec, study: Study
) -> pl.DataFrame:
    """A row per split and subject: its tags, `role`, `position` among the subjects, and the `donor` of its label.

    The donor is the subject itself, except in a permutation. Subjects outside the group `all` are always tested.
    """
    once = (spec.folds or 1) * spec.rounds if developing is None else 1
    count = once * (1 + study.permutations) + len(spec.shares) * max(once, spec.rounds)
    if count > MAX_SPLITS or count * subjects.height > MAX_ROWS:
        raise InputError(
            f"the design has {count:,} splits of {subjects.height:,} subjects, but the limit is {MAX_SPLITS:,} splits "
            f"and {MAX_ROWS:,} subjects in all; use fewer permutations, repeats or shares"
        )
    tags, roles, donors = zip(*_Design(subjects, developing, spec, study).splits(), strict=True)
    split, position = np.nonzero((role := np.stack(roles)) != _UNUSED)
    return pl.DataFrame(tags, _TAG_TYPES, orient="row")[split].with_columns(
        _ROLES.gather(role[split, position]),
        position=pl.Series(position, dtype=pl.UInt32),
        donor=pl.Series(np.stack(donors)[split, position], dtype=pl.UInt32),
    )


class _Design:
    def __init__(self, subjects: pl.DataFrame, developing: NDArray[np.bool_] | None, spec: SplitSpec, study: Study):
        self.developing, self.spec, self.study = developing, spec, study
        self.usual = (subjects["_group"] == "all").to_numpy()
        self.by_class = "label" in subjects.columns
        self.strata = subjects["label" if self.by_class else "event"].rank("dense").fill_null(0).to_numpy()
        self.draw = cache(lambda purpose: draw(subjects["subject_id"], study.seed, purpose).to_numpy())

    def splits(self) -> Iterator[tuple[tuple[float | None, ...], Roles, NDArray[np.uint32]]]:
        own = np.arange(len(self.strata), dtype=np.uint32)
        whole = list(self._divide(self.strata))
        for repeat, fold, roles in whole:
            yield (repeat, fold, 1.0, 0), roles, own
        if self.developing is not None:
            whole = [(repeat, None, whole[0][2]) for repeat in range(1, self.spec.rounds + 1)]
        for share in self.spec.shares:
            for repeat, fold, roles in whole:
                yield (repeat, fold, share, 0), self._thin(roles, share, repeat), own
        for permutation in range(1, self.study.permutations + 1):
            donors = self._shuffle(own, permutation)
            for repeat, fold, roles in self._divide(self.strata[donors]):
                yield (repeat, fold, 1.0, permutation), np.where(roles == _CALIBRATION, _UNUSED, roles), donors

    def _divide(self, strata: NDArray[np.uint32]) -> Iterator[tuple[int, int | None, Roles]]:
        if self.developing is not None:
            yield 1, None, self._roles(self.developing, ~self.developing | ~self.usual, 1)
            return
        count = self.spec.folds or 0
        for repeat in range(1, self.spec.rounds + 1):
            draws = self.draw(f"fold {repeat}")
            folds = (draws * count).astype(int)
            if self.by_class:  # dealt like cards, class by class
                folds[np.lexsort((draws, strata))] = np.arange(len(folds)) % count
            for fold in range(count):
                yield repeat, fold + 1, self._roles(folds != fold, folds == fold, repeat)

    def _roles(self, developing: NDArray[np.bool_], tested: NDArray[np.bool_], repeat: int) -> Roles:
        roles = np.where(tested, _TEST, np.where(developing & self.usual, _DEVELOPMENT, _UNUSED)).astype(np.int8)
        if self.spec.calibration:
            members = np.flatnonzero(roles == _DEVELOPMENT)
            members = members[np.argsort(self.draw(f"calibration {repeat}")[members])]
            roles[members[: int(np.ceil(self.spec.calibration * len(members)))]] = _CALIBRATION
        if self.study.limit:
            candidates = np.flatnonzero(tested) if self.developing is not None else np.arange(len(roles))
            late = candidates[self.study.limit :]
            roles[late[roles[late] == _TEST]] = _UNUSED
        return roles

    def _thin(self, roles: Roles, share: float, repeat: int) -> Roles:
        """Keep this share of each stratum's development subjects, and at least one. A larger share holds a smaller."""
        roles = roles.copy()
        for stratum in np.unique(self.strata):
            members = np.flatnonzero((roles == _DEVELOPMENT) & (self.strata == stratum))
            members = members[np.argsort(self.draw(f"share {repeat}")[members])]
            roles[members[max(1, round(share * len(members))) :]] = _UNUSED
        return roles

    def _shuffle(self, own: NDArray[np.uint32], permutation: int) -> NDArray[np.uint32]:
        """Under holdout each side is shuffled by itself, so that no test label reaches a fit."""
        generator, donors = np.random.default_rng([self.study.seed, permutation]), own.copy()
        for side in [True] if self.developing is None else [self.developing, ~self.developing]:
            donors[self.usual & side] = generator.permutation(own[self.usual & side])
        return donors
