"""Lines of therapy, for data that record only the start of each drug."""

import polars as pl

from harness.config.task import Task
from harness.errors import InputError
from harness.stages.prepare.codes import Codes
from harness.stages.prepare.drug_names import common_name

WINDOW_DAYS = 28
"""Drugs that start within this many days of a line's start belong to its regimen."""
LEAD_DAYS = 14
"""A progression is often dated by a scan or biopsy just after treatment has changed."""
DOSE_GAP_DAYS = 45
"""A drug that was given this recently is being continued. Few schedules leave more than six weeks between doses."""

_RULES = {
    "progression": (
        f"a line starts with the first drug given after a progression (or up to {LEAD_DAYS} days before it), "
        f"over {WINDOW_DAYS} days into the previous line. If that line was itself given for the progression, "
        "the drug must be a new one. A patient with no dated progression has no next line."
    ),
    "new_agent": (
        f"a line starts with any drug that was not given in the first {WINDOW_DAYS} days of the previous line. "
        "Planned sequences, such as hormone therapy after adjuvant chemotherapy, therefore count as new lines."
    ),
}


def with_lines(events: pl.DataFrame, task: Task, codes: Codes, rule: str) -> tuple[pl.DataFrame, list[str]]:
    """The events with the lines that the task needs, and what the report must say about them."""
    if task.landmark.line is None or rule == "recorded":
        return events, []
    drugs = events.filter(codes.therapy & ~codes.line)
    if rule == "auto" and drugs.is_empty():
        return events, []
    if rule == "auto" and events.select((codes.line & pl.col("numeric_value").is_not_null()).any()).item():
        return events, ["Lines of therapy are those recorded in the data."]

    day = pl.col("time").dt.date().cast(pl.Int32)
    agent = pl.concat_str("code", "text_value", separator=" ", ignore_nulls=True).str.to_lowercase()
    starts = drugs.select("subject_id", "time", day=day, agent=agent).drop_nulls()
    progressions = events.filter(codes.progression).select("subject_id", progressed=day).drop_nulls()
    if rule != "auto" and starts.is_empty():
        raise InputError(f"lines={rule} needs dated rows of {' or '.join(task.landmark.therapy)}; the data have none")
    if rule == "progression" and progressions.is_empty():
        raise InputError(
            f"lines={rule} needs dated rows of {' or '.join(task.outcome.progression)}; the data have none"
        )
    if rule == "auto":
        rule = "new_agent" if progressions.is_empty() else "progression"

    lines = [_earliest(starts)]
    # A subject with no follow-up gets no later line, or they would be eligible only if they had the event.
    seen = events.filter(codes.ending | codes.alive | codes.review).group_by("subject_id").agg(seen=day.max())
    followed = lines[0].join(seen, on="subject_id").filter(pl.col("seen") > pl.col("day"))
    starts = _starts_of_courses(starts.join(followed, on="subject_id", how="semi"))
    while len(lines) < (task.outcome.next_line or task.landmark.line) and lines[-1].height:
        current = lines[-1].select("subject_id", began="day")
        since = starts.join(current, on="subject_id").filter(pl.col("day") >= pl.col("began"))
        changes = _new_agents(since)
        if rule == "progression":
            changes = _after_progression(since, changes, progressions.join(current, on="subject_id"))
        lines.append(_earliest(changes.filter(pl.col("day") > pl.col("began") + WINDOW_DAYS)))

    derived = pl.concat(
        line.select("subject_id", "time", code=pl.lit(task.landmark.code), numeric_value=float(number))
        for number, line in enumerate(lines, 1)
    ).with_columns(modality=pl.lit("ehr"))
    notes = ["Line 1 starts with the first dated systemic therapy."]
    if (task.outcome.next_line or task.landmark.line) > 1:
        notes.append(f"Later lines are derived by the {rule} rule: {_RULES[rule]}")
    undated = drugs["time"].null_count()
    if undated:
        notes.append(f"{undated:,} of the {drugs.height:,} drug rows in the data have no date and start no line.")
    return _replace_lines(events, derived, codes), notes


def _replace_lines(events: pl.DataFrame, lines: pl.DataFrame, codes: Codes) -> pl.DataFrame:
    if events.select(codes.line.any()).item():
        events = events.filter(~codes.line)
    types = events.select("code", "modality").schema  # a large table keeps these as categories
    return pl.concat([events, lines.cast(types)], how="diagonal")


def _starts_of_courses(doses: pl.DataFrame) -> pl.DataFrame:
    """Some data have a row for each dose, and name one drug in several ways."""
    names = {written: common_name(written) for written in doses["agent"].unique()}
    doses = doses.with_columns(pl.col("agent").replace(names)).sort("subject_id", "agent", "time")
    same_course = (pl.col("subject_id") == pl.col("subject_id").shift()) & (pl.col("agent") == pl.col("agent").shift())
    return doses.filter(~(same_course & (pl.col("day").diff() <= DOSE_GAP_DAYS)).fill_null(False))


def _earliest(starts: pl.DataFrame) -> pl.DataFrame:
    return starts.group_by("subject_id").agg(pl.col("time", "day").min())


def _new_agents(starts: pl.DataFrame) -> pl.DataFrame:
    regimen = starts.filter(pl.col("day") <= pl.col("began") + WINDOW_DAYS)
    return starts.join(regimen, on=["subject_id", "agent"], how="anti")


def _after_progression(starts: pl.DataFrame, new_agents: pl.DataFrame, progressions: pl.DataFrame) -> pl.DataFrame:
    """Any drug after a progression during this line; or any new drug, if the line was given for a progression."""
    during = pl.col("progressed") > pl.col("began") + LEAD_DAYS
    first = progressions.filter(during).group_by("subject_id").agg(pl.col("progressed").min())
    after = starts.join(first, on="subject_id").filter(pl.col("day") >= pl.col("progressed") - LEAD_DAYS)
    relapsed = new_agents.join(progressions.filter(~during), on="subject_id", how="semi")
    return pl.concat([after.drop("progressed"), relapsed])
