"""Words the days at which the classes of a task that is cut from survival times end."""

from collections.abc import Sequence
from itertools import pairwise

OPENING = "The classes go by the day of the event"


def state_boundaries(classes: Sequence[str], cuts_days: Sequence[float]) -> str:
    days = [f"{round(day, 1):g}" for day in cuts_days]
    between = (f"after day {start}, up to day {end}" for start, end in pairwise(days))
    spans = [f"up to day {days[0]}", *between, f"after day {days[-1]}, or never"]
    return f"{OPENING}: " + "; ".join(f"{name} is {span}" for name, span in zip(classes, spans, strict=True)) + "."
