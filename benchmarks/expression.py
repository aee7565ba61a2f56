"""Reading and preparing a large expression matrix, in both orientations."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from measure import median_seconds, show, usage

from harness_plugins.sources.matrix import read_matrix

SAMPLES, GENES = 300, 60_000
READ = "import sys, pathlib; from harness_plugins.sources.matrix import read_matrix as r; r(pathlib.Path(sys.argv[1]))"
PANDAS = "import sys, pandas; pandas.read_csv(sys.argv[1], index_col=0)"


def write(folder, samples=SAMPLES):
    """Simulated counts, half of them zero."""
    random = np.random.default_rng(0)
    counts = random.poisson(np.exp(random.normal(-0.5, 4, GENES)).clip(max=1e6), (samples, GENES))
    ids, genes = [f"S{n}" for n in range(samples)], [f"ENSG{n:011}" for n in range(GENES)]
    for name, values, rows, columns in (("rows", counts, ids, genes), ("columns", counts.T, genes, ids)):
        frame = pl.DataFrame(values, columns, orient="row").insert_column(0, pl.Series("id", rows))
        frame.write_csv(folder / f"{name}.csv")
    subtypes = random.choice(["Ph", "DUX4", "HeH", "B-other"], samples)
    pl.DataFrame({"id": ids, "subtype": subtypes}).write_csv(folder / "labels.csv")


def main():
    with tempfile.TemporaryDirectory() as name:
        write(folder := Path(name))
        for side in ("rows", "columns"):
            file = folder / f"{side}.csv"
            study = ["task=all_subtype", f"data={file}", f"data.labels={folder / 'labels.csv'}", f"out={folder / side}"]
            for what, words in {
                "read": ["-c", READ, file],
                "pandas.read_csv": ["-c", PANDAS, file],
                "harness prepare": ["-m", "harness", "prepare", *study],
            }.items():
                used = usage(sys.executable, *words)
                figures = f"{used.seconds:.1f} s, {used.cpu:.1f} CPU s, {used.megabytes:,.0f} MB"
                print(f"{SAMPLES} x {GENES:,}, samples in {side}, {what}: {figures}", flush=True)
            ours = median_seconds(partial(read_matrix, file), rounds=3)
            peer = median_seconds(partial(pd.read_csv, file, index_col=0), rounds=3)
            show(f"Reading in a warm process, samples in {side}", ours, "pandas", peer, at_least=2)
