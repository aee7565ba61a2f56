"""Scores against the number of repetitions, and against the share of the development patients."""

from collections.abc import Sequence

from harness.plugin.scorer import Figure
from harness.stages.report import tables, words
from harness.stages.report.drawing import INK, Spec, chance_line, colour, number
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.trends import learning_findings, pairs_by_share, repetition_findings, shares_of
from harness.store.records.fields import Record

MAX_LINES = 8
_SHARE = "Share of the development patients, %"


def repetitions(board: ShownLeaderboard) -> Figure:
    points = board.in_order(board.ranked("repetitions"))
    (unit, per) = board.cost_unit
    costs = [None if p["cost_per_prediction_usd"] is None else p["cost_per_prediction_usd"] * unit for p in points]
    table = [
        {"Model": point["model"], "Repetitions": str(point["repetitions"])}
        | tables.estimate(board, point, board.metric["label"])
        | {"Against all the repetitions": words.score(point["difference"], signed=True)}
        | {"Its interval": words.interval(point["difference_low"], point["difference_high"], signed=True)}
        | {f"Cost {per}": words.usd(cost)}
        for point, cost in zip(points, costs, strict=True)
    ]
    scores = [_point(point["model"], point["repetitions"], point) for point in points]
    prices = [score | {"value": cost, "low": None, "high": None} for score, cost in zip(scores, costs, strict=True)]
    panels = [_lines(scores, "Repetitions", board.metric["label"]), _lines(prices, "Repetitions", f"US dollars {per}")]
    chart = (
        {"hconcat": [panel for panel in panels if panel], "spacing": 36} | _key(board, scores) if panels[0] else None
    )
    caption = (
        "From the repetitions already run: each score is the mean over several choices of that many. "
        "These intervals are not adjusted for the number of comparisons."
    )
    caption = " ".join([*repetition_findings(board), caption])
    return Figure("repetitions", "Do more repetitions pay?", caption, chart, table)


def learning(board: ShownLeaderboard) -> Figure:
    scores = board.in_order([s for share in shares_of(board) for s in board.ranked("scores", share=share)])
    table = [
        {"Model": score["model"], "Share": words.share(score["share"])}
        | tables.estimate(board, score, board.metric["label"])
        for score in scores
    ]
    points = [_point(score["model"], 100 * score["share"], score) for score in scores]
    chart = _lines(points, _SHARE, board.metric["label"], chance=board.chance, width=560)
    caption = (
        "Each model is fitted on a share of the development patients, and tested on the same patients every time. "
        "Repeats are averaged. The intervals take those fits as given."
    )
    return Figure("learning", "Learning curves", caption, chart and chart | _key(board, points), table)


def learning_differences(board: ShownLeaderboard) -> Figure:
    pairs = pairs_by_share(board)
    table = [
        {"Comparison": f"{pair['model']} − {pair['baseline']}", "Share": words.share(pair["share"])}
        | tables.difference(board, pair)
        | {"Clear": "yes" if pair["clear"] else "no"}
        for pair in pairs
    ]
    points = [
        _point(words.minus(p, board.short_names), 100 * p["share"], {**p, "value": p["difference"]}) for p in pairs
    ]
    chart = _lines(points, _SHARE, f"Difference in {board.metric['label']}", width=560)
    if chart:
        zero = {"data": {"values": [{"value": 0}]}, "mark": {"type": "rule", "color": INK}}
        chart["layer"].insert(0, zero | {"encoding": {"y": chart["layer"][-1]["encoding"]["y"]}})
        chart |= _key(board, points)
    caption = "A difference is clear only if its adjusted interval misses zero; the shares are a family of their own."
    caption = " ".join([*learning_findings(board), caption])
    return Figure("learning-differences", "Paired differences along the learning curves", caption, chart, table)


def _point(line: str, x: float, score: Record) -> Spec:
    return {"model": line, "x": x} | {name: score[name] for name in ("value", "low", "high")}


def _names(points: Sequence[Spec]) -> list[str]:
    return list(dict.fromkeys(point["model"] for point in points))


def _key(board: ShownLeaderboard, points: Sequence[Spec]) -> Spec:
    first = f". The first {MAX_LINES} are drawn" if len(_names(points)) > MAX_LINES else ""
    return {"title": {"subtitle": f"Failures penalised. Bars are {board.interval_name}s{first}"}}


def _lines(points: list[Spec], across: str, up: str, chance: float | None = None, width: int = 380) -> Spec | None:
    names = _names(points)[:MAX_LINES]
    points = [point for point in points if point["model"] in names and point["value"] is not None]
    if not points:
        return None
    places = sorted({point["x"] for point in points})
    step = 4 * (places[-1] - places[0]) / width  # the lines stand four pixels apart, so that their bars show
    points = [p | {"x": p["x"] + step * (names.index(p["model"]) - (len(names) - 1) / 2)} for p in points]
    x = number("x", title=across, scale={"zero": False, "nice": False, "padding": 12})
    x["axis"] = {
        "values": places,
        "format": ".4~g",
        "labelOverlap": "greedy",
        "labelSeparation": 4,
        "labelFlush": False,
    }
    y = number("value", title=up, scale={"zero": points[0]["low"] is None}, axis={"tickCount": 6})
    at = {"x": x, "y": y, "color": colour("model", names, legend={"columns": 4})}
    layers = [
        *chance_line(chance, y, width),
        {
            "mark": {"type": "rule", "opacity": 0.5},
            "encoding": at | {"y": y | {"field": "low"}, "y2": {"field": "high"}},
        },
        {"mark": "line", "encoding": at},
        {"mark": {"type": "circle", "size": 45, "opacity": 1}, "encoding": at},
    ]
    return {"data": {"values": points}, "layer": layers, "width": width, "height": 250}
