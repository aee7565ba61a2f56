"""ROC and precision-recall curves, read on one grid so that repeats and classes can be averaged."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

import harness

from .calls import Record, Records, classes_with_both_sides, headline, leaders, worst_scores
from .colours import GREY

GRID = np.arange(101) / 100
MAX_MODELS = 8
_ROUNDING = 1e-12


def curve_tables(repeats: Sequence[harness.Sample]) -> dict[str, list[Record]]:
    """The mean curves over the repeats, and over the classes if there are more than two."""
    curves = []
    for sample in repeats:
        known = headline(sample)
        scores = worst_scores(sample)[known]
        truth = sample.truth[known]
        weights = sample.weights[known]
        curves += [
            _curves(scores[:, column], truth[:, column], weights) for column in classes_with_both_sides(sample, known)
        ]
    if not curves:
        return {}
    recall, precision = np.mean(curves, axis=0).round(4)
    roc = [(0.0, 0.0)] * bool(recall[0]) + _corners(recall)
    return {
        "roc": [{"false_positive_rate": x, "recall": y} for x, y in roc],
        "precision_recall": [{"recall": x, "precision": y} for x, y in _corners(precision)],
    }


def _curves(
    scores: NDArray[np.float64], positive: NDArray[np.bool_], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Recall at each false positive rate of the grid, and precision at the first threshold to reach each recall."""
    rank = np.unique(-scores, return_inverse=True)[1]
    tp, fp = (np.bincount(rank, weights * side).cumsum() for side in (positive, ~positive))
    recall = tp / tp[-1]
    roc = np.interp(GRID + _ROUNDING, np.append(0, fp / fp[-1]), np.append(0, recall))
    reached = np.searchsorted(recall, np.maximum(GRID - _ROUNDING, _ROUNDING))
    return np.array([roc, tp[reached] / (tp + fp)[reached]])


def _corners(heights: NDArray[np.float64]) -> list[tuple[float, float]]:
    """The grid's points, less those inside a straight stretch."""
    bends = np.concatenate([[True], np.abs(np.diff(heights, 2)) > _ROUNDING, [True]])
    return list(zip(GRID[bends].tolist(), heights[bends].tolist(), strict=True))


def curve_figures(records: Records) -> list[harness.Figure]:
    mean = " Each is the mean over the repeats of the split, and over the classes if there are more than two."
    figures = []
    for table, title, axes, caption in (
        (
            "roc",
            "ROC curves",
            {"false_positive_rate": "False positive rate (1 − specificity)", "recall": "Recall (sensitivity)"},
            "A better model's curve is nearer the top left. The dashed line is guessing.",
        ),
        (
            "precision_recall",
            "Precision-recall curves",
            {"recall": "Recall (sensitivity)", "precision": "Precision"},
            "A better model's curve is nearer the top right. Guessing is level, at the share of patients in the class.",
        ),
    ):
        models, note = leaders(records, table, "auc", MAX_MODELS)
        if models:
            chart = _chart(models, axes, diagonal=table == "roc")
            figures.append(harness.Figure(table, title, caption + mean + note, chart))
    return figures


def _chart(models: dict[str, list[Record]], axes: dict[str, str], *, diagonal: bool) -> Record:
    x, y = axes
    points = [
        {"model": model, "x": row[x], "y": row[y], "step": step}
        for model, rows in models.items()
        for step, row in enumerate(rows)
    ]
    position = {
        channel: {"field": channel, "type": "quantitative", "title": title, "scale": {"domain": [0, 1]}}
        | {"axis": {"tickCount": 5}}
        for channel, title in zip("xy", axes.values(), strict=True)
    }
    by_model = {
        "field": "model",
        "type": "nominal",
        "scale": {"domain": list(models)},
        "legend": {"title": None, "columns": 2},
    }
    guess = {
        "data": {"values": [{"x": 0, "y": 0}, {"x": 1, "y": 1}]},
        "mark": {"type": "line", "color": GREY, "strokeDash": [4, 3], "strokeWidth": 1},
    }
    lines = {"mark": {"type": "line", "strokeWidth": 1.8}, "encoding": {"color": by_model, "order": {"field": "step"}}}
    layers = [guess, lines] if diagonal else [lines]
    return {"data": {"values": points}, "width": 300, "height": 300, "encoding": position, "layer": layers}
