"""Draws a Vega-Lite specification as SVG in the report's style, with no browser and no network."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from harness.inputs.yaml_files import merge
from harness.stages.report.chart_processes import to_svg

Spec = dict[str, Any]

STRONG = "#0b5cad"
FAINT = "#8a939c"
INK = "#1c2530"
COLOURS = [STRONG, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#55606b", "#8c510a", "#a6b800"]
_CONFIG = {
    "aria": False,  # the page describes each chart as a whole
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    "view": {"stroke": None, "continuousWidth": 380, "continuousHeight": 270},
    "mark": {"color": STRONG},
    "range": {"category": COLOURS},
    "title": {"anchor": "start", "fontSize": 14, "color": INK, "subtitleColor": "#55606b", "offset": 12},
    "axisQuantitative": {"labelLimit": 0},  # with a limit, each label is measured once more
    "axis": {"labelFontSize": 11, "titleFontSize": 12, "titleFontWeight": "normal", "gridColor": "#eceff2"},
    "header": {"labelFontSize": 12, "labelColor": INK},
    "legend": {"orient": "bottom", "title": None, "labelFontSize": 11, "labelLimit": 400, "symbolOpacity": 1},
}
_DATA = ("values", "datasets")
_NO_LINKS = "a chart must hold its own data, and no link or image"


def draw(spec: Spec, title: str, source: str, models: Sequence[str]) -> str:
    """The chart as SVG. Its subtitle is `source`, which says where the figures come from, and then the spec's own."""
    return render(styled(spec, title, source, models))


def styled(spec: Spec, title: str, source: str, models: Sequence[str]) -> str:
    """The whole specification, as JSON."""
    if _has_link(spec):
        raise ValueError(_NO_LINKS)
    own = spec["title"].get("subtitle", []) if isinstance(spec.get("title"), dict) else []
    heading = {"text": title, "subtitle": [source, *([own] if isinstance(own, str) else own)]}
    whole = _with_model_colours(spec, dict(zip(models, COLOURS, strict=False))) | {
        "title": heading,
        "config": merge(_CONFIG, spec.get("config", {})),
    }
    return json.dumps(whole, default=lambda part: dict(part) if isinstance(part, Mapping) else list(part))


def render(styled_spec: str) -> str:
    svg = to_svg(styled_spec)
    if re.search(r'<(a|image)\b|<[^>]* (fill|stroke)="url\((?!#)', svg):
        raise ValueError(_NO_LINKS)
    svg = _renumbered(svg)
    # Hundredths of a pixel are enough, and halve the size of a curve.
    return re.sub(r"<path [^>]*>", lambda tag: re.sub(r"(\.\d\d)\d+(?![\de])", r"\1", tag[0]), svg)


def _renumbered(svg: str) -> str:
    """The numbers of clip paths and gradients would otherwise depend on what the same process drew before."""
    numbers: dict[str, int] = {}
    ids = r'((?:<\w+ id="|="url\(#)(?:clip|gradient_))(\d+)'
    return re.sub(ids, lambda found: f"{found[1]}{numbers.setdefault(found[2], len(numbers) + 1)}", svg)


def with_own_ids(svg: str, prefix: str) -> str:
    """Each chart numbers its clip paths and gradients from the start, so on one page they would take each other's."""
    return re.sub(r'(<\w+ id="|="url\(#)', rf"\1{prefix}-", svg)


def number(field: str, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", **more}


def colour(field: str, names: Sequence[str], colours: Sequence[str] = (), **more: Any) -> Spec:
    scale = {"domain": list(names)} | ({"range": list(colours)} if colours else {})
    return {"field": field, "type": "nominal", "scale": scale, **more}


def chance_line(chance: float | None, y: Spec, width: int) -> list[Spec]:
    if chance is None:
        return []
    word = {"type": "text", "text": "chance", "x": width + 3, "align": "left", "fontSize": 10}
    at_chance = {"data": {"values": [{y["field"]: chance}]}, "encoding": {"y": y}}
    return [at_chance | {"mark": {"type": "rule", "color": "#c3c9cf"}}, at_chance | {"mark": word | {"color": FAINT}}]


def _with_model_colours(part: Any, colours: Mapping[str, str]) -> Any:
    """A model keeps its colour from chart to chart, whatever its rank and whichever others are drawn."""
    if isinstance(part, list):
        return [_with_model_colours(each, colours) for each in part]
    match part:
        case {"color": {"field": "model", "scale": {"domain": [*names]} as scale}} if colours.keys() >= set(names):
            return part | {"color": part["color"] | {"scale": {"range": [colours[name] for name in names]} | scale}}
        case dict():
            return {key: value if key in _DATA else _with_model_colours(value, colours) for key, value in part.items()}
    return part


def _has_link(part: object) -> bool:
    if isinstance(part, dict):
        inner = (value for key, value in part.items() if key not in _DATA)
        return "url" in part or "href" in part or any(map(_has_link, inner))
    return isinstance(part, list | tuple) and any(map(_has_link, part))
