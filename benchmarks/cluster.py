"""`harness predict` on two Dask workers against one process, start-up included.

The work is ten folds of a plugin that holds the interpreter for 3 s of CPU per fit, and 250 tiny fits of `cox`.
"""

import sys
import tempfile
from pathlib import Path

from measure import usage

import harness

PLUGIN = """
import time
import harness

class Busy(harness.Predictor):
    def fit(self, cases, labels):
        until = time.thread_time() + 3
        while time.thread_time() < until:
            pass

    def predict(self, case):
        return 100

@harness.hookimpl
def register_predictors(register):
    register("busy", Busy)
"""


def main():
    with tempfile.TemporaryDirectory() as folder:
        (plugin := Path(folder, "busy.py")).write_text(PLUGIN)
        for model, repeats in (("busy", 1), ("cox", 25)):
            took = {}
            for executor in ("local", "dask"):
                study = {
                    "task": "os_lung",
                    "plugin": plugin,
                    "model": model,
                    "split": {"folds": 10, "repeats": repeats},
                }
                out = harness.prepare(**study, out=Path(folder, model + executor))
                words = "predict", f"out={out}", f"executor={executor}", "workers=2"
                took[executor] = usage(sys.executable, "-m", "harness", *words).seconds
            print(
                f"{10 * repeats} fits of {model}: two workers {took['dask']:.1f} s; one process {took['local']:.1f} s; "
                f"{took['local'] / took['dask']:.2f}x as fast",
                flush=True,
            )


if __name__ == "__main__":
    main()
