"""1,000 calibration splits against `conformist` 1.1.1, the package of the ALLCoP paper's authors.

Both calibrate on 90% of one score table at alpha 0.15, and give the mean FNR and set size on the rest. The time is
CPU time in a running process, after the table is read. The table is simulated, in the shape of the paper's (851
samples, 14 subtypes), unless CONFORMAL_TABLE names one in the authors' format. `conformist` needs pandas 2: it runs
under the Python named by CONFORMIST_PYTHON, and is skipped without.
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from measure import command, show

from harness_scorers.conformal.splits import SPLITS, Splits

ALPHA = 0.15
ABOUT = ("id", "dataset", "predicted_class", "known_class")
PEER = """
import sys, time
from conformist import FNRCoP, PredictionDataset
data = PredictionDataset(predictions_csv=sys.argv[1])
started = time.process_time()
trial = FNRCoP(data, alpha=float(sys.argv[2])).do_validation_trial(n_runs=int(sys.argv[3]), val_proportion=0.1)
figures = trial.mean_false_negative_rate(), trial.mean_set_size()
print(time.process_time() - started, *figures)
"""


def simulated(samples=851, classes=14):
    random, names = np.random.default_rng(0), np.array([f"subtype {n}" for n in range(classes)])
    labels, scores = random.integers(classes, size=samples), random.beta(0.1, 2, (samples, classes))
    scores[np.arange(samples), labels] = random.beta(2, 0.5, samples)
    about = [np.arange(samples), ["simulated"] * samples, names[scores.argmax(axis=1)], names[labels]]
    return pl.DataFrame(dict(zip([*ABOUT, *names], [*about, *scores.T], strict=True)))


def ours(scores, labels):
    started = time.process_time()
    splits = Splits(scores, labels, seed=0)
    figures = [part.mean() for part in splits.outcomes(ALPHA)]
    assert splits.count == SPLITS
    return time.process_time() - started, *figures


def main():
    table = pl.read_csv(path) if (path := os.environ.get("CONFORMAL_TABLE")) else simulated()
    classes = table.drop(ABOUT).columns
    table = table.filter(pl.col("known_class").is_in(classes))
    scores, labels = table[classes].to_numpy(), np.array([classes.index(name) for name in table["known_class"]])
    rounds = [ours(scores, labels) for _ in range(7)]
    cpu, (_, fnr, size) = statistics.median(cpu for cpu, *_ in rounds), rounds[0]
    print(f"{table.height:,} samples at alpha {ALPHA}: FNR {fnr:.2%}, mean size {size:.3f}, in {cpu:.4g} s")
    if not (python := os.environ.get("CONFORMIST_PYTHON")):
        print("conformist: skipped; set CONFORMIST_PYTHON to a Python that has conformist 1.1.1 and pandas 2")
        return
    with tempfile.TemporaryDirectory() as folder:
        table.write_csv(file := Path(folder, "scores.csv"))
        peer, fnr, size = map(float, command(python, "-c", PEER, file, ALPHA, SPLITS).split()[-3:])
    print(f"conformist: FNR {fnr:.2%}, mean size {size:.3f}")
    show(f"{SPLITS:,} calibration splits", cpu, "conformist", peer, at_least=50)


if __name__ == "__main__":
    main()
