"""A study's cohorts, its work and the likely cost."""

from typing import Any

from harness.cli.output.cohorts import show_cohort
from harness.cli.output.console import out, show_table
from harness.cli.output.spending import show_estimates
from harness.outcomes.labels import label_type_of
from harness.stages.predict.round_forecast import describe_rounds
from harness.stages.report import words
from harness.stages.report.power import about


def show_plan(
    cohorts: list[dict[str, Any]],
    work: list[dict[str, Any]],
    detectable: list[dict[str, Any]],
    spend: dict[str, Any],
    stops: list[str],
    sample_offer: dict[str, Any] | None = None,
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
    _show_power(detectable)
    calling = [line for line in work if "calls" in line]
    if calling:
        show_estimates(calling)
        _show_budget(calling, spend)
    if sample_offer:
        _show_offer(sample_offer)
    for reason in stops:
        out.print(f"Predict will stop. {reason}.", style="bold red")


def _show_budget(calling: list[dict[str, Any]], spend: dict[str, Any]) -> None:
    cap = "No budget is set" if spend["budget"] is None else f"The budget is {words.usd(spend['budget'])}"
    used = f"has used {words.usd(spend['api_cost_usd'])}"
    if spend["unknown_cost_limit_usd"]:
        used += f", and holds {words.usd(spend['unknown_cost_limit_usd'])} for calls whose cost is not known"
    out.print(f"{cap}, and this run folder {used}. Nothing was sent.")
    rounds = describe_rounds(calling, spend, spend["budget"])
    if rounds:
        out.print(rounds)


def _show_offer(offer: dict[str, Any]) -> None:
    def cost(bill: dict[str, float]) -> str:
        if "expected_usd" in bill:
            return f"about {words.usd(bill['expected_usd'])}"
        return f"{words.usd(bill['low_usd'])} to {words.usd(bill['high_usd'])}"

    controls = offer["controls"]
    times = offer["times_as_wide"]
    width = f", and the intervals of a concordance are about {times:.2f} times as wide" if times else ""
    out.print(
        f"With sample.controls={controls}, the calls still to make cost {cost(offer['sample'])} in place of "
        f"{cost(offer['everyone'])}{width}. It asks about each patient with an event and {controls} random others, "
        "and weights the scores.",
        style="bold",
        soft_wrap=not out.is_terminal,
    )


def _show_power(records: list[dict[str, Any]]) -> None:
    if not records:
        return
    first = records[0]
    allowing = f", allowing for {first['comparisons']:,} comparisons" if first["comparisons"] > 1 else ""
    out.print(f"\nWhat the study can detect, with {first['power']:.0%} power{allowing}", style="bold")
    leaderboards: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for record in records:
        leaderboards.setdefault((record["task"], record["evidence"]), []).append(record)
    rows = [
        [
            task,
            evidence,
            words.count(alike["events"]),
            words.interval(alike["smallest_difference"], unlike["smallest_difference"]),
            f"{about(alike['events_needed'])} to {about(unlike['events_needed'])}",
        ]
        for (task, evidence), (alike, unlike) in leaderboards.items()
    ]
    show_table(
        ["Task", "Evidence", "Events", "Smallest difference", f"Events for {first['target_difference']:g}"], rows
    )
    alike, unlike = records[:2]
    note = (
        "Each range runs from two models that order the patients much alike (rank correlation "
        f"{alike['correlation']:g}) to two that differ more ({unlike['correlation']:g})."
    )
    censored = {label_type_of(record["kind"]).is_censored for record in records}
    if True in censored:
        note += " For a time to an event, the difference is in concordance."
    if False in censored:
        note += " For classes, it is in the AUC of the commonest class against the rest, who count as the events."
    out.print(note, soft_wrap=not out.is_terminal)
