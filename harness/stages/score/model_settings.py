"""What each model was given, how it was set and what it learnt: `model_settings` and `model_coefficients`.

A code or a value that only a few patients have is never named.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any

from harness.store.records.fields import EntryTags, Record
from harness.store.records.study import Coefficient, ModelDescription, ModelSettings, Setting

MAX_VARIABLES = 60
MAX_FAMILY = 20
MAX_LEARNT = 8
MAX_COEFFICIENTS = 10
_FORMS = ("number", "log", "level", "present")

Fits = Sequence[Mapping[str, Any]]


def settings_record(
    tags: EntryTags,
    line: Record,
    patients_by_code: Mapping[str, int] | None,
    days: Sequence[str],
    fits: Fits,
    smallest: int,
) -> ModelSettings:
    """`line` is the entry of the journal's manifest. `days` are those on which its predictions were made."""
    named = _named_variables(patients_by_code or {}, smallest)
    description: ModelDescription = line["description"]
    return {
        **tags,
        **description,
        "fitted": line["fitted"],
        "repetitions": line["repetitions"],
        "variables": sorted(named, key=str.casefold),
        "variable_count": None if patients_by_code is None else len(patients_by_code),
        "unnamed_variables": len(patients_by_code or ()) - sum(named.values()),
        "learnt": _learnt_numbers(fits),
        "first_day": min(days, default=None),
        "last_day": max(days, default=None),
    }


def _named_variables(patients_by_code: Mapping[str, int], smallest: int) -> dict[str, int]:
    """The commonest codes, each with the number of codes that it stands for. A large family is one, as `GENE//*`."""
    common = [code for code, patients in patients_by_code.items() if patients >= smallest]
    common.sort(key=lambda code: (-patients_by_code[code], code))
    sizes = Counter(code.partition("//")[0] for code in common if "//" in code)
    named: Counter[str] = Counter()
    for code in common:
        family, is_in_family, _ = code.partition("//")
        named[f"{family}//*" if is_in_family and sizes[family] > MAX_FAMILY else code] += 1
    return dict(list(named.items())[:MAX_VARIABLES])


def _learnt_numbers(fits: Fits) -> list[Setting]:
    """Such as a penalty that tuning chose. Of several fits, the median."""
    by_name = defaultdict(list)
    for fit in fits:
        for name, value in fit.items():
            if _is_number(value) and name.isidentifier() and name not in ("repeat", "fold"):
                by_name[name].append(value)
    return [Setting(name=name, value=f"{median(values):.6g}") for name, values in by_name.items()][:MAX_LEARNT]


def largest_coefficients(
    tags: EntryTags, fits: Fits, common_codes: Sequence[str], characteristics: Sequence[Record]
) -> Iterator[Coefficient]:
    """The mean over the fits of those that they list as `coefficients`. One that a fit leaves out counts as 0 there.

    A level is named only if the table of patients names it too.
    """
    totals: dict[tuple[str, str, str], float] = defaultdict(float)
    for fit in fits:
        listed = fit.get("coefficients")
        for term in listed if isinstance(listed, list) else ():
            if isinstance(term, dict) and term.get("form") in _FORMS and _is_number(term.get("value")):
                totals[str(term.get("code")).lower(), term["form"], str(term.get("level")).lower()] += term["value"]
    if not totals or not common_codes:
        return
    codes = {code.lower(): code for code in common_codes}
    levels = {(row["variable"].lower(), row["level"].lower()): row["level"] for row in characteristics if row["level"]}
    for term in sorted(totals, key=lambda term: (-abs(totals[term]), term))[:MAX_COEFFICIENTS]:
        code, form, level = term
        yield {
            **tags,
            "variable": codes.get(code),
            "form": form,
            "level": levels.get((code, level)) if form == "level" else None,
            "coefficient": totals[term] / len(fits),
            "fits": len(fits),
        }


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf
