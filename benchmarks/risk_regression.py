"""Five models' risks, scored with intervals and contrasts, against R's riskRegression::Score (r-riskregression).

Ours is a whole warm `harness.score` on data frames, and also gives Uno's C. Score gives the AUC and the Brier score.
Both use influence functions. Set RSCRIPT if R is not on the path.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measure import command, median_seconds, show

import harness

HORIZON = 1826.5
"""Between two days, so that the two tools' rules for those censored on the horizon do not differ."""
TARGETS = {10_000: 2, 100_000: 4}


def cohort(subjects):
    random = np.random.default_rng(subjects)
    risk = random.normal(size=subjects)
    death = np.ceil(random.exponential(3000 * np.exp(-0.7 * risk)))
    censoring = random.integers(1, 4000, subjects)
    guesses = {f"m{n}": 0.7 * risk + random.normal(0, 0.2 * (n + 1), subjects) for n in range(5)}
    return pl.DataFrame(
        {"subject_id": [f"p{n}" for n in random.permutation(subjects)], "days": np.minimum(death, censoring)}
    ).with_columns(
        event=(death <= censoring).astype(int),
        **{model: 1 - np.exp(-HORIZON / 3000 * np.exp(guess)) for model, guess in guesses.items()},
    )


def as_frames(rows):
    risks = rows.drop("days", "event").unpivot(index="subject_id", variable_name="model", value_name="risk")
    return rows.select("subject_id", "days", "event"), risks


def ours(labels, risks):
    return harness.score(labels, risks, horizon_days=HORIZON, metrics=["time_auc", "brier"])


def main():
    script = Path(__file__).with_suffix(".R")
    for subjects, target in TARGETS.items():
        rows = cohort(subjects)
        with tempfile.TemporaryDirectory() as folder:
            rows.write_csv(Path(folder, "rows.csv"))
            try:
                printed = command(os.environ.get("RSCRIPT", "Rscript"), script, Path(folder, "rows.csv"), HORIZON)
            except (OSError, subprocess.CalledProcessError):
                print("R: skipped; install R and riskRegression")
                return
        seconds, *figures = map(float, printed.split())
        frames = as_frames(rows)
        scores = ours(*frames).scores.filter(view="penalised")
        found = pl.concat(scores.filter(metric=metric) for metric in ("time_auc", "brier"))
        assert np.allclose(found["value"], figures[:10], atol=1e-7), "the two give different scores"
        errors = ((found["high"] - found["low"]) / 3.919928).to_numpy() / figures[10:]
        what = f"{subjects:,} subjects"
        print(f"{what}: our standard errors over Score's: AUC {errors[:5].mean():.3f}, Brier {errors[5:].mean():.3f}")
        show(what, median_seconds(lambda frames=frames: ours(*frames)), "Score", seconds, at_least=target)
        every = median_seconds(lambda frames=frames: harness.score(*frames, horizon_days=HORIZON), rounds=1)
        print(f"{what}, with every default metric: {every:.2f} s")


if __name__ == "__main__":
    main()
