"""The results arranged as leaderboards: one for each evidence condition of each task or summary of tasks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from harness.plugin.scorer import on_leaderboard
from harness.store.partial_alarm import has_partial_alarm
from harness.store.records.decisions import Rank
from harness.store.records.fields import LeaderboardTags, Record, grouped
from harness.store.records.scores import Comparison, PermutationTest, Score
from harness.store.records.study import FailureCount, MetricRecord, TaskRecord

FEWEST_EVENTS = 10
"""Below this many, resamples hardly vary, and nothing is claimed."""

MISORDERED = ("reversed", "mixed_scales")
"""The alarms under which no difference from a model is clear."""
NEGLIGIBLE_COST_USD = 0.001
"""Per prediction: a dollar for a thousand patients. Costs and savings below it decide nothing."""

Measure = Literal["cost", "seconds"]


@dataclass(frozen=True)
class Row:
    """One model on one leaderboard."""

    model: str
    score: Score
    """The ranking metric in the ranking view."""
    execution: Record
    """Its `Execution` record. That of a summary has only counts, cost and time."""
    failures: list[FailureCount]
    frontier_chances: Record
    """Its `FrontierChances`, or empty."""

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
class Leaderboard:
    task: TaskRecord
    cohort: Record
    """Its `CohortFlow`. That of a summary has only `data`, `simulated` and `notes`."""
    evidence: str
    records: Mapping[str, list[Any]]
    """This task's and evidence condition's part of each list in the results. A missing list is empty."""
    metrics: Mapping[str, MetricRecord]
    scoring: Record
    """The study's settings."""
    is_only_condition: bool
    parts: Sequence["Leaderboard"] = ()
    """For a summary, the leaderboards that it covers."""

    @classmethod
    def all_of(cls, results: Record) -> list[Self]:
        """Those of the tasks, then those of the summaries."""
        by_task = {name: grouped(records, "task") for name, records in results.items() if isinstance(records, list)}
        metrics = {metric["metric"]: metric for metric in results["metrics"]}
        cohorts = {cohort["task"]: cohort for cohort in results["cohorts"]}
        boards: dict[tuple[str, str], Self] = {}
        for task in [*results["tasks"], *results.get("summaries", ())]:
            name = task["task"]
            covered = task.get("tasks", ())
            if covered:
                first = cohorts[covered[0]]
                cohorts[name] = {"data": first["data"], "simulated": first["simulated"], "notes": []}
                cohorts[name]["evaluate"] = first.get("evaluate", "test")
            of_task = {list_name: [*groups[None], *groups[name]] for list_name, groups in by_task.items()}
            conditions = dict.fromkeys(score["evidence"] for score in of_task["scores"] if score["group"] == "all")
            for evidence in conditions:
                records = _of_condition(of_task, evidence)
                parts = [boards[part, evidence] for part in covered if (part, evidence) in boards]
                if parts:
                    records |= _summed_execution(parts, records["frontier"])
                boards[name, evidence] = cls(
                    task, cohorts[name], evidence, records, metrics, results["scoring"], len(conditions) == 1, parts
                )
        return list(boards.values())

    @property
    def tags(self) -> LeaderboardTags:
        return {"task": self.task["task"], "evidence": self.evidence}

    @property
    def metric(self) -> MetricRecord:
        return self.metrics[self.task["ranking"]]

    @property
    def sign(self) -> int:
        """1 if a higher score is better, else -1."""
        return 1 if self.metric["higher_is_better"] else -1

    @property
    def baseline(self) -> str | None:
        return self.scoring.get("baseline")

    @property
    def withdrawn(self) -> int:
        """In a release: how many of the study's models are left out."""
        return int(self.scoring.get("withdrawn", 0))

    @property
    def cross_validates_fits(self) -> bool:
        """Whether some model was fitted on the very patients of the other folds who are tested."""
        if self.parts:
            return any(part.cross_validates_fits for part in self.parts)
        return self.task["cross_validated"] and self.task.get("fitted", True)

    @property
    def widening(self) -> float:
        """How many times wider than those of the resamples the intervals are, to allow for cross-validation."""
        return max([self.task.get("widening", 1), *(part.widening for part in self.parts)])

    @property
    def has_conditional_intervals(self) -> bool:
        """Whether the intervals leave out how the fits vary, as under the earlier `scoring.conventions`."""
        return self.cross_validates_fits and self.widening == 1

    @property
    def is_headline(self) -> bool:
        return bool(self.parts) and not self.task["pooled"]

    @property
    def pools_tasks(self) -> bool:
        return bool(self.task.get("pooled")) or any(part.pools_tasks for part in self.parts)

    @property
    def chance(self) -> float | None:
        """What guessing scores. Across cancers that is not known: a guess that suits each cancer does better."""
        if self.pools_tasks:
            return None
        return self.rows[0].score.get("guessing", self.metric["chance"])

    @property
    def is_sampled(self) -> bool:
        """Whether its scores, or those of a task that it covers, are weighted from a sample of the patients."""
        return "asked" in self.cohort or any(part.is_sampled for part in self.parts)

    @property
    def is_partial(self) -> bool:
        """Whether it is of a run that has not ended."""
        return has_partial_alarm(self.records)

    @property
    def events(self) -> int:
        """The count that limits how precise the first model's score can be."""
        return int(self.rows[0].score.get("events", self.cohort.get("test_events")) or 0)

    @cached_property
    def rows(self) -> list[Row]:
        """Best first. Those with no score come last."""
        execution = {record["model"]: record for record in reversed(self.records["execution"])}
        failures = grouped(self.records["failures"], "model")
        chances = {record["model"]: record for record in self.records["frontier"]}
        rows = []
        for score in self.ranked("scores"):
            model = score["model"]
            rows.append(Row(model, score, execution.get(model, {}), failures[model], chances.get(model, {})))
        return sorted(rows, key=lambda row: (row.score["value"] is None, -self.sign * (row.score["value"] or 0)))

    @property
    def scored(self) -> list[Row]:
        return [row for row in self.rows if row.score["value"] is not None]

    @property
    def contenders(self) -> list[Row]:
        """The rows that have a score, and did not fail on every case."""
        return [row for row in self.scored if not row.all_failed]

    def row(self, model: str) -> Row:
        return self.rows[self.places[model]]

    @cached_property
    def places(self) -> dict[str, int]:
        """Each model's position in `rows`."""
        return {row.model: place for place, row in enumerate(self.rows)}

    def in_order(self, records: list[Any]) -> list[Any]:
        """By their model's place on the leaderboard."""
        return sorted(records, key=lambda record: self.places[record["model"]])

    def ranked(self, list_name: str, *, share: float | None = 1) -> list[Any]:
        """The records of one list that are `on_leaderboard`."""
        metric = self.task["ranking"]
        return [record for record in self.records[list_name] if on_leaderboard(record, metric, share=share)]

    def beats_chance(self, model: str) -> bool | None:
        ranks: list[Rank] = self.records["ranks"]
        return next(rank["beats_chance"] for rank in ranks if rank["model"] == model)

    def alarmed(self, kind: str) -> list[str]:
        """The models about which an alarm of this kind was raised, best first."""
        named = {alarm["model"] for alarm in self.records["alarms"] if alarm["kind"] == kind}
        return [row.model for row in self.rows if row.model in named]

    def misordered(self) -> list[str]:
        """The models whose score says nothing of their skill, since their answers are not in the order meant."""
        return [model for kind in MISORDERED for model in self.alarmed(kind)]

    def permutation_test(self, model: str) -> PermutationTest | None:
        return next((test for test in self.ranked("permutations") if test["model"] == model), None)

    @cached_property
    def gains(self) -> list[Comparison]:
        """Each model with this evidence, minus itself with less."""
        pairs = self.ranked("comparisons")
        return self.in_order([pair for pair in pairs if pair["baseline_evidence"] != self.evidence])

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return self.comparisons_at(1)

    def comparisons_at(self, share: float) -> list[Comparison]:
        """Each model minus the study's baseline; or with none, the higher ranked of each pair minus the other."""
        places = self.places
        pairs = [pair for pair in self.ranked("comparisons", share=share) if pair["baseline_evidence"] == self.evidence]
        if not self.baseline:
            pairs = [pair if places[pair["model"]] < places[pair["baseline"]] else _reversed(pair) for pair in pairs]
        return sorted(pairs, key=lambda pair: (places[pair["model"]], places[pair["baseline"]]))


def _of_condition(lists: Mapping[str, list[Record]], evidence: str) -> dict[str, list[Any]]:
    """A record that names no evidence condition belongs to them all."""
    kept: dict[str, list[Any]] = defaultdict(list)
    for name, records in lists.items():
        kept[name] = [record for record in records if record.get("evidence", evidence) == evidence]
    return kept


def _summed_execution(parts: Sequence[Leaderboard], frontier: list[Record]) -> dict[str, list[Any]]:
    """The `execution` and `failures` of a summary, from those of its tasks."""
    records = [row.execution for part in parts for row in part.rows if "predictions" in row.execution]
    cost_and_time = {record["model"]: record for record in frontier}
    counts = ("predictions", "failed", "unknown_cost_calls", "unknown_cost_limit_usd")
    execution = []
    for model, own in grouped(records, "model").items():
        totals = {name: sum(record.get(name, 0) for record in own) for name in counts}
        execution.append({**cost_and_time.get(model, {}), "model": model, **totals})
    return {"execution": execution, "failures": [failure for part in parts for failure in part.records["failures"]]}


def _reversed(pair: Comparison) -> Comparison:
    """The baseline minus the model."""

    def negated(value: float | None) -> float | None:
        return None if value is None else -value

    return {
        **pair,
        "model": pair["baseline"],
        "baseline": pair["model"],
        "value": pair["baseline_value"],
        "baseline_value": pair["value"],
        "difference": negated(pair["difference"]),
        "low": negated(pair["high"]),
        "high": negated(pair["low"]),
        "adjusted_low": negated(pair["adjusted_high"]),
        "adjusted_high": negated(pair["adjusted_low"]),
    }
