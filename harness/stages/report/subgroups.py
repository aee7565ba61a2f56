"""The ranking metric in each subgroup of the test patients."""

from typing import NamedTuple

from harness.config.blind import SMALLEST_GROUP
from harness.plugin.scorer import RANKING_VIEW, Figure
from harness.stages.report import tables, words
from harness.stages.report.drawing import FAINT, Spec, colour, number
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.store.characteristics import cells_to_hide
from harness.store.leaderboards import FEWEST_EVENTS
from harness.store.records.fields import Record, grouped

MAX_MODELS = 6
MAX_GROUPS = 20


class Counts(NamedTuple):
    """Each is `None` if it may not be shown."""

    patients: int | None
    events: int | None


def subgroups(board: ShownLeaderboard) -> Figure:
    ranking = board.task["ranking"], RANKING_VIEW, 1
    scores = [score for score in board.records["scores"] if (score["metric"], score["view"], score["share"]) == ranking]
    groups = grouped((score for score in scores if ": " in score["group"]), "group")
    groups = {name: board.in_order(scores) for name, scores in groups.items() if scores[0]["eligible"]}
    smallest = board.cohort.get("smallest_group", SMALLEST_GROUP)
    counts = _shown_counts(groups, smallest)
    groups = {name: scores for name, scores in groups.items() if scores[0]["eligible"] >= smallest}
    wording = board.label_type.wording
    limit = wording.events_heading
    table = [
        {"Subgroup": name, "Patients": words.patients(counts[name].patients)}
        | {limit: words.patients(counts[name].events)}
        | {"Model": score["model"]}
        | tables.estimate(board, score, board.metric["label"])
        | {"Note": score["reason"] or ("too few to rely on" if _too_few(score) else "")}
        for name, scores in groups.items()
        for score in scores
    ]
    caption = (
        "Each subgroup is scored on its own, with the same fitted models. Subgroups differ by chance, and nothing here "
        f"tests a difference. One with under {FEWEST_EVENTS} {wording.event}s{wording.event_qualifier}"
        f" is not drawn, and one of under {smallest} patients is not listed. A small count is not shown, nor one that "
        "would give it away."
    )
    labels = {name: name if own.patients is None else f"{name} ({own.patients:,})" for name, own in counts.items()}
    chart = _chart(board, groups, labels)
    return Figure("subgroups", "Scores by subgroup", caption, chart, tables.without_blank_columns(table))


def _shown_counts(groups: dict[str, list[Record]], smallest: int) -> dict[str, Counts]:
    """The subgroups of one variable add up to the test set, so they are hidden together."""
    firsts = [{**scores[0], "variable": name.partition(": ")[0]} for name, scores in groups.items()]
    shown = {}
    for scores in grouped(firsts, "variable").values():
        patients = {score["group"]: score["eligible"] for score in scores}
        events = {score["group"]: score["events"] for score in scores if score.get("events") is not None}
        without_event = {name: patients[name] - count for name, count in events.items()}
        hidden_patients = cells_to_hide(patients, smallest)
        hidden_events = hidden_patients | cells_to_hide(events, smallest) | cells_to_hide(without_event, smallest)
        for name, count in patients.items():
            shown[name] = Counts(
                None if name in hidden_patients else count, None if name in hidden_events else events.get(name)
            )
    return shown


def _too_few(score: Record) -> bool:
    """A release hides a count that is small, or whose remainder is, so a missing count is too few as well."""
    return (score.get("events") or 0) < FEWEST_EVENTS


def _chart(board: ShownLeaderboard, groups: dict[str, list[Record]], labels: dict[str, str]) -> Spec | None:
    models = [row.model for row in board.contenders[:MAX_MODELS]]
    enough = [scores for scores in groups.values() if not _too_few(scores[0])]
    rows = [
        {"group": labels[score["group"]]} | {name: score[name] for name in ("model", "value", "low", "high")}
        for scores in sorted(enough, key=lambda scores: -scores[0]["eligible"])[:MAX_GROUPS]
        for score in scores
        if score["model"] in models and score["value"] is not None
    ]
    if not rows:
        return None
    order = [labels[scores[0]["group"]] for scores in enough]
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
