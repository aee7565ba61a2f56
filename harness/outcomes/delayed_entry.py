"""Whether enough subjects are at risk early on for scores that allow for delayed entry."""

import numpy as np
import polars as pl

from harness.outcomes.weighting import count_at_risk

FEWEST_AT_RISK = 10
"""With fewer, one early event moves every later estimate by over a tenth."""
GRACE = 0.02
"""Of the median follow-up. A cohort may take this long to fill, if it has no event meanwhile."""

KEPT_NOTE = (
    "Patients who joined the cohort after the landmark are kept, and count as at risk only from then. "
    "That assumes that when they joined is unrelated to their outlook."
)
THIN_START = (
    f"Fewer than {FEWEST_AT_RISK} patients are at risk early on, since the others joined later. "
    "Early events may be missed or weigh far too much, so the risks are unreliable."
)


def has_thin_start(labels: pl.DataFrame) -> bool:
    """Whether too few are at risk on some day before the most are."""
    days = labels["days"].to_numpy().astype(np.float64)
    entry = labels["entry"].to_numpy().astype(np.float64)
    start = min(GRACE * float(np.median(days)), days[labels["event"].to_numpy()].min(initial=np.inf))
    # The count rises only just after a day of entry, so it is lowest on such days.
    checked = np.unique([start, *entry[entry > start], entry.max() + 1e-9])
    at_risk = count_at_risk(days, entry, checked[checked >= start])
    return bool(at_risk[: at_risk.argmax() + 1].min() < FEWEST_AT_RISK)
