"""Forest plots of paired differences."""

from typing import cast

from harness.stages.report import words
from harness.stages.report.drawing import FAINT, INK, STRONG, Spec, colour, number
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.store.records.fields import Record
from harness.store.records.scores import Comparison

MAX_PAIRS = 45
"""Past this many, the forest plot shows only the comparisons with the leader."""


def differences(board: ShownLeaderboard) -> Spec | None:
    """The paired differences between models, or `None` if there are none."""
    pairs = [pair for pair in board.comparisons if pair["difference"] is not None]
    if len(pairs) > MAX_PAIRS and not board.baseline:
        pairs = [pair for pair in pairs if pair["model"] == pairs[0]["model"]]
    return _forest(board, pairs, [words.minus(pair, board.short_names) for pair in pairs])


def gains(board: ShownLeaderboard) -> Spec | None:
    """Each model's gain from further evidence, or `None` if there is none to draw."""
    pairs = [pair for pair in board.gains if pair["difference"] is not None]
    return _forest(board, pairs, [f"{board.short_names[pair['model']]}: {words.added(pair)}" for pair in pairs])


def _forest(board: ShownLeaderboard, pairs: list[Comparison], labels: list[str]) -> Spec | None:
    if not pairs:
        return None
    states = ["Clear difference", "No clear difference"]
    rows = [
        {"row": row, "pair": labels[row], "state": states[not pair["clear"]]}
        | {name: cast(Record, pair)[name] for name in ("difference", "low", "high", "adjusted_low", "adjusted_high")}
        for row, pair in enumerate(pairs)
    ]
    x = number("difference", title=f"Difference in {board.metric['label']}", axis={"tickCount": 7})
    y = {"field": "row", "type": "ordinal", "axis": None}
    shared = {"y": y, "color": colour("state", states, [STRONG, FAINT])}

    def bar(prefix: str, width: float) -> Spec:
        ends = {"x": x | {"field": f"{prefix}low"}, "x2": {"field": f"{prefix}high"}}
        return {"mark": {"type": "rule", "strokeWidth": width}, "encoding": shared | ends}

    name = {"type": "text", "align": "right", "x": -12, "fontSize": 12, "color": INK}
    layers: list[Spec] = [
        {"data": {"values": [{"difference": 0}]}, "mark": {"type": "rule", "color": INK}, "encoding": {"x": x}},
        bar("adjusted_", 1.2),
        bar("", 4),
        {"mark": {"type": "circle", "size": 110, "opacity": 1}, "encoding": shared | {"x": x}},
        {"mark": name, "encoding": {"y": y, "text": {"field": "pair"}}},
    ]
    family = words.plural(pairs[0]["family"], "comparison")
    key = f"Failures penalised. Thick bars are {board.interval_name}s; thin bars are adjusted for {family}"
    size = {"width": 520, "height": 26 * len(rows)}
    return {"title": {"subtitle": key}, "data": {"values": rows}, "layer": layers} | size
