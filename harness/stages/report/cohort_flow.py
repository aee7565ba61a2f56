"""Who was in the data, who was left out and why, and who was tested."""

from collections.abc import Iterator
from itertools import pairwise

from harness.stages.report import words
from harness.stages.report.leaderboard import ShownLeaderboard
from harness.stages.report.tables import Table
from harness.store.records.fields import Record

_GROUPS = {"multi-label": "With several classes, scored apart", "unknown": "With no known class, scored apart"}
Step = tuple[str, int | None]


def flow_table(board: ShownLeaderboard) -> Table:
    """A step that is part of the one above it is indented."""
    cohort = board.cohort
    steps = [("In the data", cohort["subjects"])]
    steps += [(f"\u2003Excluded: {reason}", number) for reason, number in cohort["excluded"].items()]
    steps += [("Eligible", cohort["eligible"])]
    steps += [
        (f"\u2003{name}", number) for name, number in (class_steps if "classes" in cohort else _event_steps)(cohort)
    ]
    is_test_run = words.tested(cohort) == "test"
    if is_test_run:
        steps += [(f"Development ({cohort['split']})", cohort["development"])]
    if "calibration" in cohort:
        steps += [("\u2003Left for calibration by a fitted model", cohort["calibration"])]
    if cohort["unused"]:
        steps += [("Left out by the limit", cohort["unused"])]
    steps += [("Test" if is_test_run else f"Development, scored ({cohort['split']})", cohort["test"])]
    steps += [(f"\u2003{board.label_type.wording.with_event_heading}", cohort["test_events"])]
    if "asked" in cohort:
        steps += [("Asked about, as a weighted sample", cohort["asked"])]
    if "drawn_at_random" in cohort:
        steps += [("\u2003Drawn at random, to stand for those not asked about", cohort["drawn_at_random"])]
    if board.evidence != "all":
        steps += [(f"\u2003With the evidence {board.evidence}", board.rows[0].score["eligible"])]
    return [{"Step": name, "Patients": words.patients(number)} for name, number in steps]


def class_steps(cohort: Record) -> Iterator[Step]:
    """The eligible patients of each class, with the empty classes as one step, and those who are scored apart."""
    counts = cohort.get("classes", {})
    spans = {}
    cuts = list(map(words.days, cohort.get("cuts_days", ())))
    if cuts:
        ends = [f"up to day {cuts[0]}", *(f"after day {a}, up to day {b}" for a, b in pairwise(cuts))]
        spans = {f"Q{number}": f" ({span})" for number, span in enumerate([*ends, f"after day {cuts[-1]}"], 1)}
    yield from ((f"Class {name}{spans.get(name, '')}", number) for name, number in counts.items() if number != 0)
    empty = [name for name, number in counts.items() if number == 0]
    if empty:
        yield (f"Class {empty[0]}{spans.get(empty[0], '')}" if len(empty) == 1 else f"{len(empty)} other classes"), 0
    yield from ((_GROUPS.get(name, words.capital(name)), number) for name, number in cohort.get("groups", {}).items())


def _event_steps(cohort: Record) -> Iterator[Step]:
    eligible = cohort["eligible"]
    events = cohort["events"]
    yield from ((f"Event: {name}", number) for name, number in (cohort["event_types"] or {"observed": events}).items())
    competing = cohort.get("competing_events", 0)
    if competing != 0:
        yield "Competing event", competing
    yield "Censored", None if None in (eligible, events, competing) else eligible - events - competing
    if "late_entrants" in cohort:
        yield "Of all these, joined after the landmark", cohort["late_entrants"]
