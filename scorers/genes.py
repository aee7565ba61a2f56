"""What a comparison of classifiers shows about their decision thresholds and about genes."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

import harness

from .colours import BLUE, ORANGE

Records = list[dict[str, Any]]

GENE = "GENE//"
MOST_GENES = 20
MOST_MODELS = 12
TOP_GENES = 9
BINS = 16
BLOCK = 500


class _Tables(harness.Scorer):
    kinds = ("class",)
    views = ()


class Thresholds(_Tables):
    """The score from which each fit called the positive class."""

    def tables(self) -> dict[str, Records]:
        fits = [fit for fit in self.sample.fits if isinstance(fit.get("threshold"), int | float)]
        return {"thresholds": [{name: fit[name] for name in ("repeat", "fold", "threshold")} for fit in fits]}

    @classmethod
    def figures(cls, records: Mapping[str, Records]) -> list[harness.Figure]:
        rows = records.get("thresholds")
        if not rows:
            return []
        table = [
            {"Model": model, "Fits": str(len(own))}
            | {name: f"{np.quantile(own['threshold'], q):.3g}" for name, q in _SPREAD.items()}
            for (model,), own in pl.DataFrame(rows).group_by("model", maintain_order=True)
        ]
        caption = (
            "A model calls the positive class from this score up. Each threshold comes from its own training data, "
            "never from the patients that it is tested on. Precision, recall, specificity and F1 use these calls."
        )
        return [harness.Figure("thresholds", "Decision thresholds", caption, table=table)]


_SPREAD = {"Lowest": 0.0, "Median": 0.5, "Highest": 1.0}


class GeneStability(_Tables):
    """How far the fits of one model agree on the features that they select."""

    def tables(self) -> dict[str, Records]:
        fits = [fit for fit in self.sample.fits if isinstance(fit.get("selected"), list) and fit.get("features")]
        if len(fits) < 2:
            return {}
        counts = Counter(name for fit in fits for name in set(map(str, fit["selected"])))
        ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
        summary = {
            "fits": len(fits),
            "selected": counts.total() / len(fits),
            "ever_selected": len(counts),
            "always_selected": sum(count == len(fits) for count in counts.values()),
            "stability": stability(np.array(list(counts.values())), len(fits), max(fit["features"] for fit in fits)),
        }
        genes = [{"gene": name.removeprefix(GENE), "fits": count, "of": len(fits)} for name, count in ranked]
        return {"gene_stability": [summary], "selected_genes": genes}

    @classmethod
    def figures(cls, records: Mapping[str, Records]) -> list[harness.Figure]:
        summaries = records.get("gene_stability")
        if not summaries:
            return []
        table = [
            {
                "Model": row["model"],
                "Fits": str(row["fits"]),
                "Selected per fit": f"{row['selected']:.1f}",
                "In any fit": str(row["ever_selected"]),
                "In every fit": str(row["always_selected"]),
                "Stability": "–" if row["stability"] is None else f"{row['stability']:.2f}",
            }
            for row in summaries
        ]
        fewest = [row["model"] for row in sorted(summaries, key=lambda row: row["selected"])[:MOST_MODELS]]
        shares = pl.DataFrame(records["selected_genes"]).filter(pl.col("model").is_in(fewest))
        shares = shares.select("model", "gene", selected=pl.col("fits") / pl.col("of"))
        totals = shares.group_by("gene").agg(pl.col("selected").sum().round(9))
        top = totals.sort("selected", "gene", descending=[True, False])["gene"].head(MOST_GENES).to_list()
        chart = {
            "data": {"values": shares.filter(pl.col("gene").is_in(top)).to_dicts()},
            "facet": {"field": "model", "type": "nominal", "title": None, "sort": fewest},
            "columns": 3,
            "spec": {
                "width": 380 if len(fewest) == 1 else 170,
                "height": {"step": 15},
                "mark": {"type": "bar", "color": BLUE},
                "encoding": {
                    "y": {"field": "gene", "type": "nominal", "sort": top, "title": None},
                    "x": _number("selected", "Share of fits", scale={"domain": [0, 1]}, axis={"format": "%"}),
                },
            },
        }
        caption = (
            "The features selected most often. Stability is Nogueira's index: 1 if every fit selects the same ones, "
            "0 if they agree by chance. Training folds share most of their patients, so a new cohort would agree less."
        )
        return [harness.Figure("gene_stability", "Stability of the selected genes", caption, chart, table)]


def stability(counts: NDArray[np.int64], fits: int, features: int) -> float | None:
    """Nogueira, Sechidis and Brown (JMLR 2018), from how many of the fits selected each feature."""
    shares = counts / fits
    chosen = shares.sum() / features
    if not 0 < chosen < 1:
        return None
    return float(1 - fits / (fits - 1) * (shares * (1 - shares)).sum() / features / (chosen * (1 - chosen)))


class Missed(_Tables):
    """Where the patients that every model gets wrong lie, on the genes that best separate two classes."""

    @classmethod
    def across(cls, samples: Mapping[str, harness.Sample]) -> dict[str, Records]:
        # A guess, or a model that never answers, says nothing about which patients are hard.
        models = [one for name, one in samples.items() if name != "random" and not np.isnan(one.predictions).all()]
        if not models or len((first := models[0]).classes) != 2:
            return {}
        known = first.truth.sum(axis=1) == 1
        positive = first.truth[known, 1]
        genes, values = _expression(first.cases())
        if not genes or len(set(positive)) < 2:
            return {}
        missed = np.all([_mostly_wrong(model) for model in models], axis=0)[known]
        values = values[known]
        auc = separation(values, positive)
        sides = dict(zip(first.classes, (~positive, positive), strict=True))
        summary = [
            {"class": name, "subjects": int(side.sum()), "missed": int(missed[side].sum()), "models": len(models)}
            for name, side in sides.items()
        ]
        bins = [
            {"gene": genes[gene][len(GENE) :], "auc": float(auc[gene]), "class": name} | cell
            for gene in np.argsort(-np.abs(auc - 0.5), kind="stable")[:TOP_GENES]
            for name, side in sides.items()
            for cell in _histogram(values[:, gene], side, missed)
        ]
        return {"missed_patients": summary, "missed_on_genes": bins}

    @classmethod
    def figures(cls, records: Mapping[str, Records]) -> list[harness.Figure]:
        bins = records.get("missed_on_genes")
        if not bins:
            return []
        summary = records["missed_patients"]
        sizes = {row["class"]: row["subjects"] for row in summary}
        values = [
            {name: row[name] for name in ("class", "low", "high", "missed")}
            | {"gene": f"{row['gene']} (AUC {row['auc']:.2f})", "part": row["subjects"] / sizes[row["class"]]}
            | {"middle": (row["low"] + row["high"]) / 2, "strip": list(sizes).index(row["class"])}
            for row in bins
        ]
        colour = {"field": "class", "type": "nominal", "scale": {"domain": list(sizes), "range": [BLUE, ORANGE]}}
        x = _number("low", "Expression", scale={"zero": False, "nice": False}, axis={"grid": False, "tickCount": 5})
        bars = {"x": x, "x2": {"field": "high"}, "y2": {"datum": 0}, "color": colour}
        bars["y"] = _number("part", "Share of the class", axis={"format": "%", "tickCount": 4})
        marks = {"x": x | {"field": "middle"}, "text": {"field": "missed"}, "color": colour}
        number = {"type": "text", "y": {"expr": "-18 + 11 * datum.strip"}, "fontSize": 10, "fontWeight": "bold"}
        layers = [
            {"mark": {"type": "rect", "opacity": 0.5}, "encoding": bars},
            {"transform": [{"filter": "datum.missed > 0"}], "mark": number, "encoding": marks},
        ]
        order = list(dict.fromkeys(row["gene"] for row in values))
        chart = {
            "data": {"values": values},
            "facet": {"field": "gene", "type": "nominal", "title": None, "sort": order},
            "columns": 3,
            "spec": {"width": 190, "height": 90, "layer": layers},
            "resolve": {"scale": {"x": "independent", "y": "independent"}},
        }
        table = [
            {"True class": row["class"], "Patients": f"{row['subjects']:,}", "Missed by all": f"{row['missed']:,}"}
            for row in summary
        ]
        caption = (
            f"The numbers above the bars count the patients that every model ({summary[0]['models']}, without random "
            "guesses) calls wrongly in most repeats, in the colour of their true class. These genes were picked with "
            "all the test labels, for this figure alone, so their AUCs overstate what they can predict."
        )
        return [harness.Figure("missed_patients", "Patients that every model misses", caption, chart, table)]


def _expression(cases: harness.Cases) -> tuple[list[str], NDArray[np.float64]]:
    """The genes and their matrix. The cases are read in blocks, since their rows take many times its memory."""
    blocks = [harness.Cases(cases[start : start + BLOCK]) for start in range(0, len(cases) or 1, BLOCK)]
    codes = pl.concat(block.events["code"].unique() for block in blocks).unique()
    genes = sorted(code for code in codes if code.upper().startswith(GENE))
    return genes, np.vstack([block.numbers(genes)[1] for block in blocks])


def separation(values: NDArray[np.float64], positive: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Each column's AUC. A missing value ties with every other, so that a rarely measured gene cannot lead."""
    from scipy.stats import rankdata

    sums = []
    for block in np.array_split(values, min(1 + values.size // 1_000_000, values.shape[1]), axis=1):
        centred = rankdata(block, axis=0, nan_policy="omit") - (np.isfinite(block).sum(axis=0) + 1) / 2
        sums.append(np.nansum(centred[positive], axis=0))
    return np.asarray(0.5 + np.concatenate(sums) / positive.sum() / (~positive).sum())


def _mostly_wrong(sample: harness.Sample) -> NDArray[np.bool_]:
    return np.asarray(np.mean([(one.calls != one.truth).any(axis=1) for one in sample.repeats], axis=0) > 0.5)


def _histogram(values: NDArray[np.float64], side: NDArray[np.bool_], missed: NDArray[np.bool_]) -> Records:
    measured = np.isfinite(values)
    edges = np.histogram_bin_edges(values[measured], BINS)
    subjects, wrong = (np.histogram(values[measured & rows], edges)[0] for rows in (side, side & missed))
    return [
        {"low": float(edges[i]), "high": float(edges[i + 1]), "subjects": int(subjects[i]), "missed": int(wrong[i])}
        for i in np.flatnonzero(subjects)
    ]


def _number(field: str, title: str, **more: Any) -> dict[str, Any]:
    return {"field": field, "type": "quantitative", "title": title, **more}


SCORERS: dict[str, type[harness.Scorer]] = {"thresholds": Thresholds, "gene_stability": GeneStability, "missed": Missed}
