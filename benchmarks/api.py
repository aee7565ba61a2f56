"""CPU per request of each adapter against its bare SDK, and against Inspect AI; memory from 2,000 to 20,000 requests.

All call one loopback stand-in, 16 at a time. CPU per request is the slope between a short and a long run of a
whole process, so start-up cancels. Inspect AI runs under the Python named by INSPECT_PYTHON, and is skipped without.
"""

import os
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import show, usage

import harness

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from stand_in import KEY, StandIn

CLIENTS = Path(__file__).with_name("api_clients.py")


def main():
    os.environ.update(dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "CHAT_API_KEY"], KEY))
    with StandIn() as server:

        def checked(requests, *command):
            server.calls.clear()
            used = usage(*command)
            assert 0 <= len(server.calls) - requests <= 16, (len(server.calls), command)  # Inspect AI probes first
            return used

        def ours(patients, repetitions=1, adapter="openai"):
            with tempfile.TemporaryDirectory() as out:
                study = {"task": "ttnt_lung", "data": {"subjects": patients, "cancer": "lung"}, "budget": 10_000}
                settings = {"split": {"development": 0}, "model": server.model(adapter), "repetitions": repetitions}
                harness.prepare(**study, **settings, out=out)
                return checked(patients * repetitions, sys.executable, "-m", "harness", "predict", f"out={out}")

        def peer(python, name):
            return lambda requests: checked(requests, python, CLIENTS, name, server.url, requests)

        def slope(run, more):
            return statistics.median((run(200 + more).cpu - run(200).cpu) / more for _ in range(3))

        each = {}
        for adapter in ("openai", "chat", "anthropic", "google"):
            each[adapter] = slope(partial(ours, adapter=adapter), 3000)
            bare = slope(peer(sys.executable, adapter), 3000)
            show(f"{adapter}/: CPU per request", each[adapter], "its bare SDK", bare, at_most=2)
        if python := os.environ.get("INSPECT_PYTHON"):
            show("CPU per request", each["openai"], "Inspect AI", slope(peer(python, "inspect"), 800), at_most=0.2)
        else:
            print("Inspect AI: skipped; set INSPECT_PYTHON to a Python that has inspect-ai and openai")
        for patients, repetitions in ((2000, 1), (2000, 10), (20_000, 1)):
            print(f"{patients:,} patients × {repetitions}: {ours(patients, repetitions).megabytes:,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
