"""1,000 resamples of Uno's C, against R's survival::concordancefit (Debian: r-cran-survival).

Our time covers the censoring weights, the sorting, the point estimate, the draws and the interval. R's covers
its draws and fits; at the larger sizes it is extrapolated from fewer resamples. Both use one core, and leave
out start-up.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measure import command, median_seconds, show

import harness
from harness.stages.score.intervals import interval
from harness.stages.score.resampling import count_blocks
from harness_scorers.concordance import UnoC

RESAMPLES, HORIZON = 1000, 1826
R_RESAMPLES = {412: 1000, 10_000: 200, 100_000: 30}


def cohort(subjects):
    random = np.random.default_rng(subjects)
    risk = random.normal(size=subjects)
    death = np.ceil(random.exponential(2000 * np.exp(-0.7 * risk)))
    censoring = random.integers(1, 4000, subjects)
    prediction = 2000 * np.exp(-0.7 * risk + random.normal(0, 0.3, subjects))
    return pl.DataFrame({"days": np.minimum(death, censoring), "event": death <= censoring, "prediction": prediction})


def ours(rows):
    sample = harness.Sample(rows, rows["prediction"].to_numpy(), rows.clone(), HORIZON, pl.DataFrame(), None, 1)
    scorer = UnoC(sample)
    resampled = np.concatenate([scorer.score(counts) for counts in count_blocks(rows.height, RESAMPLES, 0)])
    return scorer.score(np.ones((1, rows.height), dtype=np.int32))[0], interval(resampled)


def main():
    if not shutil.which("Rscript"):
        print("R: skipped; install R and its survival package")
        return
    script = Path(__file__).with_name("concordance.R")
    for subjects, timed in R_RESAMPLES.items():
        rows = cohort(subjects)
        with tempfile.TemporaryDirectory() as folder:
            rows.cast({"event": int}).write_csv(path := Path(folder, "rows.csv"))
            runs = sorted(tuple(map(float, command("Rscript", script, path, HORIZON, timed).split())) for _ in range(3))
        each, value = runs[1]
        assert abs(ours(rows)[0] - value) < 2e-3, "the two differ by more than their handling of tied times"
        what = f"{RESAMPLES:,} resamples of {subjects:,} subjects"
        show(what, median_seconds(lambda rows=rows: ours(rows)), "R", each * RESAMPLES, at_least=50)


if __name__ == "__main__":
    main()
