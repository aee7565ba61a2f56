"""The report's figures of time-dependent AUC and of survival by risk third."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import harness

from .colours import BLUE, GREY, ORANGE

Records = list[dict[str, Any]]

THIRDS = ("High risk", "Middle risk", "Low risk")
FEWEST = 5
"""A day with fewer events before it, or fewer subjects beyond it, has no point on the AUC curve."""
MOST_MODELS = 6
AXIS_STARTS = (0.95, 0.9, 0.8, 0.0)
"""Where events are rare, the thirds' curves would lie on top of each other on an axis from zero."""
IN_LINES = {"labelExpr": "length(datum.value) > 30 ? split(datum.value, '/') : datum.value"}
_DAY = {
    "field": "day",
    "type": "quantitative",
    "title": "Days after the landmark",
    "axis": {"tickCount": 5},
    "scale": {"nice": False},
}


def auc_figure(records: Mapping[str, Records]) -> harness.Figure:
    models, note = leaders(records, "auc_curve")
    points = [{key: r[key] for key in ("model", "day", "auc")} for r in records["auc_curve"] if r["model"] in models]
    y = {"field": "auc", "type": "quantitative", "title": "AUC", "scale": {"zero": False}, "axis": {"tickCount": 6}}
    colour = {"field": "model", "type": "nominal", "scale": {"domain": models}, "legend": {"columns": 4}}
    chance = {"type": "rule", "color": GREY, "strokeDash": [4, 3]}
    layers = [
        {"data": {"values": [{"auc": 0.5}]}, "mark": chance, "encoding": {"y": y}},
        {
            "mark": {"type": "line", "point": len(points) == len(models)},
            "encoding": {"x": _DAY, "y": y, "color": colour},
        },
    ]
    chart = {"title": {"subtitle": "Failures penalised. Dashed: chance"}, "data": {"values": points}, "layer": layers}
    table = [
        {"Model": s["model"], f"AUC on day {s['horizon_days']:,.0f}": f"{s['value']:.3f}"}
        | {_interval(records): "none" if s["low"] is None else f"{s['low']:.3f} to {s['high']:.3f}"}
        for s in sorted(_leaderboard(records, "time_auc"), key=lambda score: -(score["value"] or 0))
        if s["value"] is not None
    ]
    caption = (
        "On each day: how often a patient who had had the event by then was given a worse outlook than one who had "
        f"not. The curve covers the days with at least {FEWEST} patients on each side, and is least certain at its "
        "ends."
    )
    size = {"width": 440, "height": 230}
    return harness.Figure("auc", "Time-dependent AUC", caption + note, chart | size, table)


def thirds_figure(records: Mapping[str, Records]) -> harness.Figure:
    models, note = leaders(records, "risk_thirds")
    curves: dict[tuple[str, str], dict[float, dict[str, Any]]] = defaultdict(dict)
    for record in records["risk_thirds"]:
        curves[record["model"], record["third"]][record["day"]] = record
    days = sorted({record["day"] for record in records["risk_thirds"]})
    marks = days[len(days) // 2], days[-1]
    smallest = max((cohort.get("smallest_group", 0) for cohort in records.get("cohorts", [])), default=0)
    table = []
    for (model, third), curve in curves.items():
        row = {"Model": model, "Third": third, "Patients": _count(curve[0]["at_risk"], smallest)}
        for day in marks:
            row[f"Event-free, day {day:,.0f}"] = f"{curve[day]['survival']:.0%}" if day in curve else "unknown"
            row[f"At risk, day {day:,.0f}"] = _count(curve[day]["at_risk"] if day in curve else 0, smallest)
        table.append(row)
    lowest = min(record["survival"] for record in records["risk_thirds"] if record["model"] in models)
    start = next(start for start in AXIS_STARTS if start <= max(lowest, 0))
    if start:
        note = f" The axis starts at {start:.0%}." + note
    y = {"field": "survival", "type": "quantitative", "title": "Event-free", "scale": {"domain": [start, 1]}}
    colours = {"domain": THIRDS, "range": [ORANGE, GREY, BLUE]}
    encoding = {"x": _DAY, "y": y | {"axis": {"format": "%", "tickCount": 5}}}
    encoding["color"] = {"field": "third", "type": "nominal", "scale": colours}
    fields = ("model", "third", "day", "survival")
    chart = {
        "data": {"values": [{key: r[key] for key in fields} for r in records["risk_thirds"] if r["model"] in models]},
        "facet": {"field": "model", "type": "nominal", "title": None, "sort": models, "header": IN_LINES},
        "columns": 4 if len(models) == 4 else 3,
        "spec": {
            "mark": {"type": "line", "interpolate": "step-after"},
            "encoding": encoding,
            "width": 200,
            "height": 160,
        },
        "resolve": {"axis": {"x": "independent"}},
    }
    has_competing = any("competing_events" in cohort for cohort in records.get("cohorts", []))
    method = "Aalen-Johansen" if has_competing else "Kaplan-Meier"
    if has_competing:
        note = " A patient with a competing event stays among the event-free." + note
    if any("asked" in cohort for cohort in records.get("cohorts", [])):
        note = " The curves and the numbers of patients are estimated from a weighted sample." + note
    caption = (
        f"{method} curves of the patients to whom each model gave the worst, middle and best outlook, read on "
        "evenly spaced days. The further apart, the better the model sorts them. Failed cases are left out, and equal "
        "predictions share a third."
    )
    return harness.Figure("thirds", "Outcomes by predicted risk third", caption + note, chart, table)


def leaders(records: Mapping[str, Records], table: str) -> tuple[list[str], str]:
    """The best models that have this table, and a note on what the figure leaves out."""
    task = records["tasks"][0]
    having = {record["model"] for record in records[table]}
    sign = next(-1 if m["higher_is_better"] else 1 for m in records["metrics"] if m["metric"] == task["ranking"])
    scores = [score for score in _leaderboard(records, task["ranking"]) if score["model"] in having]
    scores.sort(key=lambda score: (score["value"] is None, sign * (score["value"] or 0)))
    note = f" The {MOST_MODELS} best models are drawn." if len(scores) > MOST_MODELS else ""
    note += " The curves pool the folds of the first repeat." if task["cross_validated"] else ""
    return [score["model"] for score in scores[:MOST_MODELS]], note


def _count(patients: int, smallest: int) -> str:
    return f"under {smallest}" if 0 < patients < smallest else f"{patients:,}"


def _interval(records: Mapping[str, Records]) -> str:
    task = records["tasks"][0]
    is_conditional = task["cross_validated"] and task.get("fitted", True) and "widening" not in task
    return "Conditional 95% interval" if is_conditional else "95% interval"


def _leaderboard(records: Mapping[str, Records], metric: str) -> Records:
    return [score for score in records.get("scores", []) if harness.on_leaderboard(score, metric)]
