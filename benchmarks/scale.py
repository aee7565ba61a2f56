"""Time and memory of each stage on the simulated cohort, at the usual size and at ten and a hundred times it."""

import sys
import tempfile
from pathlib import Path

from measure import seconds, usage

import harness

PLUGIN = """
import harness

class Constant(harness.Predictor):
    def predict(self, case):
        return 100

@harness.hookimpl
def register_predictors(register):
    register("constant", Constant)
"""


def stage(*words):
    """Seconds and peak megabytes of one command."""
    used = usage(sys.executable, "-m", "harness", *words)
    return f"{words[0]} {used.seconds:.1f} s, {used.megabytes:,.0f} MB"


def main():
    with tempfile.TemporaryDirectory() as folder:
        for subjects in (1000, 10_000, 100_000):
            out = f"out={folder}/{subjects}"
            figures = [stage("prepare", "task=ttnt_breast", f"data.subjects={subjects}", "data.cancer=breast", out)]
            figures += [stage(name, out) for name in ("predict", "score", "report")]
            print(f"{subjects:,} patients, four models: {'; '.join(figures)}", flush=True)

        (plugin := Path(folder, "constant.py")).write_text(PLUGIN)
        study = {"out": f"{folder}/100000", "plugin": plugin, "model": "constant"}
        each = (
            seconds(lambda: harness.predict(**study)) / harness.score(out=study["out"], bootstrap=0).predictions.height
        )
        print(f"The engine's own time per prediction, each journalled alone: {each * 1000:.2f} ms")


if __name__ == "__main__":
    main()
