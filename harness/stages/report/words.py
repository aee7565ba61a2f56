"""Numbers and lists as a reader wants them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any


def score(value: float | None, *, signed: bool = False) -> str:
    if value is None:
        return "none"
    return f"{value:{'+' if signed else ''}z.3f}".replace("-", "−")


def interval(low: float | None, high: float | None, *, signed: bool = False) -> str:
    return "none" if low is None else f"{score(low, signed=signed)} to {score(high, signed=signed)}"


def count(value: float | None) -> str:
    return "unknown" if value is None else f"{value:,.0f}"


def days(value: float) -> str:
    return f"{value:,.10g}" if value % 1 == 0 else f"{value:,.1f}"


def usd(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"${value:,.2f}" if value >= 0.1 or value == 0 else f"${significant(value)}"


def seconds(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"{significant(value)} s" if value >= 0.1 else f"{significant(value * 1000)} ms"


def significant(value: float) -> str:
    """At least two significant digits, with no exponent."""
    return f"{value:,.{max(0, 1 - math.floor(math.log10(value)))}f}" if value > 0 else "0"


def listed(names: Sequence[str], last: str = "and") -> str:
    if len(names) > 6:
        names = [*names[:5], f"{len(names) - 5} others"]
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def data_name(cohort: Mapping[str, Any]) -> str:
    return "SIMULATED data" if cohort["simulated"] else str(cohort["data"])


def patients(number: int | None) -> str:
    """A count of patients, which a released report may keep back."""
    return "not shown" if number is None else f"{number:,}"


def cohort_line(cohort: Mapping[str, Any]) -> str:
    eligible, development, test = (patients(cohort[name]) for name in ("eligible", "development", "test"))
    outcome = "" if cohort["events"] is None else f" with {plural(cohort['events'], 'event')}"
    if cohort.get("competing_events"):
        outcome += f" and {plural(cohort['competing_events'], 'competing event')}"
    calibration = cohort.get("calibration")
    leaves = (
        f" A fitted model leaves {calibration:,} of the development patients for calibration." if calibration else ""
    )
    outcome = "" if "classes" in cohort else outcome
    limit = f" The limit leaves out {cohort['unused']:,}." if cohort.get("unused") else ""
    if tested(cohort) == "development":
        return f"{eligible} development patients{outcome}, of whom {test} are scored ({cohort['split']}).{limit}"
    sides = f"{development} for development and {test} for test ({cohort['split']})"
    return f"{eligible} eligible{outcome}: {sides}.{limit}{leaves}"


def sample_line(cohort: Mapping[str, Any]) -> str:
    """Empty if every test patient is asked about."""
    if "asked" not in cohort:
        return ""
    asked = "a sample" if cohort["asked"] is None else f"{cohort['asked']:,}"
    everyone = f"{patients(cohort['test'])} {tested(cohort)} patients"
    line = f"Weighted sample: the models are asked about {asked} of the {everyone}"
    if "controls" in cohort:
        others = plural(cohort["controls"], "random other")
        line += f": those with an event by the horizon in any task, and {others} for each of a task's events"
    return f"{line}. The scores are weighted to stand for them all."


def tested(cohort: Mapping[str, Any]) -> str:
    """Which patients are scored: `test` or `development`."""
    return str(cohort.get("evaluate", "test"))


def development_notice(results: Mapping[str, Any]) -> str:
    """Empty for a test run."""
    if all(tested(cohort) == "test" for cohort in results["cohorts"]):
        return ""
    return (
        "DEVELOPMENT PATIENTS ONLY. No test patient was predicted or scored. These scores are for tuning, and flatter "
        "whatever is chosen by them."
    )


def configurations_line(cohort: Mapping[str, Any]) -> str:
    """Empty for predictions made elsewhere."""
    if "configurations" not in cohort:
        return ""
    configurations = plural(cohort["configurations"], "configuration")
    return f"This folder has scored {configurations} on these {tested(cohort)} patients."


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def percent(share: float | None) -> str:
    if share is None:
        return "unknown"
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def short(names: Sequence[str]) -> dict[str, str]:
    """For a chart. A long name loses its folders and then its middle, unless it could be taken for another."""

    def cut(name: str) -> str:
        name = name if len(name) <= 28 else name.rstrip("/").rpartition("/")[2]
        return name if len(name) <= 28 else f"{name[:13]}…{name[-14:]}"

    counts = Counter(map(cut, names))
    return {name: cut(name) if counts[cut(name)] == 1 else name for name in names}


def added(pair: Mapping[str, Any]) -> str:
    """What a comparison of two evidence conditions adds, such as `pathology to ehr`."""
    baseline = pair["baseline_evidence"]
    more = [name for name in pair["evidence"].split("+") if name not in baseline.split("+")]
    return f"{'everything else' if more == ['all'] else listed(more)} to {baseline}"


def preparation(cohort: Mapping[str, Any]) -> str:
    """Empty for predictions made elsewhere."""
    if "preparation_seconds" not in cohort:
        return ""
    took = cohort["preparation_seconds"]
    each = f" ({seconds(took / cohort['eligible'])} a patient)" if cohort["eligible"] else ""
    line = f"Preparing the evidence took {seconds(took)}{each}, which is in no model's time or cost."
    if "images" not in cohort:
        return line
    return (
        f"{line} {plural(cohort['images'], 'image')} of {plural(cohort['subjects_with_images'], 'patient')} "
        f"took {seconds(cohort['rendering_seconds'])} to render the first time, summed over threads."
    )


def minus(pair: Mapping[str, Any], names: Mapping[str, str]) -> str:
    return f"{names[pair['model']]} − {names[pair['baseline']]}"


def share(value: float) -> str:
    return f"{100 * value:.4g}%"
