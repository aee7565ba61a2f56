"""Every kind of the viewer's pages on a folder with 100,000 calls: at rest, and while calls are being added.

The evidence is prepared from simulated patients. The calls are invented, and written straight into the journal.
`python benchmarks/viewer.py PATIENTS MODELS REPETITIONS` divides them in another way.
"""

import json
import random
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import product
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import polars as pl
from measure import seconds

import harness
from harness.store.folder import RunFolder
from harness.store.journal import Journal

LIMIT_SECONDS = 0.3
WORDS = "tumour grade nodes stage margin therapy survival cohort median risk receptor age relapse response"
ADD_CALL = """
INSERT INTO calls (id, key, request, reply, asked, purpose, coverage, sent_at, reserved_usd, outcome, cost_usd, seconds)
VALUES (?, ?, ?, ?, 'model', 'answer', '{}', 0, 0.1, 'complete', 0.01, 2)
"""


def patients(count):
    draw = random.Random(0)
    columns = {f"marker_{n}": [round(draw.gauss(0, 1), 2) for _ in range(count)] for n in range(40)}
    columns |= {
        "days": [draw.randint(1, 3000) for _ in range(count)],
        "died": [draw.randint(0, 1) for _ in range(count)],
    }
    return pl.DataFrame(columns | {"site": [draw.choice("ABCD") for _ in range(count)]})


def fill_journal(out, models, repetitions):
    """Each call has 4 kB of prompt and 1 kB of reasoning, and one in thirty fails."""
    draw = random.Random(0)
    texts = [" ".join(draw.choices(WORDS.split(), k=150)) for _ in range(1000)]
    cases = pl.read_parquet(out / "evidence/survival/all.cases.parquet").select("case_id", "digest").rows()
    requests, calls, details, charges, attempts = [], [], [], [], []
    for case, _ in cases:
        body = {"system": "Estimate.", "messages": [{"role": "user", "parts": [draw.choice(texts) * 4]}]}
        requests.append((case, json.dumps(body)))
    for id, (job, repetition, (case, digest)) in enumerate(product(range(models), range(repetitions), cases), 1):
        days = draw.randint(1, 3000)
        error = f"it holds no JSON object, of kind {draw.choice(WORDS.split())}" if draw.random() < 1 / 30 else None
        calls.append((id, str(id), case, json.dumps({"days": days})))
        details.append((id, draw.choice(texts) + f" Call {id}."))
        charges.append((job + 1, case, digest, repetition + 1, id))
        ending = ("invalid", None, error) if error else ("accepted", str(days), None)
        attempts.append((job + 1, case, digest, repetition + 1, 9, *ending, 2.0, 0.1, None))
    entry = {"task": "survival", "evidence": "all", "repetitions": repetitions, "fitted": False, "paid": True}
    entries = [entry | {"model": f"model_{job}", "jobs": [job + 1]} for job in range(models)]
    with closing(Journal(out / "journal.sqlite")) as journal:
        journal.set_manifest({"prepared": RunFolder(out).read("protocol.json")["prepared"], "entries": entries})
    with closing(sqlite3.connect(out / "journal.sqlite")) as db, db:
        db.execute("CREATE TABLE call_details (call INTEGER PRIMARY KEY, reasoning TEXT, billing TEXT)")
        db.executemany("INSERT INTO requests VALUES (?, ?)", requests)
        db.executemany(ADD_CALL, calls)
        db.executemany("INSERT INTO call_details VALUES (?, ?, NULL)", details)
        db.executemany("INSERT INTO charges VALUES (?, ?, ?, ?, ?)", charges)
        db.executemany("INSERT INTO attempts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", attempts)
    return len(calls), cases[-1][0]


def cpu_seconds(process):
    """Of all its threads, on Linux."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat")) / 1e9


def main(count=5000, models=4, repetitions=5):
    with tempfile.TemporaryDirectory() as folder:
        data = {"use": patients(count), "time": "days", "event": "died"}
        out = harness.prepare(data=data, split={"development": 0}, subgroups=["site"], out=Path(folder, "run"))
        calls, case = fill_journal(out, models, repetitions)
        started = time.perf_counter()
        words = [sys.executable, "-m", "harness", "view", f"out={out}"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as viewer:
            try:
                address = viewer.stdout.readline().split()[-1]
                took = time.perf_counter() - started
                print(f"{calls:,} calls; started in {took:.1f} s ({cpu_seconds(viewer):.1f} s of CPU)")
                measure_pages(address, viewer, out, case)
                print("Peak memory:", re.search(r"VmHWM:\s*(.*)", Path(f"/proc/{viewer.pid}/status").read_text())[1])
            finally:
                viewer.terminate()


def measure_pages(address, viewer, out, case):
    opener = build_opener(ProxyHandler({}))
    pages = ["", "cases", "cases?sort=wrong&page=20", "cases?sort=disagreement&status=failed&subgroup=site:+A"]
    pages += ["cases?q=tumour", "cases?q=Call+99999", "cases?q=risk+risk+risk+risk+risk", f"cases/{case}"]
    pages += [f"cases/{case}?q=relapse+age&sort=wrong", "calls/99", "failures"]

    def timed(page):
        before = cpu_seconds(viewer)
        return seconds(lambda: opener.open(address + page).read()), cpu_seconds(viewer) - before

    rounds = [[timed(page) for page in pages] for _ in range(5)]  # by turns, so that no search is remembered
    for page, figures in zip(pages, zip(*rounds, strict=True), strict=True):
        times, cpu = zip(*figures, strict=True)
        median = f"{statistics.median(times):.3f} s (CPU {statistics.median(cpu):.3f} s)"
        print(f"/{page.replace(case, 'ID')}: {median}, at worst {max(times):.3f} s")
    slowest = max(took for figures in rounds for took, _ in figures)
    times = []
    with closing(sqlite3.connect(out / "journal.sqlite")) as db:
        for page in pages * 10:
            with db:
                db.execute(ADD_CALL, [None, "new", case, "{}"])
            times.append(timed(page)[0])
    print(f"While calls are added: {statistics.median(times):.3f} s, at worst {max(times):.3f} s")
    slowest = max(slowest, *times)
    print(f"Slowest page: {slowest:.3f} s (limit {LIMIT_SECONDS} s){'  MISSED' if slowest > LIMIT_SECONDS else ''}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
