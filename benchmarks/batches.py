"""The harness's own time for each call in a batch, as the study grows tenfold. On the stand-in."""

import os
import sys
import tempfile
import threading
import time
from pathlib import Path

import harness

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from stand_in import KEY
from stand_in_batches import BatchStandIn
from support import row, table, treated

STUDY = {"task": ["os_breast", "ttnt_breast"], "repetitions": 3, "split": {"development": 0}, "deidentified": True}


def cohort(count):
    endings = [row(f"p{n}", 1 + n * 37 % 900, "MEDS_DEATH") for n in range(count)]
    return table([each for n in range(count) for each in [*treated(f"p{n}"), row(f"p{n}", -2, "AGE", n), endings[n]]])


def measure(server, count, folder):
    """CPU seconds, with the stand-in's own, and the most threads at once."""
    threads = []
    server.before = lambda step: threads.append(threading.active_count())
    server.calls.clear()
    model = server.model("openai", batch=True, max_output_tokens=1000)
    out = harness.prepare(**STUDY, data=cohort(count), model=model, budget=10_000, out=Path(folder, str(count)))
    started = time.process_time()
    harness.predict(out=out)
    return time.process_time() - started, max(threads)


def main():
    os.environ["OPENAI_API_KEY"] = KEY
    with BatchStandIn() as server, tempfile.TemporaryDirectory() as folder:
        measure(server, 5, folder)  # imports the SDK
        for count in (500, 5000):
            seconds, threads = measure(server, count, folder)
            calls = len(server.calls)
            print(f"{calls:,} calls: {seconds:.1f} s of CPU, {1000 * seconds / calls:.2f} ms each, {threads} threads")


if __name__ == "__main__":
    main()
