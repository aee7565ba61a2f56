"""The Pareto frontiers of score against cost and against time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from harness.plugin.scorer import on_leaderboard
from harness.stages.score.estimates import Estimate
from harness.stages.score.scorer_tables import cost_of
from harness.stages.score.task_scores import EstimateTable, TaskScores
from harness.store.leaderboards import NEGLIGIBLE_COST_USD
from harness.store.records.scores import FrontierChances
from harness.store.upgrades import Conventions


def undominated(scores: NDArray[np.float64], costs: NDArray[np.float64]) -> NDArray[np.float64]:
    """By model and resample: 1 unless another model is as good and as cheap, and better in one of the two.

    Higher scores are better. A model of unknown cost (NaN) gets NaN, and dominates no other.
    """
    on_frontier = np.full(scores.shape, np.nan)
    for model in np.flatnonzero(~np.isnan(costs)):
        best_of_cheaper = scores[costs < costs[model]].max(axis=0, initial=-np.inf)
        best_at_same_cost = scores[costs == costs[model]].max(axis=0)
        on_frontier[model] = (scores[model] > best_of_cheaper) & (scores[model] >= best_at_same_cost)
    return on_frontier


def costs_that_matter(costs: NDArray[np.float64]) -> NDArray[np.float64]:
    """With those that are too small to matter as 0, so that a local model's timing does not move the frontier."""
    return np.where(costs < NEGLIGIBLE_COST_USD, 0, costs)


def frontier_chances(table: EstimateTable, tasks: Sequence[TaskScores]) -> Iterator[FrontierChances]:
    """How often, across the resamples, each model is the best and is on each frontier. Costs are held fixed."""
    samples = defaultdict(list)
    for scores in tasks:
        for entry in scores.task.entries:
            samples[entry.model, entry.evidence].append(scores.sample(entry))
    by_condition = defaultdict(list)
    for tags, estimate in table.scored:
        if not on_leaderboard(tags, table.ranking.name):
            continue
        own = samples[tags["model"], tags["evidence"]]
        cost = cost_of(own, tasks[0].metrics)
        record: FrontierChances = {
            "task": tags["task"],
            "model": tags["model"],
            "evidence": tags["evidence"],
            "cost_per_prediction_usd": cost.usd_per_prediction,
            "median_seconds": cost.median_seconds,
            "best_probability": None,
            "cost_probability": None,
            "time_probability": None,
            "simulated": table.simulated,
        }
        has_answered = any((sample.repetitions["status"] == "accepted").any() for sample in own)
        if has_answered and estimate.value is not None:
            by_condition[tags["evidence"]].append((record, estimate))
        else:
            yield record
    for rivals in by_condition.values():
        yield from _with_probabilities(rivals, table.ranking.scorer.higher_is_better, tasks[0].task.conventions)


def _with_probabilities(
    rivals: list[tuple[FrontierChances, Estimate]], higher_is_better: bool, conventions: Conventions
) -> Iterator[FrontierChances]:
    records = [record for record, _ in rivals]
    scores = np.array([estimate.resampled for _, estimate in rivals])
    scores = scores[:, ~np.isnan(scores).any(axis=0)] * (1 if higher_is_better else -1)
    is_best = scores == scores.max(axis=0)
    best = is_best / is_best.sum(axis=0)  # a tie is shared
    costs = np.array([record["cost_per_prediction_usd"] for record in records], dtype=float)
    on_cost = undominated(scores, costs_that_matter(costs) if conventions.equates_small_costs else costs)
    on_time = undominated(scores, np.array([record["median_seconds"] for record in records], dtype=float))
    for position, record in enumerate(records):
        yield {
            **record,
            "best_probability": _mean(best[position]),
            "cost_probability": _mean(on_cost[position]),
            "time_probability": _mean(on_time[position]),
        }


def _mean(values: NDArray[np.float64]) -> float | None:
    return float(values.mean()) if len(values) and not np.isnan(values).any() else None
