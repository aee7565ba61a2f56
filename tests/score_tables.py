"""Simulated score tables, and the shared one of the ALLCoP paper."""

import numpy as np
import polars as pl
import pytest
from support import ROOT

import harness

CLASSES = ["A", "B", "C", "rare"]


def score_table(path="scores.csv", count=400, seed=0, sites=("north", "south"), weak=None):
    """Scores in hundredths, so with ties. Of 20 samples one has two classes and one none. `weak` is a poorer site."""
    random, number = np.random.default_rng(seed), np.arange(count)
    labels, site = random.choice(4, count, p=[0.45, 0.3, 0.23, 0.02]), random.choice(sites, count)
    scores = random.beta(1, 5, (count, 4))
    scores[number, labels] = random.beta(5, 2, count) * np.where(site == weak, 0.5, 1)
    names = np.array(CLASSES)
    known = np.select([number % 20 == 0, number % 20 == 1], ["A,B", ""], names[labels])
    calls = np.where(scores.max(axis=1) > 0.5, names[scores.argmax(axis=1)], "")
    about = {"id": [f"sample-{seed}-{n}" for n in number], "dataset": site, "predicted_class": calls}
    table = pl.DataFrame(about | {"known_class": known} | dict(zip(CLASSES, scores.round(2).T, strict=True)))
    table.write_csv(path)
    return table


def scored(**study):
    """A run without its report. By default the north calibrates."""
    defaults = {"task": "all_subtype", "data": "scores.csv", "model": "scores", "out": "run"}
    defaults |= {"split": {"by": "dataset", "development": "north"}, "scoring": {"alpha": 0.1, "bootstrap": 0}}
    return harness.score(out=harness.predict(out=harness.prepare(**defaults | study)))


def kth_true_score(table, tenths=1):
    """The threshold at an alpha of so many tenths, from a table's single-label rows."""
    scores = sorted(row[row["known_class"]] for row in table.iter_rows(named=True) if row["known_class"] in CLASSES)
    return scores[tenths * (len(scores) + 1) // 10 - 1]


def sets_at(table, threshold):
    return {row["id"]: [name for name in CLASSES if row[name] >= threshold] for row in table.iter_rows(named=True)}


def allium_table():
    if not (path := ROOT.parent / "shared/data/leukemia/allcop/allium/formatted_predictions_all.csv").exists():
        pytest.skip("needs the authors' table in ../shared/data/leukemia")
    return path
