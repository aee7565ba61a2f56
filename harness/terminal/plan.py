"""What `harness plan` prints."""

from typing import Any

from ..reporting import words
from .cohorts import show_cohort
from .console import show_table


def show_plan(cohorts: list[dict[str, Any]], work: list[dict[str, Any]]) -> None:
    for cohort in cohorts:
        show_cohort(cohort, planning=True)
        counts = ("patients", "predictions", "repetitions")
        rows = [
            [line["model"], line["evidence"], *(words.count(line[name]) for name in counts)]
            for line in work
            if line["task"] == cohort["task"]
        ]
        show_table(["Model", "Evidence", *(name.capitalize() for name in counts)], rows)
