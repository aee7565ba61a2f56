"""The wait with three providers, the input bill with a shared cache, and a pilot's estimate. All on the stand-in."""

import os
import random
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import polars as pl
from measure import seconds, show

import harness

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from stand_in import KEY, StandIn
from support import patients, row, table

PROVIDERS = ("openai", "anthropic", "google")
LATENCY_SECONDS = 1
PATIENTS = 160
TASKS = ["os_breast", "ttnt_breast"]


def cohort():
    """Invented patients, with records of 2,000 to 8,000 tokens."""
    lengths = random.Random(0)
    notes = [row(f"p{n}", -3, "HISTORY", text="Unremarkable. " * lengths.randint(570, 2300)) for n in range(PATIENTS)]
    return pl.concat([patients(PATIENTS), table(notes)])


def waiting(server, study, folder):
    def wait(providers, limit=None):
        models = [server.model(provider, name=provider) for provider in providers]
        out = harness.prepare(**study, task=TASKS[0], model=models, limit=limit, out=tempfile.mkdtemp(dir=folder))
        return seconds(partial(harness.predict, out=out))

    wait(PROVIDERS, limit=1)  # imports the SDKs
    server.fault = lambda call: time.sleep(LATENCY_SECONDS)
    show("Three providers", wait(PROVIDERS), "one", wait(PROVIDERS[:1]), at_most=1.2)


def billing(server, study, provider):
    """One answer in ten needs a repair."""
    chance = random.Random(0)
    server.fault = lambda call: "prose" if len(call.turns) == 1 and chance.random() < 0.1 else None
    server.calls.clear()
    server.cached.clear()
    study = study | {"task": TASKS, "model": server.model(provider), "repetitions": 3}
    harness.predict(out=harness.prepare(**study, limit=30))
    expected = server.billed + sum(line["expected_usd"] for line in harness.plan(**study)["work"])
    harness.predict(out=harness.prepare(**study))
    share = sum(call.input_cost for call in server.calls) / sum(call.uncached_input_cost for call in server.calls)
    print(f"{provider}/: {share:.2f} of the uncached input price (limit 0.35)")
    print(f"  After 30 patients, ${expected:.2f} was expected and ${server.billed:.2f} billed (limit 20% apart)")


def main():
    os.environ.update(dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"], KEY))
    study = {"data": cohort(), "split": {"development": 0}, "deidentified": True, "budget": 1000}
    with StandIn() as server, tempfile.TemporaryDirectory() as folder:
        waiting(server, study, folder)
        for provider in PROVIDERS:
            billing(server, study | {"out": Path(folder, provider)}, provider)


if __name__ == "__main__":
    main()
