"""A cohort's flow."""

from collections.abc import Mapping
from typing import Any

from ..reporting import words
from .console import out


def show_cohort(cohort: Mapping[str, Any], *, planning: bool = False) -> None:
    out.print(f"\n{cohort['task']} on {words.data_name(cohort)}", style="bold")
    out.print(words.cohort_line(cohort))
    for reason, count in cohort["excluded"].items():
        out.print(f"  {count:,} excluded: {reason}")
    for note in cohort["notes"]:
        out.print(note, style="yellow")
