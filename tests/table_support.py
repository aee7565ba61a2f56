"""Tables with one row per patient."""

import numpy as np
import polars as pl
from support import ROOT

import harness

GBSG = ROOT / "tasks/cohorts/gbsg.csv"
ROTTERDAM = ROOT / "tasks/cohorts/rotterdam_whole.csv"
OUTCOME = {"time": "time", "event": "status", "unit": "days"}


def cohort(count=120, seed=0):
    """`marker` is prognostic, and the rest is noise."""
    random = np.random.default_rng(seed)
    marker = random.normal(size=count).round(3)
    happens, leaves = random.exponential(600 * np.exp(-marker)), random.uniform(200, 1500, count)
    return pl.DataFrame(
        {
            "age": random.integers(30, 90, count),
            "time": np.ceil(np.minimum(happens, leaves)).astype(int),
            "status": (happens <= leaves).astype(int),
            "marker": marker,
            "stage": random.choice(["I", "II", "III"], count),
        }
    )


def data(frame=None, **options):
    return {"use": cohort() if frame is None else frame, **OUTCOME, **options}


def flow(data, **settings):
    return harness.plan(data=data, **{"model": "random"} | settings)["cohorts"][0]


def scored(data, out="run", **settings):
    """Without intervals or a report."""
    settings = {"model": "cox", "scoring": {"bootstrap": 0}} | settings
    harness.prepare(data=data, out=out, **settings)
    return harness.score(out=harness.predict(out=out, model=settings["model"]))


def evidence(data, **settings):
    """The codes that predictors get."""
    out = harness.prepare(data=data, out="prepared", **settings)
    return set(pl.read_parquet(next(out.glob("evidence/*/all.events.parquet")))["code"])


def labels(out="run"):
    return pl.read_csv(f"{out}/answers/labels.csv", schema_overrides={"subject_id": pl.String})
