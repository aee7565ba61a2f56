"""A table of 100,000 rows and 50 columns from file to report, beside a script that fits Cox and takes Uno's C once."""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measure import Usage, show, usage

ROUNDS = 3

# The same split and horizon as ours by default. The script is spared missing values.
PEER = """
import sys
import numpy as np
import pandas as pd
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_ipcw
from sksurv.util import Surv

table = pd.read_csv(sys.argv[1], index_col="id")
outcomes = Surv.from_arrays(table.pop("dead") == 1, table.pop("days"))
features = pd.get_dummies(table, drop_first=True, dtype=float)
developing = np.random.default_rng(0).random(len(table)) < 0.33
model = CoxPHSurvivalAnalysis().fit(features[developing], outcomes[developing])
tested = outcomes[~developing]
print(concordance_index_ipcw(tested, tested, model.predict(features[~developing]), np.quantile(tested["time"], 0.9))[0])
"""


def write(path, patients, width, with_words):
    random = np.random.default_rng(0)
    values = random.normal(size=(width, patients)).round(3)
    death = random.exponential(1500 * np.exp(-0.3 * values[1:6].sum(axis=0)))
    censoring = random.uniform(100, 3000, patients)
    columns = {"id": np.arange(patients), "days": np.minimum(death, censoring).astype(int) + 1}
    columns["dead"] = (death < censoring).astype(int)
    for number, cells in enumerate(values):
        is_worded = with_words and number % 10 == 0
        columns[f"x{number}"] = np.array(["low", "middle", "high"])[np.digitize(cells, [-1, 1])] if is_worded else cells
    pl.DataFrame(columns).write_csv(path)


def main():
    for with_words in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            write(path, 100_000, 50, with_words)
            study = [f"data={path}", "data.time=days", "data.event=dead", "model=cox"]
            ours, peer = [], []
            for number in range(ROUNDS):
                ours.append(usage(sys.executable, "-m", "harness", "run", *study, f"out={folder}/{number}"))
                peer.append(usage(sys.executable, "-c", PEER, path))
        ours, peer = (Usage(*map(statistics.median, zip(*runs, strict=True))) for runs in (ours, peer))
        what = "100,000 x 50" + (", five of them text" if with_words else "")
        show(what, ours.seconds, "scikit-survival", peer.seconds, at_least=2)
        print(f"  CPU: {ours.cpu:.1f} s against {peer.cpu:.1f}")
        print(f"  Memory: {ours.megabytes:.0f} MB against {peer.megabytes:.0f}")


if __name__ == "__main__":
    main()
