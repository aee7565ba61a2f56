"""Score against cost, or against time."""

import math
import textwrap
from typing import NamedTuple

from harness.stages.report import words
from harness.stages.report.costs import hourly_rates
from harness.stages.report.drawing import FAINT, INK, STRONG, Spec, chance_line, colour, number
from harness.stages.report.label_placement import Point, place_labels
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.store.leaderboards import NEGLIGIBLE_COST_USD, Measure, Row

MAX_LABELS = 12
TITLES = {"cost": "Score against cost", "seconds": "Score against time"}
_STATES = ["On the Pareto frontier", "Off the frontier"]


class Size(NamedTuple):
    """Of the plot, in pixels."""

    width: int
    height: int


FULL = Size(380, 250)
SMALL = Size(230, 170)
"""For three charts side by side. It leaves out the shares of resamples and most of the key."""


def pareto(board: ShownLeaderboard, measure: Measure, size: Size = FULL) -> Spec | None:
    """Score against `cost` or `seconds`, or `None` if no model has both."""
    x_title = "Median seconds per repetition (log scale)"
    unit = 1
    if measure == "cost":
        unit = board.cost_unit[0]
        x_title = f"Cost {board.cost_unit[1]}, US dollars (log scale)"
    elif all((row.seconds or 0) < 0.1 for row in board.rows):
        x_title = "Median ms per repetition (log scale)"
        unit = 1000
    frontier = board.frontier(measure)
    rows = sorted((row for row in board.contenders if getattr(row, measure)), key=lambda r: r.model not in frontier)
    if not rows:
        return None
    floor = _floor(board, measure)
    points: list[Spec] = [
        {"label": _label(board, row, measure) if size == FULL else board.short_names[row.model]}
        | {"x": max(getattr(row, measure), floor) * unit, "state": _STATES[row.model not in frontier]}
        | {name: row.score[name] for name in ("value", "low", "high")}
        for row in rows
    ]
    chance = board.chance
    powers = [math.log10(point["x"]) for point in points]
    left = math.floor(min(powers) - 0.1)
    right = math.ceil(max(powers) + 0.1 + (max(powers) - min(powers)) / 6)
    heights = [y for p in points for y in (p["value"], p["low"], p["high"], chance) if y is not None]
    margin = (max(heights) - min(heights)) * 0.08 or 0.05
    bottom = min(heights) - margin
    top = max(heights) + margin

    points, unnamed = points[:MAX_LABELS], points[MAX_LABELS:]

    x = number("x", title=x_title, scale={"type": "log", "domain": [10.0**left, 10.0**right], "nice": False})
    x["axis"] = {
        "values": [10.0**power for power in range(left, right + 1, 1 + (right - left) // 6)],
        "labelExpr": "format(datum.value, ',.12~f')",
        "labelFlush": False,
        "labelOverlap": "greedy",
        "labelSeparation": 8,
    }
    y_title = board.metric["label"] + ("" if board.sign > 0 else " (lower is better)")
    y = number("value", title=y_title, scale={"domain": [bottom, top], "nice": False})
    y["axis"] = {"tickCount": 6}
    at = {"x": x, "y": y, "color": colour("state", _STATES, [STRONG, FAINT])}
    steps = {"type": "line", "interpolate": "step-after", "color": STRONG, "strokeDash": [4, 3], "strokeWidth": 1}
    layers: list[Spec] = [
        *chance_line(chance, y, size.width),
        {"data": {"values": unnamed}, "mark": {"type": "circle", "size": 16, "opacity": 0.5}, "encoding": at},
        {
            "transform": [{"filter": {"field": "state", "equal": _STATES[0]}}],
            "mark": steps,
            "encoding": {"x": x, "y": y},
        },
        {"mark": "rule", "encoding": at | {"y": y | {"field": "low"}, "y2": {"field": "high"}}},
        *_label_layers(points, (left, right), (bottom, top), size),
        {"mark": {"type": "circle", "size": 90, "opacity": 1, "stroke": "white", "strokeWidth": 0.7}, "encoding": at},
    ]
    heading = {"subtitle": _key(board, measure, rows, size)}
    return {"title": heading, "data": {"values": points}, "layer": layers, **size._asdict()}


def _floor(board: ShownLeaderboard, measure: Measure) -> float:
    """Beside a cost that matters, those that do not are drawn at one place, since the frontier takes them as equal."""
    has_larger = any((row.cost or 0) >= NEGLIGIBLE_COST_USD for row in board.contenders)
    return NEGLIGIBLE_COST_USD if measure == "cost" and has_larger else 0


def _key(board: ShownLeaderboard, measure: Measure, drawn: list[Row], size: Size) -> list[str]:
    """The lines under the title."""
    key = []
    if size == FULL:
        key.append(f"Failures penalised. Bars are {board.interval_name}s")
        if any(row.frontier_chances.get("best_probability") is not None for row in drawn):
            key.append("In brackets: the share of resamples in which it is on the frontier")
    if measure == "cost":
        key.append(hourly_rates(board))
    floor = _floor(board, measure)
    if any(getattr(row, measure) < floor for row in drawn):
        key.append(f"Costs under ${floor:g} count as equal, and are drawn there")
    if len(drawn) > MAX_LABELS:
        key.append(f"{MAX_LABELS} models are named: the frontier, then the best of the rest")
    for why, amount in (("zero", 0), ("unknown", None)):
        names = [board.short_names[row.model] for row in board.contenders if getattr(row, measure) == amount]
        if names:
            key.append(f"Not drawn, at {why} {'cost' if measure == 'cost' else 'time'}: {words.listed(names)}")
    return [line for text in key for line in textwrap.wrap(text, size.width // 5)]


def _label(board: ShownLeaderboard, row: Row, measure: str) -> str:
    share = row.frontier_chances.get("cost_probability" if measure == "cost" else "time_probability")
    return board.short_names[row.model] + ("" if share is None else f" ({words.percent(share)})")


def _label_layers(points: list[Spec], powers: tuple[int, int], heights: tuple[float, float], size: Size) -> list[Spec]:
    """The names and their leader lines, in pixels."""

    def in_pixels(point: Spec) -> Point:
        ends = (point[name] if point[name] is not None else point["value"] for name in ("value", "high", "low"))
        across = (math.log10(point["x"]) - powers[0]) / (powers[1] - powers[0]) * size.width
        return Point(across, *((heights[1] - end) / (heights[1] - heights[0]) * size.height for end in ends))

    spots = list(map(in_pixels, points))
    frontier_count = sum(point["state"] == _STATES[0] for point in points)
    labels = place_labels(spots, [point["label"] for point in points], frontier_count, *size)
    values = [label._asdict() | {"from_x": at.x, "from_y": at.y} for label, at in zip(labels, spots, strict=True)]
    end = {name: {"value": {"expr": f"datum.{name}"}} for name in ("x", "y")}
    start = {f"{name}2": {"value": {"expr": f"datum.from_{name}"}} for name in ("x", "y")}
    leader = {"mark": {"type": "rule", "strokeWidth": 0.6, "color": INK}, "encoding": end | start}
    name = {"type": "text", "fontSize": 12, "color": INK, "dx": {"expr": "datum.x < datum.from_x ? -2 : 2"}}
    name["align"] = {"expr": "datum.x < datum.from_x ? 'right' : 'left'"}
    return [
        {"data": {"values": [value for value in values if value["leader"]]}} | leader,
        {"data": {"values": values}, "mark": name, "encoding": end | {"text": {"field": "text"}}},
    ]
