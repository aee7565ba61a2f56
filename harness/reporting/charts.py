"""The report's charts: Vega-Lite specifications, drawn as SVG with no browser and no network."""

import math
from typing import Any

from . import words
from .boards import Board, Record, is_clear
from .drawing import FAINT as _FAINT
from .drawing import INK as _INK
from .drawing import STRONG as _STRONG
from .drawing import Spec
from .words import short as _short

MAX_PAIRS = 45
_WIDTH, _HEIGHT = 380, 270


def pareto(board: Board, measure: str) -> Spec | None:
    """Score against `cost` or `seconds`, or `None` if no model has both."""
    title, x_title, unit = "Score against time", "Median seconds per repetition (log scale)", 1
    if measure == "cost":
        unit, per = board.cost_unit
        title, x_title = "Score against cost", f"Cost {per}, US dollars (log scale)"
    elif all((row.seconds or 0) < 0.1 for row in board.rows):
        x_title, unit = "Median milliseconds per repetition (log scale)", 1000
    frontier, states = board.frontier(measure), ["On the Pareto frontier", "Off the frontier"]
    points = [
        {"model": _short(row.model), "x": getattr(row, measure) * unit, "state": states[row.model not in frontier]}
        | {name: row.score[name] for name in ("value", "low", "high")}
        for row in board.scored
        if getattr(row, measure) and not row.all_failed
    ]
    if not points:
        return None
    chance = board.metric["chance"]
    powers = [math.log10(point["x"]) for point in points]
    left, right = (math.floor(min(powers) - 0.1), math.ceil(max(powers) + 0.1 + (max(powers) - min(powers)) / 6))
    heights = [y for p in points for y in (p["value"], p["low"], p["high"], chance) if y is not None]
    margin = (max(heights) - min(heights)) * 0.08 or 0.05
    bottom, top = min(heights) - margin, max(heights) + margin
    _place_labels(points, (left, right), (bottom, top))

    ticks = [10.0**power for power in range(left, right + 1, 1 + (right - left) // 6)]
    plain = "format(datum.value, ',.12~f')"
    x = _number("x", title=x_title, scale={"type": "log", "domain": [10.0**left, 10.0**right], "nice": False})
    x["axis"] = {
        "values": ticks,
        "labelExpr": plain,
        "labelFlush": False,
        "labelOverlap": "greedy",
        "labelSeparation": 8,
    }
    y = _number("value", title=board.metric["label"], scale={"domain": [bottom, top], "nice": False})
    y["axis"] = {"tickCount": 6}
    colour = _colour(states)
    line = {"type": "line", "interpolate": "step-after", "color": _STRONG, "strokeDash": [4, 3], "strokeWidth": 1}
    label = {"type": "text", "align": {"expr": "datum.dx < 0 ? 'right' : 'left'"}, "fontSize": 12, "color": _INK}
    label |= {"dx": {"expr": "datum.dx"}, "dy": {"expr": "datum.dy"}}
    layers: list[Spec] = [
        {"transform": [{"filter": {"field": "state", "equal": states[0]}}], "mark": line, "encoding": {"x": x, "y": y}},
        {"mark": "rule", "encoding": {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}, "color": colour}},
        {"mark": {"type": "circle", "size": 90, "opacity": 1}, "encoding": {"x": x, "y": y, "color": colour}},
        {"mark": label, "encoding": {"x": x, "y": y, "text": {"field": "model"}}},
    ]
    if chance is not None:
        word = {
            "type": "text",
            "text": "chance",
            "x": _WIDTH - 3,
            "align": "right",
            "dy": -6,
            "color": _FAINT,
            "fontSize": 10,
        }
        at_chance = {"data": {"values": [{"value": chance}]}, "encoding": {"y": y}}
        layers = [at_chance | {"mark": {"type": "rule", "color": "#c3c9cf"}}, at_chance | {"mark": word}, *layers]
    return _draw(board, title, "Bars are 95% intervals", points, layers, _WIDTH, _HEIGHT)


def differences(board: Board) -> Spec | None:
    """The paired differences between models, or `None` if there are none."""
    pairs = [pair for pair in board.comparisons if pair["difference"] is not None]
    if len(pairs) > MAX_PAIRS:
        pairs = [pair for pair in pairs if pair["model"] == pairs[0]["model"]]
    labels = [f"{_short(pair['model'])} − {_short(pair['baseline'])}" for pair in pairs]
    return _forest(board, "Paired differences", pairs, labels)


def gains(board: Board) -> Spec | None:
    """Each model's gain from further evidence, or `None` if there is none to draw."""
    pairs = [pair for pair in board.gains if pair["difference"] is not None]
    labels = [f"{_short(pair['model'])}: {words.added(pair)}" for pair in pairs]
    return _forest(board, "Gain from adding evidence", pairs, labels)


def _forest(board: Board, title: str, pairs: list[Record], labels: list[str]) -> Spec | None:
    if not pairs:
        return None
    states = ["Clear difference", "No clear difference"]
    rows = [
        {"row": row, "pair": labels[row], "state": states[not is_clear(pair)]}
        | {name: pair[name] for name in ("difference", "low", "high", "adjusted_low", "adjusted_high")}
        for row, pair in enumerate(pairs)
    ]
    x = _number("difference", title=f"Difference in {board.metric['label']}", axis={"tickCount": 7})
    y = {"field": "row", "type": "ordinal", "axis": None}
    shared = {"y": y, "color": _colour(states)}

    def bar(prefix: str, width: float) -> Spec:
        ends = {"x": x | {"field": f"{prefix}low"}, "x2": {"field": f"{prefix}high"}}
        return {"mark": {"type": "rule", "strokeWidth": width}, "encoding": shared | ends}

    name = {"type": "text", "align": "right", "x": -12, "fontSize": 12, "color": _INK}
    layers: list[Spec] = [
        {"data": {"values": [{"difference": 0}]}, "mark": {"type": "rule", "color": _INK}, "encoding": {"x": x}},
        bar("adjusted_", 1.2),
        bar("", 4),
        {"mark": {"type": "circle", "size": 110, "opacity": 1}, "encoding": shared | {"x": x}},
        {"mark": name, "encoding": {"y": y, "text": {"field": "pair"}}},
    ]
    key = "Thick bars are 95% intervals; thin bars are adjusted for " + words.plural(pairs[0]["family"], "comparison")
    return _draw(board, title, key, rows, layers, 520, 26 * len(rows))


def _place_labels(points: list[Spec], x_powers: tuple[int, int], y_range: tuple[float, float]) -> None:
    """Put each label at the nearest place beside its point that no bar, other label or edge is in the way of."""

    def across(point: Spec) -> float:
        return (math.log10(point["x"]) - x_powers[0]) / (x_powers[1] - x_powers[0]) * _WIDTH

    def down(value: float) -> float:
        return (y_range[1] - value) / (y_range[1] - y_range[0]) * _HEIGHT

    taken = [(-math.inf, 0.0, -math.inf, math.inf)]  # left, right, top, bottom
    for point in points:
        ends = [down(point[name]) for name in ("value", "low", "high") if point[name] is not None]
        taken.append((across(point) - 5, across(point) + 5, min(ends) - 3, max(ends) + 3))
    for point in sorted(points, key=lambda point: -point["value"]):
        x, y, width = across(point), down(point["value"]), 6.4 * len(point["model"])
        places = [(dx, sign * dy) for dy in range(9, 70, 7) for sign in (-1, 1) for dx in (8, -8)]
        boxes = [
            (x + min(dx, dx + width * dx / 8), x + max(dx, dx + width * dx / 8), y + dy - 6, y + dy + 6)
            for dx, dy in places
        ]
        clashes = [sum(a[0] < b[1] and b[0] < a[1] and a[2] < b[3] and b[2] < a[3] for b in taken) for a in boxes]
        best = clashes.index(min(clashes))
        point["dx"], point["dy"] = places[best]
        taken.append(boxes[best])


def _draw(board: Board, title: str, key: str, rows: list[Spec], layers: list[Spec], width: int, height: int) -> Spec:
    return {"title": {"subtitle": key}, "data": {"values": rows}, "layer": layers, "width": width, "height": height}


def _number(field: str, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", **more}


def _colour(states: list[str]) -> Spec:
    return {"field": "state", "type": "nominal", "scale": {"domain": states, "range": [_STRONG, _FAINT]}}
