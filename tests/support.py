"""What several test modules share."""

import signal
import sqlite3
import subprocess
import sys
import textwrap
import time
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

import harness

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "harness"]
DAY_ZERO = datetime(2020, 3, 1)


def cli(*words, status=0, **options):
    done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def hear_ctrl_c():
    """A `preexec_fn`. A background job inherits the signal ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def plugin(body, name="mine", base="Predictor"):
    """Write a plugin file that registers a class with this body, and return its path."""
    path = Path(f"{name}.py").absolute()
    path.write_text(
        "import asyncio, os, sys, threading, time\nfrom pathlib import Path\nimport numpy as np\nimport harness\n\n"
        f"class Mine(harness.{base}):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n\n"
        f"@harness.hookimpl\ndef register_{base.lower()}s(register):\n    register({name!r}, Mine)\n"
    )
    return path


def row(subject, day, code, number=None, text=None, available=None, modality=None):
    """A row of the event table. Days count from `DAY_ZERO`; a fraction is a clock time."""
    time, available = (None if d is None else DAY_ZERO + timedelta(days=d) for d in (day, available))
    return (subject, time, code, None if number is None else float(number), text, available, modality)


def table(rows):
    names = ["subject_id", "time", "code", "numeric_value", "text_value", "available_time", "modality"]
    types = [pl.String, pl.Datetime, pl.String, pl.Float64, pl.String, pl.Datetime, pl.String]
    return pl.DataFrame(rows, list(zip(names, types, strict=True)), orient="row")


def treated(subject, start=0):
    return [row(subject, -30, "DIAGNOSIS//breast"), row(subject, start, "LINE_OF_THERAPY", 1)]


def patients(count=40):
    """An event table in which subject `p<N>` has the code `N`, and a higher N tends to die sooner."""
    random, rows = np.random.default_rng(1), []
    for n in range(count):
        ending = "MEDS_DEATH" if random.random() < 0.7 else "LAST_CONTACT"
        rows += [*treated(f"p{n}"), row(f"p{n}", int(random.integers(1, 900)) + 20 * (count - n), ending)]
        rows += [row(f"p{n}", -2, "N", n), row(f"p{n}", -1, "NOTE", text=f"Confidential remark number {n + 7000}")]
    return table(rows)


def study(**settings):
    """A small study in which all 40 patients are tested."""
    defaults = {"task": "os_breast", "data": patients(), "split": {"development": 0}, "out": "run"}
    return defaults | {"scoring": {"bootstrap": 50}, "deidentified": True} | settings


def journal(query, out="run"):
    with closing(sqlite3.connect(Path(out, "journal.sqlite"))) as db:
        return db.execute(query).fetchall()


def score_of(results, model, view="penalised", metric="uno_c"):
    return results.scores.filter(model=model, view=view, metric=metric, group="all").row(named=True)


def lines(path):
    return Path(path).read_text().splitlines() if Path(path).exists() else []


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def with_long_notes(count, sentences=400):
    """`patients`, each with a long history of their own."""
    notes = [
        row(f"p{n}", -20 + k % 9, "HISTORY", text=f"Entry {k} of patient {n} is unremarkable.")
        for n in range(count)
        for k in range(sentences)
    ]
    return pl.concat([patients(count), table(notes)])


def ask(model, **settings):
    """Predict and score a small study with one language model, without the report."""
    out = harness.prepare(**study(**{"model": model, "budget": 100, "scoring": {"bootstrap": 0}} | settings))
    return harness.score(out=harness.predict(out=out))


def warm_up(server, provider):
    """Before a test with a short timeout: an SDK builds much of itself during its first call."""
    ask(server.model(provider), limit=1, out="warm")
    server.calls.clear()


def statuses(results):
    return dict(zip(results.predictions["subject_id"], results.predictions["status"], strict=True))
