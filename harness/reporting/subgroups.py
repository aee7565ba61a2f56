"""The ranking metric in each subgroup of the test patients."""

from ..scorer import Figure
from . import sheets, words
from .boards import FEWEST_EVENTS, Board, Record, grouped
from .drawing import FAINT, Spec, colour, number

MAX_MODELS, MAX_GROUPS = 6, 20


def subgroups(board: Board) -> Figure:
    groups = grouped((score for score in board.ranked("scores", share=1) if ": " in score["group"]), "group")
    groups = {name: board.in_order(scores) for name, scores in groups.items() if scores[0]["eligible"]}
    limit = "Events" if board.timed else "Outside the commonest class"
    table = [
        {"Subgroup": name, "Patients": words.patients(score["eligible"]), limit: words.patients(score.get("events"))}
        | {"Model": score["model"]}
        | sheets.estimate(board, score, board.metric["label"])
        | {"Note": score["reason"] or ("too few to rely on" if _too_few(score) else "")}
        for name, scores in groups.items()
        for score in scores
    ]
    caption = (
        "Each subgroup is scored on its own, with the same fitted models. Subgroups differ by chance, and nothing here "
        f"tests a difference. One with under {FEWEST_EVENTS} {'events' if board.timed else 'patients ' + limit.lower()}"
        " is not drawn."
    )
    return Figure(
        "subgroups", "Scores by subgroup", caption, _chart(board, groups), sheets.without_blank_columns(table)
    )


def _too_few(score: Record) -> bool:
    """A released report keeps back a count that is small, or whose remainder is."""
    return (score.get("events") or 0) < FEWEST_EVENTS


def _chart(board: Board, groups: dict[str, list[Record]]) -> Spec | None:
    models = [row.model for row in board.contenders[:MAX_MODELS]]
    enough = [scores for scores in groups.values() if not _too_few(scores[0])]
    rows = [
        {"group": f"{score['group']} ({score['eligible']:,})"}
        | {name: score[name] for name in ("model", "value", "low", "high")}
        for scores in sorted(enough, key=lambda scores: -scores[0]["eligible"])[:MAX_GROUPS]
        for score in scores
        if score["model"] in models and score["value"] is not None
    ]
    if not rows:
        return None
    order = [f"{scores[0]['group']} ({scores[0]['eligible']:,})" for scores in enough]
    x = number("value", title=board.metric["label"], scale={"zero": False}, axis={"tickCount": 7})
    y: Spec = {"field": "group", "type": "nominal", "title": None, "scale": {"paddingInner": 0.3}}
    y["scale"]["domain"] = [name for name in order if any(row["group"] == name for row in rows)]
    y["axis"] = {"labelLimit": 260, "labelFontSize": 12, "grid": True, "tickBand": "extent", "domain": False}
    offset = {"field": "model", "scale": {"domain": models}}
    at = {"x": x, "y": y, "yOffset": offset, "color": colour("model", models, legend={"columns": 4})}
    layers: list[Spec] = [
        {"mark": "rule", "encoding": at | {"x": x | {"field": "low"}, "x2": {"field": "high"}}},
        {"mark": {"type": "circle", "size": 50, "opacity": 1}, "encoding": at},
    ]
    key = [f"Failures penalised. Bars are {board.interval}s. In brackets: patients"]
    if (chance := board.chance) is not None:
        line = {"type": "rule", "color": FAINT, "strokeDash": [4, 3]}
        layers.insert(0, {"data": {"values": [{"value": chance}]}, "mark": line, "encoding": {"x": x}})
        key[0] += ". Dashed: chance"
    if len(board.contenders) > MAX_MODELS or len(enough) > MAX_GROUPS:
        key.append(f"At most the {MAX_MODELS} best models and the {MAX_GROUPS} largest subgroups are drawn")
    size = {"width": 460, "height": min(len(enough), MAX_GROUPS) * (14 + 9 * len(models))}
    return {"title": {"subtitle": key}, "data": {"values": rows}, "layer": layers} | size
