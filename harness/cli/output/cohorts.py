"""A cohort's flow, and its audit."""

from collections.abc import Mapping
from typing import Any

from harness.cli.output.console import out
from harness.stages.report import words
from harness.stages.report.cohort_flow import class_steps


def show_cohort(cohort: Mapping[str, Any], *, planning: bool = False) -> None:
    out.print(f"\n{cohort['task']} on {words.data_name(cohort)}", style="bold")
    out.print(words.cohort_line(cohort))
    if "asked" in cohort:
        out.print(words.sample_line(cohort), style="bold", soft_wrap=not out.is_terminal)
    if "configurations" in cohort:
        out.print(words.configurations_line(cohort))
    if planning:
        out.print(f"  {cohort['subjects']:,} in the data")
    for reason, count in cohort["excluded"].items():
        out.print(f"  {words.patients(count)} excluded: {reason}")
    if planning or len(cohort["event_types"]) > 1:
        for name, count in cohort["event_types"].items():
            out.print(f"  {words.patients(count)} ended by {name}")
    counts = [f"{name.removeprefix('Class ')}: {words.patients(count)}" for name, count in class_steps(cohort)]
    if counts:
        out.print(f"  By class: {'; '.join(counts)}")
    for note in cohort["notes"]:
        out.print(note, style="yellow")
    if "masked" in cohort:
        counts = [words.plural(count, kind) for kind, count in cohort["masked"].items()]
        out.print(f"Masked in the text: {', '.join(counts)}. Names are not found.")
    if planning and "audit" in cohort:  # a plan that only adds a model does not read the data
        _show_audit(cohort["audit"], words.tested(cohort))


def _show_audit(audit: Mapping[str, Any], tested: str) -> None:
    """`tested` names the patients who are scored: `test` or `development`."""
    out.print(
        f"Of these patients' {audit['rows']:,} rows, {audit['without_availability'] / audit['rows']:.0%} "
        "have no availability time and are taken as known when they happened."
    )
    for reason, count in audit["held_back"].items():
        out.print(f"  {count:,} held back by the gate: {reason}")
    if "margin" in audit and audit["margin"] is None:
        out.print(
            f"No {tested} patient has an event before the horizon, so concordance cannot be estimated.", style="yellow"
        )
    elif "margin" in audit:
        out.print(
            f"With {words.plural(audit['scored_events'], f'{tested} event')} before the horizon, "
            f"expect a 95% interval of about ±{audit['margin']:.2f} on a concordance."
        )
    for code, reason in audit["copies"].items():
        out.print(f"Prepare will stop on {code}: {reason}. Use audit.remove or audit.allow.", style="bold red")
    for code, finding in audit.get("unseen", {}).items():
        advice = "Use audit.recode, audit.rescale, audit.remove or audit.allow_unseen."
        out.print(f"Prepare will stop on {code}: {finding}. {advice}", style="bold red")
    for code, concordance in audit["suspects"].items():
        out.print(
            f"Check that {code} was known at the landmark: alone it scores C = {concordance:.2f}.", style="yellow"
        )
    if not audit["copies"]:
        out.print("The audit found no copy of the outcome. That does not prove that there is no leak.")
