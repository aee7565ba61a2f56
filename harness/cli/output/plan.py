"""A study's cohorts, its work and the likely cost."""

from typing import Any

from harness.cli.output.cohorts import show_cohort
from harness.cli.output.console import out, show_table
from harness.cli.output.spending import show_estimates
from harness.stages.report import words
from harness.store.budget import committed


def show_plan(
    cohorts: list[dict[str, Any]], work: list[dict[str, Any]], spend: dict[str, Any], stops: list[str]
) -> None:
    counts = ("patients", "predictions", "repetitions", "pending")
    for cohort in cohorts:
        show_cohort(cohort, planning=True)
        rows = [
            [line["model"], line["evidence"], *(words.count(line[name]) for name in counts)]
            for line in work
            if line["task"] == cohort["task"]
        ]
        show_table(["Model", "Evidence", *(name.capitalize() for name in counts)], rows)
    calling = [line for line in work if "calls" in line]
    if calling:
        show_estimates(calling)
        cap = "No budget is set" if spend["budget"] is None else f"The budget is {words.usd(spend['budget'])}"
        spent = words.usd(committed(spend))
        out.print(f"{cap}, and this run folder has used {spent}. Nothing was sent.")
    for reason in stops:
        out.print(f"Predict will stop. {reason}.", style="bold red")
