"""The conformal charts, as Vega-Lite specifications with a panel per model."""

from typing import Any

from ..colours import BLUE, GREY, INK, ORANGE, PALE, SHADES

Spec = dict[str, Any]
Rows = list[dict[str, Any]]

_ALPHA = {"field": "alpha", "type": "quantitative", "title": "Alpha", "axis": {"format": ".2~f", "tickCount": 6}}
_PERCENT = {"format": ".0%", "tickCount": 6}
_SLANTED = {"labelAngle": -45}


def fnr_against_alpha(splits: Rows, sweep: Rows, calls: Rows) -> Spec:
    own = {row["model"]: row["fnr"] for row in calls}
    series = {
        "Sets, repeated splits": splits,
        "Own call, repeated splits": [row | {"fnr": row["call_fnr"]} for row in splits],
        "Sets, the study's split": sweep,
        "Own call, the study's split": [row | {"fnr": own[row["model"]]} for row in sweep],
        "Alpha": [row | {"fnr": row["alpha"]} for row in splits],
    }
    names = list(series)
    rows = [row | {"line": n} for n in names for row in _only(series[n], "alpha", "fnr", "fnr_low", "fnr_high")]
    y = {"field": "fnr", "type": "quantitative", "title": "False-negative rate", "axis": _PERCENT}
    band = {"x": _ALPHA, "y": y | {"field": "fnr_low"}, "y2": {"field": "fnr_high"}}
    dashes = {"field": "line", "scale": {"domain": names, "range": [[1, 0], [2, 2], [1, 0], [2, 2], [6, 3]]}}
    colour = _colour("line", names, [BLUE, BLUE, ORANGE, ORANGE, INK]) | {"legend": {"columns": 2}}
    lines = {"x": _ALPHA, "y": y, "color": colour}
    return _panels(
        rows,
        {"mark": {"type": "area", "color": PALE, "opacity": 0.6}, "encoding": band} | _where("line", names[0]),
        {"mark": {"type": "line", "strokeWidth": 1.8}, "encoding": lines | {"strokeDash": dashes}},
    )


def set_sizes(splits: Rows) -> Spec:
    names = {"empty": "Empty", "single": "One class", "larger": "Several classes"}
    rows = [
        {"model": row["model"], "alpha": row["alpha"], "share": row[key], "size": name}
        | {"best": row["most_single"] and key == "single"}
        for row in splits
        for key, name in names.items()
    ]
    y = {"field": "share", "type": "quantitative", "title": "Share of sets", "axis": _PERCENT}
    y["scale"] = {"domain": [0, 1]}
    lines = {"x": _ALPHA, "y": y, "color": _colour("size", list(names.values()), [GREY, BLUE, ORANGE])}
    best = {"type": "rule", "strokeDash": [4, 3], "color": GREY}
    label = {"type": "text", "y": -7, "fontWeight": "bold"}
    return _panels(
        rows,
        {"mark": {"type": "line", "point": {"size": 16}}, "encoding": lines},
        {"mark": best, "encoding": {"x": _ALPHA}} | _where("best", True),
        {"mark": label, "encoding": {"x": _ALPHA, "text": {"field": "alpha"}}} | _where("best", True),
    )


def score_spread(spread: Rows) -> Spec:
    names = {"true": "The true class", "best_other": "The best other class"}
    rows = _only(spread, "class", "score", "p05", "p25", "median", "p75", "p95")
    shared = {"y": _classes("class", "True class"), "color": _colour("score", list(names.values()), [BLUE, ORANGE])}
    shared["y"] |= {"axis": {"grid": True, "tickBand": "extent"}, "scale": {"paddingInner": 0.3, "paddingOuter": 0.15}}
    shared["yOffset"] = {"field": "score", "sort": "descending"}
    x = {"type": "quantitative", "title": "Score", "scale": {"domain": [0, 1]}, "axis": {"tickCount": 5}}

    def bar(low: str, high: str, width: float) -> Spec:
        ends = {"x": x | {"field": low}, "x2": {"field": high}}
        return {"mark": {"type": "rule", "strokeWidth": width}, "encoding": shared | ends}

    median = {"mark": {"type": "circle", "size": 55, "opacity": 1}, "encoding": shared | {"x": x | {"field": "median"}}}
    rows = [row | {"score": names[row["score"]]} for row in rows]
    return _panels(rows, bar("p05", "p95", 1), bar("p25", "p75", 4), median, height=26 * _count(rows, "class"))


def mean_scores(means: Rows) -> Spec:
    rows = [row | {"value": row["mean"]} for row in _only(means, "class", "scored", "mean")]
    return _heat_map(rows, _classes("scored", "Scored class"), _classes("class", "True class"), ".2f", 1)


def co_occurrence(pairs: Rows) -> Spec:
    rows = [
        {"model": row["model"], "class": row[one], "other": row[other], "value": row["sets"]}
        for row in pairs
        for one, other in (("class", "other"), ("other", "class"))
    ]
    return _heat_map(rows, _classes("other", None), _classes("class", None), "d", max(r["value"] for r in rows))


def membership(panels: dict[str, Rows]) -> Spec:
    """An UpSet plot per panel: a row for each set, with dots for its classes and a bar for its patients."""
    plots = []
    for title, members in panels.items():
        rows = [
            {"row": at, "class": name or "(empty set)", "subjects": row["subjects"]}
            for at, row in enumerate(members)
            for name in row["set"].split(",")
        ]
        y = {"field": "row", "type": "ordinal", "axis": None}
        x = _classes("class", None) | {"axis": {"labelAngle": -60, "grid": True}}
        link = {"type": "line", "color": BLUE, "strokeWidth": 1.2, "point": {"color": BLUE, "size": 55}}
        dots = {"mark": link, "encoding": {"x": x, "y": y, "detail": {"field": "row"}}}
        total = {"field": "subjects", "aggregate": "max", "type": "quantitative"}
        count = {"y": y, "x": total | {"axis": None}}
        bars = [
            {"mark": {"type": "bar", "color": BLUE}, "encoding": count},
            {"mark": {"type": "text", "align": "left", "dx": 3}, "encoding": count | {"text": total}},
        ]
        height = {"height": 15 * len(members)}
        sides = [dots | {"width": min(16 * _count(rows, "class"), 400)} | height, {"layer": bars, "width": 70} | height]
        plots.append(
            {"title": {"text": title, "fontSize": 12}, "data": {"values": rows}, "hconcat": sides, "spacing": 6}
        )
    return {"concat": plots, "columns": 2}


def _heat_map(rows: Rows, x: Spec, y: Spec, number: str, top: float) -> Spec:
    place = {"x": x | {"axis": _SLANTED}, "y": y}
    shade: Spec = {"field": "value", "type": "quantitative", "legend": None}
    shade["scale"] = {"domain": [0, top], "range": SHADES, "interpolate": "rgb"}
    ink = {"condition": {"test": {"field": "value", "gt": top * 0.55}, "value": "white"}, "value": INK}
    text = {"text": {"field": "value", "type": "quantitative", "format": number}, "color": ink}
    return _panels(
        rows,
        {"mark": {"type": "rect", "stroke": "white"}, "encoding": place | {"color": shade}},
        {"mark": {"type": "text", "fontSize": 9}, "encoding": place | text}
        | {"transform": [{"filter": {"field": "value", "gte": 0.05}}]},
        width=24 * _count(rows, x["field"]),
        height=20 * _count(rows, y["field"]),
    )


def _panels(rows: Rows, *layers: Spec, width: int = 300, height: int = 240) -> Spec:
    facet = {"field": "model", "type": "nominal", "title": None, "header": {"labelFontSize": 12, "labelPadding": 16}}
    panel = {"layer": list(layers), "width": width, "height": height}
    layout = {"columns": 2 if width < 400 else 1, "resolve": {"axis": {"x": "independent"}}}
    return {"data": {"values": rows}, "facet": facet, "spec": panel, **layout}


def _only(rows: Rows, *fields: str) -> Rows:
    return [{name: row.get(name) for name in ("model", *fields)} for row in rows]


def _count(rows: Rows, field: str) -> int:
    return len({row[field] for row in rows})


def _where(field: str, value: object) -> Spec:
    return {"transform": [{"filter": {"field": field, "equal": value}}]}


def _classes(field: str, title: str | None) -> Spec:
    return {"field": field, "type": "nominal", "title": title}


def _colour(field: str, names: list[str], colours: list[str]) -> Spec:
    return {"field": field, "type": "nominal", "scale": {"domain": names, "range": colours}}
