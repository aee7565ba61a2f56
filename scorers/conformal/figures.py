"""The report's conformal figures, from the tables of every model."""

from collections.abc import Container, Mapping
from typing import Any

import harness

from . import alarms, charts
from .charts import Rows
from .pool import LEVEL
from .rule import fewest_subjects
from .sets import OVERALL, PER_CLASS
from .tables import CALL, COMPLEMENT, HALF

MOST_MODELS = 4
MOST_ROWS = 600
_GROUPS = {"all": "labelled", "multi-label": "multi-label", "unknown": "unknown"}
_RULES = {
    CALL: "The model's own call",
    HALF: "Uncalibrated, score ≥ 0.5",
    COMPLEMENT: "Uncalibrated, score ≥ 1 − alpha",
    OVERALL: "Conformal",
    PER_CLASS: "Conformal, a threshold per class",
}


class Figures:
    def __init__(self, records: Mapping[str, Rows]) -> None:
        self.records = records
        self.alpha = next(row["alpha"] for row in records["conformal_sets"] if row["rule"] == OVERALL)
        sizes: dict[str, float] = {}
        for row in _having(records["conformal_sets"], rule=OVERALL, alpha=self.alpha):
            sizes.setdefault(row["model"], row["set_size"])
        apart = any(row["group"] == "multi-label" for row in records["conformal_sets"])
        self.groups = _GROUPS | ({"all": "single-label"} if apart else {})
        self.models = sorted(sizes, key=sizes.__getitem__)[:MOST_MODELS]
        self.some = f" Shown are the {MOST_MODELS} models with the smallest sets." if len(sizes) > MOST_MODELS else ""

    def all(self) -> list[harness.Figure]:
        figures = [self._sets(), self._transfer(), *self._sweeps(), self._by_class(), self._thresholds()]
        return [figure for figure in [*figures, *self._scores(), *self._members()] if figure.chart or figure.table]

    def _rows(self, table: str, models: Container[str] | None = None, **fields: Any) -> Rows:
        shown = self.models if models is None else models
        return [row for row in _having(self.records.get(table, []), **fields) if row["model"] in shown]

    def _figure(self, name: str, title: str, caption: str, **parts: Any) -> harness.Figure:
        if len(parts.get("table", [])) > MOST_ROWS:
            parts["table"] = parts["table"][:MOST_ROWS]
            caption += f" These are the first {MOST_ROWS} rows; results.json has them all."
        return harness.Figure(f"conformal-{name}", title, caption + self.some, **parts)

    def _sets(self) -> harness.Figure:
        groups = list(_GROUPS)
        rules = list(_RULES)
        rows = sorted(
            self._rows("conformal_sets"),
            key=lambda row: (self.models.index(row["model"]), groups.index(row["group"]), rules.index(row["rule"])),
        )
        cuts: dict[tuple[Any, ...], list[float]] = {}
        for row in self._rows("set_thresholds", rule=OVERALL):
            cuts.setdefault((row["model"], OVERALL, row["alpha"]), []).append(row["threshold"])
        table = [
            {"Model": row["model"], "Patients": f"{row['subjects']:,} {self.groups[row['group']]}"}
            | {"Sets": _RULES[row["rule"]], "Alpha": _number(row["alpha"], "g")}
            | {"Threshold": _span(cuts.get((row["model"], row["rule"], row["alpha"]), []), ".3g")}
            | {"FNR": _number(row["fnr"], ".2%")}
            | _sizes(row)
            for row in rows
        ]
        caption = (
            "A conformal set holds every class that scores at or above a threshold, chosen on the calibration "
            "patients so that on average at most alpha of the true classes are missed (the FNR). "
            "A failed case counts as a miss, and as the full set."
        )
        return self._figure("sets", "Prediction sets", caption, table=table, alarm=alarms.no_threshold(self.records))

    def _transfer(self) -> harness.Figure:
        table = [
            {"Model": row["model"], "Tested on": row["cohort"] or "The test split", "Alpha": f"{row['alpha']:g}"}
            | {"Calibrated on": f"{row['calibration']:,}", "Patients": f"{row['subjects']:,}"}
            | {"FNR": f"{row['fnr']:.2%}", "Mean size": f"{row['set_size']:.2f}"}
            | {"p": _number(row["p_value"], ".2g"), "The guarantee": row["verdict"]}
            for row in self._rows("conformal_transfer")
        ]
        caption = (
            "The guarantee needs new patients to be exchangeable with the calibration patients. Each named cohort is "
            "tested under a calibration on all the others. p is the chance of so many misses if they were "
            f"exchangeable; below {LEVEL:g}, divided among the cohorts, the guarantee does not transfer."
        )
        alarm = alarms.no_transfer(self.records)
        return self._figure("transfer", "Does the guarantee transfer?", caption, table=table, alarm=alarm)

    def _sweeps(self) -> list[harness.Figure]:
        splits = self._rows("conformal_splits")
        if not splits:
            return []
        asked = {row["alpha"] for row in self._rows("conformal_sets")}
        first = splits[0]
        how = (
            f"The single-label patients are split at random {first['splits']:,} times into {first['calibration']:,} "
            f"to calibrate and {first['tested']:,} to test."
        )
        table = [
            {"Model": row["model"], "Alpha": f"{row['alpha']:g}", "Threshold": f"{row['threshold']:.3f}"}
            | {"FNR": f"{row['fnr']:.2%}", "95% of splits": f"{row['fnr_low']:.1%} to {row['fnr_high']:.1%}"}
            | _sizes(row)
            | {"Note": "most one-class sets" if row["most_single"] else ""}
            for row in splits
            if row["alpha"] in asked or row["most_single"]
        ]
        calls = self._rows("conformal_sets", rule=CALL, group="all")
        curve = charts.fnr_against_alpha(splits, self._rows("conformal_sweep"), calls)
        band = f"{how} The band holds 95% of those splits."
        dashed = "Over the repeated splits. The dashed line marks the alpha that gives most one-class sets."
        return [
            self._figure("fnr", "FNR against alpha", band, chart=curve),
            self._figure("sizes", "Set sizes against alpha", dashed, chart=charts.set_sizes(splits)),
            self._figure("splits", "Repeated calibration splits", f"{how} These are the means.", table=table),
        ]

    def _by_class(self) -> harness.Figure:
        calls = _keyed(self._rows("conformal_classes", group="all", rule=CALL), "model", "class")
        repeated = _keyed(self._rows("conformal_split_classes"), "model", "class", "alpha")
        table = []
        for row in _by_name(self._rows("conformal_classes", group="all", rule=OVERALL)):
            if row["subjects"]:
                call = calls[row["model"], row["class"]]
                mean = repeated.get(_key(row), {})
                table.append(
                    {"Model": row["model"], "True class": row["class"], "Patients": f"{row['subjects']:,}"}
                    | {"FNR of the call": f"{call['fnr']:.1%}", "Alpha": f"{row['alpha']:g}"}
                    | {"FNR": f"{row['fnr']:.1%}", "Mean size": f"{row['set_size']:.2f}"}
                    | {"FNR, repeated splits": _number(mean.get("fnr"), ".1%")}
                    | {"Size, repeated splits": _number(mean.get("set_size"), ".2f")}
                )
        caption = "One threshold bounds the FNR over all the patients together, and not within a class."
        return self._figure("classes", "Sets by true class", caption, table=table)

    def _thresholds(self) -> harness.Figure:
        tested = _keyed(self._rows("conformal_classes", group="all", rule=PER_CLASS), "model", "class", "alpha")
        folds: dict[tuple[Any, ...], Rows] = {}
        for row in _by_name(self._rows("set_thresholds", rule=PER_CLASS)):
            folds.setdefault(_key(row), []).append(row)
        table = [
            {"Model": model, "Class": name, "Alpha": f"{alpha:g}"}
            | {"Calibration patients": _span([row["calibration"] for row in rows], ",")}
            | {"Threshold": _span([row["threshold"] for row in rows], ".3g")}
            | {"FNR": _number(tested.get((model, name, alpha), {}).get("fnr"), ".1%"), "Note": _always(rows)}
            for (model, name, alpha), rows in folds.items()
        ]
        caption = (
            "The same rule within each class bounds that class's FNR, however rare it is. A class that has no "
            "threshold is in every set, so its presence there says nothing about the patient."
        )
        return self._figure("thresholds", "A threshold per class", caption, table=table)

    def _scores(self) -> list[harness.Figure]:
        spread = self._rows("class_score_spread")
        if not spread:
            return []
        whom = "The single-label patients whom the model was not fitted on."
        marks = f"{whom} Dots are medians, thick bars the middle half, and thin bars the 5th to 95th percentile."
        means = charts.mean_scores(self._rows("class_score_means"))
        return [
            self._figure("scores", "Scores by true class", marks, chart=charts.score_spread(spread)),
            self._figure("heat-map", "Mean score of each class, by true class", whom, chart=means),
        ]

    def _members(self) -> list[harness.Figure]:
        """Without the models whose every set holds every class."""
        cuts = self._rows("set_thresholds", rule=OVERALL, alpha=self.alpha, always_included=False)
        models = {row["model"] for row in cuts}
        panels: dict[str, Rows] = {}
        for row in self._rows("conformal_members", models, alpha=self.alpha):
            panels.setdefault(f"{row['model']}, {self.groups[row['group']]} patients", []).append(row)
        at = f"at alpha {self.alpha:g}"
        figures = []
        if panels:
            caption = "The commonest sets: dots are a set's classes, and the bar counts the patients who got it."
            figures.append(self._figure("members", f"Set membership {at}", caption, chart=charts.membership(panels)))
        pairs = self._rows("conformal_pairs", models, alpha=self.alpha, group="all")
        if pairs:
            caption = f"How many {self.groups['all']} patients' sets hold both classes."
            figures.append(self._figure("pairs", f"Co-occurrence {at}", caption, chart=charts.co_occurrence(pairs)))
        return figures


def _having(rows: Rows, **fields: Any) -> Rows:
    return [row for row in rows if all(row[name] == value for name, value in fields.items())]


def _key(row: dict[str, Any]) -> tuple[Any, ...]:
    return row["model"], row["class"], row["alpha"]


def _keyed(rows: Rows, *fields: str) -> dict[tuple[Any, ...], dict[str, Any]]:
    return {tuple(row[name] for name in fields): row for row in rows}


def _by_name(rows: Rows) -> Rows:
    return sorted(rows, key=lambda row: (row["model"], row["class"].casefold(), row["alpha"]))


def _number(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def _span(values: list[float], form: str) -> str:
    return " to ".join(dict.fromkeys(format(end, form) for end in (min(values), max(values)))) if values else ""


def _sizes(row: dict[str, Any]) -> dict[str, str]:
    shares = {"Empty": row["empty"], "One class": row["single"], "Several": row["larger"]}
    return {"Mean size": f"{row['set_size']:.2f}"} | {name: f"{share:.1%}" for name, share in shares.items()}


def _always(folds: Rows) -> str:
    always = [row for row in folds if row["always_included"]]
    if not always:
        return ""
    where = "" if len(always) == len(folds) else f" in {len(always)} of {len(folds)} folds"
    needed = fewest_subjects(always[0]["alpha"])
    few = all(row["calibration"] < needed for row in always)
    return f"always included{where}: " + (f"needs {needed:,} patients" if few else "too many failed or scored 0")
