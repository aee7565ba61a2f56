"""The report's calibration plot and decision curve."""

import math
from collections.abc import Mapping
from typing import Any

import harness

from .colours import BLUE, GREY, INK, PALE
from .over_time_figures import IN_LINES, Records, leaders

_SPREAD_HEIGHT = 0.15
"""Of the tallest bar under a calibration curve, as a share of the axis."""


def _percent(field: str, title: str, highest: float) -> dict[str, Any]:
    scale = {"domain": [0, highest], "nice": False}
    axis = {"format": ".1~%", "tickCount": 5}
    return {"field": field, "type": "quantitative", "title": title, "scale": scale, "axis": axis}


def calibration_figure(records: Mapping[str, Records]) -> harness.Figure:
    models, note = leaders(records, "calibration_curve")
    points = [record for record in records["calibration_curve"] if record["model"] in models]
    bars = [record for record in records["risk_spread"] if record["model"] in models]
    highest = max(*(bar["to"] for bar in bars), *(point["observed"] for point in points))
    highest = min(1, math.ceil(20 * highest - 1e-9) / 20)
    rows = [{"model": model, "part": "diagonal", "x": end, "y": end} for model in models for end in (0, highest)]
    for point in points:
        place = {"x": point["predicted"], "y": point["observed"], "low": point["low"], "high": point["high"]}
        rows.append({"model": point["model"], "part": "curve" if point["smooth"] else "group", **place})
    for bar in bars:
        tallest = max(other["share"] for other in bars if other["model"] == bar["model"])
        height = _SPREAD_HEIGHT * highest * bar["share"] / tallest
        rows.append({"model": bar["model"], "part": "spread", "x": bar["from"], "to": bar["to"], "y": height})

    x = _percent("x", "Predicted risk", highest)
    y = _percent("y", "Observed risk", highest)
    ends = {"y": y | {"field": "low"}, "y2": {"field": "high"}}

    def layer(part: str, mark: dict[str, Any], **encoding: Any) -> dict[str, Any]:
        only = [{"filter": {"field": "part", "equal": part}}]
        return {"transform": only, "mark": mark | {"clip": True}, "encoding": {"x": x, "y": y, **encoding}}

    layers = [
        layer("curve", {"type": "area", "color": PALE}, **ends),
        layer("spread", {"type": "rect", "color": GREY, "opacity": 0.6}, x2={"field": "to"}, y2={"datum": 0}),
        layer("diagonal", {"type": "line", "color": INK, "strokeWidth": 1, "strokeDash": [4, 3]}),
        layer("curve", {"type": "line", "color": BLUE}),
        layer("group", {"type": "rule", "color": BLUE}, **ends),
        layer("group", {"type": "circle", "color": BLUE, "opacity": 1}),
    ]
    chart = {
        "title": {"subtitle": f"By day {records['tasks'][0]['horizon_days']:,.0f}. Dashed: perfect calibration"},
        "data": {"values": rows},
        "facet": {"field": "model", "type": "nominal", "title": None, "sort": models, "header": IN_LINES},
        "columns": 2 if len(models) == 4 else 3,
        "spec": {"layer": layers, "width": 220, "height": 220},
        "resolve": {"axis": {"x": "independent"}},
    }
    table = [
        {
            "Model": point["model"],
            "Patients": f"{point['patients']:,}",
            "Predicted risk": f"{point['predicted']:.3f}",
            "Observed risk": f"{point['observed']:.3f}",
            "95% interval": f"{point['low']:.3f} to {point['high']:.3f}",
        }
        for point in points
    ]
    patients = {point["model"]: point["patients"] for point in points}
    counts = ", ".join(f"{patients[model]:,} for {model}" for model in models)
    if len(set(patients.values())) == 1:
        counts = f"{patients[models[0]]:,}"
    caption = (
        "The risk seen in patients who were given each predicted risk, with its 95% interval. Below the diagonal, the "
        f"model overstates risk. Grey bars show the spread of its predictions. Only answered cases count: {counts}."
    )
    if not all(point["smooth"] for point in points):
        caption += " A model that gives many patients the same answer has a point for each common answer."
    return harness.Figure("calibration", "Calibration", caption + note, chart, table)


def decision_figure(records: Mapping[str, Records]) -> harness.Figure:
    models, note = leaders(records, "decision_curve")
    points = [record for record in records["decision_curve"] if record["model"] in models]
    treat_all = {point["threshold"]: point["treat_all"] for point in points}
    highest = 1.05 * max(*treat_all.values(), *(point["net_benefit"] for point in points), 1e-3)
    lines = [{key: point[key] for key in ("model", "threshold", "net_benefit")} for point in points]
    plans = [{"plan": "Treat all", "threshold": at, "net_benefit": benefit} for at, benefit in treat_all.items()]
    plans += [{"plan": "Treat none", "threshold": at, "net_benefit": 0} for at in (0, max(treat_all))]

    x = _percent("threshold", "Threshold: the risk above which one would treat", max(treat_all))
    scale = {"domain": [-0.15 * highest, highest], "nice": False}
    y = {"field": "net_benefit", "type": "quantitative", "title": "Net benefit", "scale": scale}
    at = {"x": x, "y": y | {"axis": {"tickCount": 6}}}
    colour = {"field": "model", "type": "nominal", "scale": {"domain": models}, "legend": {"columns": 3}}
    dashes = {"field": "plan", "type": "nominal", "scale": {"range": [[6, 3], [2, 2]]}}
    layers = [
        {
            "data": {"values": plans},
            "mark": {"type": "line", "color": INK, "strokeWidth": 1.2, "clip": True},
            "encoding": at | {"strokeDash": dashes},
        },
        {"mark": {"type": "line", "clip": True}, "encoding": at | {"color": colour}},
    ]
    subtitle = f"By day {records['tasks'][0]['horizon_days']:,.0f}. Failures penalised"
    chart = {"title": {"subtitle": subtitle}, "data": {"values": lines}, "layer": layers, "width": 440, "height": 250}
    table = {at: {"Threshold": f"{at:.1%}", "Treat all": f"{benefit:z.3f}"} for at, benefit in treat_all.items()}
    for point in points:
        table[point["threshold"]][f"With {point['model']}"] = f"{point['net_benefit']:z.3f}"
    caption = (
        "A model helps a decision only at thresholds where its line is above both treating all and treating none. "
        "A net benefit of 0.05 is worth treating 5 more of 100 patients rightly, and none more in vain."
    )
    return harness.Figure("decision", "Decision curve", caption + note, chart, list(table.values()))
