"""Finds the time and the status of a further endpoint among a table's variables.

Neither need be a near copy of the outcome. But two endpoints of one patient end on the same day whenever neither
happened, and the status says when they do not. `fields` and `labels` are as in `leak_tests.py`.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from harness.inputs.dates import DAYS_PER

MIN_SAME = 8
MIN_SAME_SHARE = 0.1
MIN_TIMES_CHANCE = 4
"""By what factor more subjects must share the time than do with another subject's."""
MIN_DISTINCT = 5
RELATIVE_TOLERANCE = 0.002
"""It covers the usual lengths of a month and a year."""
STATUS_CORRELATION = 0.5
MAX_SUBJECTS = 2000
MAX_STATUS_VALUES = 5
MIN_EXPECTED_EVENTS = 15
"""By chance, about one such group in three million has none."""

Floats = NDArray[np.float64]


def other_endpoints(fields: pl.DataFrame, labels: pl.DataFrame) -> dict[str, str]:
    """By code, why it seems to belong to another endpoint."""
    sample = labels.head(MAX_SUBJECTS)
    fields = fields.filter(pl.col("position").is_in(sample["position"].implode())).sort("position")
    by_code = {str(code): rows for (code,), rows in fields.partition_by("code", as_dict=True).items()}
    found = {}
    same_times = {}
    for code, rows in by_code.items():
        numbered = rows.drop_nulls("number")
        same = _same_time(numbered["number"].to_numpy(), numbered["days"].to_numpy())
        if same is not None:
            found[code] = f"it equals the follow-up time in {same.mean():.0%} of patients, as another endpoint's would"
            same_times[code] = numbered.select("position", same=pl.Series(same))
    for time, same_time in sorted(same_times.items()):
        for code, rows in by_code.items():
            if code not in found and _is_status(rows.join(same_time, on="position")):
                found[code] = f"it seems to be the status that goes with {time}"
    return found


def competing_statuses(fields: pl.DataFrame, labels: pl.DataFrame) -> dict[str, str]:
    """By code, why it seems to say how follow-up ended: like another cause of death, a value rules the event out."""
    days = labels.group_by("days").agg(events=pl.col("event").sum(), ended=pl.len()).sort("days")
    at_risk = pl.col("ended").cum_sum(reverse=True)
    hazards = days.select("days", hazard=(pl.col("events") / at_risk).cum_sum())
    value = pl.struct("number", "text")
    few = fields.group_by("code").agg(values=value.n_unique()).filter(pl.col("values") <= MAX_STATUS_VALUES)
    groups = (
        fields.join(few, on="code", how="semi")
        .join(hazards, on="days")
        .group_by("code", "number", "text")
        .agg(subjects=pl.len(), events=pl.col("event").sum(), expected=pl.col("hazard").sum())
    )
    spared = groups.filter(pl.col("events") == 0, pl.col("expected") >= MIN_EXPECTED_EVENTS).sort("expected")
    return {
        code: f"none of the {subjects:,} patients with one of its values has the event, where {expected:.0f} would be "
        "expected, as if it marked a competing event"
        for code, subjects, expected in spared["code", "subjects", "expected"].iter_rows()
    }


def _same_time(numbers: Floats, days: Floats) -> NDArray[np.bool_] | None:
    """Which subjects' number, in some unit, is their follow-up time; if far more are than chance explains."""
    if len(days) < MIN_SAME:
        return None
    for days_per_unit in DAYS_PER.values():
        same = _are_close(numbers * days_per_unit, days)
        if same.sum() < max(MIN_SAME, MIN_SAME_SHARE * len(days)) or len(set(days[same])) < MIN_DISTINCT:
            continue
        by_chance = _are_close(numbers[:, None] * days_per_unit, days).mean()
        if same.mean() >= MIN_TIMES_CHANCE * by_chance:
            return same
    return None


def _are_close(first: Floats, second: Floats) -> NDArray[np.bool_]:
    return np.abs(first - second) <= RELATIVE_TOLERANCE * np.abs(second)


def _is_status(rows: pl.DataFrame) -> bool:
    """Whether a variable with two values goes with the two times being the `same`."""
    values = rows["number"].cast(pl.String).fill_null(rows["text"])
    if values.n_unique() != 2 or rows["same"].n_unique() != 2:
        return False
    correlation = abs(np.corrcoef((values == values[0]).to_numpy(), rows["same"].to_numpy())[0, 1])
    return bool(correlation >= max(STATUS_CORRELATION, 3 / np.sqrt(rows.height)))
