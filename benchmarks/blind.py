"""What a blind study adds to an ordinary run, and what the exchange with an outside command costs."""

import shutil
import sys
import tempfile
from pathlib import Path

from measure import usage

import harness

EXAMPLES = Path(__file__).parent.parent / "examples"


def step(*words):
    used = usage(sys.executable, "-m", "harness", *words)
    return f"{words[0]} {used.seconds:.1f} s, {used.megabytes:,.0f} MB"


def stages(folder, subjects):
    study = "task=ttnt_breast", f"data.subjects={subjects}", "data.cancer=breast", "model=cox,random"
    plain, blind, host = (f"out={folder}/{name}-{subjects}" for name in ("plain", "blind", "host"))
    figures = step("prepare", *study, plain), step("predict", plain), step("score", plain)
    print(f"{subjects:,} patients, ordinary: {'; '.join(figures)}", flush=True)
    figures = [step("freeze", *study, blind), step("export", blind, f"to={host[4:]}"), step("predict", host)]
    shutil.copy(f"{host[4:]}/journal.sqlite", blind[4:])
    print(f"{subjects:,} patients, blind: {'; '.join([*figures, step('score', blind), step('verify', blind)])}")


def exchange(folder):
    """The same rule for each case, in this process, in a sandbox, and as a command."""
    command = {"use": "command", "run": [sys.executable, EXAMPLES / "commands/age_rule.py"]}
    models = ["acme", command | {"name": "command, batches of 256"}, command | {"name": "command, alone", "batch": 1}]
    study = {"task": "os_breast", "plugin": EXAMPLES / "blind/acme.py", "model": models, "scoring": {"bootstrap": 0}}
    for start, name in ((harness.prepare, "ordinary"), (harness.freeze, "isolated")):
        start(**study, out=f"{folder}/{name}")
        for line in harness.score(out=harness.predict(out=f"{folder}/{name}"))["execution"]:
            print(f"{line['model']}, {name}: {1000 / line['predictions_per_second']:.3f} ms a prediction", flush=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        exchange(folder)
        for subjects in (1000, 100_000):
            stages(folder, subjects)


if __name__ == "__main__":
    main()
