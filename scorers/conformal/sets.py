"""A sample's prediction sets, with each subject's loss and set size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

import harness

from ..calls import failed
from .rule import Bools, Floats, class_thresholds, thresholds

OVERALL = "overall"
PER_CLASS = "per_class"


@dataclass(frozen=True)
class Fold:
    """The subjects that one calibration serves. A holdout has one."""

    number: int | None
    serves: Bools
    scores: Floats
    """Of the calibration subjects, as is `truth`."""
    truth: Bools

    def thresholds(self, alphas: Sequence[float], rule: str = OVERALL) -> Floats:
        """Alphas × classes."""
        if rule == PER_CLASS:
            return class_thresholds(self.scores, self.truth, alphas)
        return np.repeat(thresholds(self.scores, self.truth, alphas)[:, None], self.truth.shape[1], axis=1)


def folds_of(sample: harness.Sample) -> list[Fold]:
    held = sample.calibration
    if held is None or not (labelled := held.truth.any(axis=1)).any():
        raise harness.Inestimable("there are no calibration patients; give the split a development part")
    rows = {number: labelled & (held.folds == number) for number in np.unique(sample.folds).tolist()}
    return [Fold(n or None, sample.folds == n, held.predictions[own], held.truth[own]) for n, own in rows.items()]


def conformal_sets(sample: harness.Sample, alphas: Sequence[float], rule: str = OVERALL) -> Iterator[Bools]:
    """For each alpha, subjects × classes: the classes in each set. A failure has none."""
    folds = folds_of(sample)
    fold_of = np.argmax([fold.serves for fold in folds], axis=0)
    for by_fold in np.stack([fold.thresholds(alphas, rule) for fold in folds], axis=1):
        yield sample.predictions >= by_fold[fold_of]


def losses(sample: harness.Sample, sets: Bools) -> Floats:
    """The share of each subject's true classes that their set lacks: 1 for a failure, NaN if none is known."""
    with np.errstate(invalid="ignore"):
        return np.asarray((sample.truth & (~sets | failed(sample)[:, None])).sum(axis=1) / sample.truth.sum(axis=1))


def sizes(sample: harness.Sample, sets: Bools) -> Floats:
    """The number of classes in each set. A failure rules nothing out, so it counts as the full set."""
    return np.where(failed(sample), len(sample.classes), sets.sum(axis=1)).astype(np.float64)
