"""Scores set beside what they cost: the Pareto frontier, and the worth of further repetitions."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..scorer import Sample
from .board import Board
from .contest import Entry
from .estimates import Estimate
from .intervals import difference
from .sheet import Record, Sheet, score
from .tables import own_tables
from .views import Answered, made_once

_MEASURES = {"cost": "cost_per_prediction_usd", "time": "median_seconds"}
_COUNTS = (1, 2, 3, 4, 5, 7, 10, 20, 50, 100, 200, 500)
_ROTATIONS = 5


def frontier(sheet: Sheet, boards: Sequence[Board]) -> Iterator[Record]:
    """How often, across the resamples, each model is the best and is on each frontier. Costs are held fixed."""
    rivals, samples = defaultdict(list), defaultdict(list)
    for board in boards:
        for entry in board.contest.entries:
            samples[entry.model, entry.evidence].append(board.sample(entry))
    for tags, estimate in sheet.scored:
        if sheet.ranks(tags) and tags["share"] == 1:
            spent = _spent(boards[0], samples[tags["model"], tags["evidence"]])
            record = {key: tags[key] for key in ("task", "model", "evidence")}
            record |= {measure: spent.get(measure) for measure in _MEASURES.values()}
            if estimate.value is None or spent.get("failed", 0) == spent.get("predictions"):
                yield record | {f"{name}_probability": None for name in ("best", *_MEASURES)}
            else:
                rivals[tags["evidence"]].append((record, estimate))
    for lines in rivals.values():
        records, estimates = zip(*lines, strict=True)
        scores = np.array([estimate.resampled for estimate in estimates])
        scores = scores[:, ~np.isnan(scores).any(axis=0)] * (1 if sheet.ranking.scorer.higher_is_better else -1)
        best = scores == scores.max(axis=0)
        shares = {"best": best / best.sum(axis=0)}
        for name, measure in _MEASURES.items():
            shares[name] = _undominated(scores, np.array([record[measure] for record in records], dtype=float))
        for position, record in enumerate(records):
            means = {name: share[position].mean() if share.size else np.nan for name, share in shares.items()}
            yield record | {f"{name}_probability": None if np.isnan(p) else float(p) for name, p in means.items()}


def _undominated(scores: NDArray[np.float64], costs: NDArray[np.float64]) -> NDArray[np.float64]:
    """By model and resample: 1 unless another is as good and as cheap, and better in one. NaN for an unknown cost."""
    on = np.full(scores.shape, np.nan)
    for model in np.flatnonzero(~np.isnan(costs)):
        cheaper, level = (
            scores[rivals].max(axis=0, initial=-np.inf) for rivals in (costs < costs[model], costs == costs[model])
        )
        on[model] = (scores[model] > cheaper) & (scores[model] >= level)
    return on


def repetition_curves(board: Board) -> Callable[[], Iterator[Record]]:
    """Add the estimates to the board. The function that is returned gives their records once they are resampled."""
    points: list[tuple[Record, Estimate, Estimate]] = []
    for entry in board.contest.entries:
        made = entry.repetitions["repetition"].n_unique()
        whole = board.estimate(entry, board.metrics[0], "penalised")
        for count in [*(count for count in _COUNTS if count < made), made] if made > 1 else []:
            first = entry.repetitions.filter(pl.col("repetition").rank("dense") <= count)
            cost = _spent(board, [replace(board.sample(entry), repetitions=made_once(first))]).get(_MEASURES["cost"])
            tags = board.tags(entry, board.metrics[0], "penalised") | {"repetitions": count, _MEASURES["cost"]: cost}
            points.append((tags, whole if count == made else _with_fewer(board, entry, count, made), whole))

    def records() -> Iterator[Record]:
        for tags, fewer, whole in points:
            gap = difference(fewer, whole, 1)
            yield (
                tags
                | score(fewer)
                | {"difference": gap["difference"]}
                | {f"difference_{end}": gap[end] for end in ("low", "high")}
            )

    return records


def _with_fewer(board: Board, entry: Entry, count: int, made: int) -> Estimate:
    """The mean over several choices of `count` repetitions, each treated as one more repeat of the split."""
    starts = np.linspace(0, made, min(made, _ROTATIONS), endpoint=False).astype(int)
    number = pl.col("repetition").rank("dense").cast(pl.Int64) - 1
    rows = pl.concat(
        entry.repetitions.filter((number - start) % made < count).with_columns(pl.col("repeat") * _ROTATIONS + turn)
        for turn, start in enumerate(starts)
    )
    views = Answered(board.contest, entry, rows).views(board.contest.groups["all"])
    return board.on(board.metrics[0], views["penalised"])


def _spent(board: Board, samples: Sequence[Sample]) -> Record:
    """The `execution` record of these samples' predictions together."""
    apart = (s.repetitions.with_columns(subject_id=f"{n} " + pl.col("subject_id")) for n, s in enumerate(samples))
    sample = samples[0] if len(samples) == 1 else replace(samples[0], repetitions=pl.concat(apart))
    return next((record for m in board.metrics if m.name == "execution" for _, record in own_tables(m, sample)), {})
