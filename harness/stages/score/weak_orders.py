"""The alarms `ties` and `dependent_censoring`: signs that the order of a leaderboard owes something to its metric."""

from collections.abc import Iterator
from itertools import combinations

from harness.outcomes.labels import label_type_of
from harness.store.leaderboards import Leaderboard
from harness.store.records.decisions import Alarm

FEWEST_TIES = 0.2
"""Of the pairs. With fewer, the tied pairs are the close ones, and their cost is overstated most."""
SMALLEST_COST_OF_TIES = 0.02
MOSTLY_TIED = 0.8
"""From this share on, too few pairs are left to say what the ties cost."""
SMALLEST_SHIFT = 0.01
"""Two models that are level change places under any other weights. Their gap must move by this much."""


def ties(board: Leaderboard) -> Iterator[Alarm]:
    # Every survival leaderboard shows a concordance. A classifier's calls lose nothing by ties in its scores.
    is_censored = label_type_of(board.task["kind"]).is_censored
    for found in board.records["tied_pairs"]:
        if not (is_censored or found["metric"] == board.task["ranking"]):
            continue
        model = found["model"]
        tied = f"{model} gives both patients the same answer in {found['share']:.0%} of the pairs"
        if found["share"] >= MOSTLY_TIED:
            alarm = f"{tied}, so it hardly orders them. Check that it reads the evidence."
        elif found["share"] >= FEWEST_TIES and found["cost"] >= SMALLEST_COST_OF_TIES:
            alarm = f"{tied}, which may cost it up to {found['cost']:.2f}. Finer answers could change its place."
        else:
            continue
        yield {**board.tags, "kind": "ties", "model": model, "alarm": alarm}


def dependent_censoring(board: Leaderboard) -> Iterator[Alarm]:
    """`censoring_scores` has records only where the test found a dependence."""
    ranked = [score for score in board.records["censoring_scores"] if score["metric"] == board.task["ranking"]]
    adjusted = {score["model"]: score["value"] for score in ranked if score["value"] is not None}
    usual = {row.model: row.score["value"] or 0 for row in board.contenders if row.model in adjusted}
    for higher, lower in combinations(usual, 2):
        gap = board.sign * (usual[higher] - usual[lower])
        adjusted_gap = board.sign * (adjusted[higher] - adjusted[lower])
        if adjusted_gap < 0 and gap - adjusted_gap >= SMALLEST_SHIFT:
            alarm = (
                "Some kinds of patient leave follow-up sooner, and allowing for that changes the order: "
                f"{lower} goes from {usual[lower]:.3f} to {adjusted[lower]:.3f}, "
                f"and {higher} from {usual[higher]:.3f} to {adjusted[higher]:.3f}."
            )
            yield {**board.tags, "kind": "dependent_censoring", "model": None, "alarm": alarm}
            return
