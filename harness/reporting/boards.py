"""The results arranged as leaderboards: one for each task and evidence condition."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from . import words

Record = Mapping[str, Any]

RANKING_VIEW = "penalised"
FEWEST_EVENTS = 10
"""Below this many, resamples hardly vary, and nothing is claimed."""


@dataclass(frozen=True)
class Row:
    model: str
    score: Record
    """The ranking metric in the ranking view."""
    scores: list[Record]
    execution: Record
    failures: list[Record]

    @property
    def cost(self) -> float | None:
        return self.execution.get("cost_per_prediction_usd")

    @property
    def seconds(self) -> float | None:
        return self.execution.get("median_seconds")

    @property
    def all_failed(self) -> bool:
        return bool(self.execution) and self.execution["failed"] == self.execution["predictions"]


@dataclass(frozen=True)
class Board:
    task: Record
    cohort: Record
    evidence: str
    metric: Record
    rows: list[Row]
    """Best first. Those with no score come last."""
    paired: list[Record]
    gains: list[Record]
    """Each model with this evidence, minus itself with less."""
    alone: bool

    @property
    def condition(self) -> str:
        """The evidence condition, unless it is the default and the only one."""
        return "" if self.evidence == "all" and self.alone else self.evidence

    @property
    def sign(self) -> int:
        return 1 if self.metric["higher_is_better"] else -1

    @property
    def scored(self) -> list[Row]:
        return [row for row in self.rows if row.score["value"] is not None]

    @cached_property
    def cost_unit(self) -> tuple[int, str]:
        """How many predictions to price at once, so that local models' costs are not a row of zeros."""
        dearest = max((row.cost or 0 for row in self.rows), default=0)
        if 0 < dearest < 1e-6:
            return 10**6, "per million"
        return (1000, "per thousand") if 0 < dearest < 1e-3 else (1, "per prediction")

    def price(self, row: Row) -> float | None:
        return None if row.cost is None else row.cost * self.cost_unit[0]

    def price_in_words(self, row: Row) -> str:
        at_least = "≥ " if row.cost is not None and row.execution.get("unknown_cost_calls") else ""
        return at_least + words.usd(self.price(row))

    @cached_property
    def comparisons(self) -> list[Record]:
        """Each pair in the ranking view, turned so that `model` is the one ranked higher."""
        rank = {row.model: position for position, row in enumerate(self.rows)}
        turned = [pair if rank[pair["model"]] < rank[pair["baseline"]] else _turn(pair) for pair in self.paired]
        return sorted(turned, key=lambda pair: (rank[pair["model"]], rank[pair["baseline"]]))

    def frontier(self, measure: str) -> set[str]:
        """The models that no other matches or beats on both the score and `measure`: `cost` or `seconds`."""
        points = {
            row.model: (self.sign * row.score["value"], -getattr(row, measure))
            for row in self.scored
            if getattr(row, measure) is not None and not row.all_failed
        }
        return {
            model
            for model, point in points.items()
            if not any(other != point and other[0] >= point[0] and other[1] >= point[1] for other in points.values())
        }


def is_clear(pair: Record) -> bool:
    """Whether the adjusted interval excludes zero, on enough events for the bootstrap to mean something."""
    if pair["adjusted_low"] is None or pair["events"] < FEWEST_EVENTS:
        return False
    return not pair["adjusted_low"] <= 0 <= pair["adjusted_high"]


def boards_of(results: Record) -> list[Board]:
    found: dict[tuple[str, ...], list[Record]] = defaultdict(list)
    for name in ("scores", "execution", "failures"):
        for record in (r for r in results[name] if (r.get("group", "all"), r.get("share", 1)) == ("all", 1)):
            found[name, record["task"], record["evidence"], record["model"]].append(record)
    metrics = {metric["metric"]: metric for metric in results["metrics"]}

    boards = []
    for task, cohort in zip(results["tasks"], results["cohorts"], strict=True):
        wanted = {
            "task": task["task"],
            "metric": task["ranking"],
            "view": RANKING_VIEW,
            "group": "all",
            "share": 1,
        }.items()
        ranking = [record for record in results["scores"] if wanted <= record.items()]
        paired = [record for record in results["comparisons"] if wanted <= record.items()]
        metric = metrics[task["ranking"]]
        sign = -1 if metric["higher_is_better"] else 1
        for evidence in dict.fromkeys(record["evidence"] for record in ranking):
            rows = []
            for score in (record for record in ranking if record["evidence"] == evidence):
                key = task["task"], evidence, score["model"]
                execution = next(iter(found["execution", *key]), {})
                rows.append(Row(score["model"], score, found["scores", *key], execution, found["failures", *key]))
            rows.sort(key=lambda row: (row.score["value"] is None, sign * (row.score["value"] or 0)))
            pairs = [pair for pair in paired if pair["evidence"] == evidence]
            rivals = [pair for pair in pairs if pair["baseline_evidence"] == evidence]
            gains = [pair for pair in pairs if pair["baseline_evidence"] != evidence]
            rank = {row.model: position for position, row in enumerate(rows)}
            gains.sort(key=lambda pair: rank[pair["model"]])
            boards.append(Board(task, cohort, evidence, metric, rows, rivals, gains, len(rows) == len(ranking)))
    return boards


def _turn(pair: Record) -> Record:
    opposite = {"difference": "difference", "low": "high", "high": "low"}
    opposite |= {"adjusted_low": "adjusted_high", "adjusted_high": "adjusted_low"}
    turned = {name: None if pair[other] is None else -pair[other] for name, other in opposite.items()}
    return {**pair, **turned, "model": pair["baseline"], "baseline": pair["model"]}
