"""What a reader of the conformal sets must not miss, for every model."""

from collections.abc import Mapping

from .charts import Rows
from .pool import BROKEN, breach
from .rule import fewest_subjects
from .sets import OVERALL

MOST_NAMED = 3


def no_threshold(records: Mapping[str, Rows]) -> str:
    """Each model's largest alpha that is out of reach, and why."""
    folds: dict[tuple[str, float], Rows] = {}
    for row in records["set_thresholds"]:
        if row["rule"] == OVERALL:
            folds.setdefault((row["model"], row["alpha"]), []).append(row)
    models: dict[str, list[str]] = {}
    for model, (alpha, rows) in _largest_unmet(folds).items():
        lacking = [row for row in rows if row["always_included"]]
        some = "every set holds" if len(lacking) == len(rows) else "the sets of some folds hold"
        cause = _cause(records, model, alpha, lacking[0]["calibration"])
        models.setdefault(f"no threshold at alpha {alpha:g}, so {some} every class: {cause}.", []).append(model)
    return " ".join(f"{', '.join(names)} {'have' if names[1:] else 'has'} {lack}" for lack, names in models.items())


def _largest_unmet(folds: Mapping[tuple[str, float], Rows]) -> dict[str, tuple[float, Rows]]:
    ordered = sorted(folds.items(), key=lambda item: item[0])
    return {model: (alpha, rows) for (model, alpha), rows in ordered if any(row["always_included"] for row in rows)}


def _cause(records: Mapping[str, Rows], model: str, alpha: float, subjects: int) -> str:
    needed = fewest_subjects(alpha)
    if subjects < needed:
        return f"that takes {needed:,} calibration patients, and there are {subjects:,}"
    own = (row for row in records.get("class_score_means", []) if row["model"] == model)
    never = [row["class"] for row in own if row["class"] == row["scored"] and row["mean"] == 0]
    which = f", as all those of {' and '.join(never[:MOST_NAMED])} did" if never else ""
    return f"too many of the {subjects:,} calibration patients failed or scored 0 for a true class{which}"


def no_transfer(records: Mapping[str, Rows]) -> str:
    """Each model and cohort's clearest breach, the study's own split first."""
    rows = (row for row in records.get("conformal_transfer", []) if row["verdict"] == BROKEN)
    clearest: dict[tuple[str, str | None], str] = {}
    for row in sorted(rows, key=lambda row: (row["cohort"] is not None, row["p_value"])):
        clearest.setdefault((row["model"], row["cohort"]), f"{row['model']} {breach(row)}")
    breaches = list(clearest.values())
    if not breaches:
        return ""
    more = f"; and {len(breaches) - MOST_NAMED} more" if len(breaches) > MOST_NAMED else ""
    return (
        f"The conformal guarantee does not transfer between these cohorts: {'; '.join(breaches[:MOST_NAMED])}{more}. "
        "Chance does not explain that. Calibrate on patients from the place where the sets will be used."
    )
