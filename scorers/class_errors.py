"""Where a classifier goes wrong: between which classes, and in which subgroups. Counts are means over the repeats."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

import harness

from .calls import Record, Records, failed, headline, leaders, worst_calls
from .colours import INK, SHADES

SEVERAL = "(several)"
NO_CALL = "(no call)"
FAILED = "(failed)"
MAX_CELLS = 2500
"""A confusion figure has as many models as fit in this many cells, and at least one."""
MAX_MODELS = 6
MAX_LEVELS = 30
"""Of a subgroup column with more levels, the figure has the largest."""


class Confusion(harness.Scorer):
    """The confusion matrix."""

    kinds = ("class", "ordinal")
    views = ()

    def tables(self) -> dict[str, list[Record]]:
        names = [*self.sample.classes, SEVERAL, NO_CALL, FAILED]
        sums = np.zeros((2, len(names), len(names)))
        for sample in self.sample.repeats:
            known = headline(sample)
            cells = _position(sample.truth)[known], np.where(failed(sample), -1, _position(sample.calls))[known]
            np.add.at(sums[0], cells, 1)
            np.add.at(sums[1], cells, sample.weights[known])
        subjects, weight = sums / len(self.sample.repeats)
        records = [
            {"label": names[row], "call": names[column], "row": row, "column": column}
            | {"subjects": subjects[row, column], "share_of_label": weight[row, column] / weight[row].sum()}
            for row, column in np.argwhere(subjects).tolist()
        ]
        return {"confusion": records}

    @classmethod
    def figures(cls, records: Records) -> list[harness.Figure]:
        every = records.get("confusion", [])
        if not every:
            return []
        # A class that is true or called is on both axes, so that the right calls lie on the diagonal.
        places = {r["row"]: r["label"] for r in every} | {r["column"]: r["call"] for r in every}
        names = [places[place] for place in sorted(places)]
        rows = [name for name in names if name not in (NO_CALL, FAILED)]
        models, note = leaders(records, "confusion", "accuracy", min(MAX_MODELS, MAX_CELLS // len(names) ** 2 or 1))
        cells = [
            {"model": model, "label": r["label"], "call": r["call"], "share": round(r["share_of_label"], 3)}
            | {"text": _count(r["subjects"])}
            for model, table in models.items()
            for r in table
        ]
        caption = (
            "Numbers are patients, averaged over the repeats of the split. Colour is the share of the true class, "
            "weighted as the scores are. Right calls lie on the diagonal."
        )
        chart = _heatmaps(cells, rows, names, list(models))
        return [harness.Figure("confusion", "Confusion matrices", caption + note, chart)]


def _position(chosen: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The one class of each row, or else the place of `SEVERAL` or `NO_CALL` after the classes."""
    number = chosen.sum(axis=1)
    classes = chosen.shape[1]
    return np.asarray(np.where(number == 1, chosen.argmax(axis=1), classes + (number == 0)))


def _count(mean: float) -> str:
    return f"{mean:,.0f}" if mean >= 10 else f"{mean:.2g}"


def _heatmaps(cells: list[Record], rows: list[str], columns: list[str], models: list[str]) -> Record:
    side = max(40 if len(columns) <= 8 else 24, 7 * max(len(cell["text"]) for cell in cells))
    name = 7 * max(map(len, columns))
    if name * len(columns) <= 200:
        side = max(side, name)
    angle = 0 if name <= side else -90
    x = {"field": "call", "title": "Called", "scale": {"domain": columns}, "axis": {"labelAngle": angle}}
    y = {"field": "label", "title": "True class", "scale": {"domain": rows}}
    fill = {"field": "share", "type": "quantitative", "scale": {"domain": [0, 1], "range": SHADES}}
    fill["legend"] = {"title": "Share of the true class", "format": "%", "values": [0, 0.5, 1], "gradientLength": 150}
    ink = {"condition": {"test": "datum.share > 0.55", "value": "white"}, "value": INK}
    layers = [
        {"mark": {"type": "rect", "stroke": "white"}, "encoding": {"fill": fill}},
        {"mark": {"type": "text", "fontSize": 11}, "encoding": {"text": {"field": "text"}, "color": ink}},
    ]
    panel = {"width": side * len(columns), "height": min(side, 32) * len(rows), "layer": layers}
    return {
        "data": {"values": cells},
        "facet": {"field": "model", "sort": models, "title": None, "header": {"labelFontSize": 12}},
        "columns": max(1, 680 // (side * len(columns) + 20)),
        "spec": panel | {"encoding": {"x": x | {"type": "nominal"}, "y": y | {"type": "nominal"}}},
        "resolve": {"axis": {"x": "independent"}},
    }


class Errors(harness.Scorer):
    """Wrong calls by subgroup."""

    kinds = ("class",)
    views = ()

    def tables(self) -> dict[str, list[Record]]:
        repeats = self.sample.repeats
        known = np.concatenate([headline(sample) for sample in repeats])
        marks = pl.concat(_marks(sample) for sample in repeats).filter(known)
        records = []
        for name in self.sample.subgroups:
            levels = pl.concat(sample.facts[name] for sample in repeats).filter(known)
            sums = marks.group_by(levels.alias("level")).agg(pl.all().sum() / len(repeats))
            if sums.height > 1:
                sums = sums.sort("level", nulls_last=True).cast({"level": pl.String})
                records += sums.select(pl.lit(name).alias("by"), pl.all()).to_dicts()
        return {"errors": records}

    @classmethod
    def figures(cls, records: Records) -> list[harness.Figure]:
        models, note = leaders(records, "errors", "accuracy", MAX_MODELS)
        rows: dict[str, dict[str | None, dict[str, str]]] = {}
        for model, table in models.items():
            for r in _largest(table):
                row = {"Subgroup": f"{r['by']}: {r['level'] or 'not recorded'}", "Patients": _count(r["subjects"])}
                cell = f"{r['wrong'] / r['subjects']:.0%}"
                if "positives" in r:
                    row["Positive"] = _count(r["positives"])
                    cell += f" ({_count(r['false_negatives'])} missed, {_count(r['false_positives'])} false)"
                rows.setdefault(r["by"], {}).setdefault(r["level"], row)[f"Wrong: {model}"] = cell
        if not rows:
            return []
        caption = (
            "The share of patients with a wrong call or a failure, averaged over the repeats of the split. "
            "Small subgroups differ by chance."
        )
        lines = [row for levels in rows.values() for row in levels.values()]
        headings = dict.fromkeys((heading for row in lines for heading in row), "")
        return [harness.Figure("errors", "Errors by subgroup", caption + note, table=[headings | r for r in lines])]


def _marks(sample: harness.Sample) -> pl.DataFrame:
    truth = sample.truth
    calls = worst_calls(sample)
    marks = {"subjects": np.ones(len(truth)), "wrong": (calls != truth).any(axis=1)}
    if len(sample.classes) == 2:
        positive = truth[:, 1]
        called = calls[:, 1]
        marks |= {"positives": positive, "false_negatives": positive & ~called, "false_positives": ~positive & called}
    return pl.DataFrame(marks)


def _largest(table: list[Record]) -> list[Record]:
    rank = pl.col("subjects").rank("ordinal", descending=True).over("by")
    kept = pl.DataFrame(table, ["by", "subjects"], infer_schema_length=None).select(rank <= MAX_LEVELS).to_series()
    return [record for record, keep in zip(table, kept, strict=True) if keep]
