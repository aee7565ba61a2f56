"""What a release may show of the results: the fields marked in `store/records/`, about no small group of patients."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from harness.config.study import REFERENCES
from harness.errors import InputError
from harness.store.records.fields import Mark, marked, variant_of
from harness.store.records.results_file import ResultsFile, record_types

Fields = dict[str, Any]
POOLED = "small groups together"
WITHHELD_ALARM = "A check of the data raised an alarm, which is not shown because it counts only a few patients."

_FAILURES = ("crash", "fit_error", "invalid", "missing", "refusal", "timeout")


def aggregates(results: Mapping[str, Any], smallest: int) -> Fields:
    kept: Fields = {}
    for name in marked(ResultsFile, Mark.RELEASED):
        released = set(marked(record_types()[name], Mark.RELEASED))
        kept[name] = [_only(record, released) for record in results.get(name, ())]
    kept["cohorts"] = [_cohort(cohort, smallest) for cohort in kept["cohorts"]]
    kept["execution"] = list({_entry(r): r for r in reversed(kept["execution"]) if "predictions" in r}.values())
    kept["failures"] = _failures(kept["failures"])

    hidden = _small_groups(kept["scores"], smallest)
    for summary in kept.get("summaries", ()):  # a part could be worked out from the whole
        hidden |= {(summary["task"], *rest) for task, *rest in hidden if task in summary["tasks"]}
    for name, records in kept.items():
        kept[name] = [record for record in records if "evidence" not in record or _group(record) not in hidden]
    few = {_score_key(record) for record in kept["scores"] if _has_too_few_accepted_cases(record, smallest)}
    kept["comparisons"] = [
        _without_few_events(pair, smallest)
        for pair in kept["comparisons"]
        if (pair.get("eligible") or smallest) >= smallest
        and few.isdisjoint(
            map(_score_key, (pair, pair | {"model": pair["baseline"], "evidence": pair["baseline_evidence"]}))
        )
    ]
    for name in ("added_value", "tied_pairs", "memorisation"):
        kept[name] = [record for record in kept[name] if record["patients"] >= smallest]
    kept["scores"] = [_score(record, smallest) for record in kept["scores"]]
    for cohort in kept["cohorts"]:
        if not any(record["task"] == cohort["task"] and record["group"] == "all" for record in kept["scores"]):
            raise InputError(f"{cohort['task']} has fewer than {smallest} test patients, so nothing may be released")
    scoring = results["scoring"] | ({} if results["scoring"]["reference"] in REFERENCES else {"reference": "a file"})
    return kept | {"scoring": scoring, "packages": results["packages"], "spend": None}


def _only(record: Fields, fields: set[str]) -> Fields:
    """These fields of a record, and the settings of its metric's variant, such as `alpha`."""
    variant = variant_of(record)
    return {key: value for key, value in record.items() if key in fields or key in variant}


def groups_to_pool(counts: Mapping[str, int], smallest: int) -> list[str]:
    """The small groups; and as many of the next smallest as keep them from being worked out from the total."""
    names: list[str] = []
    for name in sorted(counts, key=lambda name: (counts[name], name)):
        if counts[name] < smallest or 0 < sum(counts[other] for other in names) < smallest:
            names.append(name)
    return names


def _cohort(cohort: Fields, smallest: int) -> Fields:
    for key in ("excluded", "event_types", "classes", "groups"):
        counts = cohort.get(key)
        if counts:
            names = groups_to_pool({name: count for name, count in counts.items() if count}, smallest)
            together = sum(counts[name] for name in names)
            cohort[key] = {name: count for name, count in counts.items() if name not in names}
            cohort[key] |= {POOLED: together} if together >= smallest else {}
    for part, whole in (("events", "eligible"), ("test_events", "test")):
        if cohort[part] is not None and _any_small(smallest, cohort[part], cohort[whole] - cohort[part]):
            cohort |= {part: None, "event_types": {}}
    asked = cohort.get("asked")
    if asked and _any_small(smallest, asked, cohort["test"] - asked):
        cohort["asked"] = None
    competing = cohort.get("competing_events")
    if competing:
        censored = cohort["eligible"] - competing - (cohort["events"] or 0)
        if cohort["events"] is None or competing < smallest or 0 < censored < smallest:
            cohort["competing_events"] = None
    cohort["subjects"] = cohort["eligible"] + sum(cohort["excluded"].values())
    cohort = _without_small_sides(cohort, smallest)

    def counts_few(note: str) -> bool:
        return any(0 < int(number.replace(",", "")) < smallest for number in re.findall(r"\d[\d,]*", note))

    if "alarms" in cohort:
        cohort["alarms"] = [
            found | {"alarm": WITHHELD_ALARM} if counts_few(found["alarm"]) else found for found in cohort["alarms"]
        ]
    return cohort | {"data": "the custodian's data", "notes": [n for n in cohort["notes"] if not counts_few(n)]}


def _without_small_sides(cohort: Fields, smallest: int) -> Fields:
    """Blank the small counts among the patients who are not tested, and those from which they could be worked out."""
    untested = cohort["eligible"] - cohort["test"]
    if cohort["events"] is not None and cohort["test_events"] is not None:
        untested_events = cohort["events"] - cohort["test_events"]
        if _any_small(smallest, untested_events, untested - untested_events):
            cohort |= {"events": None, "event_types": {}}
    calibration = cohort.get("calibration", 0)
    if _any_small(smallest, calibration, cohort["development"] - calibration):
        cohort.pop("calibration", None)
    if _any_small(smallest, cohort["development"], cohort["unused"]):
        cohort |= {"development": None, "unused": None}
    if _any_small(smallest, untested):
        cohort |= {"subjects": None, "eligible": None, "development": None, "events": None, "event_types": {}}
        cohort |= {key: {} for key in ("classes", "groups") if key in cohort}
    return cohort


def _any_small(smallest: int, *counts: int) -> bool:
    return any(0 < count < smallest for count in counts)


def _small_groups(scores: list[Fields], smallest: int) -> set[tuple[str, ...]]:
    """A subgroup is named `COLUMN: VALUE`. One column's, and the patients without a value, add up to `all`."""
    sizes: dict[tuple[str, str, str], dict[str, int]] = defaultdict(dict)
    for record in scores:
        task, evidence, group = _group(record)
        column = sizes[task, evidence, group.partition(": ")[0]]
        size: int = record["eligible"]
        column[group] = min(size, column.get(group, size))
    for (task, evidence, name), column in sizes.items():
        whole = sizes.get((task, evidence, "all"), {}).get("all", 0)
        rest = whole - sum(column.values())
        if name not in column and rest > 0:
            column[f"{name}: "] = rest
    return {(*key[:2], group) for key, counts in sizes.items() for group in groups_to_pool(counts, smallest)}


def _score(record: Fields, smallest: int) -> Fields:
    if _has_too_few_accepted_cases(record, smallest):
        record |= {"value": None, "low": None, "high": None, "reason": "too few cases to be released"}
        record = {name: value for name, value in record.items() if name not in ("e50", "e90")}
    return _without_few_events(record, smallest) | {"pairs": None}


def _has_too_few_accepted_cases(record: Fields, smallest: int) -> bool:
    return bool(record["view"] == "accepted" and record["evaluated"] < smallest)


def _without_few_events(record: Fields, smallest: int) -> Fields:
    """The events among accepted cases would give those among the failed ones, which may be a single patient."""
    many = smallest <= (record.get("events") or 0) <= (record.get("eligible") or 0) - smallest
    if record["view"] != "accepted" and (many or record["group"] == "all"):
        return record
    return {name: value for name, value in record.items() if name != "guessing"} | {"events": None}


def _score_key(record: Fields) -> tuple[Any, ...]:
    return *_entry(record), record["view"], record["group"], record["share"]


def _failures(failures: list[Fields]) -> list[Fields]:
    """A predictor words its own errors and names their kinds, so either could carry a patient's record."""
    merged: dict[tuple[str, ...], Fields] = {}
    for record in failures:
        kind = record["kind"] if record["kind"] in _FAILURES else "error"
        empty = record | {"kind": kind, "repetitions": 0, "first_error": None}
        merged.setdefault((*_entry(record), kind), empty)["repetitions"] += record["repetitions"]
    return list(merged.values())


def _entry(record: Fields) -> tuple[str, str, str]:
    return record["task"], record["model"], record["evidence"]


def _group(record: Fields) -> tuple[str, str, str]:
    return record["task"], record["evidence"], record.get("group", "all")
