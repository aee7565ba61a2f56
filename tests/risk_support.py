"""Small survival cohorts with ties of every sort, and scorers built directly on them."""

import numpy as np
import polars as pl

import harness

HORIZON = 20
DESIGNS = ("censoring", "competing", "entry", "competing and entry")


def cohort(seed, design="censoring", size=150):
    """The labels, and each subject's log hazard."""
    random = np.random.default_rng(seed)
    log_hazard = random.normal(0, 0.8, 2 * size)
    ends = np.ceil(random.exponential(25 * np.exp(-log_hazard)))
    other = np.ceil(random.exponential(50, 2 * size)) if "competing" in design else np.inf
    entry = random.integers(-10, 12, 2 * size).clip(0) * ("entry" in design)
    days = np.minimum(np.minimum(ends, other), entry + random.integers(4, 50, 2 * size))
    rows = pl.DataFrame({"days": days, "event": ends == days, "competing": (other == days) & (ends > days)})
    rows = rows.with_columns(entry=entry.astype(float), log_hazard=log_hazard).filter(days > entry).head(size)
    unused = [name for name in ("competing", "entry") if name not in design]
    ids = pl.Series("subject_id", [f"s{n:05}" for n in range(size)])
    return rows.drop("log_hazard", *unused).with_columns(ids), rows["log_hazard"].to_numpy()


def curves(log_hazard):
    return 1 - np.exp(-np.outer(np.exp(log_hazard), np.arange(1, 11) * HORIZON / 250))


def build(scorer, labels, log_hazard, sampling=None, **variant):
    """A NaN log hazard is a failure."""
    answer_type = "curve" if scorer.answer_types == ("curve",) else "risk"
    answers = curves(log_hazard) if answer_type == "curve" else curves(log_hazard)[:, -1]
    weighting = harness.Weighting(labels, sampling=sampling)
    sample = harness.Sample(
        labels, answers, labels, HORIZON, pl.DataFrame(), None, 1, {}, answer_type, find_weighting=lambda: weighting
    )
    return scorer(sample, **variant)


def value(scorer):
    return scorer.score(np.ones((1, scorer.sample.labels.height), np.int32))[0]


def scored(labels, risks, **settings):
    """`risks` is by model."""
    rows = [labels.select("subject_id", model=pl.lit(model), risk=own) for model, own in risks.items()]
    return harness.score(labels, pl.concat(rows), **{"horizon_days": HORIZON, "bootstrap": 0} | settings)
