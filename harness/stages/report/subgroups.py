"""The ranking metric in each subgroup of the test patients."""

from harness.plugin.scorer import RANKING_VIEW, Figure
from harness.stages.report import tables, words
from harness.stages.report.drawing import FAINT, Spec, colour, number
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.store.leaderboards import FEWEST_EVENTS
from harness.store.records import Record, grouped

MAX_MODELS = 6
MAX_GROUPS = 20


def subgroups(board: ShownLeaderboard) -> Figure:
    ranking = board.task["ranking"], RANKING_VIEW, 1
    scores = [score for score in board.records["scores"] if (score["metric"], score["view"], score["share"]) == ranking]
    groups = grouped((score for score in scores if ": " in score["group"]), "group")
    groups = {name: board.in_order(scores) for name, scores in groups.items() if scores[0]["eligible"]}
    wording = board.label_type.wording
    limit = wording.events_heading
    table = [
        {"Subgroup": name, "Patients": words.patients(score["eligible"]), limit: words.patients(score.get("events"))}
        | {"Model": score["model"]}
        | tables.estimate(board, score, board.metric["label"])
        | {"Note": score["reason"] or ("too few to rely on" if _too_few(score) else "")}
        for name, scores in groups.items()
        for score in scores
    ]
    caption = (
        "Each subgroup is scored on its own, with the same fitted models. Subgroups differ by chance, and nothing here "
        f"tests a difference. One with under {FEWEST_EVENTS} {wording.event}s{wording.event_qualifier}"
        " is not drawn."
    )
    return Figure(
        "subgroups", "Scores by subgroup", caption, _chart(board, groups), tables.without_blank_columns(table)
    )


def _too_few(score: Record) -> bool:
    """A release hides a count that is small, or whose remainder is, so a missing count is too few as well."""
    return (score.get("events") or 0) < FEWEST_EVENTS


def _chart(board: ShownLeaderboard, groups: dict[str, list[Record]]) -> Spec | None:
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
    key = [f"Failures penalised. Bars are {board.interval_name}s. In brackets: patients"]
    chance = board.chance
    if chance is not None:
        line = {"type": "rule", "color": FAINT, "strokeDash": [4, 3]}
        layers.insert(0, {"data": {"values": [{"value": chance}]}, "mark": line, "encoding": {"x": x}})
        key[0] += ". Dashed: chance"
    if len(board.contenders) > MAX_MODELS or len(enough) > MAX_GROUPS:
        key.append(f"At most the {MAX_MODELS} best models and the {MAX_GROUPS} largest subgroups are drawn")
    size = {"width": 460, "height": min(len(enough), MAX_GROUPS) * (14 + 9 * len(models))}
    return {"title": {"subtitle": key}, "data": {"values": rows}, "layer": layers} | size
