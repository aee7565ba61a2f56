"""What `harness plan` prints."""

from typing import Any

from ..ledger import committed
from ..reporting import words
from .cohorts import show_cohort
from .console import out, show_table
from .spending import show_estimates


def show_plan(cohorts: list[dict[str, Any]], work: list[dict[str, Any]], spend: dict[str, Any]) -> None:
    counts = ("patients", "predictions", "repetitions", "pending")
    for cohort in cohorts:
        show_cohort(cohort, planning=True)
        rows = [
            [line["model"], line["evidence"], *(words.count(line[name]) for name in counts)]
            for line in work
            if line["task"] == cohort["task"]
        ]
        show_table(["Model", "Evidence", *(name.capitalize() for name in counts)], rows)
    if calling := [line for line in work if "calls" in line]:
        show_estimates(calling)
        cap = "No budget is set" if spend["budget"] is None else f"The budget is {words.usd(spend['budget'])}"
        spent = words.usd(committed(spend))
        out.print(f"{cap}, and this run folder has used {spent}. Nothing was sent.")
