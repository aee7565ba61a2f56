"""The single-label subjects whom the model was not fitted on, and whether a calibration carries over among them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

import harness

from .rule import Bools, Floats, rank, thresholds

LEVEL = 0.01
"""The highest probability of a false alarm, for one model and alpha, if the subjects are exchangeable."""
MOST_COHORTS = 50
HOLDS = "holds"
BY_CHANCE = "above alpha, within chance"
BROKEN = "does not transfer"
TOO_MANY_FAILED = "too many cases failed"


@dataclass(frozen=True)
class Pool:
    scores: Floats
    truth: Bools
    calls: Bools
    cohorts: pl.Series | None
    """By `split.by`, else by `dataset`."""

    @classmethod
    def of(cls, sample: harness.Sample) -> Self:
        # Under cross-validation every subject is tested, so the calibration rows would count some twice.
        parts = [sample, *([sample.calibration] if sample.calibration and not sample.folds.any() else [])]
        truth = np.concatenate([part.truth for part in parts])
        single = truth.sum(axis=1) == 1
        column = sample.split_by or "dataset"
        cohorts = None
        if all(column in part.facts.columns for part in parts):
            cohorts = pl.concat(part.facts[column].cast(pl.String) for part in parts).filter(single)
        scores = np.concatenate([part.predictions for part in parts])
        calls = np.concatenate([part.calls for part in parts]) & ~np.isnan(scores)
        return cls(scores[single], truth[single], calls[single], cohorts)


def leave_one_cohort_out(pool: Pool, alphas: list[float]) -> list[dict[str, Any]]:
    """Each of the largest cohorts, tested under a calibration on all the other subjects."""
    if pool.cohorts is None or pool.cohorts.n_unique() < 2:
        return []
    sizes = pool.cohorts.drop_nulls().rename("name").value_counts()
    names = sizes.sort("count", "name", descending=[True, False])["name"].head(MOST_COHORTS)
    true_scores = pool.scores[pool.truth]
    records = []
    for name in names:
        tested = pool.cohorts.eq_missing(name).to_numpy()
        others = true_scores[~tested, None]
        scores = pool.scores[tested]
        for alpha, cut in zip(alphas, thresholds(others, np.ones(others.shape, bool), alphas), strict=True):
            record = {"cohort": name, "threshold": cut, "set_size": (~(scores < cut)).sum(axis=1).mean()}
            records.append(record | check_transfer(true_scores[tested], cut, alpha, len(others), len(names)))
    return records


def check_transfer(
    true_scores: Floats, threshold: float, alpha: float, calibrated: int, family: int = 1
) -> dict[str, Any]:
    """Whether chance explains the misses among these single-label subjects, in one of `family` such checks.

    If they are exchangeable with the n calibration subjects, the number below the k-th smallest calibration score
    is beta-binomial(k, n + 1 − k). That allows for luck on both sides, and ties only make misses fewer.
    """
    subjects = len(true_scores)
    misses = int((~(true_scores >= threshold)).sum())
    k = rank(alpha, calibrated)
    p_value = None
    verdict = HOLDS if misses / subjects <= alpha else TOO_MANY_FAILED
    if threshold > 0:
        p_value = _at_least(misses, subjects, k, calibrated)
        if verdict != HOLDS:
            verdict = BROKEN if p_value < LEVEL / family else BY_CHANCE
    counts = {"calibration": calibrated, "subjects": subjects}
    return {"alpha": alpha, **counts, "fnr": misses / subjects, "p_value": p_value, "verdict": verdict}


def breach(record: dict[str, Any]) -> str:
    whom = f"{record['cohort']}, when calibrated on the other cohorts" if record["cohort"] else "the test patients"
    return f"misses {record['fnr']:.1%} at alpha {record['alpha']:g} on {whom}"


def caution(record: dict[str, Any]) -> str:
    return f"The guarantee did not transfer between the study's cohorts: the model {breach(record)}."


def _at_least(misses: int, subjects: int, k: int, calibrated: int) -> float:
    from scipy.special import betaln

    count = np.arange(misses, subjects + 1)
    ways = -np.log(subjects + 1) - betaln(count + 1, subjects - count + 1)
    chances = betaln(count + k, subjects - count + calibrated + 1 - k) - betaln(k, calibrated + 1 - k)
    return min(1.0, float(np.exp(ways + chances).sum()))
