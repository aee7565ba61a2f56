"""The results arranged as leaderboards: one for each task or summary of tasks, and evidence condition."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from . import words

Record = Mapping[str, Any]
Lists = Mapping[str, list[Record]]

RANKING_VIEW = "penalised"
WHOLE = {"group": "all", "share": 1}
FEWEST_EVENTS = 10
"""Below this many, resamples hardly vary, and nothing is claimed."""
FEWEST_RESAMPLES = 50
"""Below this many, the ends of an interval are themselves mostly luck."""


@dataclass(frozen=True)
class Row:
    model: str
    score: Record
    """The ranking metric in the ranking view."""
    execution: Record
    failures: list[Record]
    chances: Record
    """Its record in `frontier`, if it has one."""

    @property
    def cost(self) -> float | None:
        return self.execution.get("cost_per_prediction_usd")

    @property
    def seconds(self) -> float | None:
        return self.execution.get("median_seconds")

    @property
    def all_failed(self) -> bool:
        return bool(self.execution) and self.execution["failed"] == self.execution["predictions"]


@dataclass(frozen=True, eq=False)
class Board:
    task: Record
    cohort: Record
    evidence: str
    records: Lists
    """This task's and evidence condition's part of each list in the results. A missing list is empty."""
    metrics: Mapping[str, Record]
    scoring: Record
    """The study's settings."""
    alone: bool
    parts: Sequence["Board"] = ()
    """For a summary, the boards that it covers."""

    @property
    def metric(self) -> Record:
        return self.metrics[self.task["ranking"]]

    @property
    def baseline(self) -> str | None:
        return self.scoring.get("baseline")

    @property
    def conditional(self) -> bool:
        """Whether the intervals leave out how the fits vary from fold to fold. With no fitted model they do not."""
        if self.parts:
            return any(part.conditional for part in self.parts)
        return bool(self.task["cross_validated"] and self.task.get("fitted", True))

    @property
    def timed(self) -> bool:
        """Whether the outcome is a time to an event, and not a class."""
        return bool(self.task["kind"] == "time_to_event")

    @property
    def is_headline(self) -> bool:
        return bool(self.parts) and not self.task["pooled"]

    @property
    def mixes_cancers(self) -> bool:
        return bool(self.task.get("pooled")) or any(part.mixes_cancers for part in self.parts)

    @property
    def chance(self) -> float | None:
        """What guessing scores. Across cancers that is not known: a guess that suits each cancer does better."""
        return None if self.mixes_cancers else self.metric["chance"]

    @property
    def title(self) -> str:
        return str(self.task["title"] or self.task["task"]) + (self.condition and f" (evidence: {self.condition})")

    @property
    def interval(self) -> str:
        """What to call an interval."""
        return "conditional 95% interval" if self.conditional else "95% interval"

    def ranked(self, name: str, **fields: Any) -> list[Record]:
        """The records of one list that have the ranking metric and view, and these values."""
        wanted = {"metric": self.task["ranking"], "view": RANKING_VIEW, **fields}.items()
        return [record for record in self.records[name] if wanted <= record.items()]

    def place(self, model: str) -> int:
        return self._places[model]

    def row(self, model: str) -> Row:
        return self.rows[self.place(model)]

    def in_order(self, records: list[Record]) -> list[Record]:
        """By their model's place on the leaderboard."""
        return sorted(records, key=lambda record: self._places[record["model"]])

    @cached_property
    def rows(self) -> list[Row]:
        """Best first. Those with no score come last."""
        execution = {record["model"]: record for record in reversed(self.records["execution"])}
        failures, chances = (
            grouped(self.records["failures"], "model"),
            {r["model"]: r for r in self.records["frontier"]},
        )
        rows = [
            Row(model := score["model"], score, execution.get(model, {}), failures[model], chances.get(model, {}))
            for score in self.ranked("scores", **WHOLE)
        ]
        return sorted(rows, key=lambda row: (row.score["value"] is None, -self.sign * (row.score["value"] or 0)))

    @cached_property
    def names(self) -> dict[str, str]:
        """Each model's name in a chart, in the study's order."""
        return words.short([score["model"] for score in self.ranked("scores", **WHOLE)])

    @cached_property
    def _places(self) -> dict[str, int]:
        return {row.model: place for place, row in enumerate(self.rows)}

    @cached_property
    def gains(self) -> list[Record]:
        """Each model with this evidence, minus itself with less."""
        return self.in_order(
            [p for p in self.ranked("comparisons", **WHOLE) if p["baseline_evidence"] != self.evidence]
        )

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

    @property
    def contenders(self) -> list[Row]:
        return [row for row in self.scored if not row.all_failed]

    @property
    def events(self) -> int:
        """The count that limits how sure the leader's score can be."""
        return int(self.rows[0].score.get("events", self.cohort.get("test_events")) or 0)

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
        return self.pairs(1)

    def pairs(self, share: float) -> list[Record]:
        """Each model minus the study's baseline; or with none, the higher ranked of each pair minus the other."""
        pairs, rank = (
            self.ranked("comparisons", group="all", share=share, baseline_evidence=self.evidence),
            self._places,
        )
        if not self.baseline:
            pairs = [pair if rank[pair["model"]] < rank[pair["baseline"]] else turn(pair) for pair in pairs]
        return sorted(pairs, key=lambda pair: (rank[pair["model"]], rank[pair["baseline"]]))

    def frontier(self, measure: str) -> set[str]:
        """The models that no other matches or beats on both the score and `measure`: `cost` or `seconds`."""
        points = {
            row.model: (self.sign * row.score["value"], -getattr(row, measure))
            for row in self.contenders
            if getattr(row, measure) is not None
        }
        return {
            model
            for model, point in points.items()
            if not any(other != point and other[0] >= point[0] and other[1] >= point[1] for other in points.values())
        }


def is_clear(pair: Record) -> bool:
    """Whether the adjusted interval excludes zero, on enough events for the bootstrap to mean something."""
    if pair["adjusted_low"] is None or (pair["events"] or 0) < FEWEST_EVENTS:
        return False
    return not pair["adjusted_low"] <= 0 <= pair["adjusted_high"]


def grouped(records: Iterable[Record], field: str) -> dict[Any, list[Record]]:
    groups: dict[Any, list[Record]] = defaultdict(list)
    for record in records:
        groups[record.get(field)].append(record)
    return groups


def boards_of(results: Record) -> list[Board]:
    """The tasks, then the summaries."""
    lists = {name: records for name, records in results.items() if isinstance(records, list)}
    # Results of release 0.1 have no `group`, `share` or `kind`.
    lists |= {name: [WHOLE | record for record in lists[name]] for name in ("scores", "comparisons")}
    by_task = {name: grouped(records, "task") for name, records in lists.items()}
    metrics = {metric["metric"]: metric for metric in results["metrics"]}
    cohorts = {cohort["task"]: cohort for cohort in results["cohorts"]}
    boards: dict[tuple[str, str], Board] = {}
    for task in [*results["tasks"], *results.get("summaries", ())]:
        name, covered = task["task"], task.get("tasks", ())
        if covered:
            cohorts[name] = {key: cohorts[covered[0]][key] for key in ("data", "simulated")} | {"notes": []}
        own = {title: [*groups[None], *groups[name]] for title, groups in by_task.items()}
        conditions = grouped((score for score in own["scores"] if score["group"] == "all"), "evidence")
        for evidence in conditions:
            records = defaultdict(
                list, {k: [r for r in own[k] if r.get("evidence", evidence) == evidence] for k in own}
            )
            if parts := [boards[part, evidence] for part in covered if (part, evidence) in boards]:
                records |= _spent_on(parts, records["frontier"])
            about = {"kind": "time_to_event", **task}, cohorts[name], evidence, records, metrics
            boards[name, evidence] = Board(*about, results["scoring"], len(conditions) == 1, parts)
    return list(boards.values())


def _spent_on(parts: list[Board], frontier: list[Record]) -> Lists:
    """A summary has no `execution` or `failures` of its own."""
    spent = grouped((row.execution for part in parts for row in part.rows if "predictions" in row.execution), "model")
    measured, counts = {record["model"]: record for record in frontier}, ("predictions", "failed", "unknown_cost_calls")
    execution: list[Record] = [
        {**measured.get(model, {}), "model": model} | {name: sum(r.get(name, 0) for r in records) for name in counts}
        for model, records in spent.items()
    ]
    return {"execution": execution, "failures": [failure for part in parts for failure in part.records["failures"]]}


def turn(pair: Record) -> Record:
    opposite = {"difference": "difference", "low": "high", "high": "low"}
    opposite |= {"adjusted_low": "adjusted_high", "adjusted_high": "adjusted_low"}
    turned = {name: None if pair[other] is None else -pair[other] for name, other in opposite.items()}
    return {**pair, **turned, "model": pair["baseline"], "baseline": pair["model"]}
