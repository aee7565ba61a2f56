"""Every stage's command and the Python API, for each task and source, at the usual size and 10 and 100 times it.

The cohorts are invented. Growth is measured with a model that needs no fitting, and is the worst of the two tenfold
steps. `harness.run` is timed in a warm process. The task's default models are then run once on the largest cohort.
SOURCES=geo,meds picks some.
"""

import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import yaml
from invented import USUAL_SIZES, simulated
from measure import seconds, usage

import harness

COMMANDS = ("plan", "prepare", "predict", "score", "report", "show")
PLUGIN = """
import harness

class Constant(harness.Predictor):
    def predict(self, case):
        return 100

@harness.hookimpl
def register_predictors(register):
    register("constant", Constant)
"""


def attempts(out):
    with closing(sqlite3.connect(Path(out, "journal.sqlite"))) as journal:
        return journal.execute("SELECT count(*) FROM attempts").fetchone()[0]


def measure(folder, settings):
    """Seconds and peak megabytes by command."""
    study = {"model": "random", "out": str(folder / "run")} | settings
    (file := folder / "study.yaml").write_text(yaml.safe_dump(study))
    used = {name: usage(sys.executable, "-m", "harness", name, file) for name in COMMANDS}
    figures = {name: (each.seconds, each.megabytes) for name, each in used.items()}
    made = attempts(study["out"])
    harness.run(file)
    assert attempts(study["out"]) == made, "an unchanged rerun predicted again"
    return figures | {"harness.run": (seconds(lambda: harness.run(file, out=folder / "api")), None)}


def growth(figures, measure):
    steps = (
        (larger[name][measure] / smaller[name][measure], name)
        for smaller, larger in pairwise(figures)
        for name in smaller
        if smaller[name][measure]
    )
    ratio, name = max(steps)
    return f"{ratio:.1f}x ({name}){'  MISSED' if ratio > 12 else ''}"


def of_source(write, usual, root):
    figures = []
    for count in (usual, 10 * usual, 100 * usual):
        (folder := root / f"{write.__name__}-{count}").mkdir()
        figures.append(measure(folder, settings := write(folder, count)))
        each = (f"{name} {took:.1f} s" + (f" {mb:,.0f} MB" if mb else "") for name, (took, mb) in figures[-1].items())
        print(f"{settings['task']}, {write.__name__}, {count:,}: {'; '.join(each)}", flush=True)
    (file := folder / "defaults.yaml").write_text(yaml.safe_dump(settings | {"out": "defaults"}))
    used = usage(sys.executable, "-m", "harness", "run", file)
    size = (folder / "defaults/report.html").stat().st_size / 1e6
    print(f"  tenfold, at worst (limit 12x): time {growth(figures, 0)}, memory {growth(figures, 1)}")
    print(
        f"  default models: {used.seconds:.0f} s, {used.megabytes:,.0f} MB; report {size:.2f} MB (limit 5)", flush=True
    )


def main():
    with tempfile.TemporaryDirectory() as name:
        for write, usual in USUAL_SIZES.items():
            if write.__name__ in os.environ.get("SOURCES", write.__name__).split(","):
                of_source(write, usual, Path(name))
        (plugin := Path(name, "constant.py")).write_text(PLUGIN)
        out = harness.prepare(**simulated(name, 100_000), plugin=plugin, model="constant", out=Path(name, "engine"))
        each = seconds(lambda: harness.predict(out=out)) / attempts(out)
        print(f"The engine's own time per prediction, each journalled alone: {each * 1000:.2f} ms (limit 0.3)")


if __name__ == "__main__":
    main()
