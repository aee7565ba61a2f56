"""Memory and time on wide mapped tables: the whole default run on many columns, and preparing many rows."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import yaml
from measure import usage

LIMIT_GB = 4


def write(folder, patients, width):
    """A row per patient. One column in ten holds words, and one cell in twenty is empty."""
    random = np.random.default_rng(0)
    values = random.normal(size=(width, patients)).round(3)
    death = random.exponential(1500 * np.exp(-0.3 * values[1:6].sum(axis=0)))
    censoring = random.uniform(100, 3000, patients)
    columns = {"id": np.arange(patients), "days": np.minimum(death, censoring).astype(int) + 1}
    columns["dead"] = (death < censoring).astype(int)
    for number, cells in enumerate(values):
        column = pl.Series(cells if number % 10 else np.array(["low", "middle", "high"])[np.digitize(cells, [-1, 1])])
        columns[f"x{number}"] = column.set(pl.Series(random.random(patients) < 0.05), None)
    pl.DataFrame(columns).write_csv(folder / "table.csv")
    events = [
        {"code": "DIAGNOSIS//breast", "time": {"days": 0}},
        {"code": "LINE_OF_THERAPY", "value": 1, "time": {"days": 0}},
        {"code": "MEDS_DEATH", "time": {"days": "days"}, "where": {"dead": 1}},
        {"code": "LAST_CONTACT", "time": {"days": "days"}, "where": {"dead": 0}},
        {"columns": [f"x{number}" for number in range(width)], "time": {"days": 0}},
    ]
    mapping = folder / "mapping.yaml"
    mapping.write_text(yaml.safe_dump({"subject": "id", "tables": [{"file": "table.csv", "events": events}]}))
    return mapping


def main():
    for patients, width, commands in ((100_000, 50, ["prepare"]), (10_000, 2000, ["prepare", "run"])):
        with tempfile.TemporaryDirectory() as folder:
            mapping = write(Path(folder), patients, width)
            for command in commands:
                study = ["task=os_breast", f"data={mapping}", f"out={folder}/{command}"]
                used = usage(sys.executable, "-m", "harness", command, *study)
                memory = used.megabytes * 2**20 / 1e9
                verdict = "" if memory < LIMIT_GB else "  MISSED"
                figures = f"{used.seconds:.1f} s, {used.cpu:.1f} CPU s, {memory:.2f} GB (limit {LIMIT_GB})"
                print(f"{patients:,} x {width:,}, harness {command}: {figures}{verdict}", flush=True)


if __name__ == "__main__":
    main()
