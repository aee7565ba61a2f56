"""Each feature on 400 and on 20,000 invented patients, as a command and from a warm Python process.

Growth is the CPU time in Python at the large size over that at a quarter of it; the limit is 4.8. The CPU time in
Python leaves out the process that draws the charts. FEATURES=omop,kit picks some, and PATIENTS sets the large size.
The viewer, open models and the bill have benchmarks of their own.
"""

import json
import logging
import os
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import feature_jobs
from measure import usage

import harness

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from stand_in import KEY, StandIn

SMALL = 400
LARGE = int(os.environ.get("PATIENTS", 20_000))
GROWTH_LIMIT = 4.8


def in_own_folder(job, out):
    """The job's settings, with a copy of its run folder, so that each timing starts from the same state."""
    if "out" in job.settings:
        shutil.copytree(job.settings["out"], out)
    return job.settings | {"out": out}


def as_words(settings, prefix=""):
    for key, value in settings.items():
        if isinstance(value, dict) and key != "model":
            yield from as_words(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={value if isinstance(value, str | Path) else json.dumps(value)}"


def as_command(job, out):
    used = usage(sys.executable, "-m", "harness", job.command, *job.files, *as_words(in_own_folder(job, out)))
    return used.seconds, used.cpu


def in_python(job, out):
    settings = in_own_folder(job, out)
    started, started_cpu = time.perf_counter(), time.process_time()
    getattr(harness, job.command)(*job.files, **settings)
    return time.perf_counter() - started, time.process_time() - started_cpu


def measure(name, write):
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        jobs = {}
        for patients in (SMALL, LARGE // 4, LARGE):
            (root / str(patients)).mkdir()
            jobs[patients] = write(root / str(patients), patients)
        in_python(jobs[SMALL], root / "warming")
        python = {patients: in_python(job, root / f"python-{patients}") for patients, job in jobs.items()}
        command = {patients: as_command(jobs[patients], root / f"command-{patients}") for patients in (SMALL, LARGE)}
    timings = command[SMALL], command[LARGE], python[SMALL], python[LARGE]
    cells = [f"{seconds:.1f} ({cpu:.1f})" for seconds, cpu in timings]
    growth = python[LARGE][1] / python[LARGE // 4][1]
    cells.append(f"{growth:.1f}" + ("  MISSED" if growth > GROWTH_LIMIT else ""))
    print(f"| `{name}` | `{jobs[SMALL].command}` | {' | '.join(cells)} |", flush=True)


def main():
    os.environ["OPENAI_API_KEY"] = KEY
    logging.getLogger("harness").setLevel(logging.ERROR)
    print("Seconds, with CPU seconds in brackets")
    print(f"| Feature | Timed | Command, {SMALL} | Command, {LARGE:,} | Python, {SMALL} | Python, {LARGE:,} | Growth |")
    with StandIn() as server:
        writers = {write.__name__: write for write in feature_jobs.LOCAL}
        writers |= {write.__name__: partial(write, server=server) for write in feature_jobs.WITH_SERVER}
        for name in os.environ.get("FEATURES", ",".join(writers)).split(","):
            measure(name, writers[name])


if __name__ == "__main__":
    main()
