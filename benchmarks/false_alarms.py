"""How often each alarm fires on clean simulated studies. Give the number of studies of each design; default 40."""

import logging
import sys
import tempfile
from collections import Counter
from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit

import harness

HORIZON = 1000
RESAMPLES = 200


def survival_labels(random: np.random.Generator, risk: np.ndarray) -> dict[str, np.ndarray]:
    """About half have the event by the horizon. Censoring depends on nothing."""
    death = random.exponential(1000 * np.exp(-risk))
    leaving = random.uniform(0, 3000, len(risk))
    return {"days": np.ceil(np.minimum(death, leaving)), "event": death < leaving}


def answers_of(random: np.random.Generator, risk: np.ndarray) -> dict[str, pl.Series]:
    """Two equal models, one that rounds to about ten values, one that fails on 5%, and two that guess."""
    noise = random.normal(size=(6, len(risk)))
    answers = {
        "first": risk + noise[0] / 2,
        "second": risk + noise[1] / 2,
        "rounding": (2 * risk + noise[2]).round() / 2,
        "failing": np.where(random.random(len(risk)) < 0.05, np.nan, risk + noise[3] / 2),
        "guess": noise[4],
        "other_guess": noise[5],
    }
    return {model: pl.Series(expit(values)).fill_nan(None) for model, values in answers.items()}


def from_files(random: np.random.Generator, patients: int, *, classes: bool = False) -> harness.Results:
    ids = pl.Series("subject_id", np.arange(patients)).cast(pl.String)
    risk = random.normal(size=patients)
    parts = []
    for model, answers in answers_of(random, risk).items():
        columns = {"score:no": 1 - answers, "score:yes": answers} if classes else {"risk_score": answers}
        parts.append(pl.DataFrame({"subject_id": ids, "model": model, **columns}))
    scoring = {"bootstrap": RESAMPLES}
    if classes:
        labels = {"label": np.where(random.random(patients) < expit(2 * risk), "yes", "no")}
    else:
        labels = survival_labels(random, risk)
        scoring["horizon_days"] = HORIZON
    labels = pl.DataFrame({"subject_id": ids, **labels})
    return harness.score(labels=labels, predictions=pl.concat(parts), scoring=scoring)


def whole_run(random: np.random.Generator, patients: int, effect: float, **split: int) -> harness.Results:
    """Fitted models on six measurements, three of which have this log hazard ratio, with the check for memorisation."""
    values = random.normal(size=(6, patients))
    columns = {f"marker_{number}": (60 + 10 * own).round(1) for number, own in enumerate(values)}
    table = pl.DataFrame({**columns, **survival_labels(random, effect * values[:3].sum(axis=0))})
    with tempfile.TemporaryDirectory() as folder:
        out = harness.prepare(
            data={"use": table, "time": "days", "event": "event"},
            model=["cox", {"use": "forest", "trees": 30}, "random"],
            split=split,
            memorisation=True,
            scoring={"bootstrap": RESAMPLES, "horizon_days": HORIZON},
            out=f"{folder}/run",
        )
        return harness.score(out=harness.predict(out=out))


DESIGNS = {
    "survival, about 20 events": partial(from_files, patients=40),
    "survival, about 200 events": partial(from_files, patients=400),
    "two classes, 40 patients": partial(from_files, patients=40, classes=True),
    "two classes, 400 patients": partial(from_files, patients=400, classes=True),
    "fitted, holdout of 300 patients": partial(whole_run, patients=300, effect=0.5),
    "fitted on noise, 3 folds of 100 patients": partial(whole_run, patients=100, effect=0, folds=3),
}


def main(studies: int = 40) -> None:
    logging.disable(logging.WARNING)
    for name, study in DESIGNS.items():
        fired: Counter[str] = Counter()
        found_dependent = 0
        for seed in range(studies):
            results = study(np.random.default_rng(seed))
            # The model that fails is as good as the first, so its failures do decide its place.
            fired.update({alarm["kind"] for alarm in results["alarms"]} - {"failures_decide"})
            found_dependent += bool(results.get("censoring_scores"))
        rates = ", ".join(f"{kind} {count / studies:.1%}" for kind, count in sorted(fired.items())) or "no alarm"
        print(f"{name}: {rates}; the test of censoring rejects in {found_dependent / studies:.1%}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
