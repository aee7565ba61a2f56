"""A leaderboard with the decisions that were made about it, and the titles, names and units in which it is shown."""

from collections.abc import Sequence
from functools import cached_property
from typing import cast

from harness.outcomes.label_type import LabelType
from harness.outcomes.labels import label_type_of
from harness.stages.report import words
from harness.store.leaderboards import Leaderboard, Measure, Row
from harness.store.records.decisions import Verdict


class ShownLeaderboard(Leaderboard):
    parts: Sequence["ShownLeaderboard"]

    @cached_property
    def label_type(self) -> LabelType:
        return label_type_of(self.task["kind"])

    @property
    def verdict(self) -> Verdict:
        return cast(Verdict, self.records["verdicts"][0])

    def frontier(self, measure: Measure) -> set[str]:
        """The models on the Pareto frontier of the score against this measure."""
        field = "on_cost_frontier" if measure == "cost" else "on_time_frontier"
        return {rank["model"] for rank in self.records["ranks"] if rank[field]}

    @property
    def tasks_covered(self) -> list["ShownLeaderboard"]:
        """The leaderboards of the tasks behind a summary, or else this one."""
        return [board for part in self.parts for board in part.tasks_covered] or [self]

    @property
    def has_only_negligible_costs(self) -> bool:
        is_any_known = any(row.cost is not None for row in self.contenders)
        return is_any_known and not self.records["verdicts"][0].get("costs_matter", True)

    @property
    def leading_measure(self) -> Measure:
        """What the first Pareto chart sets the score against."""
        is_drawn = any(row.cost for row in self.contenders)
        return "cost" if is_drawn and not self.has_only_negligible_costs else "seconds"

    @property
    def condition(self) -> str:
        """The evidence condition, unless it is the default and the only one."""
        return "" if self.evidence == "all" and self.is_only_condition else self.evidence

    @property
    def title(self) -> str:
        title = self.task["title"] or self.task["task"]
        return f"{title} (evidence: {self.condition})" if self.condition else title

    @property
    def interval_name(self) -> str:
        return "conditional 95% interval" if self.has_conditional_intervals else "95% interval"

    @cached_property
    def short_names(self) -> dict[str, str]:
        """Each model's name in a chart, in the study's order."""
        return words.short([score["model"] for score in self.ranked("scores")])

    @cached_property
    def cost_unit(self) -> tuple[int, str]:
        """How many predictions to price at once, so that local models' costs are not a row of zeros."""
        dearest = max((row.cost or 0 for row in self.rows), default=0)
        if 0 < dearest < 1e-6:
            return 10**6, "per million"
        if 0 < dearest < 1e-3:
            return 1000, "per thousand"
        return 1, "per prediction"

    def price_in_words(self, row: Row) -> str:
        if row.cost is None:
            return words.usd(None)
        at_least = "≥ " if row.execution.get("unknown_cost_calls") else ""
        return at_least + words.usd(row.cost * self.cost_unit[0])
